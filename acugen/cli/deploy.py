"""`acugen deploy`: one command for each platform."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from acugen.cli.common import ConsoleProgress, ModelArgument, OutOption, PackageOption, reading_options, say, warn
from acugen.cli.push import AllowBreakingOption, BaseOption, UpgradeOption
from acugen.common.processes import for_shell, unwind_on_sigterm
from acugen.errors import require_extra

if TYPE_CHECKING:
    from acugen.deploy.aws.function import LambdaFunction
    from acugen.deploy.kubernetes import Manifests


deploy = typer.Typer(no_args_is_help=True, rich_markup_mode=None, help="Write what a platform needs to run the model.")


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
    from acugen import build
    from acugen.deploy.kubernetes import KubernetesOptions, Manifests
    from acugen.deploy.options import BadOption

    try:
        workload = KubernetesOptions(
            image, variant, namespace, min_replicas, max_replicas, cpu, memory, secret, not no_keys
        )
    except BadOption as error:
        raise typer.BadParameter(str(error)) from None
    service = build.generate_model(
        model, build.BuildOptions(out, package, allow_breaking=allow_breaking), ConsoleProgress()
    )
    manifests = Manifests(service.name, workload)
    folder = manifests.write(service.folder)
    service.record_contract()

    say(f"Wrote the manifests to {folder}\n")
    _show_push(manifests, model, out)
    _show_apply(manifests, folder)


def _show_push(manifests: "Manifests", model: Path, out: Path | None) -> None:
    workload = manifests.options
    if "@" in manifests.image:  # a digest names an image that is already there
        return
    if not workload.image:
        warn(f"only a cluster that shares this machine's images can run {manifests.image}; for any other, give --image")
    options = {"--out": out, "--to": workload.image, "--variant": workload.variant if workload.has_gpu else None}
    say("Build and deliver the image:")
    _show("acugen", "push", model, *(word for option in options.items() if option[1] for word in option))


def _show_apply(manifests: "Manifests", folder: Path) -> None:
    from acugen.deploy.kubernetes import KEYS_ENTRY

    namespace = manifests.options.namespace
    kubectl = ["kubectl", "--namespace", namespace] if namespace else ["kubectl"]
    if manifests.secret:
        say("The first time, create the Secret from a file of API keys, one a line (`openssl rand -hex 32` makes one):")
        _show(*kubectl, "create", "secret", "generic", manifests.secret, f"--from-file={KEYS_ENTRY}=api-keys.txt")
    say("Apply the manifests:")
    _show(*kubectl, "apply", "--kustomize", folder)


def _show(*command: object) -> None:
    say(f"  {for_shell(*command)}", "cyan")


def aws_lambda(
    model: ModelArgument,
    out: OutOption = None,
    image: Annotated[bool, typer.Option("--image", help="Make a container image, not a zip.")] = False,
    base: BaseOption = None,
    platform: Annotated[str, typer.Option(metavar="OS/CPU", help="linux/amd64 or linux/arm64.")] = "linux/amd64",
    weights: Annotated[
        str | None, typer.Option(metavar="s3://BUCKET/FOLDER", help="Keep the weights there, not in the package.")
    ] = None,
    memory: Annotated[
        int | None, typer.Option(metavar="MIB", help="The function's memory.", show_default="by the model's size")
    ] = None,
    rate: Annotated[float, typer.Option(metavar="N", help="Calls a second that the key may make.")] = 10,
    burst: Annotated[int, typer.Option(metavar="N", help="Calls that it may make at once.")] = 20,
    quota: Annotated[str, typer.Option(metavar="N/PERIOD", help="Its calls in a day, week or month.")] = "10000/day",
    apply: Annotated[bool, typer.Option("--apply", help="Deploy it, with the AWS CLI's credentials.")] = False,
    region: Annotated[
        str | None, typer.Option(metavar="NAME", help="Where to deploy.", show_default="the AWS CLI's")
    ] = None,
    stack: Annotated[
        str | None, typer.Option(metavar="NAME", help="The CloudFormation stack.", show_default="acugen-<name>")
    ] = None,
    bucket: Annotated[
        str | None, typer.Option(metavar="NAME", help="For the zip.", show_default="acugen-<account>-<region>")
    ] = None,
    upgrade: UpgradeOption = False,
    package: PackageOption = None,
    allow_breaking: AllowBreakingOption = False,
) -> None:
    """Generate the service, its AWS Lambda package and a CloudFormation template."""
    from acugen import build
    from acugen.deploy.aws.function import write_function
    from acugen.deploy.aws.options import Destination, LambdaOptions, UsagePlan
    from acugen.deploy.options import BadOption
    from acugen.image import names

    with reading_options():
        options = build.BuildOptions(out, package, platform=platform, upgrade=upgrade, allow_breaking=allow_breaking)
    base = None if base is None else names.base_for_lock(base, model.parent)
    try:
        allowance, destination = UsagePlan(rate, burst, quota), Destination(region, stack, bucket)
        choices = LambdaOptions(image, base, weights, memory, allowance, destination)
    except BadOption as error:
        raise typer.BadParameter(str(error)) from None
    progress, account = ConsoleProgress(), None
    if apply:  # before the slow work, in case there are no credentials
        require_extra("aws", "boto3")
        from acugen.deploy.aws.stack import Account

        account = Account(region, progress)
    unwind_on_sigterm()
    service = build.generate_model(model, options, progress)
    function = write_function(service, choices, progress)
    _describe(function)
    if account:
        from acugen.deploy.aws.stack import Stack

        deployed = Stack(account, function, destination, progress)
        _show_use(deployed.apply(), deployed.name, account.region, service.contract.methods[0].name)
    else:
        say("To deploy it:")
        say(f"  {for_shell('acugen', *sys.argv[1:], '--apply')}", "cyan")


def _describe(function: "LambdaFunction") -> None:
    from acugen.common.progress import megabytes

    sizing, weights = function.sizing, function.contents.weights
    size = megabytes(function.package.stat().st_size)
    say(f"\nWrote {function.package}, {size}, and {function.template.name}", "bold")
    say(f"The function gets {sizing.memory:,} MiB of memory, {sizing.storage:,} MiB of storage and {sizing.seconds} s.")
    if weights:
        say("\n  ".join([f"It fetches from {weights.address()}:", *weights.digests]))


def _show_use(outputs: dict[str, str], stack: str, region: str, method: str) -> None:
    keys = ["aws", "apigateway", "get-api-keys", "--region", region, "--name-query", stack, "--include-values"]
    only_its_value = f"items[?name=='{stack}'].value"  # --name-query matches any name that starts so
    say(f"\nDeployed at {outputs['Url']}", "bold")
    say("To get the API key, which clients read from ACUGEN_API_KEY:")
    say(f'  {for_shell(*keys)} --query "{only_its_value}" --output text', "cyan")
    say("To call it:")
    say(f"  {for_shell('acugen', 'call', outputs['Url'], method)} NAME=VALUE", "cyan")
    say(f"It logs to {outputs['LogGroup']} in CloudWatch.")


deploy.command()(kubernetes)
deploy.command("lambda")(aws_lambda)
