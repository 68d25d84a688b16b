"""Layers and bases kept between builds. Everything is written atomically, so builds can share the cache."""

import contextlib
import dataclasses
import json
import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from acugen.common.files import abandoned, remove_abandoned_partials, replacing
from acugen.image import oci

# Raise this whenever the same inputs should give other bytes than before.
_FORMAT = "v2"


class Cache:
    """Blobs named by their digest, and records of which inputs led to which blobs."""

    def __init__(self, folder: Path) -> None:
        self._blobs = folder / _FORMAT / "blobs"
        self._records = folder / _FORMAT / "records"
        self._blobs.mkdir(parents=True, exist_ok=True)
        self._records.mkdir(exist_ok=True)
        for scratch in abandoned(self._blobs.parent, "scratch-*"):
            shutil.rmtree(scratch, ignore_errors=True)
        remove_abandoned_partials(self._blobs)
        remove_abandoned_partials(self._records)

    def path(self, digest: str) -> Path:
        return self._blobs / digest.removeprefix("sha256:")

    @contextlib.contextmanager
    def scratch(self) -> Iterator[Path]:
        """A temporary folder on the cache's disk: /tmp may be small, or be memory."""
        with tempfile.TemporaryDirectory(prefix="scratch-", dir=self._blobs.parent) as folder:
            yield Path(folder)

    def adopt(self, file: Path, diff_id: str) -> oci.Layer:
        """Moves a finished layer from a scratch folder into the cache."""
        layer = oci.Layer(oci.digest_of_file(file), file.stat().st_size, diff_id)
        file.replace(self.path(layer.digest))
        return layer

    def record(
        self,
        inputs: object,
        make: Callable[[], oci.Json],
        usable: Callable[[oci.Json], bool] = lambda stored: True,
        *,
        fresh: bool = False,
    ) -> oci.Json:
        """What `make` returned for these inputs, which are anything that JSON can hold. `fresh` calls it again."""
        path = self._records / oci.digest_of(oci.encode(inputs)).removeprefix("sha256:")
        with contextlib.suppress(FileNotFoundError, ValueError):  # Anyone may clear out a cache, or part of one.
            stored: oci.Json = json.loads(path.read_bytes())
            if not fresh and usable(stored):
                return stored
        made = make()
        with replacing(path) as file:
            file.write(oci.encode(made))
        return made

    def image(self, inputs: object, make: Callable[[], oci.Image], *, fresh: bool = False) -> oci.Image:
        """Like `record`, for an image whose layers are in the cache."""
        stored = self.record(inputs, lambda: dataclasses.asdict(make()), self._has_layers, fresh=fresh)
        return oci.Image(stored["config"], tuple(oci.Layer(**layer) for layer in stored["layers"]))

    def layer(self, inputs: object, make: Callable[[], oci.Layer], *, fresh: bool = False) -> oci.Layer:
        """Like `image`, for one layer."""
        return self.image(inputs, lambda: oci.Image({}, (make(),)), fresh=fresh).layers[0]

    def _has_layers(self, image: oci.Json) -> bool:
        return all(self.path(layer["digest"]).stat().st_size == layer["size"] for layer in image["layers"])


def cache_folder() -> Path:
    """`ACUGEN_CACHE`, or else where this system keeps a user's caches."""
    if chosen := os.environ.get("ACUGEN_CACHE"):
        return Path(chosen).absolute()
    if sys.platform == "win32":
        caches = os.environ.get("LOCALAPPDATA") or Path.home() / "AppData" / "Local"
    elif sys.platform == "darwin":
        caches = Path.home() / "Library" / "Caches"
    else:
        caches = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return Path(caches) / "acugen"
