import runpy
import subprocess
import sys

import numpy as np
import onnx
import pytest

import acugen
from acugen.errors import ModelError
from acugen.inference.onnx_file import count_operators, read_inputs, read_onnx
from acugen.inference.prepare import Graph, folded, in_fp16, with_constant_weights
from tests.inference.graphs import DOUBLE, pictures, reference, write_convolution, write_graph


def test_it_answers_like_an_inference_session(tmp_path):
    path = write_convolution(tmp_path / "m.onnx")
    session = acugen.session(path)
    assert [(each.name, each.shape) for each in session.get_inputs()] == [("x", ["N", 3, 8, 8])]
    assert [each.name for each in session.get_outputs()] == ["y"]
    assert session.get_providers() == ["CPUExecutionProvider"]
    np.testing.assert_array_equal(session.run(["y"], pictures(2)), reference(path, pictures(2)))


def test_the_path_starts_at_the_calling_file(tmp_path):
    write_graph(tmp_path / "nets" / "m.onnx", DOUBLE)
    (tmp_path / "nets" / "net.py").write_text("import acugen\nsession = acugen.session('m.onnx')")
    assert runpy.run_path(str(tmp_path / "nets" / "net.py"))["session"].get_inputs()[0].name == "x"


@pytest.mark.parametrize("side_file", [None, "weights.bin"])
def test_weights_leave_the_inputs_and_no_file_changes(tmp_path, side_file):
    path = write_convolution(tmp_path / "m.onnx", weights_as_inputs=True, side_file=side_file)
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    session = acugen.session(path)
    np.testing.assert_allclose(session.run(None, pictures(2)), reference(path, pictures(2)), atol=1e-5)
    with pytest.raises(Exception, match="Invalid input name: bias"):
        session.run(None, pictures(1) | {"bias": np.zeros(4, np.float32)})
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == before


def test_striking_out_the_weights_changes_nothing_else(tmp_path):
    listed = write_convolution(tmp_path / "listed.onnx", weights_as_inputs=True)
    unlisted = write_convolution(tmp_path / "unlisted.onnx")
    assert onnx.load_from_string(with_constant_weights(listed).content) == onnx.load(unlisted)
    assert with_constant_weights(unlisted).content is None
    assert read_inputs(listed) == [("x", ["N", 3, 8, 8])]


def test_folding_keeps_to_the_originals_operator_sets(tmp_path):
    path = write_convolution(tmp_path / "m.onnx")
    content = folded(Graph(path)).content
    assert count_operators(content) == {"Conv": 1, "Relu": 1}
    assert read_onnx(content) == read_onnx(path)


def test_folding_is_dropped_if_it_would_suit_only_the_cpu_or_swell_the_file(tmp_path):
    half = in_fp16(Graph(write_convolution(tmp_path / "m.onnx")))
    assert folded(half) is half
    text = """(float[100, 100] x) => (float[100, 100] y) <int64[2] shape = {100, 100}> {
        zeros = ConstantOfShape(shape)
        y = Max(x, zeros)
    }"""
    assert folded(Graph(write_graph(tmp_path / "swells.onnx", text))).content is None


@pytest.mark.parametrize("side_file", [None, "weights.bin"])
def test_fp16_is_near_and_keeps_the_types(tmp_path, side_file):
    path = write_convolution(tmp_path / "m.onnx", weights_as_inputs=True, side_file=side_file)
    (half,) = acugen.session(path, precision="fp16", batch=4).run(None, pictures(2))
    assert half.dtype == np.float32
    assert 1e-4 < np.abs(half - reference(path, pictures(2))[0]).max() < 0.05


def test_a_session_needs_no_onnx_package_and_the_host_no_numpy(tmp_path):
    path = write_convolution(tmp_path / "m.onnx", weights_as_inputs=True)
    script = f"""if True:
        import sys, acugen
        from acugen.inference import host
        from acugen.inference.gpu.cuda import default_workers
        from acugen.inference.placement import Placement
        default_workers("auto"), host.activate(Placement("cpu", threads=3)), host.settle()
        assert not {{"numpy", "onnxruntime"}} & sys.modules.keys()
        acugen.session({str(path)!r}, batch=2)
        assert "onnx" not in sys.modules
        from onnxruntime import InferenceSession
        assert InferenceSession({str(path)!r}).get_session_options().intra_op_num_threads == 3
    """
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"batch": 0}, "batch=0 is not a number of rows"),
        ({"batch": True}, "batch=True"),
        ({"batch": "8"}, "batch='8'"),
        ({"precision": "int8"}, 'Give "fp32" or "fp16"'),
        ({"batch": 2, "max_wait": 50}, "2 ms is 0.002"),
        ({"max_wait": 0.1}, "Give `batch` too"),
    ],
)
def test_bad_options(tmp_path, options, message):
    with pytest.raises(ModelError, match=message):
        acugen.session(write_graph(tmp_path / "m.onnx", DOUBLE), **options)


@pytest.mark.parametrize("content", [b"", b"not a model", b"\x08\x08\x3a\x7f"])
def test_a_damaged_file(tmp_path, content):
    (tmp_path / "m.onnx").write_bytes(content)
    with pytest.raises(ModelError, match=r"(?s)cannot load m\.onnx.*are whole"):
        acugen.session(tmp_path / "m.onnx")


def test_no_file(tmp_path):
    with pytest.raises(ModelError, match=r"there is no file .*m\.onnx"):
        acugen.session(tmp_path / "m.onnx")
    with pytest.raises(ModelError, match="takes a path, not bytes"):
        acugen.session(b"\x08")
