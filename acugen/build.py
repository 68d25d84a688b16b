"""From a model to its service and its image, for the command line, the hub and the Acumos adapter alike."""

import contextlib
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

from acugen.bundle.repository import runtime_only, survey_repository
from acugen.bundle.survey import Bundle, survey
from acugen.codegen.service import (
    ImageOptions,
    ModelServiceFolder,
    ServiceFolder,
    write_model_service,
    write_repository_service,
)
from acugen.common.processes import for_shell
from acugen.common.progress import Progress, megabytes
from acugen.errors import BuildError
from acugen.image import assembler, names, oci
from acugen.image.archive import ARCHIVE, refuse_foreign, write_archive
from acugen.image.base.resolver import Base, BaseResolver
from acugen.image.cache import Cache, cache_folder
from acugen.image.engine import Engine, try_image
from acugen.image.plan import PLATFORMS, Plan
from acugen.image.registry import transfer
from acugen.image.variants import VARIANTS
from acugen.image.versions import Versions
from acugen.schema.compatibility import describe_breaks
from acugen.schema.listing import list_methods
from acugen.schema.lock import Lock
from acugen.wire.errors import BadInput


@dataclass(frozen=True)
class BuildOptions:
    """As the user gave them. None leaves the choice to the lock, or to the default."""

    out: Path | None = None
    package: str | None = None
    variant: str = "cpu"
    platform: str | None = None
    base: str | None = None
    upgrade: bool = False
    allow_breaking: bool = False

    def __post_init__(self) -> None:
        _require_one_of("variant", self.variant, VARIANTS)
        if self.platform is not None:
            _require_one_of("platform", self.platform, PLATFORMS)

    def for_image(self, model_folder: Path) -> ImageOptions:
        base = None if self.base is None else names.base_for_lock(self.base, model_folder)
        platform = None if self.platform is None else PLATFORMS[self.platform]
        return ImageOptions(base, VARIANTS[self.variant], platform, self.upgrade)


@dataclass(frozen=True)
class BuiltImage:
    plan: Plan
    image: oci.Image
    tag: str
    archive: Path
    base: Base
    versions: Versions
    cache: Cache


def push(model: Path | None, options: BuildOptions, progress: Progress, *, to: str | None = None) -> None:
    """Generates the service, builds its image, and delivers that to this machine's engine and to the registry `to`."""
    if to is not None:
        names.check_destination(to)
    service = generate(model, options, progress)
    engine = Engine.find()
    built = assemble(service.name, service.plan, service.folder, service.base, _folder_of(model), engine, progress)
    deliver(built, engine, to, progress)
    service.record_shipment(built.base.pin.name, built.versions)
    _report(built, engine, to, progress)


def generate(model: Path | None, options: BuildOptions, progress: Progress) -> ServiceFolder:
    """Writes the service of a model file or of a repository; for None, that of the runtime alone."""
    if model and not model.is_dir():
        return generate_model(model, options, progress)
    image_options = options.for_image(_folder_of(model))
    bundle = survey_repository(model) if model else runtime_only()
    if bundle.versions:
        listed = (f"{name}: {', '.join(map(str, versions)) or 'none'}" for name, versions in bundle.versions.items())
        progress.say("\n  ".join(["Models and their versions", *listed]))
        progress.say("\n  ".join(["Files", *bundle.files]))
    for warning in bundle.warnings:
        progress.warn(warning)
    service = write_repository_service(bundle, options.out, image_options, progress.warn)
    progress.say(f"Wrote the service to {service.folder}")
    return service


def generate_model(model: Path, options: BuildOptions, progress: Progress) -> ModelServiceFolder:
    service = _generate_model(model, options.out, options, progress)
    progress.say(f"Wrote the service to {service.folder}")
    return service


@contextlib.contextmanager
def temporary_service(model: Path, options: BuildOptions, progress: Progress) -> Iterator[ModelServiceFolder]:
    """A model's service that is only to be sent somewhere, and is gone when the block ends."""
    try:
        with Cache(cache_folder()).scratch() as scratch:
            yield _generate_model(model, scratch / "service", options, progress)
    except OSError as error:
        remedy = f"Check the room and rights in the cache, {cache_folder()} (ACUGEN_CACHE moves it)."
        raise BuildError(f"the service cannot be staged: {error}", remedy) from None


