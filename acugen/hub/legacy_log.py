"""Finds events in the log of a server that reports none: one that release 02e4449 pushed."""

import re

from acugen.hub.manifest import Manifest
from acugen.serve.events import GPU_MEMORY, Event, ServerFailed, ServerReady, WorkerEnded

_EVENTS_MODULE = "acugen/serve/events.py"
_READY = re.compile(r"Ready at (http://127\.0\.0\.1:\d+) and (grpc\S*)")
_WORKER_ENDED = re.compile(r"\berror: worker (\d+) (.+)")
_GPU_TOO_FULL = "and --min-gpu-memory is"


def speaks_only_through_log(manifest: Manifest) -> bool:
    """A version carries the source of its server, so its files tell."""
    return _EVENTS_MODULE not in manifest.files


def event_in(line: str) -> Event | None:
    if ready := _READY.match(line):
        return ServerReady(ready[1], ready[2])
    if ended := _WORKER_ENDED.search(line):
        return WorkerEnded(int(ended[1]), ended[2].strip())
    if _GPU_TOO_FULL in line:
        return ServerFailed(GPU_MEMORY, line.removeprefix("error: ").strip())
    return None
