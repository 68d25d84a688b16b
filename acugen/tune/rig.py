"""Starts a server under a setting, checks its answers, and measures it."""

import contextlib
import math
import os
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from acugen.bench.load.calls import Address, Failed, Load
from acugen.bench.load.fleet import Fleet
from acugen.bench.measuring import Meter, Pace
from acugen.bench.serving import CannotStart, LocalServer
from acugen.bench.targets import local_target, workload_for
from acugen.bench.workload import Choices
from acugen.errors import Diagnostic
from acugen.inference.device import CPU
from acugen.inference.gpu.cuda import visible_gpus
from acugen.inference.placement import usable_cores
from acugen.inference.trials import GPU_TOLERANCE
from acugen.runtime.arguments import BadArgument
from acugen.tune.reference import Reference
from acugen.tune.settings import Setting, Space
from acugen.tune.subjects import Subject
from acugen.tune.trials import Point, Trial
from acugen.tune.usage import Monitor

CPU_TOLERANCE = 1e-3
_CALL_SECONDS = 60

NextConcurrency = Callable[[Sequence[Point]], int | None]


class OutOfTime(Exception):
    """The deadline has passed."""


@dataclass(frozen=True)
class Terms:
    choices: Choices
    over_grpc: bool = False
    gpus: Sequence[str] = ()  # all that are visible, if empty
    allows_fp16: bool = False
    tolerance: float | None = None


class Rig:
    """Making one serves the model once as it stands, to learn its calls, its answers and its device."""

    def __init__(self, subject: Subject, terms: Terms, fleet: Fleet) -> None:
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
