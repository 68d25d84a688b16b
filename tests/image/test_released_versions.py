"""A hub builds a stored version's image with today's assembler, around the server of the release that pushed it."""

import json
from pathlib import Path

import pytest

from tests.image.harness import Docker, need, run
from tests.release.conftest import release  # noqa: F401

pytestmark = pytest.mark.slow


def test_the_image_of_a_stored_version_answers(release, docker: Docker, tmp_path: Path) -> None:  # noqa: F811
    need("apt-get")
    with release.open_hub("--base", "debian", env={}) as hub:
        answer = hub.get("/api/models/demo:1/image.tar", timeout=600)
    assert answer.status_code == 200, answer.text
    (tmp_path / "demo.tar").write_bytes(answer.content)
    tag = docker("load", "--input", tmp_path / "demo.tar").split()[-1]
    with docker.serving(tag):
        url = "http://127.0.0.1:3330/model/methods/divide"
        assert json.loads(run(*docker.network, "curl", "--fail", "--json", '{"x": 1, "y": 4}', url)) == {"value": 0.25}
