"""What in a graph is known to cost time, each with the way out."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import onnx

from acugen.graph.ports import Signature
from acugen.graph.reading import subgraphs
from acugen.inference.onnx_file import uses_half_floats
from acugen.inference.session import DEPENDS_ON_DATA

_RANDOM = ("Random", "Bernoulli", "Multinomial", "Dropout")
_KEPT_FOR_INT8 = ("QuantizeLinear", "DequantizeLinear")


def slowdowns(path: Path, model: onnx.ModelProto, operators: Counter[str]) -> Iterator[str]:
    graph, inputs = model.graph, Signature.of(model).inputs
    if (listed := len(graph.input) - len(inputs)) and model.ir_version >= 4:
        yield (
            f"{listed} of its weights are also inputs, so a plain ONNX Runtime session cannot fold or repack them."
            " acugen.session mends that as it loads, and `acugen optimize` for good."
        )
    if constant := _count_constant_nodes(graph):
        yield f"{constant} of its nodes work on constants alone, which slows each start. `acugen optimize` folds them."
    weights = {tensor.data_type for each in subgraphs(graph) for tensor in each.initializer}
    if onnx.TensorProto.DOUBLE in weights or any(port.type == "float64" for port in inputs):
        yield "It computes in float64, which has fewer and slower kernels. Export it in float32."
    if uses_half_floats(path):
        yield "It has 16-bit floats, which most CPUs convert at each step. Keep it for GPUs."
    if _is_training(graph):
        yield "It was exported in training mode, which also changes its answers. Export it in eval mode."
    if "ConvInteger" in operators:
        yield "ConvInteger is often slower than a float Conv. Use `acugen optimize --int8 --calibration`."
    if "ai.onnx.ml.ZipMap" in operators:
        yield "ZipMap builds a dictionary for each row. Give skl2onnx the option zipmap=False."
    if found := sorted(DEPENDS_ON_DATA.intersection(operators)):
        yield f"What its {' and '.join(found)} will do depends on the data, so a GPU cannot replay it as a CUDA graph."
    if free := [port.name for port in inputs if any(not isinstance(size, int) for size in (port.shape or [])[1:])]:
        yield (
            f"The size of {' and '.join(free)} is free beyond the first axis. Only calls of equal size share a batch,"
            " and a GPU's fastest path needs one size."
        )


def _count_constant_nodes(graph: onnx.GraphProto) -> int:
    known, count = {"", *(tensor.name for tensor in graph.initializer)}, 0
    for node in graph.node:
        has_body = any(attribute.HasField("g") for attribute in node.attribute)
        if known.issuperset(node.input) and not has_body and not node.op_type.startswith(_RANDOM + _KEPT_FOR_INT8):
            known.update(node.output)
            count += node.op_type not in ("Constant", "Cast")
    return count


def _is_training(graph: onnx.GraphProto) -> bool:
    constants = {tensor.name: tensor for tensor in graph.initializer}
    constants |= {node.output[0]: node.attribute[0].t for node in graph.node if _is_constant(node)}
    modes = (constants.get(node.input[2]) for node in graph.node if node.op_type == "Dropout" and node.input[2:])
    drops = any(mode is not None and any([*mode.raw_data, *mode.int32_data]) for mode in modes)
    return drops or any(each.name == "training_mode" and each.i for node in graph.node for each in node.attribute)


def _is_constant(node: onnx.NodeProto) -> bool:
    return node.op_type == "Constant" and bool(node.output and node.attribute)
