"""`acugen push`: from a model file to an image that is known to start."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from acugen.cli.common import (
    SERVED_HELP,
    ConsoleProgress,
    OutOption,
    PackageOption,
    for_shell,
    refuse_options,
    say,
    unwind_on_sigterm,
)
from acugen.cli.generate import VariantOption, image_options, write_repository, write_service

if TYPE_CHECKING:
    from acugen.codegen.service import ServiceFolder
    from acugen.image.shipping import Built

BaseOption = Annotated[
    str | None,
    typer.Option(
        metavar="REF",
        help="An image reference, an image archive, or `debian`.",
        show_default="the last one used, else the official Python image",
    ),
]
ToOption = Annotated[
    str | None,
    typer.Option(metavar="DEST", help="A registry's example.org/team/model:1, or a hub's http(s):// address."),
]
PlatformOption = Annotated[
    str | None,
    typer.Option(
        metavar="OS/CPU", help="linux/amd64 or linux/arm64.", show_default="this machine's CPU; amd64 for a GPU"
    ),
]
UpgradeOption = Annotated[
    bool, typer.Option("--upgrade", help="Take the newest base and indirect dependencies, not those in the lock.")
]
RuntimeOnlyOption = Annotated[
    bool, typer.Option("--runtime-only", help="Build an image with no model, for a repository mounted at /models.")
]
GpuMemoryOption = Annotated[
    str | None, typer.Option(metavar="SIZE", help="For a hub: start it only on a GPU with this much free.")
]
AllowBreakingOption = Annotated[
    bool, typer.Option("--allow-breaking", help="Ship a contract even if it breaks the clients of the last one.")
]


def push(
    model: Annotated[Path | None, typer.Argument(metavar="MODEL", help=SERVED_HELP)] = None,
    out: OutOption = None,
    to: ToOption = None,
    variant: VariantOption = "cpu",
    base: BaseOption = None,
    platform: PlatformOption = None,
    upgrade: UpgradeOption = False,
    package: PackageOption = None,
    allow_breaking: AllowBreakingOption = False,
    runtime_only: RuntimeOnlyOption = False,
    min_gpu_memory: GpuMemoryOption = None,
) -> None:
    """Generate the service, build its image, and deliver that to Docker, Podman or a registry; or send it to a hub."""
    from acugen.image import names

    if runtime_only == (model is not None):
        raise typer.BadParameter("Give either MODEL or --runtime-only.")
    if model and to and to.lower().startswith(("http://", "https://")):
        from acugen.cli.hub import push_to_hub

        refuse_options("with a hub", out=out, base=base, platform=platform, upgrade=upgrade)
        push_to_hub(
            model, to, package=package, allow_breaking=allow_breaking, variant=variant, min_gpu_memory=min_gpu_memory
        )
        return
    refuse_options("without a hub; an image reads ACUGEN_MIN_GPU_MEMORY", min_gpu_memory=min_gpu_memory)
    if to is not None:
        names.check_destination(to)
    home = Path() if not model else model if model.is_dir() else model.parent
    if base is not None:
        base = names.base_for_lock(base, home)
    unwind_on_sigterm()
    options = image_options(base, variant, platform, upgrade)
    if model and not model.is_dir():
        _ship(write_service(model, out, package, options, refuse_breaking=not allow_breaking), home, to)
    else:
        refuse_options("for a repository", package=package)
        _ship(write_repository(model, out, options), home, to)


def _ship(service: "ServiceFolder", home: Path, to: str | None) -> None:
    from acugen.image import names, shipping
    from acugen.image.engine import Engine

    engine, progress = Engine.find(), ConsoleProgress()
    built = shipping.build(
        service.plan,
        service.folder,
        tag=names.image_tag(service.name),
        base_name=service.base,
        model_folder=home,
        engine=engine,
        progress=progress,
    )
    if engine:  # First, so that no registry gets an image that is known not to start.
        built.load(engine, progress)
    if to:
        sent = built.push(to, progress)
        say(f"Pushed {names.at_digest(to, built.image.digest)}: sent {len(sent)} of {len(built.image.layers)} layers")
    service.record_shipment(built.base.pin.name, built.versions)
    _report(built, to, engine.program if engine else None)


def _report(built: "Built", pushed_to: str | None, engine: str | None) -> None:
    from acugen.common.progress import megabytes

    plan, base = built.plan, built.base
    say(f"\nBuilt {built.tag}, {megabytes(built.image.compressed_size)} compressed, in {built.archive}", "bold")
    say(f"It has Python {base.python.version} for {plan.platform} ({plan.variant.name}), on the base {base.pin.name}.")
    if engine or pushed_to:
        say("To run it:")
    else:
        say("Neither Docker nor Podman answers here. To run it where one does:")
        say(f"  docker load --input {for_shell(built.archive)}", "cyan")
    volumes = [f"-v acugen-engines:{folder}" for folder in plan.volumes]
    if not plan.model_files:
        volumes.append(f'-v "$PWD/models:{plan.layout.model_folder}:ro"')
    options = [*plan.run_options, *volumes, *(f"-p {port}:{port}" for port in plan.layout.ports)]
    say(f"  {engine or 'docker'} run --rm {' '.join(options)} {pushed_to or built.tag}", "cyan")
