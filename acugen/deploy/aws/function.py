"""From a generated service to a folder with a function's package and its CloudFormation template."""

import dataclasses
import hashlib
import json
from dataclasses import dataclass
from pathlib import Path

from acugen.bundle.output import write_output
from acugen.codegen.service import ModelServiceFolder
from acugen.common.progress import Progress
from acugen.deploy.aws.contents import HANDLER, Contents
from acugen.deploy.aws.image_package import ImagePackage
from acugen.deploy.aws.options import LambdaOptions, Sizing, mebibytes
from acugen.deploy.aws.zip_package import PYTHON, ZipPackage
from acugen.deploy.options import resource_name
from acugen.errors import BuildError
from acugen.image import names, oci
from acugen.image.archive import write_archive
from acugen.image.cache import Cache, cache_folder
from acugen.image.plan import Platform
from acugen.image.versions import Versions
from acugen.schema.lock import Lock
from acugen.serve.http.problems import problem
from acugen.serve.lambda_weights import Weights
from acugen.templates import render
from acugen.wire import media
from acugen.wire.errors import RateLimited, Timeout, Unauthorized

_TEMPLATE = "template.yaml"

# What API Gateway answers by itself, put as our server would put it. A client tries again only after Retry-After.
_REFUSALS = {
    "INVALID_API_KEY": (Unauthorized("send a valid API key, as `x-api-key`"), {}),
    "THROTTLED": (RateLimited("over the key's calls a second (--rate and --burst)"), {"Retry-After": "1"}),
    "QUOTA_EXCEEDED": (RateLimited("the key has used up its calls for this period (--quota)"), {}),
    "INTEGRATION_TIMEOUT": (Timeout("no answer came within API Gateway's limit; the model may still be loading"), {}),
}


@dataclass(frozen=True)
class LambdaFunction:
    name: str
    contents: Contents
    sizing: Sizing
    package: Path
    image: oci.Image | None  # None for a zip
    cache: Cache

    @property
    def template(self) -> Path:
        return self.package.with_name(_TEMPLATE)


def write_function(service: ModelServiceFolder, options: LambdaOptions, progress: Progress) -> LambdaFunction:
    """From now on clients may hold this contract, and the next package has these versions."""
    slot = str(service.plan.platform), "lambda-image" if options.is_image else "lambda"
    locked = {} if service.plan.upgrade else Lock.read(service.model).versions_for(*slot)
    contents = Contents(service, options.weights, Versions.from_json(locked))
    try:
        function, versions = _write(contents, options, progress)
    except OSError as error:
        raise BuildError(
            f"the function cannot be made: {error}",
            f"Check the room and rights in {service.folder} and in {cache_folder()} (ACUGEN_CACHE moves it).",
        ) from error
    lock = Lock.read(service.model).with_versions(*slot, versions.to_json())
    dataclasses.replace(lock, shipped=service.contract).write(service.model)
    return function


def description(name: str) -> str:
    """By this we know our own stacks. Changing it would orphan users' deployments."""
    return f"acugen: the model {name} on Lambda"


def render_template(
    name: str, options: LambdaOptions, sizing: Sizing, platform: Platform, weights: Weights | None
) -> str:
    refusals = {
        kind.title().replace("_", ""): {
            "kind": kind,
            "status": error.http_status,
            "headers": {"Content-Type": media.PROBLEM, **headers},
            "body": json.dumps(problem(error.http_status, str(error))),
        }
        for kind, (error, headers) in _REFUSALS.items()
    }
    api = render("proto_templates/lambda/api.yaml.j2", refusals=refusals)
    # A deployment is a snapshot, which CloudFormation takes again only under a new name. The snapshot holds the
    # function's address, and a change between zip and image replaces the function.
    snapshot = hashlib.sha256(f"{api}{options.is_image}".encode()).hexdigest()[:8]
    return render(
        "proto_templates/lambda/template.yaml.j2",
        description=description(name),
        options=options,
        sizing=sizing,
        weights=weights,
        architecture="arm64" if platform.architecture == "arm64" else "x86_64",
        runtime=f"python{PYTHON.version}",
        handler=HANDLER,
        api=api,
        refusals=refusals,
        deployment=f"Deployment{snapshot}",
    )


def _write(contents: Contents, options: LambdaOptions, progress: Progress) -> tuple[LambdaFunction, Versions]:
    service, size = contents.service, sum(contents.sizes.values())
    sizing = Sizing.for_model(size, is_fetched=bool(contents.weights), memory=options.memory)
    if sizing.may_lack_memory(size):
        progress.warn(f"{sizing.memory:,} MiB of memory may be too little to load a model of {mebibytes(size)}")
    if options.weights and not contents.weights:
        progress.warn("the model has no weights to put in S3, so the package holds all of it")
    if service.plan.platform.architecture == "arm64":
        progress.warn("arm64 is unverified on Lambda, where ONNX Runtime has failed to import; call it once to see")

    name, cache, image = resource_name(service.name), Cache(cache_folder()), None
    template = render_template(name, options, sizing, service.plan.platform, contents.weights)
    # An output of its own, so generating the service again leaves it alone.
    package = service.folder / "lambda" / ("image.tar" if options.is_image else "function.zip")
    with cache.scratch() as scratch:
        draft = scratch / package.name
        if options.is_image:
            image, versions = ImagePackage(contents, cache, progress).build(options.base)
            write_archive(image, names.image_tag(f"{service.name} lambda"), draft, cache)
        else:
            versions = ZipPackage(contents, cache, progress).write(draft)
        write_output(package.parent, {package.name: draft, _TEMPLATE: template.encode()}, check=lambda staging: None)
    return LambdaFunction(name, contents, sizing, package, image, cache), versions
