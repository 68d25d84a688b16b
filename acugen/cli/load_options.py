"""The options that `bench` and `tune` share, and the reading of their values."""

import contextlib
import re
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from acugen.bench.load.calls import Load
    from acugen.bench.workload import WorkloadOptions

MAX_CONCURRENCY = 4096
MAX_RATE = 10**6
MAX_LOADS = 256
_NUMBER = r"[0-9]{0,9}\.?[0-9]{1,9}"

Pairs = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="[NAME=VALUE | NAME=@FILE]...",
        help="The inputs, as for `acugen call`. By default the model's examples, or else made up.",
    ),
]
Method = Annotated[str | None, typer.Option(metavar="NAME", help="The method to call, if there are several.")]
V2Model = Annotated[
    str | None, typer.Option("--model", metavar="NAME", help="The model to call over the v2 (Triton) protocol.")
]
InputsFile = Annotated[Path | None, typer.Option("--inputs", metavar="FILE", help="Calls in JSON, sent in turn.")]
Shapes = Annotated[str, typer.Option(metavar="NAME:1x3x224x224,...", help="The shapes of made-up tensors.")]
BatchSize = Annotated[int | None, typer.Option(metavar="N", min=1, max=2**16, help="Rows in each call.")]
OverGrpc = Annotated[bool, typer.Option("--grpc", help="Call a model file or repository over gRPC.")]
Processes = Annotated[
    int | None,
    typer.Option(metavar="N", min=1, max=256, help="The load generator's processes.", show_default="one for 4 cores"),
]
Json = Annotated[bool, typer.Option("--json", help="Print the report as JSON.")]


@contextlib.contextmanager
def bad_usage() -> Iterator[None]:
    from acugen.runtime.arguments import BadArgument

    try:
        yield
    except BadArgument as error:
        raise typer.BadParameter(str(error)) from None


def read_choices(
    method: str | None, model: str | None, pairs: list[str] | None, inputs: Path | None, shapes: str, rows: int | None
) -> "WorkloadOptions":
    from acugen.bench.workload import WorkloadOptions
    from acugen.inference.placement import read_shapes

    if pairs and inputs:
        raise typer.BadParameter("give NAME=VALUE or --inputs, not both")
    try:
        return WorkloadOptions(method, model, pairs or (), inputs, read_shapes(shapes), rows)
    except ValueError as wanted:
        raise typer.BadParameter(f"give {wanted}", param_hint="--shapes") from None


def read_loads(concurrency: str | None, rate: str | None) -> list["Load"]:
    from acugen.bench.load.calls import Load

    if concurrency and rate:
        raise typer.BadParameter("give --concurrency or --rate, not both")
    if rate is not None:
        return [Load(rate=each) for each in _series(rate, _NUMBER, MAX_RATE, "--rate")]
    return [Load(int(each)) for each in _series(concurrency or "1", "[0-9]{1,9}", MAX_CONCURRENCY, "--concurrency")]


def _series(text: str, number: str, highest: int, option: str) -> list[float]:
    """`1,3`; `1:16`, which doubles; or `10:50:10`, which steps."""
    wanted = f"give a number above 0 and up to {highest:,}, a list (1,3,8), or a range (1:16 doubles; 2:8:2 steps)"
    series: list[float] = []
    for entry in text.replace(" ", "").split(","):
        numbers = [float(each) for each in entry.split(":") if re.fullmatch(number, each)]
        if not (len(numbers) == entry.count(":") + 1 <= 3 and all(0 < each <= highest for each in numbers)):
            raise typer.BadParameter(wanted, param_hint=option)
        value, last = numbers[0], numbers[:2][-1]
        if value > last:
            raise typer.BadParameter(f"{entry} runs backwards", param_hint=option)
        while value < last and len(series) < MAX_LOADS:
            series.append(value)
            value = round(value + numbers[2], 9) if numbers[2:] else value * 2
        series.append(last)
    if len(series) > MAX_LOADS:
        raise typer.BadParameter(f"that is over {MAX_LOADS} loads; take larger steps", param_hint=option)
    return series
