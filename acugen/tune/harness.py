"""Starts a server under a setting, checks its answers, and measures its speed, its memory and its GPUs."""

import contextlib
import math
import os
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import psutil

from acugen.bench.load.calls import Address, Failed, Load
from acugen.bench.load.pool import GeneratorPool
from acugen.bench.local_server import CannotStart, LocalServer
from acugen.bench.measure import Meter, Pace
from acugen.bench.targets import local_target, workload_for
from acugen.bench.workload import WorkloadOptions
from acugen.errors import Diagnostic
from acugen.inference.comparison import GPU_TOLERANCE
from acugen.inference.device import CPU
from acugen.inference.gpu.cuda import visible_gpus
from acugen.inference.placement import usable_cores
from acugen.runtime.arguments import BadArgument
from acugen.tune.reference import Reference
from acugen.tune.space import Setting, Space
from acugen.tune.subjects import Subject
from acugen.tune.trials import Point, Trial, Usage

_QUERY = ("nvidia-smi", "--query-gpu=index,uuid,memory.used,utilization.gpu", "--format=csv,noheader,nounits")
_SAMPLE_SECONDS = 0.4
_QUERY_SECONDS = 10


CPU_TOLERANCE = 1e-3
_CALL_SECONDS = 60

NextConcurrency = Callable[[Sequence[Point]], int | None]


class GpuState(NamedTuple):
    memory: int
    load: float


def read_gpus(chosen: Sequence[str]) -> list[GpuState]:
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
                states.append(GpuState(int(mebibytes) * 2**20, int(percent) / 100))
    return states


class Monitor:
    """Make it before the server starts: a GPU's memory is counted from what was in use then."""

    def __init__(self, gpus: Sequence[str]) -> None:
        self._gpus = gpus
        self._idle = read_gpus(gpus)
        self._memory = 0
        self._gpu_memories: list[int] = []
        self._gpu_loads: list[float] = []
        self._next_sample = 0.0

    def sample(self, pid: int) -> None:
        """Does nothing if it was done a moment ago, since reading a process's memory slows that process."""
        if time.monotonic() < self._next_sample:
            return
        self._memory = max(self._memory, _memory_of(pid))
        if self._idle and len(states := read_gpus(self._gpus)) == len(self._idle):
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


def _memory_of(pid: int) -> int:
    """Of the whole tree. What its processes share is counted once, as a container's limit would count it."""
    own, shared = 0, 0
    with contextlib.suppress(psutil.Error):
        for process in [root := psutil.Process(pid), *root.children(recursive=True)]:
            with contextlib.suppress(psutil.Error):
                memory = process.memory_full_info()
                own, shared = own + memory.uss, max(shared, memory.rss - memory.uss)
    return own + shared


class OutOfTime(Exception):
    """The deadline has passed."""


@dataclass(frozen=True)
class TuneOptions:
    choices: WorkloadOptions
    over_grpc: bool = False
    gpus: Sequence[str] = ()  # all that are visible, if empty
    allows_fp16: bool = False
    tolerance: float | None = None


class Harness:
    """Making one serves the model once as it stands, to learn its calls, its answers and its device."""

    def __init__(self, subject: Subject, terms: TuneOptions, fleet: GeneratorPool) -> None:
        self.subject, self.terms, self._fleet = subject, terms, fleet
        self.deadline = math.inf  # by `time.monotonic`
        with self._serving(Setting()) as server:
            target = local_target(server, terms.over_grpc, _CALL_SECONDS)
            self.workload = workload_for(target, terms.choices, fleet)
            providers = subject.survey(fleet, Address(server.http))
            self.gpus = _gpus_in_use(terms.gpus, providers)
            usual = GPU_TOLERANCE if self.gpus else CPU_TOLERANCE
            try:
                tolerance = usual if terms.tolerance is None else terms.tolerance
                self.reference = Reference(fleet, target.address, self.workload, tolerance)
            except Failed as failure:
                raise Diagnostic(f"a call to {self.workload.name} failed: {failure}", server.post_mortem()) from None
        allows_fp16 = terms.allows_fp16 and self.reference.is_repeatable
        self.space = subject.narrowed(Space.of(usable_cores(), len(self.gpus), bool(providers), allows_fp16))

    def trial(self, setting: Setting, pace: Pace, next_concurrency: NextConcurrency) -> Trial:
        """Raises OutOfTime."""
        monitor, began, points = Monitor(self.gpus), time.monotonic(), list[Point]()

        def watch() -> None:
            self._check_time()
            monitor.sample(server.process.pid)

        try:
            with self._serving(setting) as server:
                address = local_target(server, self.terms.over_grpc, _CALL_SECONDS).address
                if objection := self.reference.objection(address):
                    return Trial(setting, rejection=objection)
                meter, startup = Meter(self._fleet, address, self.workload, watch), time.monotonic() - began
                while callers := next_concurrency(points):
                    points.append(Point(meter.measure(Load(callers), pace), monitor.take(server.process.pid)))
        except CannotStart as error:
            return Trial(setting, rejection=f"it does not start: {error.problem.splitlines()[0]}")
        except Failed as failure:
            return Trial(setting, rejection=f"a call failed: {failure}")
        return Trial(setting, tuple(points), startup_seconds=startup)

    @contextlib.contextmanager
    def _serving(self, setting: Setting) -> Iterator[LocalServer]:
        variables = {"CUDA_VISIBLE_DEVICES": ",".join(self.terms.gpus)} if self.terms.gpus else {}
        with self.subject.under(setting) as launch, LocalServer(*launch, variables, self._check_time) as server:
            yield server

    def _check_time(self) -> None:
        if time.monotonic() > self.deadline:
            raise OutOfTime


def choose_gpus(text: str) -> list[str]:
    """Of those that CUDA_VISIBLE_DEVICES allows, by index or UUID."""
    chosen, visible = list(dict.fromkeys(map(str.strip, text.split(",")))), visible_gpus()
    for name in chosen:
        if name not in visible and not (visible and name.startswith(("GPU-", "MIG-"))):
            raise BadArgument(f"--gpus names {name!r}; the visible GPUs are: {', '.join(visible) or 'none'}")
    return chosen


def _gpus_in_use(chosen: Sequence[str], providers: Sequence[str]) -> list[str]:
    """A model with no ONNX session may use GPUs through another library, which only --gpus can tell us."""
    device, allowed = os.environ.get("ACUGEN_DEVICE", "").lower(), list(chosen or visible_gpus())
    if device == "cpu" or list(providers) == [CPU] or not (providers or chosen):
        return []
    index = device.partition(":")[2]
    return [allowed[int(index)]] if index and allowed else allowed
