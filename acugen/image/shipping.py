"""The whole way from a generated folder to an archive, and on into an engine or a registry."""

from dataclasses import dataclass
from pathlib import Path

from acugen.common.progress import Progress
from acugen.errors import BuildError
from acugen.image import oci
from acugen.image.archive import refuse_foreign, write_archive
from acugen.image.assembler import assemble
from acugen.image.base.resolver import Base, BaseResolver
from acugen.image.cache import Cache, cache_folder
from acugen.image.engine import Engine, try_image
from acugen.image.plan import Plan
from acugen.image.registry import transfer
from acugen.image.versions import Versions

ARCHIVE = "image.tar"


@dataclass(frozen=True)
class Built:
    plan: Plan
    image: oci.Image
    tag: str
    archive: Path
    base: Base
    versions: Versions
    cache: Cache

    def load(self, engine: Engine, progress: Progress) -> None:
        """Loads the image, and fails unless its service gets ready."""
        with progress.step(f"Loading it into {engine.program}"):
            engine.load(self.archive)
        try_image(self.image, self.tag, self.plan, engine, self.cache, progress)

    def push(self, reference: str, progress: Progress) -> list[oci.Layer]:
        """Returns the layers that had to be sent."""
        return transfer.push(self.image, reference, self.cache, progress)


def build(
    plan: Plan,
    service: Path,
    *,
    tag: str,
    base_name: str | None,
    model_folder: Path,
    engine: Engine | None,
    progress: Progress,
) -> Built:
    """Writes the image of the generated folder `service` into that folder."""
    archive = service / ARCHIVE
    refuse_foreign(archive)
    try:
        cache = Cache(cache_folder())
        base = BaseResolver(plan, model_folder, engine, cache, progress).get(base_name)
        image, resolution = assemble(plan, service, base.image, base.python, cache, progress)
        with progress.step(f"Writing {ARCHIVE}"):
            write_archive(image, tag, archive, cache)
    except OSError as error:
        raise BuildError(
            f"The image cannot be made: {error}",
            f"Check the room and rights in {service} and in the cache, {cache_folder()} (ACUGEN_CACHE moves it).",
        ) from error
    return Built(plan, image, tag, archive, base, Versions(base.pin, resolution), cache)
