import argparse
import runpy
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest

from acugen.triton.config import read_config
from tests.graph.helpers import LFS_POINTER, TRACED, files_in, shapes_of
from tests.inference.graphs import reference
from tests.support import library

pytestmark = pytest.mark.slow

NETWORKS = """
import torch
from torch import nn

print("a model may print")

class Net(nn.Module):
    def __init__(self, classes=2):
        super().__init__()
        self.layer = nn.Linear(4, classes)

    def forward(self, x):
        return self.layer(x) + torch.ones(1, device="cpu")

class Sized(Net):
    def __init__(self, classes):
        super().__init__(classes)

class Centred(nn.Module):
    def forward(self, x):
        return (x - x.mean(0)).sum(1)

def wide():
    return Net(3)
"""
ROWS = np.arange(12, dtype=np.float32).reshape(3, 4)
QUICKLY = ["--input", "x:1x4", "--opset", TRACED]


@pytest.fixture(scope="module", autouse=True)
def _torch():
    global torch
    torch = library("torch")


@pytest.fixture
def net(cli, tmp_path):
    (tmp_path / "nets.py").write_text(NETWORKS)
    return runpy.run_path("nets.py", run_name="__main__")["Net"]()


def assert_same(path, net):
    np.testing.assert_allclose(reference(path, {"x": ROWS})[0], net(torch.tensor(ROWS)).detach(), atol=1e-5)


def as_if_from_a_gpu(path):
    """Rewrites the devices in an archive: in its pickles, and in TorchScript's code."""
    with zipfile.ZipFile(path) as archive:
        entries = {name: archive.read(name) for name in archive.namelist()}
    changed = {
        name: content.replace(b"X\x03\0\0\0cpu", b"X\x06\0\0\0cuda:0").replace(b'device("cpu")', b'device("cuda:0")')
        for name, content in entries.items()
    }
    assert changed != entries
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in changed.items():
            archive.writestr(name, content)


@pytest.mark.parametrize(
    "checkpoint",
    [
        lambda weights: weights,
        lambda weights: {"epoch": 3, "model_state_dict": weights, "optimizer": {}},
        lambda weights: {"state_dict": {f"module.{name}": value for name, value in weights.items()}},
    ],
)
def test_a_class_with_weights_from_a_gpu(cli, net, checkpoint):
    torch.save(checkpoint(net.state_dict()), "w.pth")
    as_if_from_a_gpu("w.pth")
    outcome = cli("export", "nets.py:Net", "--weights", "w.pth", *QUICKLY, "--output", "scores", "--json")
    assert outcome.report["files"] == ["Net.onnx"]
    assert {trial["shapes"] for trial in outcome.report["trials"]} == {"x:1x4", "x:2x4", "x:3x4"}
    assert "warning" not in outcome.err
    assert shapes_of("Net.onnx") == {"x": ["batch", 4], "scores": ["batch", 2]}
    assert_same("Net.onnx", net)


def test_safetensors_and_the_format_before_zip(cli, net):
    library("safetensors.torch").save_file(net.state_dict(), "w.safetensors")
    torch.save(net.state_dict(), "old.pth", _use_new_zipfile_serialization=False)
    for weights in ("w.safetensors", "old.pth"):
        cli("export", "nets.py:Net", "--weights", weights, *QUICKLY, "--output", f"{weights}.onnx")
        assert_same(f"{weights}.onnx", net)


def test_a_class_without_weights_is_warned_of(cli, net):
    assert "may be untrained" in cli("export", "nets.py:Net", *QUICKLY).err
    assert "may be untrained" not in cli("export", "nets.py:wide", *QUICKLY).err


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
@pytest.mark.parametrize("frozen", [False, True])
def test_torchscript_from_a_gpu(cli, net, frozen):
    traced = torch.jit.trace(net.eval(), torch.rand(1, 4))
    torch.jit.save(torch.jit.freeze(traced) if frozen else traced, "traced.pt")
    as_if_from_a_gpu("traced.pt")
    cli("export", "traced.pt", "--input", "x:1x4")
    assert_same("traced.onnx", net)


