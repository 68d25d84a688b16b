"""The pushing side: generates a model's service, and sends a hub what it lacks of that."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from acugen.bundle.output import OutputManifest as Written
from acugen.bundle.survey import Bundle
from acugen.codegen.service import ImageOptions, ModelServiceFolder, generate_model
from acugen.common.files import chunks_of
from acugen.errors import BuildError
from acugen.hub.connection import HubConnection
from acugen.hub.errors import Forbidden
from acugen.hub.manifest import FILES_MISSING, File, Manifest, refuse_breaks
from acugen.image.cache import Cache, cache_folder
from acugen.image.variants import VARIANTS
from acugen.schema.lock import Lock
from acugen.serve import parsers
from acugen.wire.errors import BadInput, NotFound

# Given the bytes to send and those of the whole service, surrounds the upload and yields what counts the bytes sent.
Meter = Callable[[int, int], contextlib.AbstractContextManager[Callable[[int], object]]]


@dataclass(frozen=True)
class PushOptions:
    allow_breaking: bool
    variant: str
    min_gpu_memory: int

    @classmethod
    def read(cls, allow_breaking: bool, variant: str, min_gpu_memory: str | int | None) -> "PushOptions":
        if variant not in VARIANTS:
            raise BadInput(f"the variant cannot be {variant!r}; give {' or '.join(VARIANTS)}")
        try:
            return cls(allow_breaking, variant, parsers.size(str(min_gpu_memory or 0).strip()))
        except ValueError as wanted:
            raise BadInput(f"the GPU memory cannot be {min_gpu_memory!r}; give {wanted}") from None


def check_access(hub: HubConnection) -> None:
    """Before the slow work of loading the model."""
    try:
        token = hub.json("GET", "/api/token")
        if not token["may_push"]:
            raise Forbidden(f"the token {token['name']} may only run models; ask for one made without --run-only")
    except (NotFound, KeyError, TypeError):
        raise hub.stranger() from None


def push(
    hub: HubConnection, bundle: Bundle, options: PushOptions, warn: Callable[[str], None], meter: Meter | None = None
) -> dict[str, Any]:
    """Returns what the hub says of the version."""
    shipped = Lock.read(bundle.path).shipped  # perhaps as an image, of which the hub knows nothing
    if shipped and not options.allow_breaking:
        refuse_breaks(shipped, bundle.contract, "the contract that was last shipped")
    if bundle.system_packages:
        warn(f"a hub installs no system packages, so its machine must have {', '.join(bundle.system_packages)}")
    with _scratch() as scratch:
        service = generate_model(bundle, scratch / "service", ImageOptions(variant=VARIANTS[options.variant]), warn)
        manifest = _manifest(service, options)
        offer = manifest.to_json() | {"allow_breaking": options.allow_breaking}
        answer = hub.json("POST", "/api/models", FILES_MISSING, json=offer)
        if missing := set(answer.get("missing", ())):
            paths = {
                file.sha256: service.folder / name for name, file in manifest.files.items() if file.sha256 in missing
            }
            size = sum(path.stat().st_size for path in paths.values())
            with meter(size, manifest.size) if meter else contextlib.nullcontext(lambda _: None) as count:
                for digest, path in paths.items():
                    length = {"Content-Length": str(path.stat().st_size)}
                    hub.send("PUT", f"/api/files/{digest}", content=_counted(path, count), headers=length)
            answer = hub.json("POST", "/api/models", json=offer)
    service.record_contract()
    return dict(answer)


@contextlib.contextmanager
def _scratch() -> Iterator[Path]:
    try:
        with Cache(cache_folder()).scratch() as scratch:
            yield scratch
    except OSError as error:
        remedy = f"Check the room and rights in the cache, {cache_folder()} (ACUGEN_CACHE moves it)."
        raise BuildError(f"the service cannot be staged: {error}", remedy) from None


def _manifest(service: ModelServiceFolder, options: PushOptions) -> Manifest:
    written, plan = Written.read(service.folder), service.plan
    files = {name: _describe(service.folder / name, written) for name in sorted(service.files)}
    return Manifest(
        service.contract, files, plan.requirements, plan.system_packages, options.variant, options.min_gpu_memory
    )


def _describe(path: Path, written: Written) -> File:
    return File(written.digest(path), path.stat().st_size, bool(path.stat().st_mode & 0o100))


def _counted(path: Path, count: Callable[[int], object]) -> Iterator[bytes]:
    for chunk in chunks_of(path):
        yield chunk
        count(len(chunk))
