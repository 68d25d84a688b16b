"""`acugen export`."""

import contextlib
import sys
from pathlib import Path
from typing import Annotated

import typer

from acugen.cli.common import say, warn
from acugen.graph.export.api import OPSET, TOLERANCE, require_exporter
from acugen.wire.errors import BadInput


def export(
    source: Annotated[
        str,
        typer.Argument(metavar="SOURCE", help="FILE.py:NAME, a TorchScript file, or a Hugging Face name or folder."),
    ],
    weights: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A checkpoint or .safetensors file, for FILE.py:NAME.")
    ] = None,
    inputs: Annotated[
        list[str] | None,
        typer.Option("--input", metavar="NAME:SHAPE", help="Each input, as image:1x3x299x299 or ids:1x16:int64."),
    ] = None,
    outputs: Annotated[
        list[str] | None, typer.Option("--output", metavar="NAME", help="A name for each output, or each one to keep.")
    ] = None,
    free_axes: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME:AXES", help="An input's free axes, as image:0,2,3.", show_default="found by trial"),
    ] = None,
    opset: Annotated[int, typer.Option(metavar="N", help="The version of ONNX's operators.")] = OPSET,
    tolerance: Annotated[
        float, typer.Option(metavar="X", min=0, help="The most that a number may differ from PyTorch's.")
    ] = TOLERANCE,
    out: Annotated[
        Path | None,
        typer.Option(
            "--out", "-o", metavar="FILE", help="The ONNX file.", show_default="<name>.onnx, or in <name>-onnx/"
        ),
    ] = None,
    repository: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Add it to this model repository, as a new version.")
    ] = None,
    name: Annotated[
        str | None, typer.Option("--name", metavar="NAME", help="The model's name.", show_default="the source's")
    ] = None,
    trust: Annotated[
        bool, typer.Option("--trust", help="Run the code in a pickle, or in a Hugging Face model.")
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Report as JSON.")] = False,
) -> None:
    """Turn a PyTorch or Hugging Face model into ONNX, and check that they agree."""
    from acugen.graph.notation import read_axes, read_inputs

    # `--output model.onnx` can only mean the file.
    output_names = [each for each in outputs or () if not each.lower().endswith(".onnx")]
    files = [Path(each) for each in outputs or () if each not in output_names] + ([out] if out else [])
    if len(files) + bool(repository) > 1:
        raise typer.BadParameter("give one place to write to: --out FILE or --repository DIR")
    try:
        specs, axes = read_inputs(inputs or ()), read_axes(free_axes or ())
    except BadInput as error:
        raise typer.BadParameter(str(error)) from None

    require_exporter()
    from acugen.graph import reports
    from acugen.graph.export import destinations
    from acugen.graph.export.conversion import Exported, ExportOptions, convert
    from acugen.graph.export.sources import open_source

    options = ExportOptions(output_names, axes, opset, tolerance)
    with contextlib.redirect_stdout(sys.stderr):  # the model's own prints are no part of the report
        model = open_source(source, weights, specs, trust=trust)
        name = name or model.name

        def write(path: Path) -> Exported:
            if sys.stderr.isatty():
                typer.echo(f"Converting {name}, and comparing it with PyTorch...", err=True)
            return convert(model.module, model.example, path, options, model.tokens)

        if repository:
            written = destinations.to_repository(repository, name, write, model.companions)
        else:
            usual = Path(f"{name}-onnx", "model.onnx") if model.companions else Path(f"{name}.onnx")
            written = destinations.to_file(files[0] if files else usual, write, model.companions)
    for warning in (*model.warnings, *written.exported.warnings, *written.warnings):
        warn(warning)
    if as_json:
        typer.echo(reports.as_json(written.exported, files=written.files))
    else:
        say(reports.as_text([*reports.of_export(written.exported), *(f"Wrote {file}" for file in written.files)]))
