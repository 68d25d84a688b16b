"""Builds a version's image. The hub runs this as a child, so that the build's own programs end when the hub does."""

import json
import sys
from pathlib import Path

from acugen import build
from acugen.common.progress import Progress
from acugen.hub.manifest import Manifest
from acugen.image.engine import Engine
from acugen.serve.artifacts import PROTO
from acugen.wire.errors import Error


def main() -> None:
    """Takes a folder with `manifest.json` and `service/`, and perhaps a base. Leaves the image in that folder."""
    folder, base = Path(sys.argv[1]), next(iter(sys.argv[2:]), None)
    manifest, service = Manifest.from_json(json.loads((folder / "manifest.json").read_bytes())), folder / "service"
    try:
        plan = manifest.plan((service / PROTO).read_text(encoding="utf-8"))
        built = build.assemble(manifest.contract.name, plan, service, base, Path.cwd(), Engine.find(), Progress())
    except Error as error:
        sys.exit(f"error: {error}")
    built.archive.replace(folder / built.archive.name)
