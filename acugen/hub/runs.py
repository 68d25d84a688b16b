"""Carries out runs. Each version has a queue of its own, so that a slow model holds up no other."""

import collections
import contextlib
import json
import re
import threading
import time
from typing import Any
from urllib.parse import quote

import httpx

from acugen.common.files import chunks_of, replacing
from acugen.hub import results
from acugen.hub.errors import ModelFailure
from acugen.hub.fleet import Fleet, ModelRequest, exchange
from acugen.hub.store import Catalogue, Records, Run, Version, timestamp
from acugen.serve.http.negotiation import PNG
from acugen.serve.logs import log
from acugen.wire import media
from acugen.wire.errors import Error, Refused, ServerError, Timeout, TooLarge, Unavailable

_AT_ONCE = 8
_LONGEST_QUEUE = 10_000
_MOST_ATTEMPTS = 2
_FRAME = re.compile(r'^  File ".*\n(?:    .*\n)*', re.MULTILINE)


class RunQueue:
    def __init__(self, records: Records, catalogue: Catalogue, fleet: Fleet, largest_result: int) -> None:
        self._records = records
        self._catalogue = catalogue
        self._fleet = fleet
        self._largest_result = largest_result
        self._changed = threading.Condition()
        self._queues: dict[str, collections.deque[str]] = collections.defaultdict(collections.deque)
        self._threads: collections.Counter[str] = collections.Counter()
        self._unfinished: set[str] = set()
        self._is_stopping = False

    def resume(self) -> None:
        """Takes up what the last hub left. A run that was cut short twice may be the cause, and is not tried again."""
        for run in self._records.unfinished():
            if run["attempts"] >= _MOST_ATTEMPTS:
                self._records.finish(run["id"], **_failure(ServerError("the hub stopped twice during this run")))
            else:
                self._records.update(run["id"], state="queued")
                self.submit(run)

    def check_room(self, version: Version) -> None:
        if len(self._queues[version.id]) >= _LONGEST_QUEUE:
            raise Unavailable(f"{version} has {_LONGEST_QUEUE} runs queued", retry_after=5)

    def submit(self, run: Run) -> None:
        with self._changed:
            self._unfinished.add(run["id"])
            self._queues[run["model_id"]].append(run["id"])
            if self._threads[run["model_id"]] < _AT_ONCE:
                self._threads[run["model_id"]] += 1
                threading.Thread(target=self._work, args=(run["model_id"],), daemon=True).start()

    def wait(self, run_id: str, seconds: float | None = None) -> None:
        def is_settled() -> bool:
            return run_id not in self._unfinished or (self._is_stopping and not self._threads.total())

        with self._changed:
            self._changed.wait_for(is_settled, seconds)

    def drain(self, seconds: float) -> None:
        """Lets those under way finish. The queued ones are for the next hub."""
        with self._changed:
            self._is_stopping = True
            self._changed.notify_all()
            self._changed.wait_for(lambda: not self._threads.total(), seconds)

    def _work(self, model_id: str) -> None:
        while True:
            with self._changed:
                if self._is_stopping or not self._queues[model_id]:
                    self._threads[model_id] -= 1
                    self._changed.notify_all()
                    return
                run_id = self._queues[model_id].popleft()
            try:
                self._records.finish(run_id, **self._outcome(self._records.find(run_id)))
            except Exception:
                log.exception("the end of %s cannot be recorded; the next start will take it up", run_id)
            with self._changed:
                self._unfinished.remove(run_id)
                self._changed.notify_all()

    def _outcome(self, run: Run) -> dict[str, Any]:
        while True:
            try:
                return self._attempt(run, self._catalogue.find(run["model_id"]))
            except Exception as error:
                if isinstance(error, Refused) and error.retry_after is not None:  # it never ran
                    time.sleep(error.retry_after)
                    continue
                if not isinstance(error, Error):
                    log.exception("%s failed in the hub", run["id"])
                    return _failure(ServerError(f"the hub failed: {error}"))
                return _failure(error)

    def _attempt(self, run: Run, version: Version) -> dict[str, Any]:
        def begin() -> None:
            self._records.update(run["id"], state="running", started=timestamp(), attempts=run["attempts"] + 1)

        path = self._records.result_file(run["id"])
        with exchange(self._fleet, version, self._call(run), begin) as response:
            began, seconds = time.monotonic(), _compute_seconds(response)
            if not response.is_success:
                return _reported(_problem(response, has_run=bool(seconds))) | {"compute_seconds": seconds}
            size, kind = self._save(run, response), response.headers.get("content-type", media.BINARY)
        if version.method(run["method"]).streams:
            seconds = round(seconds + time.monotonic() - began, 6)  # the header has only the first item's time
            if problem := results.failure_in_stream(kind, path):
                path.unlink()
                return _reported(problem) | {"compute_seconds": seconds}
        preview = results.preview(version.contract, run["method"], kind, path)
        return {"compute_seconds": seconds, "result_type": kind, "result_size": size, "preview": preview}

    def _call(self, run: Run) -> ModelRequest:
        """Bytes and pictures are asked for plain, so that the download is the file; all else as it was sent."""
        path, kind = self._records.request_file(run["id"]), run["request_type"]
        as_sent = media.PROTOBUF if kind.startswith((media.PROTOBUF, media.X_PROTOBUF)) else media.JSON
        accept = f"{media.BINARY}, {PNG}, {as_sent};q=0.5, */*;q=0.1"
        headers = {"content-type": kind, "content-length": str(path.stat().st_size), "accept": accept}
        target = f"{media.METHODS_PATH}{quote(run['method'])}?{run['query']}"
        return ModelRequest("POST", target, headers | {"x-request-id": run["id"]}, lambda: chunks_of(path))

    def _save(self, run: Run, response: httpx.Response) -> int:
        with replacing(self._records.result_file(run["id"]), durable=True) as file:
            for chunk in response.iter_raw():
                file.write(chunk)
                if file.tell() > self._largest_result:
                    raise TooLarge(f"the result is over {self._largest_result} bytes (the hub's --max-upload)")
            return file.tell()


def _compute_seconds(response: httpx.Response) -> float:
    found = re.search(r"compute;dur=([0-9.]+)", response.headers.get("server-timing", ""))
    return round(float(found[1]) / 1000, 6) if found else 0


def _problem(response: httpx.Response, has_run: bool) -> dict[str, Any]:
    """Raises instead if the model was only too busy to begin, since a run may wait as long as it takes."""
    has_waited = response.status_code == Timeout.http_status and "server-timing" in response.headers and not has_run
    if has_waited or "retry-after" in response.headers:
        raise Unavailable("the model is busy", retry_after=1)
    problem = {"status": response.status_code, "detail": response.reason_phrase}
    with contextlib.suppress(ValueError):
        problem |= json.loads(response.read())
    return problem


def _reported(problem: dict[str, Any]) -> dict[str, Any]:
    """With --debug, a server's own failure is one line and then the traceback, which ends with the cause."""
    detail = problem["detail"].encode(errors="backslashreplace").decode()
    traceback = detail.partition("\n")[2].rstrip() if problem["status"] == ServerError.http_status else ""
    cause = _FRAME.split(traceback)[-1].strip()
    return {"error_status": problem["status"], "error": cause or detail, "traceback": traceback or None}


def _failure(error: Error) -> dict[str, Any]:
    summary, output = (error.summary, error.output) if isinstance(error, ModelFailure) else (str(error), "")
    return {"error_status": error.http_status, "error": summary, "traceback": output or None}
