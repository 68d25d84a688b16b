"""What `acugen bench` is asked to do, and the reading of that from the command line's text."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from acugen.bench.load.calls import Load
from acugen.bench.measure import Pace
from acugen.bench.workload import WorkloadOptions
from acugen.errors import UsageError
from acugen.inference.placement import read_shapes

NUMBER = r"[0-9]{0,9}\.?[0-9]{1,9}"
_WHOLE_NUMBER = "[0-9]{1,9}"
_MAX_CONCURRENCY = 4096
_MAX_RATE = 10**6
_MAX_LOADS = 256
_PLOT_SUFFIXES = (".png", ".svg", ".pdf")


@dataclass(frozen=True)
class Outputs:
    as_json: bool  # in place of the table
    csv: Path | None
    plot: Path | None

    def __post_init__(self) -> None:
        if self.plot and self.plot.suffix.lower() not in _PLOT_SUFFIXES:
            wanted = f"end the name with one of {', '.join(_PLOT_SUFFIXES)}"
            raise UsageError(f"--plot cannot be {str(self.plot)!r}; {wanted}")


@dataclass(frozen=True)
class BenchOptions:
    workload: WorkloadOptions
    loads: Sequence[Load]
    outputs: Outputs
    pace: Pace
    over_grpc: bool
    ca_file: Path | None
    timeout: float
    processes: int | None


def read_workload(
    method: str | None, model: str | None, pairs: list[str] | None, inputs: Path | None, shapes: str, rows: int | None
) -> WorkloadOptions:
    if pairs and inputs:
        raise UsageError("the inputs are given twice; give NAME=VALUE or --inputs, not both")
    try:
        return WorkloadOptions(method, model, pairs or (), inputs, read_shapes(shapes), rows)
    except ValueError as wanted:
        raise UsageError(f"--shapes cannot be {shapes!r}; give {wanted}") from None


def read_loads(concurrency: str | None, rate: str | None) -> list[Load]:
    if concurrency and rate:
        raise UsageError("the load is given twice; give --concurrency or --rate, not both")
    if rate is not None:
        return [Load(rate=each) for each in _series("--rate", rate, NUMBER, _MAX_RATE)]
    return [Load(int(each)) for each in _series("--concurrency", concurrency or "1", _WHOLE_NUMBER, _MAX_CONCURRENCY)]


def _series(option: str, text: str, number: str, highest: int) -> list[float]:
    """`1,3`; `1:16`, which doubles; or `10:50:10`, which steps."""
    wanted = f"a number above 0 and up to {highest:,}, a list (1,3,8), or a range (1:16 doubles, 2:8:2 steps)"
    series: list[float] = []
    for entry in text.replace(" ", "").split(","):
        numbers = [float(each) for each in entry.split(":") if re.fullmatch(number, each)]
        if not (len(numbers) == entry.count(":") + 1 <= 3 and all(0 < each <= highest for each in numbers)):
            raise UsageError(f"{option} cannot be {text!r}; give {wanted}")
        value, last = numbers[0], numbers[:2][-1]
        if value > last:
            raise UsageError(f"{option} {entry} runs backwards; put the smaller number first")
        while value < last and len(series) < _MAX_LOADS:
            series.append(value)
            value = round(value + numbers[2], 9) if numbers[2:] else value * 2
        series.append(last)
    if len(series) > _MAX_LOADS:
        raise UsageError(f"{option} {text} is over {_MAX_LOADS} loads; take larger steps")
    return series
