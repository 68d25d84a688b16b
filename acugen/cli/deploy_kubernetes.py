"""`acugen deploy kubernetes`: writes the manifests, and prints the commands that apply them."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from acugen.cli.common import ModelArgument, OutOption, PackageOption, for_shell, say, warn
from acugen.cli.generate import image_options, write_service
from acugen.cli.push import AllowBreakingOption

if TYPE_CHECKING:
    from acugen.deploy.kubernetes import Manifests


def kubernetes(
    model: ModelArgument,
    out: OutOption = None,
    image: Annotated[
        str | None, typer.Option(metavar="REF", help="What the cluster pulls.", show_default="the local image")
    ] = None,
    variant: Annotated[str, typer.Option(metavar="NAME", help="cpu, cuda12, cuda13 or tensorrt.")] = "cpu",
    namespace: Annotated[
        str | None, typer.Option(metavar="NAME", help="Where it all goes.", show_default="kubectl's current one")
    ] = None,
    min_replicas: Annotated[int, typer.Option(metavar="N", help="The fewest pods.")] = 2,
    max_replicas: Annotated[int, typer.Option(metavar="N", help="The most pods.")] = 10,
    cpu: Annotated[str, typer.Option(metavar="CORES", help="For each pod.")] = "2",
    memory: Annotated[
        str | None, typer.Option(metavar="SIZE", help="For each pod.", show_default="2Gi, or 8Gi with a GPU")
    ] = None,
    secret: Annotated[
        str | None, typer.Option(metavar="NAME", help="The Secret that holds the API keys.", show_default="<name>-keys")
    ] = None,
    no_keys: Annotated[bool, typer.Option("--no-keys", help="Let anyone who can reach the service call it.")] = False,
    package: PackageOption = None,
    allow_breaking: AllowBreakingOption = False,
) -> None:
    """Generate the service and its Kubernetes manifests."""
    from acugen.deploy.kubernetes import KubernetesOptions, Manifests
    from acugen.deploy.options import BadOption

    try:
        workload = KubernetesOptions(
            image, variant, namespace, min_replicas, max_replicas, cpu, memory, secret, not no_keys
        )
    except BadOption as error:
        raise typer.BadParameter(str(error)) from None
    service = write_service(model, out, package, image_options(), refuse_breaking=not allow_breaking)
    manifests = Manifests(service.name, workload)
    folder = manifests.write(service.folder)
    service.record_contract()

    say(f"Wrote the manifests to {folder}\n")
    _show_push(manifests, model, out)
    _show_apply(manifests, folder)


def _show_push(manifests: "Manifests", model: Path, out: Path | None) -> None:
    workload = manifests.workload
    if "@" in manifests.image:  # a digest names an image that is already there
        return
    if not workload.image:
        warn(f"only a cluster that shares this machine's images can run {manifests.image}; for any other, give --image")
    options = {"--out": out, "--to": workload.image, "--variant": workload.variant if workload.has_gpu else None}
    say("Build and deliver the image:")
    _show("acugen", "push", model, *(word for option in options.items() if option[1] for word in option))


def _show_apply(manifests: "Manifests", folder: Path) -> None:
    from acugen.deploy.kubernetes import KEYS_ENTRY

    namespace = manifests.workload.namespace
    kubectl = ["kubectl", "--namespace", namespace] if namespace else ["kubectl"]
    if manifests.secret:
        say("The first time, create the Secret from a file of API keys, one a line (`openssl rand -hex 32` makes one):")
        _show(*kubectl, "create", "secret", "generic", manifests.secret, f"--from-file={KEYS_ENTRY}=api-keys.txt")
    say("Apply the manifests:")
    _show(*kubectl, "apply", "--kustomize", folder)


def _show(*command: object) -> None:
    say(f"  {for_shell(*command)}", "cyan")
