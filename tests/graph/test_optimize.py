import numpy as np
import onnx
import pytest

from acugen.graph.compare import Deviation, deviations
from acugen.graph.reading import TensorInfo
from acugen.graph.samples import read_samples
from acugen.inference.onnx_file import count_operators, uses_half_floats
from tests.graph.helpers import LFS_POINTER, files_in, write_dense
from tests.inference.graphs import pictures, reference, write_convolution, write_graph


def error_on(feed, original, changed):
    (expected,), (actual,) = reference(original, feed), reference(changed, feed)
    return np.abs(expected - actual).max() / np.abs(expected).max()


def test_the_lossless_step_folds_and_stands_alone(cli, tmp_path):
    original = write_convolution(tmp_path / "in/net.onnx", weights_as_inputs=True, side_file="net.data")
    before = original.read_bytes()
    report = cli("optimize", original, "--out", "out/fast.onnx", "--json").report
    result = tmp_path / report["written"]
    assert [each.name for each in onnx.load(result).graph.input] == ["x"]
    assert count_operators(result) == {"Conv": 1, "Relu": 1}
    assert error_on(pictures(3), original, result) < 1e-6
    assert report["optimized"]["bytes"] == result.stat().st_size
    assert report["original"]["milliseconds"] > 0 < report["optimized"]["milliseconds"]
    assert original.read_bytes() == before
    assert files_in(tmp_path / "out") == ["fast.onnx"]


@pytest.mark.parametrize("step", ["fp16", "int8"])
def test_the_error_reported_is_the_error_on_the_data(cli, tmp_path, step):
    original = write_dense(tmp_path / "net.onnx")
    rows = np.random.default_rng(1).normal(size=(1, 64)).astype(np.float32)
    np.save("rows.npy", rows)
    report = cli("optimize", "net.onnx", f"--{step}", "--data", "rows.npy", "--json").report
    result = tmp_path / f"net.{step}.onnx"
    assert uses_half_floats(result) if step == "fp16" else "MatMulInteger" in count_operators(result)
    onnx.checker.check_model(str(result))
    assert result.stat().st_size < original.stat().st_size * 0.7
    assert 0 < report["outputs"][0]["error"] == pytest.approx(error_on({"x": rows}, original, result), rel=1e-3)


def test_int8_takes_the_more_exact_weights_only_if_it_must(cli, tmp_path):
    command = ["optimize", write_dense(tmp_path / "net.onnx"), "--int8", "--json", "--tolerance"]
    fast = cli(*command, 1).report
    exact = cli(*command, fast["outputs"][0]["error"] * 0.9).report
    assert fast["weights"] == "7-bit"
    assert exact["weights"] == "unsigned 8-bit"


def test_dynamic_int8_warns_of_batching_and_of_made_up_inputs(cli, tmp_path):
    warnings = cli("optimize", write_dense(tmp_path / "net.onnx"), "--int8").err
    assert "cannot be served with batching" in warnings
    assert "made-up inputs" in warnings


def test_static_int8_holds_out_a_quarter_of_the_distinct_samples(cli, tmp_path):
    original = write_convolution(tmp_path / "net.onnx")
    np.save("all.npy", np.concatenate([pictures(40)["x"]] * 2))
    report = cli("optimize", "net.onnx", "--int8", "--calibration", "all.npy", "--tolerance", 0.2, "--json").report
    assert report["calibration_samples"] == 30
    assert report["compared_samples"] == 10
    assert 0 < error_on(pictures(1, seed=5), original, tmp_path / "net.int8.onnx") < 0.1
    assert cli("inspect", "net.int8.onnx", "--json").report["batch_safe"]


def test_data_unlike_the_calibration_fails_and_nothing_is_written(cli, tmp_path):
    write_convolution(tmp_path / "net.onnx")
    seen = pictures(20)["x"]
    np.save("seen.npy", seen)
    np.save("new.npy", np.concatenate([seen, pictures(4, seed=1)["x"] * 10]))
    (tmp_path / "net.int8.onnx").write_text("earlier")
    outcome = cli("optimize", "net.onnx", "--calibration", "seen.npy", "--data", "new.npy", "--json", status=1)
    assert outcome.report["compared_samples"] == 4
    assert outcome.report["written"] is None
    assert "is past 0.1" in outcome.err
    assert files_in(tmp_path) == ["net.int8.onnx", "net.onnx", "new.npy", "seen.npy"]
    assert (tmp_path / "net.int8.onnx").read_text() == "earlier"


