"""`acugen optimize`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from acugen.cli.common import say, warn
from acugen.errors import BuildError

if TYPE_CHECKING:
    from acugen.graph.optimize import OptimizeReport, Step

_NOISE = 1.05


def optimize(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="An ONNX model. It is never changed.")],
    fp16: Annotated[bool, typer.Option("--fp16", help="Convert to 16-bit floats, for a GPU.")] = False,
    int8: Annotated[
        bool, typer.Option("--int8", help="Quantise: statically with --calibration, else dynamically.")
    ] = False,
    calibration: Annotated[
        Path | None, typer.Option(metavar="PATH", help="Real inputs for --int8: a .npy or .npz file, or a folder.")
    ] = None,
    data: Annotated[
        Path | None,
        typer.Option(metavar="PATH", help="Inputs to compare on.", show_default="a held-out quarter, or made-up ones"),
    ] = None,
    tolerance: Annotated[
        float | None,
        typer.Option(
            metavar="X",
            help="The most error, as a share of an output's largest value.",
            show_default="0.0001; 0.01 for fp16; 0.1 for int8",
        ),
    ] = None,
    out: Annotated[
        Path | None, typer.Option("--out", "-o", metavar="FILE", help="The result.", show_default="<name>.<step>.onnx")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="OptimizeReport as JSON.")] = False,
) -> None:
    """Make an ONNX model faster or smaller, and measure what that costs in accuracy."""
    if fp16 and (int8 or calibration):
        raise typer.BadParameter("--fp16 goes with neither --int8 nor --calibration")
    if tolerance is not None and not tolerance >= 0:
        raise typer.BadParameter("--tolerance must be 0 or more")
    from acugen.graph import reports
    from acugen.graph.optimize import optimize_graph

    step: Step = "fp16" if fp16 else "int8" if int8 or calibration else "lossless"
    out = out or model.parent / f"{model.stem}.{step}.onnx"
    report = optimize_graph(model, out, step, data=data, calibration=calibration, tolerance=tolerance)
    if as_json:
        say(reports.as_json(report, written=out if report.passed else None))
    else:
        say(reports.as_text([*reports.of_optimizing(report), *[f"Wrote {out}"] * report.passed]))
    _caution(report)
    if not report.passed:
        worst = report.worst
        problem = f"nothing was written: the error of {worst.output}, {worst.error:.2g}, is past {report.tolerance:g}"
        raise BuildError(problem, "If the model's users can bear that, raise --tolerance.")


def _caution(report: "OptimizeReport") -> None:
    if report.step == "lossless":
        return
    if report.made_up:
        warn("made-up inputs say little about the error on real ones; give some with --data")
    if report.step == "int8" and not report.calibration_samples:
        warn("dynamic int8 takes its scales from the whole batch, so this graph cannot be served with batching")
    if report.step == "int8" and report.optimized.milliseconds * _NOISE > report.original.milliseconds:
        warn("it is no faster than the original on this CPU")
    if report.step == "fp16":
        warn("a CPU does most of this graph's arithmetic in fp32, so on a GPU the error may be larger")
