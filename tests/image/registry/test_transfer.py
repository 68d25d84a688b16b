"""Pushing to a real registry and pulling back: with logins, with tokens, and through failures."""

import base64
import json
import os
import uuid
from collections.abc import Iterator
from pathlib import Path

import pytest

from acugen.errors import BuildError
from acugen.image import names, oci
from acugen.image.archive import read_archive
from acugen.image.cache import Cache
from acugen.image.plan import Platform
from acugen.image.registry.credentials import Login, stored_login
from acugen.image.registry.transfer import PullError, current_digest, pull, push
from tests.image.harness import registry
from tests.image.miniatures import Transcript, python_layer, saved_image, write_files
from tests.image.registry.gate import Gate, gate_before

AUTH = base64.b64encode(b"tester:secret").decode()
HELPER = """#!/bin/sh
[ "$1 $(cat)" = "get {server}" ] || {{ echo credentials not found in native keychain; exit 1; }}
echo '{{"Username": "tester", "Secret": "secret"}}'
"""


@pytest.fixture(scope="module")
def host(tmp_path_factory: pytest.TempPathFactory) -> Iterator[str]:
    with registry(tmp_path_factory.mktemp("registry")) as host:
        yield host


@pytest.fixture
def gate(host: str) -> Iterator[Gate]:
    with gate_before(host) as gate:
        yield gate


@pytest.fixture
def reference(gate: Gate) -> str:
    return f"{gate.host}/team/{uuid.uuid4().hex}:1"


@pytest.fixture
def image(tmp_path: Path, cache: Cache) -> oci.Image:
    return read_archive(saved_image(tmp_path / "base.tar", python_layer(), {"code": b"1"}), Platform.of_host(), cache)


@pytest.fixture(autouse=True)
def configure(tmp_path: Path, monkeypatch: pytest.MonkeyPatch):
    """Writes Docker's configuration."""
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    return lambda **config: write_files(tmp_path, {"config.json": json.dumps(config)})


@pytest.fixture
def pauses(monkeypatch: pytest.MonkeyPatch) -> list[float]:
    taken: list[float] = []
    monkeypatch.setattr("acugen.image.registry.client.time.sleep", taken.append)
    return taken


@pytest.fixture
def pulled(tmp_path: Path):
    return lambda reference: pull(reference, Platform.of_host(), Cache(tmp_path / "another cache"))


def install_helper(folder: Path, name: str, script: str) -> None:
    (write_files(folder, {f"docker-credential-{name}": script}) / f"docker-credential-{name}").chmod(0o755)


def test_an_image_arrives_under_its_digest_and_is_not_sent_twice(image, reference, cache, progress, pulled) -> None:
    assert push(image, reference, cache, progress) == list(image.layers)
    assert current_digest(reference) == image.digest
    assert pulled(reference) == image
    assert push(image, reference, cache, progress) == []


def test_a_credential_helper_opens_a_registry_with_a_password(image, cache, configure, tmp_path: Path) -> None:
    with registry(tmp_path, password="secret") as host:
        install_helper(tmp_path, "vault", HELPER.format(server=host))
        with pytest.raises(BuildError, match=r"(?s)answered 401.*docker login"):
            push(image, f"{host}/model", cache, Transcript())
        stale = {host: {"auth": base64.b64encode(b"tester:old").decode()}}
        configure(auths=stale, credsStore="absent", credHelpers={host: "vault"})
        assert push(image, f"{host}/model", cache, Transcript())


def test_logins_are_found_where_docker_keeps_them(configure, tmp_path: Path) -> None:
    assert stored_login("a.invalid") is None
    configure(auths={"https://a.invalid/v1/": {"auth": AUTH}})
    assert stored_login("a.invalid") == Login("tester", "secret")
    assert stored_login("b.invalid") is None
    install_helper(tmp_path, "desktop", HELPER.format(server="b.invalid"))
    configure(credsStore="desktop")
    assert stored_login("a.invalid") is None
    assert stored_login("b.invalid") == Login("tester", "secret")


@pytest.mark.parametrize(
    ("config", "problem"),
    [
        ({"credsStore": "absent"}, "docker-credential-absent is not on the PATH"),
        ({"credsStore": "locked"}, "the keychain is locked"),
        ({"auths": {"a.invalid": {"auth": "x"}}}, "cannot be read"),
    ],
)
def test_a_login_that_cannot_be_read_is_explained(configure, tmp_path: Path, config: dict, problem: str) -> None:
    install_helper(tmp_path, "locked", "#!/bin/sh\necho the keychain is locked; exit 1")
    configure(**config)
    with pytest.raises(BuildError, match=problem):
        stored_login("a.invalid")


@pytest.mark.parametrize(("stored", "login"), [({"auth": AUTH}, f"Basic {AUTH}"), ({"identitytoken": "id"}, "id")])
def test_tokens_are_fetched_for_each_scope_and_again_when_they_expire(
    image, gate: Gate, reference, cache, progress, configure, pulled, stored: dict, login: str
) -> None:
    gate.login = login
    with pytest.raises(BuildError, match="answered 401"):
        push(image, reference, cache, progress)
    configure(auths={gate.host: stored})
    push(image, reference, cache, progress)
    assert pulled(reference) == image


def test_a_public_image_needs_only_an_anonymous_token(image, gate: Gate, reference, cache, progress, pulled) -> None:
    push(image, reference, cache, progress)
    gate.login, gate.redirects = "", True
    assert pulled(reference) == image


def test_passing_failures_are_retried(image, gate: Gate, reference, cache, progress, pulled, pauses) -> None:
    faults = {("HEAD", "blobs"): 429, ("GET", "token"): 503, ("PATCH", "uploads"): 502, ("PUT", "manifests"): 500}
    faults["GET", image.layers[0].digest] = "cut"
    gate.login = ""
    gate.fault = lambda method, path: next((faults.pop(at) for at in faults if at[0] == method and at[1] in path), None)
    push(image, reference, cache, progress)
    gate.login = None
    assert pulled(reference) == image
    assert not faults
    assert pauses == [7, 1, 0.5, 0.5, 0.5]


@pytest.mark.parametrize(("status", "retries"), [(503, 5), (403, 0)])
def test_a_push_that_fails_midway_moves_no_tag_and_resumes(
    image, gate: Gate, reference, cache, progress, pauses, status: int, retries: int
) -> None:
    last = image.layers[-1]
    gate.fault = lambda method, path: status if method == "PUT" and path.endswith(last.digest[-64:]) else None
    with pytest.raises(BuildError, match=f"cannot be pushed: the registry answered {status}"):
        push(image, reference, cache, progress)
    assert len(pauses) == retries
    with pytest.raises(PullError, match="404"):
        current_digest(reference)
    gate.fault = lambda method, path: None
    assert push(image, reference, cache, progress) == [last]


@pytest.mark.parametrize("typed", ["model", "a.invalid/Model", "a.invalid/", "", f"a.invalid/m@sha256:{'0' * 64}"])
def test_a_destination_must_be_a_repository(typed: str) -> None:
    with pytest.raises(BuildError, match="not a registry's repository"):
        names.check_destination(typed)
