"""Watches how much memory a server holds, and how it uses its GPUs."""

import contextlib
import statistics
import subprocess
import time
from collections.abc import Sequence
from typing import NamedTuple

import psutil

from acugen.tune.trials import Usage

_QUERY = ("nvidia-smi", "--query-gpu=index,uuid,memory.used,utilization.gpu", "--format=csv,noheader,nounits")
_SAMPLE_SECONDS = 0.4
_QUERY_SECONDS = 10


class Monitor:
    """Make it before the server starts: a GPU's memory is counted from what was in use then."""

    def __init__(self, gpus: Sequence[str]) -> None:
        self._gpus = gpus
        self._idle = gpu_states(gpus)
        self._memory = 0
        self._gpu_memories: list[int] = []
        self._gpu_loads: list[float] = []
        self._next_sample = 0.0

    def sample(self, pid: int) -> None:
        """Does nothing if it was done a moment ago, since reading a process's memory slows that process."""
        if time.monotonic() < self._next_sample:
            return
        self._memory = max(self._memory, _memory_of(pid))
        if self._idle and len(states := gpu_states(self._gpus)) == len(self._idle):
            self._gpu_memories += [
                max(now.memory - idle.memory, 0) for now, idle in zip(states, self._idle, strict=True)
            ]
            self._gpu_loads += [now.load for now in states]
        self._next_sample = time.monotonic() + _SAMPLE_SECONDS

    def take(self, pid: int) -> Usage:
        """Since the last time."""
        if not self._memory:
            self._next_sample = 0
            self.sample(pid)
        load = statistics.median(self._gpu_loads) if self._gpu_loads else None
        usage = Usage(self._memory, max(self._gpu_memories, default=None), load)
        self._memory, self._gpu_memories, self._gpu_loads = 0, [], []
        return usage


class _GpuState(NamedTuple):
    memory: int
    load: float


def gpu_states(chosen: Sequence[str]) -> list[_GpuState]:
    """Those named by index or UUID. It leaves out any that gives no figures, as a MIG slice does not."""
    try:
        lines = subprocess.run(_QUERY, capture_output=True, text=True, timeout=_QUERY_SECONDS).stdout if chosen else ""
    except (OSError, subprocess.TimeoutExpired):
        return []
    states = []
    for line in lines.splitlines():
        with contextlib.suppress(ValueError):
            index, uuid, mebibytes, percent = map(str.strip, line.split(","))
            if any(name == index or uuid.startswith(name) for name in chosen):
                states.append(_GpuState(int(mebibytes) * 2**20, int(percent) / 100))
    return states


def _memory_of(pid: int) -> int:
    """Of the whole tree. What its processes share is counted once, as a container's limit would count it."""
    own, shared = 0, 0
    with contextlib.suppress(psutil.Error):
        for process in [root := psutil.Process(pid), *root.children(recursive=True)]:
            with contextlib.suppress(psutil.Error):
                memory = process.memory_full_info()
                own, shared = own + memory.uss, max(shared, memory.rss - memory.uss)
    return own + shared
