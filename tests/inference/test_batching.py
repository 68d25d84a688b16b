import os
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnxruntime
import pytest
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument

import acugen
from acugen.errors import ModelError
from acugen.inference import host
from acugen.inference.batching import Batcher, PlainRunner
from acugen.inference.shapes import inputs_of
from tests.inference.graphs import DOUBLE, LOOK_UP, QUANTISED, at_once, write_graph

UNTIL_FULL = 10  # a wait that only ends when the batch fills, so that what is merged does not depend on timing
TOP_K = "(float[N, 4] x, int64[1] k) => (float[N, K] best, int64[N, K] where) { best, where = TopK(x, k) }"
POSITIVES = """(float[N] x) => (float[K] y) <float zero = {0}> {
    keep = Greater(x, zero)
    y = Compress(x, keep)
}"""


@pytest.fixture
def runs():
    rows = []
    host.observe_batches(rows.append)
    return rows


def filled(value, rows=1, width=2):
    return {"x": np.full((rows, width), value, np.float32)}


class Busy:
    """A batcher whose model is held up by a first call until the others have all queued."""

    def __init__(self, path, max_rows):
        self.runner = PlainRunner(onnxruntime.InferenceSession(str(path)))
        self.batcher = Batcher(self.run_merged, inputs_of(self.runner.session), max_rows)
        self.entered, self.released, self.runs = threading.Event(), threading.Event(), []

    def run_merged(self, names, feeds, rows):
        self.entered.set()
        self.released.wait()
        self.runs.append(rows)
        return self.runner.run_merged(names, feeds, rows)

    def answer(self, first, feeds):
        with ThreadPoolExecutor(len(feeds) + 1) as pool:
            pool.submit(self.batcher.run, None, first)
            self.entered.wait()
            futures = [pool.submit(self.batcher.run, None, feed) for feed in feeds]
            while sum(len(batch.calls) for batch in list(self.batcher._open.values())) < len(feeds):
                os.sched_yield()
            self.released.set()
            return [future.exception() or future.result() for future in futures]


def test_a_lone_caller_runs_at_once(tmp_path, runs):
    session = acugen.session(write_graph(tmp_path / "m.onnx", DOUBLE), batch=8)
    assert session.run(["y"], filled(1))[0].tolist() == [[2, 2]]
    assert runs == [1]
    assert host.largest_batch() == 8


def test_all_that_queued_for_the_model_is_one_run(tmp_path):
    busy = Busy(write_graph(tmp_path / "m.onnx", DOUBLE), 32)
    answers = busy.answer(filled(0), [filled(n, rows=n) for n in (1, 2, 3)])
    assert [y.tolist() for (y,) in answers] == [[[2 * n] * 2] * n for n in (1, 2, 3)]
    assert busy.runs == [1, 6]


def test_a_batch_that_waits_runs_when_it_is_full_or_the_time_is_up(tmp_path, runs):
    path = write_graph(tmp_path / "m.onnx", DOUBLE)
    answers = at_once(acugen.session(path, batch=4, max_wait=UNTIL_FULL).run, [filled(n) for n in range(4)])
    assert [y[0, 0] for (y,) in answers] == [0, 2, 4, 6]
    acugen.session(path, batch=4, max_wait=0.001).run(None, filled(1))
    assert runs == [4, 1]


def test_one_bad_request_fails_alone(tmp_path, runs):
    session = acugen.session(write_graph(tmp_path / "m.onnx", LOOK_UP), batch=8, max_wait=UNTIL_FULL)
    answers = at_once(session.run, [{"index": np.array([index])} for index in (0, 1, 2, 99, 0, 1, 2, 0)])
    assert isinstance(answers.pop(3), InvalidArgument)
    assert [y.item() for (y,) in answers] == [10, 11, 12, 10, 11, 12, 10]
    assert runs[0] == 8


def test_only_equal_shapes_and_types_are_merged(tmp_path):
    busy = Busy(write_graph(tmp_path / "m.onnx", DOUBLE), 32)
    feeds = [filled(1, width=6), filled(2, width=9), filled(3, width=6), {"x": np.ones((1, 6), np.float64)}]
    *answers, wrong_type = busy.answer(filled(0), feeds)
    assert [y.tolist() for (y,) in answers] == [[[2] * 6], [[4] * 9], [[6] * 6]]
    assert isinstance(wrong_type, InvalidArgument)
    assert sorted(busy.runs) == [1, 1, 1, 2]


def test_only_equal_options_are_merged(tmp_path, runs):
    session = acugen.session(write_graph(tmp_path / "m.onnx", TOP_K), batch=2, max_wait=UNTIL_FULL)
    feeds = [{"x": np.float32([[1, 2, 3, 4]]) * n, "k": np.array([k])} for n, k in enumerate((1, 3, 1, 3), 1)]
    assert [best.tolist() for best, _ in at_once(session.run, feeds)] == [[[4]], [[8, 6, 4]], [[12]], [[16, 12, 8]]]
    assert runs == [2, 2]


