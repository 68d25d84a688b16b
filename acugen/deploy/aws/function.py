"""From a generated service to a folder with a function's package and template."""

import dataclasses
from dataclasses import dataclass
from pathlib import Path

from acugen.bundle.output import write_output
from acugen.codegen.service import Generated
from acugen.common.progress import Progress
from acugen.deploy.aws.choices import Choices
from acugen.deploy.aws.contents import Contents
from acugen.deploy.aws.image_package import ImagePackage
from acugen.deploy.aws.limits import Sizing, mebibytes
from acugen.deploy.aws.template import render_template
from acugen.deploy.aws.zip_package import ZipPackage
from acugen.deploy.names import resource_name
from acugen.errors import BuildError
from acugen.image import names, oci
from acugen.image.archive import write_archive
from acugen.image.cache import Cache, cache_folder
from acugen.image.versions import Versions
from acugen.schema.lock import Lock

_TEMPLATE = "template.yaml"


@dataclass(frozen=True)
class Function:
    name: str
    contents: Contents
    sizing: Sizing
    package: Path
    image: oci.Image | None  # None for a zip
    cache: Cache

    @property
    def template(self) -> Path:
        return self.package.with_name(_TEMPLATE)


def write_function(service: Generated, choices: Choices, progress: Progress) -> Function:
    """From now on clients may hold this contract, and the next package has these versions."""
    slot = str(service.plan.platform), "lambda-image" if choices.is_image else "lambda"
    locked = {} if service.plan.upgrade else Lock.read(service.model).versions_for(*slot)
    contents = Contents(service, choices.weights, Versions.from_json(locked))
    try:
        function, versions = _write(contents, choices, progress)
    except OSError as error:
        raise BuildError(
            f"the function cannot be made: {error}",
            f"Check the room and rights in {service.folder} and in {cache_folder()} (ACUGEN_CACHE moves it).",
        ) from error
    lock = Lock.read(service.model).with_versions(*slot, versions.to_json())
    dataclasses.replace(lock, shipped=service.contract).write(service.model)
    return function


def _write(contents: Contents, choices: Choices, progress: Progress) -> tuple[Function, Versions]:
    service, size = contents.service, sum(contents.sizes.values())
    sizing = Sizing.for_model(size, is_fetched=bool(contents.weights), memory=choices.memory)
    if sizing.may_lack_memory(size):
        progress.warn(f"{sizing.memory:,} MiB of memory may be too little to load a model of {mebibytes(size)}.")
    if choices.weights and not contents.weights:
        progress.warn("The model has no weights to put in S3, so the package holds all of it.")
    if service.plan.platform.architecture == "arm64":
        progress.warn("arm64 is unverified on Lambda, where ONNX Runtime has failed to import. Call it once to see.")

    name, cache, image = resource_name(service.name), Cache(cache_folder()), None
    template = render_template(name, choices, sizing, service.plan.platform, contents.weights)
    # An output of its own, so generating the service again leaves it alone.
    package = service.folder / "lambda" / ("image.tar" if choices.is_image else "function.zip")
    with cache.scratch() as scratch:
        draft = scratch / package.name
        if choices.is_image:
            image, versions = ImagePackage(contents, cache, progress).build(choices.base)
            write_archive(image, names.image_tag(f"{service.name} lambda"), draft, cache)
        else:
            versions = ZipPackage(contents, cache, progress).write(draft)
        write_output(package.parent, {package.name: draft, _TEMPLATE: template.encode()}, check=lambda staging: None)
    return Function(name, contents, sizing, package, image, cache), versions
