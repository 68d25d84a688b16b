"""What `acugen tune` is asked to do, and the reading of that from the command line's text."""

import contextlib
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from acugen.bench.options import NUMBER
from acugen.bench.workload import WorkloadOptions
from acugen.errors import UsageError
from acugen.inference.gpu.cuda import visible_gpus
from acugen.serve import parsers
from acugen.tune.trials import Goal

_MILLISECONDS = {"us": 0.001, "ms": 1, "s": 1000}
_LEAST_MEMORY = 10**6  # a smaller limit must have lost its unit


@dataclass(frozen=True)
class HarnessOptions:
    """How each setting is served, called and checked."""

    workload: WorkloadOptions
    over_grpc: bool = False
    gpus: Sequence[str] = ()  # all that are visible, if empty
    allows_fp16: bool = False
    tolerance: float | None = None


@dataclass(frozen=True)
class TuneOptions:
    harness: HarnessOptions
    goal: Goal
    began: float  # when the budget began, by `time.monotonic`
    budget: float
    window: float
    processes: int | None
    out: Path | None
    apply: bool


def read_goal(percentile: float, latency: str | None, memory: str | None, gpu_memory: str | None) -> Goal:
    return Goal(percentile, _latency(latency), _memory("--max-memory", memory), _memory("--max-gpu-memory", gpu_memory))


def read_gpus(text: str | None) -> list[str]:
    """Of those that CUDA_VISIBLE_DEVICES allows, by index or UUID."""
    if not text:
        return []
    chosen, visible = list(dict.fromkeys(map(str.strip, text.split(",")))), visible_gpus()
    for name in chosen:
        if name not in visible and not (visible and name.startswith(("GPU-", "MIG-"))):
            raise UsageError(f"--gpus names {name!r}; the visible GPUs are: {', '.join(visible) or 'none'}")
    return chosen


def _latency(text: str | None) -> float | None:
    """In milliseconds."""
    if text is None:
        return None
    found = re.fullmatch(f"({NUMBER}) ?(us|ms|s)", text.strip().lower())
    if not found or not float(found[1]):
        raise UsageError(f"--max-latency cannot be {text!r}; give a time with its unit, such as 20ms or 1.5s")
    return float(found[1]) * _MILLISECONDS[found[2]]


def _memory(option: str, text: str | None) -> int | None:
    if text is None:
        return None
    with contextlib.suppress(ValueError):
        if (size := parsers.size(text.strip())) >= _LEAST_MEMORY:
            return size
    raise UsageError(f"{option} cannot be {text!r}; give a whole number with its unit, such as 1500MB or 2GiB")
