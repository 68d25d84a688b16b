"""The pushing side: generates a model's service, and sends a hub the files of it that the hub lacks."""

from collections.abc import Callable, Iterator
from pathlib import Path

from rich import filesize

from acugen import build
from acugen.bundle.output import OutputManifest
from acugen.codegen.service import ModelServiceFolder
from acugen.common.files import chunks_of
from acugen.common.progress import Progress
from acugen.hub.connection import HubConnection
from acugen.hub.errors import Forbidden
from acugen.hub.manifest import FILES_MISSING, File, Manifest
from acugen.serve import parsers
from acugen.wire.errors import BadInput, NotFound


def push_to_hub(
    hub: HubConnection,
    model: Path,
    options: build.BuildOptions,
    progress: Progress,
    min_gpu_memory: int = 0,
) -> str:
    """Returns the id of the new version."""
    _check_access(hub)
    with build.temporary_service(model, options, progress) as service:
        if packages := service.plan.system_packages:
            progress.warn(f"a hub installs no system packages, so its machine must have {', '.join(packages)}")
        manifest = _manifest(service, min_gpu_memory)
        offer = manifest.to_json() | {"allow_breaking": options.allow_breaking}
        version = hub.json("POST", "/api/models", FILES_MISSING, json=offer)
        if missing := set(version.get("missing", ())):
            _upload(hub, service.folder, manifest, missing, progress)
            version = hub.json("POST", "/api/models", json=offer)
    service.record_contract()
    reference = f"{version['name']}:{version['version']}"
    progress.conclude(f"Pushed {reference} as {version['id']}")
    progress.say(f"  Page      {hub.url}/catalogue/{reference}\n  Base URL  {hub.url}/models/{reference}/")
    return str(version["id"])


def read_gpu_memory(given: str | int | None) -> int:
    try:
        return parsers.size(str(given or 0).strip())
    except ValueError as wanted:
        raise BadInput(f"the GPU memory cannot be {given!r}; give {wanted}") from None


def _check_access(hub: HubConnection) -> None:
    """Before the slow work of loading the model."""
    try:
        token = hub.json("GET", "/api/token")
        if not token["may_push"]:
            raise Forbidden(f"the token {token['name']} may only run models; ask for one made without --run-only")
    except (NotFound, KeyError, TypeError):
        raise hub.stranger() from None


def _manifest(service: ModelServiceFolder, min_gpu_memory: int) -> Manifest:
    written, plan = OutputManifest.read(service.folder), service.plan
    files = {name: _describe(service.folder / name, written) for name in sorted(service.files)}
    return Manifest(service.contract, files, plan.requirements, plan.system_packages, plan.variant.name, min_gpu_memory)


def _describe(path: Path, written: OutputManifest) -> File:
    return File(written.digest(path), path.stat().st_size, bool(path.stat().st_mode & 0o100))


def _upload(hub: HubConnection, folder: Path, manifest: Manifest, digests: set[str], progress: Progress) -> None:
    paths = {file.sha256: folder / name for name, file in manifest.files.items() if file.sha256 in digests}
    size = sum(path.stat().st_size for path in paths.values())
    with progress.transfer("Uploading", size) as count:
        for digest, path in paths.items():
            length = {"Content-Length": str(path.stat().st_size)}
            hub.send("PUT", f"/api/files/{digest}", content=_counted(path, count), headers=length)
    progress.say(f"Uploaded {filesize.decimal(size)} of {filesize.decimal(manifest.size)}")


def _counted(path: Path, count: Callable[[int], object]) -> Iterator[bytes]:
    for chunk in chunks_of(path):
        yield chunk
        count(len(chunk))
