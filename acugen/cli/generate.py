"""`acugen generate`."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

from acugen.cli.common import OutOption, PackageOption, ServedArgument, refuse_options, say, warn
from acugen.errors import BuildError

if TYPE_CHECKING:
    from acugen.bundle.survey import Bundle
    from acugen.codegen.service import ImageOptions, ModelServiceFolder, ServiceFolder

VariantOption = Annotated[str, typer.Option(metavar="NAME", help="cpu, cuda12, cuda13 or tensorrt.")]

_Choice = TypeVar("_Choice")


def generate(
    model: ServedArgument, out: OutOption = None, package: PackageOption = None, variant: VariantOption = "cpu"
) -> None:
    """Write the model's .proto, server, client and Dockerfile."""
    if model.is_dir():
        refuse_options("for a repository", package=package)
        write_repository(model, out, image_options(variant=variant))
    else:
        write_service(model, out, package, image_options(variant=variant))


def write_repository(repository: Path | None, out: Path | None, options: "ImageOptions") -> "ServiceFolder":
    """With no repository, the runtime alone."""
    from acugen.bundle.repository import runtime_only, survey_repository
    from acugen.codegen.service import generate_repository

    bundle = survey_repository(repository) if repository else runtime_only()
    if bundle.versions:
        listed = (f"{name}: {', '.join(map(str, versions)) or 'none'}" for name, versions in bundle.versions.items())
        say("\n  ".join(["Models and their versions", *listed]))
        say("\n  ".join(["Files", *bundle.files]))
    for warning in bundle.warnings:
        warn(warning)
    service = generate_repository(bundle, out, options, warn)
    say(f"Wrote the service to {service.folder}")
    return service


def write_service(
    model: Path, out: Path | None, package: str | None, options: "ImageOptions", *, refuse_breaking: bool = False
) -> "ModelServiceFolder":
    from acugen.codegen import service

    bundle = survey_aloud(model, package)
    _check_compatibility(bundle, refuse_breaking)
    generated = service.generate_model(bundle, out, options, warn)
    say(f"Wrote the service to {generated.folder}")
    return generated


def survey_aloud(model: Path, package: str | None) -> "Bundle":
    from acugen.bundle.survey import survey
    from acugen.schema.listing import list_methods

    bundle = survey(model, package)
    say(list_methods(bundle.contract, bundle.skipped))
    say("\n  ".join(["Files", *sorted(bundle.files)]))
    for warning in bundle.warnings:
        warn(warning)
    return bundle


def image_options(
    base: str | None = None, variant: str = "cpu", platform: str | None = None, upgrade: bool = False
) -> "ImageOptions":
    from acugen.codegen.service import ImageOptions
    from acugen.image.plan import PLATFORMS
    from acugen.image.variants import VARIANTS

    target = None if platform is None else _choose("--platform", platform, PLATFORMS)
    return ImageOptions(base, _choose("--variant", variant, VARIANTS), target, upgrade)


def _choose(option: str, typed: str, choices: Mapping[str, _Choice]) -> _Choice:
    if typed not in choices:
        raise typer.BadParameter(f"{option} cannot be {typed!r}. Give {' or '.join(choices)}.")
    return choices[typed]


def _check_compatibility(bundle: "Bundle", refuse: bool) -> None:
    from acugen.schema.compatibility import breaks
    from acugen.schema.lock import Lock

    shipped = Lock.read(bundle.path).shipped
    if found := shipped and breaks(shipped, bundle.contract):
        problem = "\n  ".join(["this would break clients of the contract that was last shipped:", *map(str, found)])
        if refuse:
            raise BuildError(problem, "Undo the change, or ship it anyway with --allow-breaking.", str(bundle.path))
        warn(problem)
