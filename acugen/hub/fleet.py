"""Starts a version when it is called, and stops it when it is idle or its room is needed."""

import contextlib
import os
import secrets
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future
from dataclasses import dataclass, field
from pathlib import Path

import httpx
import psutil

from acugen.hub import legacy_log, processes
from acugen.hub.cache import VersionCache
from acugen.hub.errors import GpuTooFull, ModelFailure
from acugen.hub.settings import HubSettings
from acugen.hub.store import Version
from acugen.inference.gpu.cuda import visible_gpus
from acugen.serve.access import KEYS_VARIABLE
from acugen.serve.events import GPU_MEMORY, ServerFailed, ServerReady, WorkerEnded
from acugen.serve.logs import log
from acugen.serve.settings import variable_name
from acugen.wire.errors import BadInput, Unavailable

_START_SECONDS = 600
_NOTICE_SECONDS = 2

# A server takes its other settings from the hub's environment. An empty value leaves the default.
_FIXED = {"host": "127.0.0.1", "port": "0", "grpc_port": "0", "debug": "true", "log_format": "text"}
_FIXED |= dict.fromkeys(("reload", "tls_cert", "tls_key", "api_keys_file", "cors", "drain_delay", "metrics_port"), "")
_SWITCHED_ON = ("PYTHONFAULTHANDLER", "PYTHONUNBUFFERED", "PYTHONUTF8")
_WITHHELD = ("ACUGEN_TOKEN", "PYTHONHOME", "PYTHONPATH", "PYTHONSAFEPATH", "VIRTUAL_ENV")


@dataclass(frozen=True)
class ModelRequest:
    method: str
    target: str  # the path and the query, quoted
    headers: Mapping[str, str]
    body: Callable[[], Iterable[bytes]]


class ModelServer:
    """A version's running server. Making one waits until it is ready."""

    def __init__(
        self, version: Version, python: Path, service: Path, settings: Mapping[str, str], gpu: str = ""
    ) -> None:
        self._label, self._key = str(version), secrets.token_hex(24)
        environment = {name: value for name, value in os.environ.items() if name not in _WITHHELD}
        environment |= {variable_name(name): value for name, value in {**settings, **_FIXED}.items()}
        environment |= {KEYS_VARIABLE: self._key, **dict.fromkeys(_SWITCHED_ON, "1")}
        environment["PATH"] = os.pathsep.join([str(python.parent), *os.get_exec_path()])
        if gpu:
            environment["CUDA_VISIBLE_DEVICES"] = gpu
        event_in = legacy_log.event_in if legacy_log.speaks_only_through_log(version.manifest) else None
        self._process = processes.start_server(self._label, [python, service / "server.py"], environment, event_in)
        self._url = httpx.URL(self._await_url())
        # Not a client, which would keep cookies and heed proxies. There is no TLS, so no certificates are loaded.
        self._transport = httpx.HTTPTransport(verify=False, limits=httpx.Limits(max_connections=None))

    def send(self, call: ModelRequest) -> httpx.Response:
        """The response's body is yet to be read. The server keeps the time limit."""
        if self._process.has_ended:  # its port may be another's by now
            raise httpx.ConnectError("the server has ended")
        url, headers = self._url.copy_with(raw_path=call.target.encode()), {**call.headers, "x-api-key": self._key}
        as_sent = {name.encode(): value.encode("latin-1") for name, value in headers.items()}
        return self._transport.handle_request(httpx.Request(call.method, url, headers=as_sent, content=call.body()))

    def memory(self) -> int:
        """Resident bytes, in the server and all that it has started."""
        total = 0
        with contextlib.suppress(psutil.Error):
            server = psutil.Process(self._process.pid)
            for process in (server, *server.children(recursive=True)):
                with contextlib.suppress(psutil.Error):
                    total += process.memory_info().rss
        return total

    @property
    def lines_printed(self) -> int:
        return self._process.lines_printed

    def crash(self, after_line: int) -> ModelFailure:
        """Why a call got no whole answer. The supervisor takes a moment to say."""
        ending = self._process.wait_for(WorkerEnded, _NOTICE_SECONDS, after_line)
        how = f"its process {ending.how}" if ending else "its server went away"
        return ModelFailure(f"{self._label} gave no answer: {how}", self._process.output(after_line))

    def stop(self) -> None:
        self._transport.close()
        self._process.stop()

    def _await_url(self) -> str:
        if ready := self._process.wait_for(ServerReady, _START_SECONDS):
            return ready.http
        problem = "cannot start" if self._process.has_ended else f"was not ready after {_START_SECONDS} s"
        failure, output = self._process.wait_for(ServerFailed, 0), self._process.output()
        self._process.stop()
        kind = GpuTooFull if failure and failure.cause == GPU_MEMORY else ModelFailure
        raise kind(f"{self._label} {problem}", output)


@dataclass(eq=False)
class _Instance:
    version: Version
    started: Future[ModelServer] = field(default_factory=Future)
    callers: int = 0
    last_used: float = 0.0
    memory: int = 0

    @property
    def server(self) -> ModelServer | None:
        return self.started.result() if self.started.done() and not self.started.exception() else None


