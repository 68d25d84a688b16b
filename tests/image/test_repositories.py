"""Images of a Triton model repository, and of the runtime alone."""

import json
from pathlib import Path

import pytest

from tests.bundle.helpers import write_files, write_onnx
from tests.image.harness import Docker, run
from tests.image.pushing import Push, Pushed

pytestmark = pytest.mark.slow

PORTS = (8000, 8001, 8002)
REQUEST = {"inputs": [{"name": "x", "shape": [4], "datatype": "FP32", "data": [1, 2, 3, 4]}]}


@pytest.fixture(scope="module")
def models(tmp_path_factory: pytest.TempPathFactory) -> Path:
    folder = tmp_path_factory.mktemp("triton") / "my models"
    write_onnx(folder / "add/2/model.onnx", side_file="weights.bin")
    (folder / "add/2/weights.bin").chmod(0o644)  # onnx keeps it from other users
    write_files(folder, {"add/config.pbtxt": 'platform: "onnxruntime_onnx"', "engine/1/model.plan": "ftrt"})
    return folder


@pytest.fixture(scope="module")
def runtime(push: Push) -> Pushed:
    return push("--runtime-only")


def curl(docker: Docker, path: str, *options: str, port: int = 8000) -> str:
    return run(*docker.network, "curl", "--silent", "--fail", *options, f"http://127.0.0.1:{port}{path}")


def assert_serves(docker: Docker) -> None:
    assert "binary_tensor_data" in json.loads(curl(docker, "/v2"))["extensions"]
    curl(docker, "/v2/health/ready")
    assert json.loads(curl(docker, "/v2/models/add/config"))["input"][0]["name"] == "x"
    answer = json.loads(curl(docker, "/v2/models/add/infer", "--data", json.dumps(REQUEST)))
    assert answer["model_version"] == "2"
    assert answer["outputs"][0]["data"] == [2, 3, 4, 5]
    index = json.loads(curl(docker, "/v2/repository/index", "--request", "POST"))
    assert {each["name"]: each["state"] for each in index} == {"add": "READY", "engine": "UNAVAILABLE"}
    assert "acugen_calls_total" in curl(docker, "/metrics", port=8002)


@pytest.mark.parametrize(
    ("options", "command"),
    [
        ([], ["tritonserver", "--model-repository=/models"]),
        (["--entrypoint=tritonserver"], ["--model-repository=/models"]),  # as Kubernetes's `command` does
    ],
)
def test_the_runtime_serves_a_mounted_repository(runtime, models, image_of, docker: Docker, options, command) -> None:
    with docker.serving(image_of(runtime), f"--volume={models}:/models:ro", *options, ports=PORTS, command=command):
        assert_serves(docker)


def test_the_runtime_is_small_and_says_how_to_mount_models(runtime: Pushed) -> None:
    assert sum(layer["size"] for layer in runtime.manifest["layers"]) <= 95_000_000
    assert '-v "$PWD/models:/models:ro" -p 8000:8000 -p 8001:8001 -p 8002:8002' in runtime.output


def test_a_repository_goes_into_its_image(push: Push, models: Path, image_of, docker: Docker) -> None:
    pushed = push(models, docker=docker)
    assert "Starting it once" in pushed.steps
    assert json.loads((models / "repository.acugen.lock").read_text())["base"] == "debian"
    with docker.serving(image_of(pushed), ports=PORTS):
        assert_serves(docker)
