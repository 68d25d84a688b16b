"""What a supervisor tells the program that started it: one JSON object a line, apart from the log.

A hub runs servers of other releases, so a name here never changes, and a reader skips what it does not know.
"""

import contextlib
import dataclasses
import json
import os
from dataclasses import dataclass

# Private. Whoever sets it gets the events on standard output, and all that is printed on standard error.
EVENTS_VARIABLE = "_ACUGEN_EVENTS"
GPU_MEMORY, OTHER_CAUSE = "gpu_memory", "other"


@dataclass(frozen=True)
class ServerReady:
    http: str
    grpc: str


@dataclass(frozen=True)
class ServerFailed:
    cause: str
    message: str


@dataclass(frozen=True)
class WorkerEnded:
    pid: int
    how: str


Event = ServerReady | ServerFailed | WorkerEnded
_NAMES: dict[type[Event], str] = {ServerReady: "ready", ServerFailed: "failed", WorkerEnded: "worker_ended"}
_channel: int | None = None


def open_channel() -> None:
    """Takes standard output, which every platform can pass to a child, to a descriptor that no worker inherits."""
    global _channel
    if os.environ.pop(EVENTS_VARIABLE, ""):
        _channel = os.dup(1)
        os.dup2(2, 1)


def report(event: Event) -> None:
    if _channel is None:
        return
    line = json.dumps({"event": _NAMES[type(event)], **vars(event)}).encode() + b"\n"
    with contextlib.suppress(OSError):  # the reader has gone
        while line:
            line = line[os.write(_channel, line) :]


def parse(line: bytes) -> Event | None:
    with contextlib.suppress(ValueError, LookupError, TypeError):
        data = json.loads(line)
        for kind, name in _NAMES.items():
            if data["event"] == name:
                return kind(*(data[field.name] for field in dataclasses.fields(kind)))
    return None
