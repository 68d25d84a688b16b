"""`acugen generate`."""

from typing import Annotated

import typer

from acugen.cli.common import ConsoleProgress, OutOption, PackageOption, ServedArgument, reading_options, refuse_options

VariantOption = Annotated[str, typer.Option(metavar="NAME", help="cpu, cuda12, cuda13 or tensorrt.")]


def generate(
    model: ServedArgument, out: OutOption = None, package: PackageOption = None, variant: VariantOption = "cpu"
) -> None:
    """Write the model's .proto, server, client and Dockerfile."""
    from acugen import build

    if model.is_dir():
        refuse_options("for a repository", package=package)
    with reading_options():
        options = build.BuildOptions(out, package, variant, allow_breaking=True)  # nothing is shipped yet
    build.generate(model, options, ConsoleProgress())
