"""`acugen push`: from a model file to an image that is known to start."""

import contextlib
from pathlib import Path
from typing import Annotated

import typer

from acugen.cli.common import (
    SERVED_HELP,
    ConsoleProgress,
    OutOption,
    PackageOption,
    reading_options,
    refuse_options,
)
from acugen.cli.generate import VariantOption
from acugen.common.processes import unwind_on_sigterm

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
    from acugen import build

    if runtime_only == (model is not None):
        raise typer.BadParameter("give either MODEL or --runtime-only")
    with reading_options():
        options = build.BuildOptions(out, package, variant, platform, base, upgrade, allow_breaking)
    unwind_on_sigterm()
    if model and to and to.lower().startswith(("http://", "https://")):
        from acugen.hub.connection import HubConnection
        from acugen.hub.upload import push_to_hub, read_gpu_memory

        refuse_options("with a hub", out=out, base=base, platform=platform, upgrade=upgrade)
        with reading_options():
            gpu_memory = read_gpu_memory(min_gpu_memory)
        with contextlib.closing(HubConnection(to, token=None)) as hub:
            push_to_hub(hub, model, options, ConsoleProgress(), gpu_memory)
        return
    refuse_options("without a hub; an image reads ACUGEN_MIN_GPU_MEMORY", min_gpu_memory=min_gpu_memory)
    if not model or model.is_dir():
        refuse_options("for a repository", package=package)
    build.push(model, options, ConsoleProgress(), to=to)
