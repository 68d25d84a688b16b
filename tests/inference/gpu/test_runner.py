"""Padding, instances, IO binding and the way back to the plain path, run for real on the CPU provider."""

import ctypes
import gc
import threading

import numpy as np
import onnxruntime
import pytest
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument

from acugen.errors import ModelError
from acugen.inference.batching import Batcher, PlainRunner, padded_sizes
from acugen.inference.device import Device
from acugen.inference.gpu.cuda import Gpu
from acugen.inference.gpu.runner import CudaGraphRunner
from acugen.inference.gpu.tensorrt import TensorRtEngine
from acugen.inference.placement import Placement
from acugen.inference.prepare import ON_CPU, Graph, open_session
from acugen.inference.session import fastest_runner
from acugen.inference.shapes import inputs_of
from tests.inference.graphs import DOUBLE, LOOK_UP, at_once, pictures, reference, write_convolution, write_graph


class HostMemory:
    """Ordinary memory in the GPU's place. As there, a copy is only sure to have happened after `wait`."""

    device_type = "cpu"

    def __init__(self):
        self.blocks, self.copies, self.threads, self.closed = [], [], set(), False

    def on_host(self, size):
        return np.zeros(size, np.uint8)

    def on_device(self, size):
        self.blocks.append(np.zeros(size, np.uint8))
        return self.blocks[-1].ctypes.data

    def upload(self, source, address):
        self.copies.append((address, source.ctypes.data, source.nbytes))

    def download(self, address, target):
        self.copies.append((target.ctypes.data, address, target.nbytes))

    def wait(self):
        self.threads.add(threading.get_ident())
        while self.copies:
            ctypes.memmove(*self.copies.pop())

    def close(self):
        self.threads.add(threading.get_ident())
        self.closed = True


class Counted(onnxruntime.InferenceSession):
    """Notes the rows of each plain run."""

    def __init__(self, path):
        super().__init__(str(path), providers=["CPUExecutionProvider"])
        self.runs = []

    def run(self, names, feed):
        self.runs.append(len(next(iter(feed.values()))))
        return super().run(names, feed)


def start(path, sizes=(), shapes="", open_instance=None):
    plain, memories = Counted(path), []

    def open_memory():
        memories.append(HostMemory())
        return memories[-1]

    open_instance = open_instance or (lambda: open_session(Graph(path), ON_CPU, 1))
    runner = fastest_runner(Graph(path), plain, open_instance, open_memory, sizes, Placement(shapes=shapes))
    plain.runs.clear()
    return runner, plain, memories


def test_padded_sizes():
    assert [padded_sizes(batch) for batch in (1, 2, 6, 8)] == [(1,), (1, 2), (1, 2, 4, 6), (1, 2, 4, 8)]


def test_the_plain_path_meets_only_the_padded_sizes(tmp_path):
    path = write_convolution(tmp_path / "m.onnx")
    session = Counted(path)
    for rows in range(1, 7):
        outputs = PlainRunner(session, padded_sizes(6)).run_merged(None, [pictures(rows)], rows)
        np.testing.assert_allclose(outputs, reference(path, pictures(rows)), atol=1e-5)
    assert session.runs == [1, 2, 4, 4, 6, 6]


def test_instances_answer_concurrent_callers_each_on_its_own_thread(tmp_path):
    path = write_convolution(tmp_path / "m.onnx")
    runner, plain, memories = start(path, padded_sizes(6))
    batcher = Batcher(runner.run_merged, inputs_of(plain), 6, lanes=runner.lanes)
    feeds = [pictures(seed % 8 + 1, seed) for seed in range(24)]
    for feed, outputs in zip(feeds, at_once(batcher.run, feeds), strict=True):
        np.testing.assert_allclose(outputs, reference(path, feed), atol=1e-5)
    assert plain.runs == []
    del runner, batcher
    gc.collect()
    assert [len(memory.threads) for memory in memories] == [1] * Placement.gpu_instances
    assert [memory.closed for memory in memories] == [True] * Placement.gpu_instances


def test_without_batching_only_the_warmed_shape_is_bound(tmp_path):
    runner, plain, _ = start(write_graph(tmp_path / "m.onnx", DOUBLE), shapes="x:2x5")
    for shape in [(2, 5), (1, 5), (2, 4), (2, 5)]:
        np.testing.assert_array_equal(runner.run(["y"], {"x": np.ones(shape, np.float32)})[0], np.full(shape, 2))
    assert plain.runs == [1, 2]
    with pytest.raises(InvalidArgument, match="Unexpected input data type"):
        runner.run(None, {"x": np.ones((2, 5), np.float64)})
    with pytest.raises(InvalidArgument, match="Invalid output name"):
        runner.run(["z"], {"x": np.ones((2, 5), np.float32)})


