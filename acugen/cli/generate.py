"""`acugen generate`."""

from acugen.cli import build_options as shared
from acugen.cli.common import ConsoleProgress, ServedArgument, reading_options, refuse_options


def generate(
    model: ServedArgument, out: shared.Out = None, package: shared.Package = None, variant: shared.Variant = "cpu"
) -> None:
    """Write a model's .proto, server, client and Dockerfile, without building an image."""
    from acugen import build

    if model.is_dir():
        refuse_options("for a repository", package=package)
    with reading_options():
        options = build.BuildOptions(out, package, variant, allow_breaking=True)  # nothing is shipped yet
    build.generate(model, options, ConsoleProgress())
