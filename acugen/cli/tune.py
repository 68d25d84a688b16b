"""`acugen tune`."""

import re
import time
from pathlib import Path
from typing import Annotated

import typer

from acugen.cli import load_options as shared
from acugen.errors import require_extra

_MILLISECONDS = {"us": 0.001, "ms": 1, "s": 1000}


def tune(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A Python file, an ONNX model, or a repository.")],
    pairs: shared.Pairs = None,
    method: shared.Method = None,
    v2_model: shared.V2Model = None,
    inputs: shared.InputsFile = None,
    shapes: shared.Shapes = "",
    batch_size: shared.BatchSize = None,
    max_latency: Annotated[str | None, typer.Option(metavar="TIME", help="Such as 20ms, at --percentile.")] = None,
    percentile: Annotated[float, typer.Option(metavar="P", min=1, max=100, help="For --max-latency.")] = 95,
    max_memory: Annotated[str | None, typer.Option(metavar="SIZE", help="For the whole server, such as 2GiB.")] = None,
    max_gpu_memory: Annotated[str | None, typer.Option(metavar="SIZE", help="On each GPU.")] = None,
    gpus: Annotated[str | None, typer.Option(metavar="0,1", help="The GPUs to use.", show_default="all")] = None,
    allow_fp16: Annotated[bool, typer.Option("--allow-fp16", help="Try half precision too.")] = False,
    tolerance: Annotated[
        float | None,
        typer.Option(metavar="SHARE", min=0, help="How far an answer may move.", show_default="0.001; 0.02 on a GPU"),
    ] = None,
    budget: Annotated[float, typer.Option(metavar="SECONDS", min=1, help="For the whole run.")] = 120,
    window: Annotated[float, typer.Option(metavar="SECONDS", min=0.01, max=3600, help="Of each measurement.")] = 0.2,
    over_grpc: shared.OverGrpc = False,
    processes: shared.Processes = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Where the report goes.", show_default="tuning/<name>")
    ] = None,
    apply: Annotated[bool, typer.Option("--apply", help="Replace a repository's config.pbtxt.")] = False,
    as_json: shared.Json = False,
) -> None:
    """Search for the settings that serve the most calls, and keep them for `serve` and `push`."""
    began = time.monotonic()
    limits = _latency(max_latency), _size(max_memory, "--max-memory"), _size(max_gpu_memory, "--max-gpu-memory")
    choices = shared.read_choices(method, v2_model, pairs, inputs, shapes, batch_size)
    require_extra("plots", "matplotlib")
    from acugen.tune import run
    from acugen.tune.harness import TuneOptions, choose_gpus
    from acugen.tune.trials import Goal

    with shared.bad_usage():
        terms = TuneOptions(choices, over_grpc, choose_gpus(gpus) if gpus else (), allow_fp16, tolerance)
        subject = run.open_subject(model, v2_model, apply)
        plan = run.TunePlan(Goal(percentile, *limits), began, budget, window, processes, as_json)
        run.run(subject, terms, plan, out or Path("tuning", subject.name))


def _latency(text: str | None) -> float | None:
    if text is None:
        return None
    found = re.fullmatch(r"([0-9]{0,9}\.?[0-9]{1,9}) ?(us|ms|s)", text.strip().lower())
    if not found or not float(found[1]):
        raise typer.BadParameter("give a time with its unit, such as 20ms or 1.5s", param_hint="--max-latency")
    return float(found[1]) * _MILLISECONDS[found[2]]


def _size(text: str | None, option: str) -> int | None:
    from acugen.serve.parsers import size

    try:
        count = None if text is None else size(text.strip())
    except ValueError:
        count = 0
    if count is not None and count < 10**6:
        raise typer.BadParameter("give a whole number with its unit, such as 1500MB or 2GiB", param_hint=option)
    return count
