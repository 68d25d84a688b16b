import json
import shutil
import tarfile
from pathlib import Path

import pytest

from tests.release import surface
from tests.support import generate

RELEASES = sorted(archive.parent for archive in Path(__file__).parent.glob("*/stored.tar.xz"))


class Release:
    """What `record.py` kept of one. `stored` is shared, so a test that writes takes a `copy`."""

    def __init__(self, folder, temporary):
        self._folder, self._temporary = folder, temporary
        self.stored = temporary.mktemp(folder.name)
        with tarfile.open(folder / "stored.tar.xz") as archive:
            archive.extractall(self.stored, filter="data")
        self.hub = self.json("hub.json")

    def copy(self, name):
        return shutil.copytree(self.stored / name, self._temporary.mktemp(name) / name)

    def json(self, name):
        return json.loads((self.stored / name).read_bytes())

    def assert_kept(self, part, found):
        recorded = (self._folder / f"{part}.txt").read_text(encoding="utf-8").splitlines()
        lost = surface.lost(set(recorded), found)
        assert not lost, "\n".join([f"these differ from {self._folder.name}/{part}.txt:", *lost])

    def open_hub(self, *flags, **options):
        return surface.open_hub(self.copy("hub"), self.hub["tokens"]["first"], *flags, **options)


@pytest.fixture(scope="session", params=RELEASES, ids=lambda folder: folder.name)
def release(request, tmp_path_factory):
    return Release(request.param, tmp_path_factory)


@pytest.fixture(scope="session")
def service(release, tmp_path_factory):
    """What today's code generates from the release's model and lock."""
    return generate(release.copy("source") / "demo.py", tmp_path_factory.mktemp("service"))


@pytest.fixture(scope="session")
def server(release):
    """Today's, with the release's model and lock."""
    with surface.serve_model(release.copy("source") / "demo.py") as running:
        yield running


@pytest.fixture(scope="session")
def hub(release):
    """Today's, on the release's folder."""
    with release.open_hub() as running:
        yield running