def assemble(
    name: str,
    plan: Plan,
    service: Path,
    base_name: str | None,
    model_folder: Path,
    engine: Engine | None,
    progress: Progress,
) -> BuiltImage:
    """Writes the image of the generated folder `service` into that folder."""
    tag, archive = names.image_tag(name), service / ARCHIVE
    refuse_foreign(archive)
    try:
        cache = Cache(cache_folder())
        base = BaseResolver(plan, model_folder, engine, cache, progress).get(base_name)
        image, resolution = assembler.assemble(plan, service, base.image, base.python, cache, progress)
        with progress.step(f"Writing {ARCHIVE}"):
            write_archive(image, tag, archive, cache)
    except OSError as error:
        raise BuildError(
            f"the image cannot be made: {error}",
            f"Check the room and rights in {service} and in the cache, {cache_folder()} (ACUGEN_CACHE moves it).",
        ) from error
    return BuiltImage(plan, image, tag, archive, base, Versions(base.pin, resolution), cache)


def deliver(built: BuiltImage, engine: Engine | None, to: str | None, progress: Progress) -> None:
    if engine:  # first, so that no registry gets an image that is known not to start
        with progress.step(f"Loading it into {engine.program}"):
            engine.load(built.archive)
        try_image(built.image, built.tag, built.plan, engine, built.cache, progress)
    if to:
        sent = transfer.push(built.image, to, built.cache, progress)
        reference = names.at_digest(to, built.image.digest)
        progress.say(f"Pushed {reference}: sent {len(sent)} of {len(built.image.layers)} layers")


def _generate_model(model: Path, out: Path | None, options: BuildOptions, progress: Progress) -> ModelServiceFolder:
    image_options = options.for_image(model.parent)
    bundle = survey(model, options.package)
    progress.say(list_methods(bundle.contract, bundle.skipped))
    progress.say("\n  ".join(["Files", *sorted(bundle.files)]))
    for warning in bundle.warnings:
        progress.warn(warning)
    _check_compatibility(bundle, options.allow_breaking, progress)
    return write_model_service(bundle, out, image_options, progress.warn)


def _check_compatibility(bundle: Bundle, allow_breaking: bool, progress: Progress) -> None:
    shipped = Lock.read(bundle.path).shipped
    if problem := shipped and describe_breaks(shipped, bundle.contract, "the contract that was last shipped"):
        if not allow_breaking:
            raise BuildError(problem, "Undo the change, or ship it anyway with --allow-breaking.", str(bundle.path))
        progress.warn(problem)


def _report(built: BuiltImage, engine: Engine | None, to: str | None, progress: Progress) -> None:
    plan, base = built.plan, built.base
    progress.conclude(f"Built {built.tag}, {megabytes(built.image.compressed_size)} compressed, in {built.archive}")
    progress.say(
        f"It has Python {base.python.version} for {plan.platform} ({plan.variant.name}), on the base {base.pin.name}."
    )
    if engine or to:
        progress.say("To run it:")
    else:
        progress.say("Neither Docker nor Podman answers here. To run it where one does:")
        progress.suggest(f"docker load --input {for_shell(built.archive)}")
    volumes = [f"-v acugen-engines:{folder}" for folder in plan.volumes]
    if not plan.model_files:
        volumes.append(f'-v "$PWD/models:{plan.layout.model_folder}:ro"')
    flags = [*plan.run_options, *volumes, *(f"-p {port}:{port}" for port in plan.layout.ports)]
    progress.suggest(f"{engine.program if engine else 'docker'} run --rm {' '.join(flags)} {to or built.tag}")


def _folder_of(model: Path | None) -> Path:
    """The folder that holds the lock, and from which the path of a base's archive starts."""
    if model is None:
        return Path()
    return model if model.is_dir() else model.parent


def _require_one_of(option: str, value: str, choices: Collection[str]) -> None:
    if value not in choices:
        raise BadInput(f"the {option} cannot be {value!r}; give {' or '.join(choices)}")