class Fleet:
    def __init__(self, cache: VersionCache, settings: HubSettings) -> None:
        self._cache = cache
        self._settings = settings
        self._changed = threading.Condition()
        self._current: dict[str, _Instance] = {}  # by version, the one that gets new calls
        self._placed: set[_Instance] = set()  # those that count against the caps
        self._leaving: set[_Instance] = set()
        self._memory_last_time: dict[str, int] = {}
        self.failures: dict[str, ModelFailure] = {}  # by version, until it next starts

    def state(self, version: Version) -> str:
        if instance := self._current.get(version.id):
            return "running" if instance.started.done() else "starting"
        return "failed" if version.id in self.failures else "stopped"

    @contextlib.contextmanager
    def lease(self, version: Version) -> Iterator[ModelServer]:
        """The first caller starts it, and those who come meanwhile share the outcome."""
        with self._changed:
            is_first = version.id not in self._current
            instance = self._current.setdefault(version.id, _Instance(version))
            instance.callers += 1
        try:
            if is_first:
                self._start(instance)
            yield instance.started.result()
        finally:
            with self._changed:
                instance.callers -= 1
                instance.last_used = time.monotonic()
                self._changed.notify_all()

    def retire(self, version: Version, server: ModelServer, failure: ModelFailure | None = None) -> None:
        """Sends it no more calls. It is stopped once those under way have ended."""
        with self._changed:
            if (instance := self._current.get(version.id)) and instance.server is server:
                del self._current[version.id]
                if failure:
                    self.failures[version.id] = failure

    def tend(self) -> None:
        """Stops those that are retired or idle, and the idlest while all together take too much memory."""
        self._weigh()
        since, cap = time.monotonic() - self._settings.idle, self._settings.max_memory
        while self._evict(lambda each: not self._is_current(each), "it failed"):
            pass
        while self._evict(lambda each: each.last_used < since, "it is idle"):
            pass
        while cap and self._evict(lambda _: self._memory() > cap, "the models take over --max-memory"):
            pass

    def _start(self, instance: _Instance) -> None:
        version = instance.version
        try:
            self._cache.python(version)  # before it takes a place, which another can use during a long install
            self._take_place(instance)
            server = self._launch(version)
        except Exception as error:
            with self._changed:
                del self._current[version.id]
                self._placed.discard(instance)
                if isinstance(error, ModelFailure):
                    self.failures[version.id] = error
            instance.started.set_exception(error)
        else:
            self.failures.pop(version.id, None)
            instance.started.set_result(server)
            log.info("Started %s.", version)

    def _take_place(self, instance: _Instance) -> None:
        version, settings = instance.version, self._settings
        instance.memory = self._memory_last_time.get(version.id, version.manifest.size)
        deadline = time.monotonic() + settings.serving.timeout

        def has_room() -> bool:
            is_too_heavy = self._placed and 0 < settings.max_memory < self._memory() + instance.memory
            return len(self._placed) < settings.max_running and not is_too_heavy

        self._weigh()
        while True:
            with self._changed:
                if not self._changed.wait_for(lambda: has_room() or self._idle(), deadline - time.monotonic()):
                    problem = f"{version} cannot start while the others are busy (--max-running, --max-memory)"
                    raise Unavailable(problem, retry_after=1)
                if has_room():
                    self._placed.add(instance)
                    return
            self._evict(lambda _: not has_room(), f"{version} needs its place")

    def _launch(self, version: Version) -> ModelServer:
        """A model that needs a GPU tries each in turn, and has idle ones stopped until one has enough memory free."""
        manifest, serving = version.manifest, self._settings.serving
        python, service = self._cache.python(version), self._cache.service(version)
        settings = {"max_body": str(serving.max_body), "timeout": f"{serving.timeout:f}"}
        if not manifest.gpu_device:
            return ModelServer(version, python, service, settings)
        settings |= {"device": manifest.gpu_device, "min_gpu_memory": str(manifest.min_gpu_memory)}
        while True:
            for gpu in visible_gpus() or [""]:
                try:
                    return ModelServer(version, python, service, settings, gpu)
                except GpuTooFull as failure:
                    refusal = failure
            if not self._evict(lambda each: bool(each.version.manifest.gpu_device), f"{version} needs its GPU memory"):
                raise refusal

    def _evict(self, is_due: Callable[[_Instance], bool], reason: str) -> bool:
        """Stops the idlest that is due, if there is one. Its place is free only once it has gone."""
        with self._changed:
            due = filter(is_due, self._idle())
            if not (instance := min(due, key=lambda each: (self._is_current(each), each.last_used), default=None)):
                return False
            if self._is_current(instance):
                del self._current[instance.version.id]
            self._leaving.add(instance)
        instance.started.result().stop()
        log.info("Stopped %s: %s.", instance.version, reason)
        with self._changed:
            self._placed.remove(instance)
            self._leaving.remove(instance)
            self._changed.notify_all()
        return True

    def _weigh(self) -> None:
        for instance in self._placed.copy() if self._settings.max_memory else ():
            if (server := instance.server) and (memory := server.memory()):
                instance.memory = self._memory_last_time[instance.version.id] = memory

    def _memory(self) -> int:
        return sum(instance.memory for instance in self._placed)

    def _idle(self) -> list[_Instance]:
        return [instance for instance in self._placed - self._leaving if not instance.callers]

    def _is_current(self, instance: _Instance) -> bool:
        return self._current.get(instance.version.id) is instance


@contextlib.contextmanager
def exchange(
    fleet: Fleet, version: Version, call: ModelRequest, on_ready: Callable[[], None] = lambda: None
) -> Iterator[httpx.Response]:
    """Raises ModelFailure if the model cannot start, or dies before the response has been read."""
    # A server that no longer listens never got the call, so a fresh one may have it.
    for _ in range(2):
        with fleet.lease(version) as server:
            on_ready()
            lines_before = server.lines_printed
            try:
                with contextlib.closing(server.send(call)) as response:
                    yield response
                return
            except httpx.ConnectError:
                fleet.retire(version, server)
            except (httpx.InvalidURL, httpx.LocalProtocolError) as error:
                raise BadInput(f"the request cannot be passed on: {error}"[:200]) from None
            except httpx.TransportError:
                fleet.retire(version, server, failure := server.crash(lines_before))
                raise failure from None
    raise Unavailable(f"{version} stops listening as soon as it has started", retry_after=1)
