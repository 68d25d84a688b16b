"""Every name, flag, route and metric of a release is still there."""

import json
import subprocess
import sys

import pytest

import acugen
from tests.release import surface
from tests.support import PATIENCE, generate, program, write_model


@pytest.fixture(scope="module")
def repository_service(release, tmp_path_factory):
    return generate(release.copy("repository"), tmp_path_factory.mktemp("triton"))


def test_python_names_commands_flags_and_variables(release, service, repository_service):
    release.assert_kept("names_and_flags", surface.of_names_and_flags(service, repository_service))


def test_routes_rpcs_and_metrics_of_a_model(release, server):
    release.assert_kept("model_server", surface.of_model_server(server))


def test_routes_rpcs_and_metrics_of_a_repository_under_tritons_command_line(release, repository_service):
    with surface.serve_as_triton(repository_service) as server:
        release.assert_kept("repository_server", surface.of_repository_server(server))


def test_routes_of_a_hub(release, hub):
    release.assert_kept("hub", surface.of_hub(hub, release.hub["runs"]["record"]))


def test_additions_pass_unless_old_callers_must_supply_them():
    recorded = {"f exists", "f requires x", "f takes y by keyword"}
    assert surface.lost(recorded, recorded | {"f takes z by keyword", "g exists", "g requires x"}) == []
    assert surface.lost(recorded, recorded - {"f requires x"}) == []
    assert surface.lost(recorded, recorded | {"f requires z"}) == ["f requires z"]
    assert surface.lost(recorded, recorded - {"f takes y by keyword"}) == ["f takes y by keyword"]


def test_connect_takes_its_options(server):
    options = {"timeout": PATIENCE, "retries": 0, "headers": {"x-team": "a"}, "ca_file": None, "round_robin": True}
    with acugen.connect(server.grpc, api_key=surface.KEY, **options) as client:
        assert client.divide(1, y=4) == 0.25


def test_the_variable_that_holds_a_key(server, monkeypatch):
    assert server.post("divide", json={"x": 1, "y": 4}).status_code == 401
    monkeypatch.setenv("ACUGEN_API_KEY", surface.KEY)
    with acugen.connect(server.http) as client:
        assert client.divide(x=1, y=4) == 0.25


def test_an_acumos_script_runs_as_it_is(tmp_path):
    source = "from acumos.modeling import Model\ndef add(x: int) -> int: ...\nprint(*Model(add=add).methods)\n"
    command = [sys.executable, "-m", "acugen.acumos", write_model(tmp_path, source, prelude="")]
    assert subprocess.check_output(command, encoding="utf-8") == "add\n"


def over_http2(url, key, *options):
    """The body of an answer that came over HTTP/2 in the clear, with no upgrade."""
    command = [program("curl"), "-q", "--silent", "--show-error", "--noproxy", "*", "--max-time", str(PATIENCE)]
    command += ["--http2-prior-knowledge", "--header", f"x-api-key: {key}", "--write-out", "\n%{http_version}"]
    body, _, version = subprocess.check_output([*command, *options, url], encoding="utf-8").rpartition("\n")
    assert version == "2"
    return body


@pytest.mark.parametrize(
    ("method", "inputs", "values"), [("divide", {"x": 1, "y": 4}, [0.25]), ("count", {"to": 3}, [0, 1, 2])]
)
def test_a_server_speaks_http2_in_the_clear(server, method, inputs, values):
    request = "--header", "Content-Type: application/json", "--data", json.dumps(inputs)
    body = over_http2(f"{server.http}/model/methods/{method}", surface.KEY, *request)
    assert [float(json.loads(line)["value"]) for line in body.splitlines()] == values


def test_a_hub_speaks_http2_in_the_clear(hub):
    assert json.loads(over_http2(f"{hub.url}/api/token", hub.token))["name"] == "first"
