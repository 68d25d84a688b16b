"""`acugen serve` as a child process, on free ports of the loopback interface."""

import collections
import os
import re
import subprocess
import threading
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Self

from acugen.common.processes import child_command
from acugen.errors import Diagnostic
from acugen.serve.access import KEYS_VARIABLE
from acugen.serve.settings import option_name, variable_name

_READY = re.compile(r"Ready at (http://\S+) and (grpc://\S+)")
_OWN = {"host": "127.0.0.1", "port": "0", "grpc_port": "0", "log_format": "text", "drain_delay": "0"}
# What is meant for a real deployment would only stand in the way here.
_WITHHELD = {KEYS_VARIABLE, *map(variable_name, ("api_keys_file", "rate_limit", "tls_cert", "tls_key", "reload"))}
_POLL_SECONDS = 0.05
_LOG_LINES, _LOG_SECONDS = 20, 2


class CannotStart(Diagnostic):
    """The server ended before it was ready."""


class LocalServer:
    """Entering it waits until it is ready. `watch` is called meanwhile, and may raise to give up."""

    http: str
    grpc: str

    def __init__(
        self,
        model: Path,
        options: Mapping[str, object] | None = None,
        variables: Mapping[str, str] | None = None,
        watch: Callable[[], None] = lambda: None,
    ) -> None:
        flags = (f"{option_name(name)}={value}" for name, value in {**_OWN, **(options or {})}.items())
        self._command = child_command("acugen.__main__", "serve", *flags, "--", str(model))
        inherited = {name: value for name, value in os.environ.items() if name not in _WITHHELD}
        self._environment = inherited | dict(variables or {})
        self._watch = watch
        self._log: collections.deque[str] = collections.deque(maxlen=_LOG_LINES)
        self._is_ready = threading.Event()
        self._reader = threading.Thread(target=self._follow, daemon=True)

    def __enter__(self) -> Self:
        self.process = subprocess.Popen(
            self._command,
            env=self._environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,  # so that Ctrl-C reaches only us
            encoding="utf-8",
            errors="replace",
        )
        self._reader.start()
        try:
            while not self._is_ready.wait(_POLL_SECONDS):
                self._watch()
                if self.process.poll() is not None:
                    raise CannotStart(self._last_words())
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        """No call is worth draining. The workers end with their supervisor."""
        self.process.kill()
        self.process.wait()

    def post_mortem(self) -> str:
        """Stops it, and returns the end of what it has logged since it was ready."""
        self.__exit__()
        self._reader.join(_LOG_SECONDS)
        return "".join(self._log.copy()).strip()

    def _last_words(self) -> str:
        log = self.post_mortem()
        return (
            re.split(r"^error: ", log, flags=re.MULTILINE)[-1] or f"the server ended with status {self.process.poll()}"
        )

    def _follow(self) -> None:
        assert self.process.stdout
        with self.process.stdout:
            for line in self.process.stdout:
                self._log.append(line)
                if not self._is_ready.is_set() and (found := _READY.search(line)):
                    self.http, self.grpc = found.groups()
                    self._log.clear()
                    self._is_ready.set()
