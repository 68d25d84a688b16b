"""`acugen serve`, which starts without typer: see `acugen.serve.options`."""

from pathlib import Path

from acugen.cli import SERVE_SUMMARY, SERVED_MODEL
from acugen.codegen.on_demand import RenderedArtifacts
from acugen.serve import launch
from acugen.serve.options import SettingsParser


def main(arguments: list[str]) -> int:
    parser = SettingsParser("acugen serve", SERVE_SUMMARY, argument="MODEL")
    parser.add_argument("model", metavar="MODEL", type=Path)
    parser.listed.append(("Arguments", "MODEL", SERVED_MODEL))
    given = vars(parser.parse_args(arguments))
    model = given.pop("model")
    return launch.serve(model, RenderedArtifacts(model.name), given)
