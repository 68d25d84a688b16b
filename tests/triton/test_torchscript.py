import io
import sys

import numpy as np
import pytest
import requests

from acugen.errors import ModelError
from acugen.wire.errors import BadInput
from tests.support import library, serving
from tests.triton.models import add_model, tensor
from tests.triton.test_loading import BATCHING, ROW, loaded, run, together

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")
PAIR = "def forward(self, a, b):\n  return a - b, a + b"


def scripted(source):
    torch = library("torch")
    module = torch.jit.script(type("Net", (torch.nn.Module,), {})())  # a class takes only one `forward`
    module.define(f"{source}\n")
    torch.jit.save(module, saved := io.BytesIO())
    return saved.getvalue()


def script_model(folder, source, config=None):
    return loaded(add_model(folder, "m", scripted(source), config, file="model.pt"))


def config(inputs, outputs):
    sides = (("input", inputs), ("output", outputs))
    return " ".join(f'{s} {{ name: "{n}" data_type: TYPE_FP32 dims: 2 }}' for s, names in sides for n in names.split())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("inputs", "outputs", "first", "difference"),
    [
        ("input__1 input__0", "output__1 output__0", "input__0", "output__0"),
        ("INPUT__0 INPUT__1", "OUTPUT__0", "INPUT__0", "OUTPUT__0"),
        ("b a", "less more", "a", "less"),
        ("left right", "less more", "left", "less"),
    ],
)
def test_names_are_matched_as_triton_matches_them(tmp_path, inputs, outputs, first, difference):
    model = script_model(tmp_path, PAIR, "max_batch_size: 2 " + config(inputs, outputs))
    assert run(model, **dict.fromkeys(inputs.split(), ROW) | {first: ROW * 5})[difference] == [[4, 8]]


@pytest.mark.slow
def test_dicts_go_by_their_keys_and_calls_are_merged(tmp_path):
    source = 'def forward(self, given: Dict[str, Tensor]):\n  return {"y": given["x"] * 2}'
    model = script_model(tmp_path, source, f"{BATCHING} {config('x', 'y')}")
    assert together(model, [{"x": ROW * n} for n in range(4)]) == [{"y": [[2 * n, 4 * n]]} for n in range(4)]
    assert model.statistics.report()["execution_count"] == 1


@pytest.mark.slow
def test_faults_are_named(tmp_path):
    with pytest.raises(BadInput, match="must match the size") as refusal:
        run(script_model(tmp_path, PAIR), input__0=ROW, input__1=np.ones(3, np.float32))
    assert "def forward" not in str(refusal.value)
    with pytest.raises(ModelError, match=r"takes \(a, b\)"):
        script_model(tmp_path, PAIR, config("input__0", "output__0"))
    with pytest.raises(ModelError, match="returns 2 tensors"):
        script_model(tmp_path, PAIR, config("a b", "output__2"))
    with pytest.raises(ModelError, match=r"torch\.jit\.save"):
        loaded(add_model(tmp_path, "other", b"weights", file="model.pt"))


def test_without_torch_the_way_out_is_given(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(ModelError, match="pip install torch"):
        loaded(add_model(tmp_path, "m", b"PK", file="model.pt"))


@pytest.mark.slow
def test_a_mixed_repository_serves_what_it_can(tmp_path):
    add_model(tmp_path, "onnx")
    add_model(tmp_path, "torch", scripted(PAIR), 'platform: "pytorch_libtorch"', file="model.pt")
    add_model(tmp_path, "trt_fp16", b"ftrt", 'platform: "tensorrt_plan"', file="model.plan")
    add_model(tmp_path, "trt_fp32", b"ftrt", file="model.plan")
    with serving(tmp_path) as server:

        def infer(model, *inputs):
            return requests.post(f"{server.http}/v2/models/{model}/infer", json={"inputs": inputs}).json()

        assert infer("onnx", tensor("x", [1, 2]))["outputs"] == [tensor("y", [2, 4])]
        answer = infer("torch", tensor("input__0", [5, 5]), tensor("input__1", [1, 2]))
        assert answer["outputs"] == [tensor("output__0", [4, 3]), tensor("output__1", [6, 7])]
        index = requests.post(f"{server.http}/v2/repository/index").json()
        assert [row["state"] for row in index] == ["READY", "READY", "UNAVAILABLE", "UNAVAILABLE"]
        assert "ONNX source" in infer("trt_fp16")["error"]
        assert server.get("/v2/health/ready").status_code == 200
