"""Opens an ONNX file with the `onnx` package, after the faults that we can name better, and reads its signature."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import onnx

from acugen.common.files import is_inside
from acugen.common.kinds import is_onnx
from acugen.errors import ModelError
from acugen.graph.files import require_file
from acugen.inference.onnx_file import read_onnx


@dataclass(frozen=True)
class TensorInfo:
    name: str
    type: str
    """A NumPy dtype, or the likes of `sequence of map from int64 to float32`."""
    shape: list[int | str | None] | None
    """A free axis has a name, or None. None as a whole if the graph does not say."""

    def __str__(self) -> str:
        sizes = ", ".join("any" if size is None else str(size) for size in self.shape or ())
        return f"{self.name}: {self.type}" + ("" if self.shape is None else f"[{sizes}]")


@dataclass(frozen=True)
class GraphSignature:
    inputs: list[TensorInfo]
    """Those that a caller must give."""
    outputs: list[TensorInfo]

    @staticmethod
    def of(model: onnx.ModelProto) -> "GraphSignature":
        weights = {tensor.name for tensor in model.graph.initializer}
        inputs = [_tensor_info(value) for value in model.graph.input if value.name not in weights]
        return GraphSignature(inputs, [_tensor_info(value) for value in model.graph.output])


def read_graph(path: Path) -> onnx.ModelProto:
    """Without its external data."""
    require_file(path)
    if not is_onnx(path):
        raise ModelError("this is not an ONNX model", "`acugen export` makes one from PyTorch.", str(path))
    try:
        read_onnx(path)
        return onnx.load(path, format="protobuf", load_external_data=False)
    except Exception as error:  # protobuf's errors and our reader's share no other base class
        raise ModelError(f"this is not a whole ONNX model: {error}", "Fetch or save it again.", str(path)) from None


def external_files(path: Path) -> list[str]:
    return sorted(read_onnx(path).external_data)


def external_file(path: Path, name: str) -> Path:
    """Refuses one that is missing, a mere pointer, or outside the graph's folder."""
    if not is_inside(name):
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


def spell_shapes(tensors: Mapping[str, Any]) -> str:
    """As `--input` takes them."""
    return " ".join(f"{name}:{'x'.join(map(str, tensor.shape)) or 'scalar'}" for name, tensor in tensors.items())


def _tensor_info(value: onnx.ValueInfoProto) -> TensorInfo:
    return TensorInfo(value.name, _type(value.type), _shape(value.type.tensor_type))


def _type(declared: onnx.TypeProto) -> str:
    match declared.WhichOneof("value"):
        case "tensor_type":
            return _element(declared.tensor_type.elem_type)
        case "sequence_type":
            return f"sequence of {_type(declared.sequence_type.elem_type)}"
        case "optional_type":
            return f"optional {_type(declared.optional_type.elem_type)}"
        case "map_type":
            return f"map from {_element(declared.map_type.key_type)} to {_type(declared.map_type.value_type)}"
        case other:
            return (other or "unknown").removesuffix("_type")


def _element(code: int) -> str:
    try:
        return onnx.helper.tensor_dtype_to_np_dtype(code).name.replace("object", "string")
    except KeyError:
        return "unknown"


def _shape(tensor: onnx.TypeProto.Tensor) -> list[int | str | None] | None:
    sizes = [axis.dim_value if axis.dim_value > 0 else axis.dim_param or None for axis in tensor.shape.dim]
    return sizes if tensor.HasField("shape") else None
