import logging

import numpy as np
import onnxruntime
import pytest

import acugen
from acugen.inference import host
from acugen.inference.batching import PlainRunner
from acugen.inference.device import CUDA, TENSORRT
from acugen.inference.gpu.cuda import preload, visible_gpus, wants_gpu
from acugen.inference.gpu.runner import CudaGraphRunner
from acugen.inference.placement import Placement
from tests.inference.graphs import DOUBLE, at_once, pictures, reference, write_convolution, write_graph

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif(not (wants_gpu("auto") and visible_gpus()), reason="needs an NVIDIA GPU and onnxruntime-gpu"),
]


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
@pytest.mark.parametrize(("device", "provider"), [("cuda", CUDA), ("tensorrt", TENSORRT)])
def test_the_fast_path_agrees_with_the_cpu(tmp_path, caplog, device, provider, precision):
    if device == "tensorrt" and (faults := preload(tensorrt=True)):
        pytest.skip(faults[0])
    path = write_convolution(tmp_path / "m.onnx")
    feeds = [pictures(seed % 10 + 1, seed) for seed in range(40)]
    expected = [reference(path, feed) for feed in feeds]
    host.activate(Placement(device, engine_cache=str(tmp_path / "engines")))
    session = acugen.session(path, batch=8, precision=precision)
    host.settle()
    for outputs, wanted in zip(at_once(session.run, feeds), expected, strict=True):
        np.testing.assert_allclose(outputs, wanted, atol=0.1)
    assert isinstance(session._runner, CudaGraphRunner)
    assert not [record for record in caplog.records if record.levelno >= logging.WARNING]
    assert host.providers_in_use() == [provider]
    assert any(tmp_path.glob("engines/*/*.engine")) == (device == "tensorrt")


def test_free_shapes_take_the_plain_path_on_the_gpu(tmp_path):
    host.activate(Placement("cuda"))
    session = acugen.session(write_graph(tmp_path / "m.onnx", DOUBLE), batch=4)
    assert session.run(None, {"x": np.ones((3, 7), np.float32)})[0].tolist() == [[2] * 7] * 3
    assert type(session._runner) is PlainRunner
    assert session.get_providers()[0] == CUDA


def test_a_models_own_session_gets_the_gpu_and_must_stay_there(tmp_path):
    host.activate(Placement("cuda"))
    session = onnxruntime.InferenceSession(str(write_convolution(tmp_path / "m.onnx")))
    host.settle()
    assert session.get_provider_options()[CUDA]["cudnn_conv_algo_search"] == "HEURISTIC"
    session.set_providers(["CPUExecutionProvider"])
    with pytest.raises(acugen.Error, match="runs on CPUExecutionProvider"):
        host.settle()
