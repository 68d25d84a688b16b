"""Refusing an ONNX file that is too new for the ONNX Runtime which the image will have."""

from collections.abc import Iterable
from typing import NamedTuple

from packaging.requirements import Requirement
from packaging.version import Version

from acugen.bundle.installed import installed
from acugen.errors import ModelError
from acugen.inference.onnx_file import OnnxFile

_RUNTIMES = ("onnxruntime", "onnxruntime-gpu")


class Levels(NamedTuple):
    ir_version: int
    opset: int
    ml_opset: int


NEWEST_LOADED = {
    (1, 15): Levels(9, 19, 3),
    (1, 17): Levels(9, 20, 4),
    (1, 18): Levels(10, 21, 5),
    (1, 21): Levels(10, 22, 5),
    (1, 23): Levels(11, 23, 5),
    (1, 24): Levels(13, 25, 5),
    (1, 25): Levels(13, 26, 5),
    (1, 32): Levels(14, 28, 5),
}
"""What each release loads, up to the next one listed. Measured with empty graphs, as in `runtime_loads`."""


def check_versions(name: str, graph: OnnxFile, requirements: Iterable[str], location: str, warnings: list[str]) -> None:
    runtime = next((each for each in map(Requirement, requirements) if each.name in _RUNTIMES), None)
    if runtime is None or runtime.url:
        return
    here = installed(runtime.name)
    version = _likely_version(runtime, here.version if here else None)
    release = (version.major, version.minor)
    limits = NEWEST_LOADED[max((listed for listed in NEWEST_LOADED if listed <= release), default=min(NEWEST_LOADED))]
    needs = Levels(graph.ir_version, graph.opsets.get("ai.onnx", 0), graph.opsets.get("ai.onnx.ml", 0))
    if all(need <= limit for need, limit in zip(needs, limits, strict=True)):
        return
    with_ml = needs.ml_opset > limits.ml_opset
    finding = f"{name} has {_describe(needs, with_ml)}"
    if release <= max(NEWEST_LOADED):
        problem = f"{finding}, but {runtime.name} {version} loads at most {_describe(limits, with_ml)}"
    elif not here or Version(here.version) != version:
        warnings.append(f"{location}: {finding}; install {runtime.name} {version} to have it checked before it ships")
        return
    elif runtime_loads(needs):
        return
    else:
        problem = f"{finding}, which {runtime.name} {version} does not load"
    raise ModelError(problem, f"Export the model for older versions, or require a newer {runtime.name}.", location)


def runtime_loads(levels: Levels) -> bool:
    """Ask the installed ONNX Runtime, with a graph that does nothing and so needs no GPU and no time."""
    import onnxruntime  # These two are slow to import, and the table nearly always suffices.
    from onnx import TensorProto, helper

    value = helper.make_tensor_value_info("x", TensorProto.FLOAT, [1])
    opsets = [helper.make_opsetid("", levels.opset or 13), helper.make_opsetid("ai.onnx.ml", levels.ml_opset or 1)]
    graph = helper.make_graph([], "empty", [value], [value])
    model = helper.make_model(graph, ir_version=levels.ir_version, opset_imports=opsets)
    try:
        onnxruntime.InferenceSession(model.SerializeToString(), providers=["CPUExecutionProvider"])
    except Exception:  # Its errors share no other base class.
        return False
    return True


def _likely_version(runtime: Requirement, installed_version: str | None) -> Version:
    """The newest release that the requirement allows, of those we know to exist."""
    major, newest_minor = max(NEWEST_LOADED)
    bounds = [each.version.removesuffix(".*") for each in runtime.specifier]
    releases = [f"{major}.{minor}" for minor in range(newest_minor + 1)]
    known = [*filter(None, [installed_version]), *bounds, *releases]
    return max(map(Version, list(runtime.specifier.filter(known)) or bounds))


def _describe(levels: Levels, with_ml: bool) -> str:
    ml_part = f" (ai.onnx.ml opset {levels.ml_opset})" if with_ml else ""
    return f"IR version {levels.ir_version} and opset {levels.opset}{ml_part}"
