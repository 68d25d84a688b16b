"""`acugen.export`."""

import numpy as np
import onnx
import pytest

import acugen
from tests.graph.helpers import TRACED, files_in, shapes_of
from tests.inference.graphs import reference
from tests.support import library

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module", autouse=True)
def _torch():
    global torch, nn
    torch = library("torch")
    nn = torch.nn


@pytest.fixture
def path(tmp_path):
    return tmp_path / "new" / "net.onnx"


def module_of(forward, **parts):
    module = type("Net", (nn.Module,), {"forward": forward})()
    for name, part in parts.items():
        module.add_module(name, part)
    return module


def classifier():
    return nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Dropout())


@pytest.mark.parametrize("opset", [TRACED, 18])
def test_the_graph_is_in_eval_mode_and_the_module_is_left_alone(path, opset):
    network, pictures = classifier(), torch.randn(7, 3, 8, 8)
    network[0].eval()
    random_state = torch.get_rng_state()
    assert acugen.export(network, {"input.1": pictures[:1]}, path, outputs=["1345"], opset=opset) < 1e-5
    assert [part.training for part in network] == [False, True, True, True, True]
    assert torch.get_rng_state().equal(random_state)
    assert shapes_of(path) == {"input.1": ["batch", 3, 8, 8], "1345": ["batch", 4]}
    assert [each.version for each in onnx.load(path).opset_import] == [opset]
    assert b"site-packages" not in path.read_bytes()
    (actual,) = reference(path, {"input.1": pictures.numpy()})
    np.testing.assert_allclose(actual, network.eval()(pictures).detach(), atol=1e-5)


def test_a_picture_is_free_where_the_output_follows_it(path):
    halves = nn.Sequential(nn.MaxPool2d(2), nn.Upsample(scale_factor=2))
    skip = module_of(lambda self, x: self.mix(x + self.halves(x)), halves=halves, mix=nn.Conv2d(2, 1, 1))
    acugen.export(skip, torch.zeros(1, 2, 8, 8), path, opset=TRACED)
    assert shapes_of(path) == {"x": ["batch", 2, "height", "width"], "output": ["batch", 1, "height", "width"]}


@pytest.mark.parametrize(("axes", "shape"), [([0, 3], ["batch", 3, 8, "width"]), ([], [1, 3, 8, 8])])
def test_free_axes_can_be_chosen(path, axes, shape):
    acugen.export(classifier(), torch.rand(1, 3, 8, 8), path, free_axes={"input": axes}, opset=TRACED)
    assert shapes_of(path)["input"] == shape


def test_a_batch_is_followed_to_another_position(path):
    network = module_of(lambda self, x, state: self.gru(x, state), gru=nn.GRU(4, 5, 2, batch_first=True))
    acugen.export(network, (torch.rand(3, 6, 4), torch.rand(2, 3, 5)), path, outputs=["y", "next"], opset=TRACED)
    state = [2, "batch", 5]
    assert shapes_of(path) == {"x": ["batch", "length", 4], "state": state, "y": ["batch", "length", 5], "next": state}


def test_inputs_go_by_name_and_outputs_can_be_picked(path):
    network = module_of(lambda self, a, b: {"sum": a + b, "rest": (a - b, None)})
    acugen.export(network, {"b": np.ones(2, np.float32), "a": torch.rand(2)}, path, outputs="rest_0", opset=TRACED)
    assert reference(path, {"a": np.float32([5]), "b": np.float32([2])}) == [3]


def test_a_bare_squeeze_keeps_its_batch(path):
    network = module_of(lambda self, x: self.score(x).squeeze(), score=nn.Linear(4, 1))
    acugen.export(network, torch.rand(1, 4), path, opset=TRACED)
    assert reference(path, {"x": np.ones((1, 4), np.float32)})[0].shape == (1,)


def test_wrappers_and_half_floats_are_undone(path):
    network = nn.Linear(4, 2).bfloat16()
    acugen.export(nn.DataParallel(network), torch.rand(1, 4).bfloat16(), path, opset=TRACED)
    assert reference(path, {"input": np.ones((3, 4), np.float32)})[0].dtype == np.float32
    assert network.weight.dtype == torch.bfloat16


def test_a_branch_on_the_batch_fails_and_the_old_file_stays(path):
    path.parent.mkdir()
    path.write_text("earlier")
    network = module_of(lambda self, x: x + 0.01 if x.shape[0] > 2 else x + 0)
    with pytest.raises(acugen.Error, match=r"on x:3, output is 0.01 from PyTorch's; 0.001 is allowed"):
        acugen.export(network, torch.rand(1), path, opset=TRACED)
    assert files_in(path.parent) == ["net.onnx"]
    assert path.read_text() == "earlier"
    assert acugen.export(network, torch.rand(1), path, opset=TRACED, tolerance=0.02) == pytest.approx(0.01, rel=1e-3)


def test_a_branch_on_another_size_fixes_that_axis(path):
    acugen.export(module_of(lambda self, x: x * 2 if x.shape[1] < 6 else -x), torch.rand(1, 4), path, opset=TRACED)
    assert shapes_of(path)["x"] == ["batch", 4]


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_branch_on_a_value_is_refused_until_it_is_scripted(path):
    class Branching(nn.Module):
        def forward(self, x):
            return x * 2 if x.sum() > 0 else -x

    with pytest.raises(acugen.Error, match=r"test_api.py:\d+: the network reads a tensor's value"):
        acugen.export(Branching(), torch.rand(2), path, opset=TRACED)
    assert not path.parent.exists()
    acugen.export(torch.jit.script(Branching()), torch.rand(2), path)
    assert [reference(path, {"x": np.float32([x])})[0] for x in (3, -3)] == [6, 3]


def test_an_operator_that_onnx_lacks_is_named_and_nothing_is_printed(path, capfd):
    with pytest.raises(acugen.Error, match="linalg_eigvalsh"):
        acugen.export(module_of(lambda self, x: torch.linalg.eigvalsh(x)), torch.rand(1, 3, 3), path, opset=TRACED)
    printed = capfd.readouterr()
    assert printed.out == ""
    assert printed.err == ""


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        ({"module": {}}, "a torch.nn.Module is needed, not dict"),
        ({"example_inputs": ()}, "no example inputs"),
        ({"example_inputs": [3]}, "the example of input is int, not a tensor"),
        ({"example_inputs": np.ones((1, 5), np.float32)}, "fails on the example input:1x5: mat1 and mat2"),
        ({"outputs": ["a", "b"]}, "2 outputs are named, but the network has 1"),
        ({"outputs": ["input"]}, "'input' is empty or used twice"),
        ({"free_axes": {"input": [1]}}, "takes axis 1 of input at no other size"),
        ({"free_axes": {"input": [2]}}, "input has no axis 2"),
        ({"free_axes": {"x": [0]}}, "x has free axes but is no input"),
        ({"opset": 99}, "no opset 99"),
        ({"tolerance": float("nan")}, "the tolerance cannot be nan"),
    ],
)
def test_bad_arguments(tmp_path, path, change, problem):
    with pytest.raises(acugen.Error, match=problem):
        acugen.export(**{"module": nn.Linear(4, 2), "example_inputs": torch.rand(1, 4), "path": path} | change)
    assert not files_in(tmp_path)