def test_a_result_with_a_row_too_few_is_never_shared_out(tmp_path):
    busy = Busy(write_graph(tmp_path / "m.onnx", POSITIVES), 32)
    answers = busy.answer({"x": np.float32([1])}, [{"x": np.float32([value])} for value in (-1, 2, 3)])
    assert [y.tolist() for (y,) in answers] == [[], [2], [3]]


def test_the_cap_counts_rows(tmp_path, runs):
    session = acugen.session(write_graph(tmp_path / "m.onnx", DOUBLE), batch=32)
    sizes = [32] * 10 + [20, 20, 100]
    feeds = [{"x": np.arange(rows, dtype=np.float32)[:, None] + 1000 * n} for n, rows in enumerate(sizes)]
    for feed, (y,) in zip(feeds, at_once(session.run, feeds), strict=True):
        np.testing.assert_array_equal(y, 2 * feed["x"])
    assert max(runs) == 32
    assert sum(runs) == sum(sizes)


def test_many_callers_each_get_their_own_rows(tmp_path):
    session = acugen.session(write_graph(tmp_path / "m.onnx", DOUBLE), batch=5)

    def is_right(n):
        feed = filled(n, rows=n % 7, width=n % 2 + 1)
        return np.array_equal(session.run(None, feed)[0], 2 * feed["x"])

    with ThreadPoolExecutor(16) as pool:
        assert all(pool.map(is_right, range(2000)))


def test_an_interrupted_caller_takes_nobody_with_it(tmp_path):
    runner = PlainRunner(onnxruntime.InferenceSession(str(write_graph(tmp_path / "m.onnx", DOUBLE))))
    interruptions = [KeyboardInterrupt()]

    def run(names, feeds, rows):
        if interruptions:
            raise interruptions.pop()
        return runner.run_merged(names, feeds, rows)

    batcher = Batcher(run, inputs_of(runner.session), 2, max_wait=0.2)
    answers = at_once(batcher.run, [filled(1), filled(1)])
    assert sorted(type(answer).__name__ for answer in answers) == ["KeyboardInterrupt", "list"]


def test_maps_from_a_classifier_are_shared_out(tmp_path):
    text = "(float[N, 2] x) => (seq(map(int64, float)) y) { y = ai.onnx.ml.ZipMap<classlabels_int64s = [7, 8]>(x) }"
    session = acugen.session(write_graph(tmp_path / "m.onnx", text), batch=2, max_wait=UNTIL_FULL)
    assert at_once(session.run, [filled(1), filled(2)]) == [[[{7: 1, 8: 1}]], [[{7: 2, 8: 2}]]]
    assert session.run(None, filled(3, rows=4)) == [[{7: 3, 8: 3}] * 4]


@pytest.mark.parametrize(
    ("feed", "message"),
    [({}, "missing from input feed"), ({"z": np.ones(1)}, "missing"), ({"x": np.array(1, np.float32)}, "Invalid rank")],
)
def test_a_malformed_feed_gets_the_runtimes_own_error(tmp_path, feed, message):
    with pytest.raises((ValueError, InvalidArgument), match=message):
        acugen.session(write_graph(tmp_path / "m.onnx", DOUBLE), batch=4).run(None, feed)


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (QUANTISED, "DynamicQuantizeLinear takes a scale from the whole batch"),
        ("(float[1, 2] x) => (float[1, 2] y) { y = Relu(x) }", "none of its inputs has a free first axis"),
        ("(float[N, 2] x) => (float[N, 2] y) { y = Softmax<axis = 0>(x) }", "output y is not the same"),
        ("(float[N, 2] x) => (float[N, 2] y) { top = ReduceMax(x)\n y = Div(x, top) }", "output y is not the same"),
        ("(float[N, 2] x) => (float y) { y = ReduceMax<keepdims = 0>(x) }", "y does not have one row for each"),
        ("(float[N, 2] x) => (float[2, N] y) { y = Transpose(x) }", "y does not have one row for each"),
        ("(float[N, 2] x) => (float[1, 2] y) <int64[2] s = {1, 2}> { y = Reshape(x, s) }", "fails on 3"),
        ("(float[N, M] x) => (float[N, 5] y) <int64[2] s = {-1, 5}> { y = Reshape(x, s) }", "refuses made-up inputs"),
    ],
)
def test_a_graph_whose_answers_depend_on_the_batch_is_refused(tmp_path, text, reason):
    path = write_graph(tmp_path / "m.onnx", text)
    with pytest.raises(ModelError, match=f"(?s)m.onnx cannot be batched: .*{reason}.*Leave out `batch`"):
        acugen.session(path, batch=4)
    acugen.session(path)
