"""`acugen optimize`."""

from pathlib import Path
from typing import Annotated

from acugen.cli.common import say, warn
from acugen.cli.declare import Section, argument

_PRECISION, _ACCURACY, _OUTPUT = Section("Precision"), Section("Accuracy"), Section("Output")


def optimize(
    model: Annotated[Path, argument("MODEL", "An ONNX model. The file itself is never changed.")],
    fp16: Annotated[bool, _PRECISION.switch("--fp16", "Convert the model to 16-bit floats, for a GPU.")] = False,
    int8: Annotated[
        bool,
        _PRECISION.switch(
            "--int8", "Quantise the model to 8-bit integers: statically with --calibration, else dynamically."
        ),
    ] = False,
    calibration: Annotated[
        Path | None,
        _PRECISION.option(
            "--calibration",
            "FILE|DIR",
            "Calibrate --int8 on these real inputs: a .npy or .npz file, or a folder of them.",
        ),
    ] = None,
    data: Annotated[
        Path | None,
        _ACCURACY.option(
            "--data",
            "FILE|DIR",
            "Compare the new model with the original on these inputs.",
            default="a quarter of --calibration, set aside; without that, made-up inputs",
        ),
    ] = None,
    tolerance: Annotated[
        float | None,
        _ACCURACY.option(
            "--tolerance",
            "FRACTION",
            "Write nothing if an output is off by more than this fraction of its largest value.",
            default="0.0001, or 0.01 with --fp16, or 0.1 with --int8",
        ),
    ] = None,
    out: Annotated[
        Path | None,
        _OUTPUT.option(
            "--out -o",
            "FILE",
            "Write the new model to this file.",
            default="<name>.lossless.onnx, <name>.fp16.onnx or <name>.int8.onnx, beside MODEL",
        ),
    ] = None,
    as_json: Annotated[bool, _OUTPUT.switch("--json", "Print the report as JSON.")] = False,
) -> None:
    """Make an ONNX model faster or smaller, and measure what that costs in accuracy.

    Without --fp16 or --int8, only lossless changes are made.
    """
    from acugen.graph import reports
    from acugen.graph.optimize import OptimizeOptions, optimize_model

    optimized = optimize_model(model, OptimizeOptions(fp16, int8, calibration, data, tolerance, out))
    say(reports.optimization_json(optimized) if as_json else reports.optimization_text(optimized))
    for warning in optimized.warnings:
        warn(warning)
    if optimized.failure:
        raise optimized.failure
