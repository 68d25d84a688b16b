"""What trying a setting showed, and how well that meets the goal."""

import dataclasses
from dataclasses import dataclass
from typing import Any, Self

from acugen.bench.measure import Result, figure
from acugen.tune.space import Setting


@dataclass(frozen=True)
class Usage:
    """The most that a server held, in bytes, and the share of the time for which its GPUs were busy."""

    memory: int
    gpu_memory: int | None = None  # on the fullest GPU
    gpu_load: float | None = None


@dataclass(frozen=True)
class Point:
    """A setting at one concurrency."""

    result: Result
    usage: Usage


@dataclass(frozen=True)
class Trial:
    setting: Setting
    points: tuple[Point, ...] = ()
    rejection: str = ""  # why it has no points: it did not start, or it changed the answers
    startup_seconds: float = 0

    @classmethod
    def from_data(cls, data: dict[str, Any]) -> Self:
        points = tuple(Point(Result(**each["result"]), Usage(**each["usage"])) for each in data["points"])
        return cls(Setting(**data["setting"]), points, data["rejection"], data["startup_seconds"])

    def as_data(self) -> dict[str, Any]:
        return dataclasses.asdict(self)


@dataclass(frozen=True)
class Goal:
    """The most throughput within these limits, with no failed call."""

    percentile: float = 95
    max_latency_ms: float | None = None
    max_memory: int | None = None
    max_gpu_memory: int | None = None

    @property
    def latency_name(self) -> str:
        return f"p{self.percentile:g}"

    def latency(self, point: Point) -> float:
        return point.result.latency_ms.get(self.latency_name, float("inf"))

    def excesses(self, point: Point) -> dict[str, float]:
        """Each limit that the point is over, in words, with the ratio by which it is."""
        latency, usage, found = self.latency(point), point.usage, {}
        if point.result.errors:
            return {f"calls failed ({point.result.causes()})": float("inf")}
        if self.max_latency_ms and latency > self.max_latency_ms:
            found[f"{self.latency_name} of {figure(latency)} ms is over --max-latency"] = latency / self.max_latency_ms
        if self.max_memory and usage.memory > self.max_memory:
            found[f"{size(usage.memory)} is over --max-memory"] = usage.memory / self.max_memory
        if self.max_gpu_memory and usage.gpu_memory and usage.gpu_memory > self.max_gpu_memory:
            found[f"{size(usage.gpu_memory)} is over --max-gpu-memory"] = usage.gpu_memory / self.max_gpu_memory
        return found

    def merit(self, point: Point) -> float:
        """Its throughput or, past a limit, a negative number that is nearer to zero the nearer the point came."""
        return -max(excesses.values()) if (excesses := self.excesses(point)) else point.result.throughput

    def best(self, trial: Trial) -> Point:
        return max(trial.points, key=self.merit)

    def score(self, trial: Trial) -> float:
        return self.merit(self.best(trial)) if trial.points else float("-inf")

    def fault(self, trial: Trial) -> str:
        """Why it cannot be chosen; empty if it can."""
        return trial.rejection or "; ".join(self.excesses(self.best(trial)))

    def __str__(self) -> str:
        limits = [
            *([f"{self.latency_name} latency of {self.max_latency_ms:g} ms"] if self.max_latency_ms else []),
            *([f"{size(self.max_memory)} of memory"] if self.max_memory else []),
            *([f"{size(self.max_gpu_memory)} on each GPU"] if self.max_gpu_memory else []),
        ]
        return f"the most throughput within {' and '.join(limits)}" if limits else "the most throughput"


def size(count: int | None) -> str:
    return "-" if count is None else f"{figure(count / 2**20)} MiB"
