"""What the hub makes from a version when it is first needed: its service folder, environment and image."""

import collections
import hashlib
import json
import shutil
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path

from acugen.common.processes import child_command
from acugen.hub import processes
from acugen.hub.environments import make_environment, python_of
from acugen.hub.store import Catalogue, Version
from acugen.image.archive import ARCHIVE
from acugen.image.variants import VARIANTS

_WHOLE = ".whole"
_UNUSED_SECONDS = 30 * 24 * 3600


class VersionCache:
    """Everything in its folder can be made again, so making one clears out what is half made or long unused."""

    def __init__(self, folder: Path, catalogue: Catalogue, base: str | None) -> None:
        self._folder = folder
        self._catalogue = catalogue
        self._base = base
        self._locks: dict[str, threading.Lock] = collections.defaultdict(threading.Lock)
        folder.mkdir(exist_ok=True)
        for made in folder.iterdir():
            if not (made / _WHOLE).exists() or time.time() - (made / _WHOLE).stat().st_mtime > _UNUSED_SECONDS:
                shutil.rmtree(made, ignore_errors=True)

    def service(self, version: Version) -> Path:
        return self._once(f"service-{version.id}", lambda folder: self._unpack(version, folder))

    def python(self, version: Version) -> Path:
        """Versions with the same requirements share an environment."""
        requirements, variant = version.manifest.requirements, VARIANTS[version.manifest.variant]
        name = f"environment-{_key(sys.version, sys.base_prefix, sorted(requirements))}"
        return python_of(self._once(name, lambda folder: make_environment(folder, requirements, variant, str(version))))

    def image(self, version: Version) -> Path:
        def build(folder: Path) -> None:
            self._unpack(version, folder / "service")
            (folder / "manifest.json").write_text(json.dumps(version.manifest.to_json()))
            command = child_command("acugen.hub.image", str(folder), *filter(None, [self._base]), is_isolated=True)
            processes.run(str(version), command, f"the image of {version} cannot be built")
            shutil.rmtree(folder / "service")

        return self._once(f"image-{version.id}-{_key(self._base)}", build) / ARCHIVE

    def _unpack(self, version: Version, folder: Path) -> None:
        """Copies, not links: a model may write to its files, and onnx refuses external data behind a link."""
        for name, file in version.manifest.files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(self._catalogue.file(version, name), folder / name)
            if file.executable:
                (folder / name).chmod(0o755)

    def _once(self, name: str, make: Callable[[Path], None]) -> Path:
        """Made in place and then marked, since an environment cannot be moved."""
        folder = self._folder / name
        with self._locks[name]:
            if not (folder / _WHOLE).exists():
                try:
                    make(folder)
                except BaseException:
                    shutil.rmtree(folder, ignore_errors=True)
                    raise
            (folder / _WHOLE).touch()
        return folder


def _key(*inputs: object) -> str:
    return hashlib.sha256(json.dumps(inputs).encode()).hexdigest()[:16]
