"""What the generator is asked to send, the channel that sends it, and what became of the calls."""

import re
from array import array
from collections import Counter
from dataclasses import dataclass, field
from typing import Protocol, Self

from acugen.wire.errors import Error

_TIMING = re.compile(rb"queue;dur=([0-9]+\.?[0-9]*), compute;dur=([0-9]+\.?[0-9]*)")


@dataclass(frozen=True)
class Address:
    url: str
    trusted: bytes | None = None  # PEM certificates, in place of the usual ones
    headers: dict[str, str] = field(default_factory=dict)
    timeout: float = 60

    @property
    def is_grpc(self) -> bool:
        return self.url.lower().startswith("grpc")


@dataclass(frozen=True)
class Request:
    path: str
    body: bytes | None = None  # None is a GET
    headers: dict[str, str] = field(default_factory=dict)
    streams: bool = False


@dataclass(frozen=True)
class Load:
    """Callers who each call again when answered or, with a rate, calls that are sent on time whatever the answers."""

    concurrency: int = 0
    rate: float = 0

    def __str__(self) -> str:
        return f"{self.rate:g} calls/s" if self.rate else f"concurrency {self.concurrency}"


class Failed(Error):
    """A call that got no good answer. Failures are counted by `cause`."""

    def __init__(self, cause: str, detail: str = "") -> None:
        super().__init__(cause, detail)
        self.cause = cause
        self.detail = detail

    @property
    def is_not_found(self) -> bool:
        """Triton answers 400 for some routes that it lacks."""
        return self.cause in ("HTTP 400", "HTTP 404", "HTTP 405", "gRPC UNIMPLEMENTED")

    def __str__(self) -> str:
        return f"{self.cause}: {self.detail}" if self.detail else self.cause


class NoConnection(Failed):
    """Nothing answers at the address, or it went away."""


class Channel(Protocol):
    """One connection, with one call at a time. It opens itself, and opens again after a failure."""

    timing: bytes  # the Server-Timing of the last answer, if it had one

    async def send(self, number: int) -> list[bytes]:
        """Sends that one of its requests. Returns the answer, or a stream's items; raises Failed."""

    async def close(self) -> None: ...


@dataclass(frozen=True)
class ServerTimes:
    """The seconds that some calls spent in the server, all together."""

    calls: int = 0
    queue: float = 0
    compute: float = 0

    def __add__(self, other: Self) -> "ServerTimes":
        return ServerTimes(self.calls + other.calls, self.queue + other.queue, self.compute + other.compute)

    def __sub__(self, other: Self) -> "ServerTimes":
        return ServerTimes(self.calls - other.calls, self.queue - other.queue, self.compute - other.compute)

    @classmethod
    def from_headers(cls, timings: list[bytes]) -> Self:
        found = _TIMING.findall(b"\n".join(timings))
        queue, compute = (sum(float(pair[side]) for pair in found) / 1000 for side in (0, 1))
        return cls(len(found), queue, compute)


@dataclass
class CallStats:
    """What became of the calls that ended in some span of time."""

    latencies: "array[float]" = field(default_factory=lambda: array("d"))  # of the good answers alone
    errors: Counter[str] = field(default_factory=Counter)
    error_details: dict[str, str] = field(default_factory=dict)  # one for each cause
    last_end: float = 0  # by `time.perf_counter`, which all processes share
    lateness: float = 0  # the seconds by which the generator itself missed the calls' times, all together
    server: ServerTimes = field(default_factory=ServerTimes)

    @property
    def ended(self) -> int:
        return len(self.latencies) + self.errors.total()

    def count_failure(self, failure: Failed) -> None:
        self.errors[failure.cause] += 1
        self.error_details.setdefault(failure.cause, failure.detail)

    def add(self, other: Self) -> None:
        self.latencies += other.latencies
        self.errors += other.errors
        self.error_details = other.error_details | self.error_details
        self.last_end = max(self.last_end, other.last_end)
        self.lateness += other.lateness
        self.server += other.server
