"""`acugen tune`."""

import contextlib
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

from acugen.cli import load_options as shared
from acugen.cli.common import ServedArgument, say, warn
from acugen.cli.declare import Section
from acugen.cli.load_options import MEASURING, REPORT
from acugen.common.progress import Progress

_LIMITS, _SEARCH = Section("Limits to stay within"), Section("Search")


def tune(
    model: ServedArgument,
    pairs: shared.Pairs = None,
    method: shared.Method = None,
    v2_model: shared.V2Model = None,
    inputs: shared.InputsFile = None,
    shapes: shared.Shapes = "",
    batch_size: shared.BatchSize = None,
    over_grpc: shared.OverGrpc = False,
    max_latency: Annotated[
        str | None, _LIMITS.option("--max-latency", "TIME", "Keep the latency within this time, such as 20ms or 1.5s.")
    ] = None,
    percentile: Annotated[
        float,
        _LIMITS.option("--percentile", "PERCENT", "The share of calls that must meet --max-latency.", min=1, max=100),
    ] = 95,
    max_memory: Annotated[
        str | None,
        _LIMITS.option("--max-memory", "SIZE", "Keep the whole server's memory within this size, such as 2GiB."),
    ] = None,
    max_gpu_memory: Annotated[
        str | None,
        _LIMITS.option("--max-gpu-memory", "SIZE", "Keep the server's memory on each GPU within this size."),
    ] = None,
    tolerance: Annotated[
        float | None,
        _LIMITS.option(
            "--tolerance",
            "FRACTION",
            "Reject settings that change an answer by more than this fraction of its largest value.",
            default="0.001, or 0.02 on a GPU",
            min=0,
        ),
    ] = None,
    budget: Annotated[float, _SEARCH.option("--budget", "SECONDS", "Finish the whole run in this time.", min=1)] = 120,
    gpus: Annotated[
        str | None, _SEARCH.option("--gpus", "GPU,...", "Use only these GPUs, such as 0,1.", default="all")
    ] = None,
    allow_fp16: Annotated[bool, _SEARCH.switch("--allow-fp16", "Also try running the model in 16-bit floats.")] = False,
    window: Annotated[
        float, MEASURING.option("--window", "SECONDS", "Measure in windows of this length.", min=0.01, max=3600)
    ] = 0.2,
    processes: shared.Processes = None,
    out: Annotated[
        Path | None, REPORT.option("--out", "DIR", "Write the report to this folder.", default="tuning/<name>")
    ] = None,
    apply: Annotated[
        bool,
        REPORT.switch("--apply", "For a repository: replace the model's config.pbtxt, and keep the old one in --out."),
    ] = False,
    as_json: shared.Json = False,
) -> None:
    """Find the settings under which a model serves the most calls.

    A model file's settings are saved beside it, where `acugen serve` and `acugen push` find them. A model of a
    repository gets a new config.pbtxt. If a run is interrupted, the same command goes on from there.
    """
    began = time.monotonic()  # the imports count against the budget
    from acugen.bench.options import read_workload
    from acugen.tune import run
    from acugen.tune.options import HarnessOptions, TuneOptions, read_goal, read_gpus

    goal = read_goal(percentile, max_latency, max_memory, max_gpu_memory)
    workload = read_workload(method, v2_model, pairs, inputs, shapes, batch_size)
    harness = HarnessOptions(workload, over_grpc, read_gpus(gpus), allow_fp16, tolerance)
    options = TuneOptions(harness, goal, began, budget, window, processes, out, apply)
    with contextlib.closing(_BudgetProgress(budget)) as progress:
        tuning = run.tune(model, options, progress)
    if as_json:
        say(tuning.as_json)
    if tuning.failure:
        raise tuning.failure
    if not as_json:
        say(f"\n{tuning.summary}", "bold")
        say(tuning.details)


class _BudgetProgress(Progress):
    """All on standard error: a line with the time spent and the step under way, below the lines that stay."""

    def __init__(self, budget: float) -> None:
        from rich import progress
        from rich.console import Console
        from rich.table import Column

        console = Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)
        self._display = progress.Progress(
            progress.SpinnerColumn(),
            progress.TimeElapsedColumn(),
            progress.TextColumn(f"of {budget:g} s: {{task.description}}", markup=False, table_column=Column(ratio=1)),
            console=console,
            refresh_per_second=2,
            expand=True,
            transient=True,
            redirect_stdout=False,
            disable=not console.is_terminal,
        )
        self._task = self._display.add_task("", total=None)
        self._display.start()

    @contextlib.contextmanager
    def step(self, doing: str) -> Iterator[None]:
        self._display.update(self._task, description=doing)
        yield

    def say(self, message: str) -> None:
        self._display.console.print(message)

    def warn(self, message: str) -> None:
        warn(message)

    def close(self) -> None:
        self._display.stop()
