"""Opening an ONNX file with the `onnx` package, after the faults that we can name better than it does."""

from collections.abc import Iterator
from pathlib import Path, PureWindowsPath

import onnx

from acugen.common.files import is_onnx
from acugen.errors import ModelError
from acugen.graph.files import require_file
from acugen.inference.onnx_file import read_onnx


def read_graph(path: Path) -> onnx.ModelProto:
    """Without its external data."""
    require_onnx(path)
    try:
        read_onnx(path)
        return onnx.load(path, format="protobuf", load_external_data=False)
    except Exception as error:  # protobuf's errors and our reader's share no other base class
        raise ModelError(f"this is not a whole ONNX model: {error}", "Fetch or save it again.", str(path)) from None


def require_onnx(path: Path) -> None:
    require_file(path)
    if not is_onnx(path):
        raise ModelError("this is not an ONNX model", "`acugen export` makes one from PyTorch.", str(path))


def external_files(path: Path) -> list[str]:
    return sorted(read_onnx(path).external_data)


def external_file(path: Path, name: str) -> Path:
    """Refuses one that is missing, a mere pointer, or outside the graph's folder."""
    if PureWindowsPath(name).anchor or ".." in PureWindowsPath(name).parts or "\0" in name:
        problem = f"its external data {name!r} is outside its folder"
        raise ModelError(problem, "Save the model again, with the data beside it.", str(path))
    if not (path.parent / name).exists():
        raise ModelError(f"its external data {name} is missing", "Put that file beside it.", str(path))
    require_file(path.parent / name)
    return path.parent / name


def subgraphs(graph: onnx.GraphProto) -> Iterator[onnx.GraphProto]:
    """This one, and the bodies of its loops and branches."""
    yield graph
    for attribute in (each for node in graph.node for each in node.attribute):
        for body in [attribute.g] if attribute.HasField("g") else attribute.graphs:
            yield from subgraphs(body)
