"""Images as the OCI image specification describes them."""

import hashlib
import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from acugen.errors import BuildError
from acugen.image.plan import Platform

Json = dict[str, Any]

INDEX = "application/vnd.oci.image.index.v1+json"
MANIFEST = "application/vnd.oci.image.manifest.v1+json"
CONFIG = "application/vnd.oci.image.config.v1+json"
GZIP_LAYER = "application/vnd.oci.image.layer.v1.tar+gzip"


@dataclass(frozen=True)
class Layer:
    """A gzipped tar file in the cache."""

    digest: str
    size: int
    diff_id: str  # The digest before compression, by which engines know the layer.


@dataclass(frozen=True)
class Image:
    config: Json
    layers: tuple[Layer, ...]

    @property
    def id(self) -> str:
        return digest_of(encode(self.config))

    @property
    def digest(self) -> str:
        """By which a registry knows it."""
        return digest_of(encode(self.manifest))

    @property
    def compressed_size(self) -> int:
        return sum(layer.size for layer in self.layers)

    @property
    def settings(self) -> Json:
        """How a container of the image is run."""
        return self.config.get("config") or {}

    @property
    def environment(self) -> dict[str, str]:
        pairs = (variable.partition("=") for variable in self.settings.get("Env") or ())
        return {name: value for name, _, value in pairs}

    @property
    def manifest(self) -> Json:
        return {
            "schemaVersion": 2,
            "mediaType": MANIFEST,
            "config": descriptor(CONFIG, encode(self.config)),
            "layers": [{"mediaType": GZIP_LAYER, "digest": layer.digest, "size": layer.size} for layer in self.layers],
        }


def encode(document: object) -> bytes:
    """JSON in one fixed spelling, so that equal documents have one digest."""
    return json.dumps(document, sort_keys=True, separators=(",", ":")).encode()


def digest_of(content: bytes) -> str:
    return f"sha256:{hashlib.sha256(content).hexdigest()}"


def digest_of_file(path: Path) -> str:
    with path.open("rb") as file:
        return f"sha256:{hashlib.file_digest(file, 'sha256').hexdigest()}"


def descriptor(media_type: str, content: bytes) -> Json:
    return {"mediaType": media_type, "digest": digest_of(content), "size": len(content)}


def check_digest(expected: str, found: str) -> None:
    if found != expected:
        raise BuildError(
            f"the base is damaged: what should be {expected} has the digest {found}",
            "Fetch it again, or name another with --base.",
        )


def manifest_for(platform: Platform, document: Json, fetch: Callable[[str], Json]) -> Json:
    """Follows indexes, fetching by digest, down to the manifest of one platform's image."""
    while "manifests" in document:
        entries = document["manifests"]
        fitting = [entry for entry in entries if "platform" not in entry or is_for(platform, entry["platform"])]
        if not fitting:
            raise BuildError(f"the base has no image for {platform}", "Name another with --base.")
        document = fetch(fitting[0]["digest"])
    return document


def is_for(platform: Platform, described: Json) -> bool:
    """Whether an image's configuration, or the platform of an entry in an index, names `platform`."""
    return (described.get("os"), described.get("architecture")) == ("linux", platform.architecture)


def refuse_zstd(manifest: Json) -> None:
    if any(layer["mediaType"].endswith("zstd") for layer in manifest["layers"]):
        raise BuildError(
            "the base's layers are compressed with zstd, which acugen cannot read",
            "Convert them with `skopeo copy --dest-compress-format gzip`, or name another with --base.",
        )