def test_an_overflow_in_fp16_is_caught(cli, tmp_path):
    write_graph(tmp_path / "g.onnx", "(float[N] x) => (float[N] y) <float k = {1e6}> { y = Mul(x, k) }")
    assert "nothing was written" in cli("optimize", "g.onnx", "--fp16", status=1).err


@pytest.mark.parametrize(
    ("options", "status", "problem"),
    [
        (["--out", "net.onnx"], 1, "the original, which would be lost"),
        (["--out", "."], 1, "this is a folder"),
        (["--out", "net.onnx/below.onnx"], 1, "cannot be written"),
        (["--int8"], 1, "Convolutions need --calibration"),
        (["--int8", "--fp16"], 2, "--fp16 goes with neither"),
        (["--tolerance", "nan"], 2, "--tolerance"),
    ],
)
def test_bad_options(cli, tmp_path, options, status, problem):
    write_convolution(tmp_path / "net.onnx")
    assert problem in cli("optimize", "net.onnx", *options, status=status).err
    assert files_in(tmp_path) == ["net.onnx"]


@pytest.mark.parametrize(
    ("data", "problem"),
    [
        (np.zeros((9, 64)), "one distinct sample is too few"),
        (np.zeros((0, 64)), "holds no samples"),
        (np.zeros((9, 63)), "shape [9, 63] does not fit x: float32[N, 64]"),
        (np.full((9, 64), np.nan), "not every value of x is a finite float32"),
        (np.array([{"pickled": 1}]), "not a whole .npy or .npz"),
        ("1,2,3", "not a whole .npy or .npz"),
        (LFS_POINTER, "Git LFS pointer"),
    ],
)
def test_bad_data(cli, tmp_path, data, problem):
    write_dense(tmp_path / "net.onnx")
    (tmp_path / "d.npy").write_text(data) if isinstance(data, str) else np.save("d.npy", data)
    error = cli("optimize", "net.onnx", "--calibration", "d.npy", status=1).err
    assert error.startswith("error: d.npy: ")
    assert problem in error


ROWS = np.arange(12).reshape(4, 3)


@pytest.mark.parametrize(
    ("shape", "array", "first", "count"),
    [
        (["N", 3], ROWS, [[0, 1, 2]], 4),
        (["N", 3], np.asfortranarray(ROWS, ">f8"), [[0, 1, 2]], 4),
        (["N", 3], ROWS[0], [[0, 1, 2]], 1),
        ([1, 3], ROWS[:, None], [[0, 1, 2]], 4),
        ([2, 3], ROWS, [[0, 1, 2], [3, 4, 5]], 2),
    ],
)
def test_samples_as_people_save_them(tmp_path, shape, array, first, count):
    np.savez(tmp_path / "unnamed.npz", array)
    feeds = list(read_samples(tmp_path, [TensorInfo("x", "float32", shape)]).values())
    assert feeds[0]["x"].tolist() == first
    assert feeds[0]["x"].dtype == np.float32
    assert len(feeds) == count


def test_a_lone_value_goes_with_every_sample(tmp_path):
    np.savez(tmp_path / "d.npz", ids=ROWS, k=5, labels=[1, 0, 1])
    feeds = read_samples(
        tmp_path / "d.npz", [TensorInfo("ids", "int64", ["N", "M"]), TensorInfo("k", "int64", [])]
    ).values()
    assert [(feed["ids"].tolist(), feed["k"].tolist()) for feed in feeds] == [([row], 5) for row in ROWS.tolist()]


class Answering:
    name = "y"

    def __init__(self, answer):
        self.answer = answer

    def get_outputs(self):
        return [self]

    def run(self, names, feed):
        return [self.answer]


@pytest.mark.parametrize(
    ("expected", "actual", "deviation"),
    [
        (np.array([[4.0, 0], [1, 2]]), np.array([[4.0, 0], [2, 1]]), (0.25, 1, 0.5)),
        (np.array([np.nan, np.inf, 2]), np.array([np.nan, np.inf, 1]), (0.5, 1, None)),
        (np.array([1.0]), np.array([np.nan]), (np.inf, np.inf, None)),
        (np.array([1.0]), np.array([1.0, 1.0]), (np.inf, np.inf, None)),
        (np.array([7, 7, 7, 7]), np.array([7, 7, 7, 900]), (0.25, None, None)),
        ([{0: 1.0, 1: 0.0}], [{0: 0.75, 1: 0.25}], (0.25, 0.25, 1)),
    ],
)
def test_how_error_is_measured(expected, actual, deviation):
    assert deviations(Answering(expected), Answering(actual), [{}]) == [Deviation("y", *deviation)]
