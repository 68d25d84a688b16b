"""`acugen inspect`."""

from pathlib import Path
from typing import Annotated

import typer

from acugen.cli.common import say
from acugen.errors import Diagnostic


def inspect(
    model: Annotated[
        Path, typer.Argument(metavar="MODEL", help="An ONNX model, a Python file, or a model repository.")
    ],
    view: Annotated[bool, typer.Option("--view", help="Also open the graph in Netron.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Report as JSON.")] = False,
) -> None:
    """Show a model's inputs and outputs, whether it can be batched, and what slows it."""
    from acugen.common.kinds import is_onnx, is_weights
    from acugen.errors import require_extra
    from acugen.graph.files import require_file

    if model.is_dir():
        show = _show_repository
    else:
        require_file(model)
        show = _show_graph if is_onnx(model) or is_weights(model.name) else _show_python
    if view and show is not _show_graph:
        raise typer.BadParameter("--view shows an ONNX file; give one of those")
    if view:
        require_extra("view", "netron")
    problems = show(model, as_json)
    if view:
        _view(model)
    if problems:
        raise Diagnostic("\n".join(problems))


def _show_graph(path: Path, as_json: bool) -> list[str]:
    from acugen.graph import reports
    from acugen.graph.inspect import describe

    graph = describe(path)
    say(reports.as_json(graph) if as_json else reports.as_text(reports.of_graph(graph)))
    return graph.problems


def _show_repository(path: Path, as_json: bool) -> list[str]:
    from acugen.graph import reports
    from acugen.graph.inspect import describe_repository

    models = describe_repository(path)
    lines = (line for model in models for line in reports.of_model(model))
    say(reports.as_json(models=models) if as_json else reports.as_text(lines))
    return [problem for model in models for problem in model.problems]


def _show_python(path: Path, as_json: bool) -> list[str]:
    from acugen.bundle.observe import observe
    from acugen.codegen.proto import render_proto
    from acugen.common.kinds import locate
    from acugen.graph import reports
    from acugen.schema.listing import list_methods
    from acugen.wire.storage import dump_contract

    if isinstance(model := observe(locate(path), None).outcome, Diagnostic):
        raise model
    contract, proto = model.contract, render_proto(model.contract)
    if as_json:
        summary = {"name": contract.name, "methods": [each.name for each in contract.methods], "skipped": model.skipped}
        say(reports.as_json(summary, proto=proto, contract=dump_contract(contract)))
    else:
        say(f"{list_methods(contract, model.skipped)}\n\n{proto.rstrip()}")
    return []


def _view(path: Path) -> None:
    from acugen.graph.viewer import view

    view(path, lambda url: typer.echo(f"Netron is at {url}. Press Ctrl+C to stop.", err=True))
