from importlib.metadata import version

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from packaging.version import Version

from acugen.bundle import onnx_versions
from acugen.bundle.onnx_versions import NEWEST_LOADED, Levels, check_versions, runtime_loads
from acugen.errors import ModelError
from acugen.inference.onnx_file import OnnxFile, read_onnx
from tests.bundle.helpers import write_onnx


def check(requirement, ir_version, opsets):
    warnings = []
    check_versions("net.onnx", OnnxFile(ir_version, opsets, frozenset()), [requirement], "model.py:3", warnings)
    return warnings


def test_external_data_is_found_in_subgraphs_attributes_and_functions(tmp_path):
    def tensor(name):
        return numpy_helper.from_array(np.ones(4, np.float32), name)

    def constant(name):
        return helper.make_node("Constant", [], [name], value=tensor(name))

    branch = helper.make_graph([constant("nested")], "branch", [], [], [tensor("in_branch")])
    graph = helper.make_graph(
        [helper.make_node("If", ["c"], [], then_branch=branch, alpha=0.5)], "g", [], [], [tensor("top")]
    )
    function = helper.make_function("mine", "F", [], [], [constant("in_function")], [])
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("ai.onnx.ml", 3)]
    model = helper.make_model(graph, ir_version=8, opset_imports=opsets, functions=[function])
    options = {"all_tensors_to_one_file": False, "size_threshold": 0, "convert_attribute": True}
    onnx.save(model, tmp_path / "net.onnx", save_as_external_data=True, **options)
    side_files = {"top", "in_branch", "nested", "in_function"}
    assert read_onnx(tmp_path / "net.onnx") == OnnxFile(8, {"ai.onnx": 17, "ai.onnx.ml": 3}, side_files)


def test_an_interrupted_download_is_noticed(tmp_path):
    path = write_onnx(tmp_path / "net.onnx", width=1000)
    path.write_bytes(path.read_bytes()[:2000])
    with pytest.raises(ValueError, match="cut short"):
        read_onnx(path)


def test_the_table_agrees_with_the_installed_runtime():
    release = Version(version("onnxruntime")).release[:2]
    limits = NEWEST_LOADED[max(listed for listed in NEWEST_LOADED if listed <= release)]
    assert runtime_loads(limits)
    if release <= max(NEWEST_LOADED):
        assert not any(runtime_loads(limits._replace(**{name: top + 1})) for name, top in limits._asdict().items())


@pytest.mark.parametrize("requirement", ["onnxruntime==1.20.1", "onnxruntime-gpu==1.20.*", "onnxruntime>=1.17,<1.21"])
def test_a_declared_runtime_sets_the_limit(requirement):
    assert check(requirement, 10, {"ai.onnx": 21, "com.example": 99}) == []
    with pytest.raises(
        ModelError, match=r"opset 22, but onnxruntime\S* 1\.20\S* loads at most IR version 10 and opset 21"
    ):
        check(requirement, 10, {"ai.onnx": 22})


def test_a_runtime_newer_than_the_table_is_asked_if_installed_and_else_doubted(monkeypatch):
    monkeypatch.setattr(onnx_versions, "NEWEST_LOADED", {(1, 15): Levels(9, 19, 3)})
    assert check("onnxruntime", 10, {"ai.onnx": 21}) == []
    with pytest.raises(ModelError, match=f"opset 99, which onnxruntime {version('onnxruntime')} does not load"):
        check("onnxruntime", 10, {"ai.onnx": 99})
    assert "install onnxruntime 9.0" in check("onnxruntime==9.0", 10, {"ai.onnx": 99})[0]