def test_a_bad_row_does_not_stay_behind_as_padding(tmp_path):
    runner, plain, _ = start(write_graph(tmp_path / "m.onnx", LOOK_UP), (1, 4))
    with pytest.raises(InvalidArgument, match="out of data bounds"):
        runner.run_merged(None, [{"index": np.array([0, 1, 2, 99])}], 4)
    for _ in range(Placement.gpu_instances):
        assert runner.run_merged(None, [{"index": np.array([2, 1])}], 2)[0].tolist() == [12, 11]
    assert plain.runs == [4]


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (DOUBLE, "the shape of x is not fixed"),
        ("(float[N] x) => (int64[1, K] y) { y = NonZero(x) }", "what its NonZero does depends on the data"),
        ("(float[N, 2] x, float k) => (float[N, 2] y) { y = Mul(x, k) }", "its input k is an option"),
        ("(string[N] x) => (string[N] y) { y = Identity(x) }", "x is not an array of numbers"),
    ],
)
def test_a_graph_that_cannot_be_captured_takes_the_plain_path(tmp_path, caplog, text, reason):
    assert isinstance(start(write_graph(tmp_path / "m.onnx", text), (1, 2))[0], PlainRunner)
    assert f"m.onnx takes the plain GPU path, which is slower: {reason}" in caplog.text


def test_an_instance_that_fails_or_disagrees_is_not_used(tmp_path, caplog):
    path, other = write_convolution(tmp_path / "m.onnx"), write_convolution(tmp_path / "other.onnx", seed=1)
    assert isinstance(start(path, (1, 2))[0], CudaGraphRunner)
    for last, reason in [(other, "its answers differ"), (tmp_path / "absent.onnx", "cannot load absent.onnx")]:
        files = iter([path, last])
        runner, _, memories = start(path, (1, 2), open_instance=lambda f=files: open_session(Graph(next(f)), ON_CPU, 1))
        assert isinstance(runner, PlainRunner)
        assert reason in caplog.text
        assert [memory.closed for memory in memories] == [True, True]


def tensorrt_options(path, *, gpu="H100", shapes="", cache="", **options):
    device = Device(Placement("tensorrt", shapes=shapes, engine_cache=str(cache)), 1, Gpu(gpu, 0, 0))
    with TensorRtEngine(path, device, **options).building() as (_, chosen):
        return chosen


def test_tensorrt_profiles_cover_the_batch_and_the_shapes(tmp_path, caplog):
    def profile(path, **options):
        chosen = tensorrt_options(path, **options)
        return [chosen.get(f"trt_profile_{end}_shapes") for end in ("min", "opt", "max")]

    assert profile(write_convolution(tmp_path / "m.onnx"), batch=32) == ["x:1x3x8x8", "x:32x3x8x8", "x:32x3x8x8"]
    free = write_graph(tmp_path / "free.onnx", DOUBLE)
    assert profile(free, shapes="x:1x8-512,other:1", batch=4) == ["x:1x8", "x:4x512", "x:4x512"]
    assert profile(free, batch=4) == [None] * 3
    assert "each new shape of x; give their range with --shapes" in caplog.text
    for shapes in ("x:1x3x8", "x:1x3x8x9"):
        with pytest.raises(ModelError, match="--shapes does not fit the input x, whose shape is Nx3x8x8"):
            profile(tmp_path / "m.onnx", shapes=shapes)


def test_the_engine_cache_is_keyed_on_all_that_shapes_an_engine(tmp_path):
    def folder(name="a", seed=0, **options):
        path = tmp_path / name / "m.onnx"
        if not path.exists():
            write_convolution(path, side_file="weights.bin", seed=seed)
        return tensorrt_options(path, cache=tmp_path / "cache", **{"batch": 8} | options)["trt_engine_cache_path"]

    assert folder() == folder("copy")
    assert len({folder(), folder("retrained", seed=1), folder(gpu="A10"), folder(fp16=True), folder(batch=4)}) == 5


def test_an_engine_cache_that_cannot_be_written_is_done_without(tmp_path, caplog):
    path = write_convolution(tmp_path / "m.onnx")
    assert "trt_engine_cache_path" not in tensorrt_options(path, cache=path / "cache", batch=2)
    assert "mount a writable volume" in caplog.text
