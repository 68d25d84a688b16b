"""Builds a version's image. The hub runs this as a child, so that the build's own programs end when the hub does."""

import contextlib
import json
import sys
from collections.abc import Iterator
from pathlib import Path

from acugen.hub.manifest import Manifest
from acugen.image import names, shipping
from acugen.image.engine import Engine
from acugen.serve.artifacts import PROTO
from acugen.wire.errors import Error


class _Printed:
    @contextlib.contextmanager
    def step(self, doing: str) -> Iterator[None]:
        print(doing, flush=True)
        yield

    def say(self, message: str) -> None:
        print(message, flush=True)

    def warn(self, message: str) -> None:
        print(f"warning: {message}", flush=True)


def build(folder: Path, base: str | None = None) -> None:
    manifest, service = Manifest.from_json(json.loads((folder / "manifest.json").read_bytes())), folder / "service"
    built = shipping.build(
        manifest.plan((service / PROTO).read_text(encoding="utf-8")),
        service,
        tag=names.image_tag(manifest.contract.name),
        base_name=base,
        model_folder=Path.cwd(),
        engine=Engine.find(),
        progress=_Printed(),
    )
    built.archive.replace(folder / shipping.ARCHIVE)


def main() -> None:
    try:
        build(Path(sys.argv[1]), *sys.argv[2:])
    except Error as error:
        sys.exit(f"error: {error}")