def test_a_whole_module_needs_trust_and_its_class(cli, net, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(sys.modules["__main__"], "Net", type(net), raising=False)
        torch.save(net, "whole.pt")
    assert "(__main__.Net), so reading it could run any code" in cli("export", "whole.pt", *QUICKLY, status=1).err
    assert "FILE.py:CLASS --weights whole.pt --trust" in cli("export", "whole.pt", *QUICKLY, "--trust", status=1).err
    assert "--trust" in cli("export", "nets.py:Net", "--weights", "whole.pt", *QUICKLY, status=1).err
    cli("export", "nets.py:Net", "--weights", "whole.pt", *QUICKLY, "--trust")
    assert_same("Net.onnx", net)
    torch.save(net.layer, "layer.pt")
    cli("export", "layer.pt", *QUICKLY, "--trust")
    assert_same("layer.onnx", net.layer)


@pytest.mark.parametrize(
    ("arguments", "status", "problem"),
    [
        ("nets.py:Net --weights pointer.pt", 1, "pointer.pt: this is a Git LFS pointer"),
        ("pointer.pt", 1, "pointer.pt: this is a Git LFS pointer"),
        ("absent.pt", 1, "absent.pt: there is no such file"),
        ("page.pt", 1, "page.pt: this is not a PyTorch checkpoint"),
        ("cut.pt", 1, "cut short"),
        ("w.pt", 1, "FILE.py:CLASS --weights w.pt"),
        ("w.pt --weights w.pt", 1, "--weights goes with FILE.py:NAME"),
        ("nets.py:Net --weights options.pt", 1, "(argparse.Namespace)"),
        ("nets.py:Net --weights other.pt", 1, "they lack layer.weight, layer.bias, and have extra fc.weight"),
        ("nets.py:wide --weights w.pt", 1, "size mismatch for layer.weight"),
        ("nets.py", 1, "Give nets.py:Net or nets.py:Sized or nets.py:Centred."),
        ("nets.py:net", 1, "this defines no net"),
        ("nets.py:Sized", 1, "Add a function that returns Sized(...)"),
        ("nets.py:Net --input y:3x", 2, "NAME:SHAPE"),
        ("nets.py:Net --input x:1x4", 2, "x is given twice"),
        ("nets.py:Net --input y:0x4", 2, "must have from 1 to"),
        ("nets.py:Net --input y:99999x99999", 2, "must have from 1 to"),
        ("nets.py:Net --input y:1:text", 2, "unknown dtype"),
        ("nets.py:Net --out a.onnx --repository models", 2, "one place"),
        ("nets.py:Net --repository models --name ../up", 1, "cannot be called '../up'"),
    ],
)
def test_bad_input(cli, net, tmp_path, arguments, status, problem):
    torch.save(net.state_dict(), "w.pt")
    torch.save({"fc.weight": torch.ones(1)}, "other.pt")
    torch.save({"model": net.state_dict(), "args": argparse.Namespace()}, "options.pt")
    Path("cut.pt").write_bytes(Path("w.pt").read_bytes()[:500])
    Path("page.pt").write_text("<html>Not Found</html>")
    Path("pointer.pt").write_text(LFS_POINTER)
    before = files_in(tmp_path)
    assert problem in cli("export", *arguments.split(), *QUICKLY, status=status).err
    assert files_in(tmp_path) == before


def test_each_export_is_a_new_version_under_the_users_config(cli, net, tmp_path):
    export = ["export", *QUICKLY, "--repository", "models", "--name", "net"]
    cli(*export, "nets.py:Net")
    path = tmp_path / "models/net/config.pbtxt"
    config = read_config(path)
    assert config.name == "net"
    assert config.max_batch_size == 64
    assert config.HasField("dynamic_batching")
    assert [(each.name, each.dims) for each in (*config.input, *config.output)] == [("x", [4]), ("output", [2])]

    path.write_text(edited := path.read_text() + "version_policy { specific { versions: 1 } }  # mine\n")
    assert "leaves out version 2" in cli(*export, "nets.py:Net").err
    assert "another type or shape than the graph's output" in cli(*export, "nets.py:wide", status=1).err
    assert "the graph has no output, only y" in cli(*export, "nets.py:Net", "--output", "y", status=1).err
    assert path.read_text() == edited
    assert files_in(path.parent) == ["1", "1/model.onnx", "2", "2/model.onnx", "config.pbtxt"]


def test_rows_that_affect_each_other_are_not_batched(cli, net, tmp_path):
    assert "no batching" in cli("export", "nets.py:Centred", *QUICKLY, "--repository", "models").err
    config = read_config(tmp_path / "models/Centred/config.pbtxt")
    assert config.max_batch_size == 0
    assert not config.HasField("dynamic_batching")
    assert config.output[0].dims == [-1]
