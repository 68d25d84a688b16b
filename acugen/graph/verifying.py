"""Holding an exported graph to what the network does. A fault is a ValueError, since another exporter may do better."""

from dataclasses import dataclass
from pathlib import Path

import onnx

from acugen.errors import ModelError
from acugen.graph.declaring import Answered
from acugen.graph.differences import largest_difference
from acugen.graph.ports import spell_shapes
from acugen.graph.quiet import cpu_session
from acugen.inference.onnx_file import read_onnx
from acugen.inference.prepare import Graph


@dataclass(frozen=True)
class Trial:
    shapes: str
    difference: float


def verify(path: Path, trials: Answered, opset: int, tolerance: float) -> list[Trial]:
    if (actual_opset := read_onnx(path).opsets.get("ai.onnx")) != opset:
        raise ValueError(f"the graph has opset {actual_opset}, and cannot be converted to {opset}")
    onnx.checker.check_model(str(path))
    try:
        session = cpu_session(Graph(path))
    except ModelError as error:
        raise ValueError(error.problem) from None
    used = [each.name for each in session.get_inputs()]  # the tracer drops an input that has no effect
    worst: dict[str, float] = {}
    for inputs, expected in trials:
        shapes = spell_shapes(inputs)
        try:
            outputs = session.run(list(expected), {name: inputs[name].numpy() for name in used})
        except Exception as error:  # ONNX Runtime's errors share no other base class
            raise ValueError(f"the graph fails on {shapes}: {error}") from None
        for (name, wanted), actual in zip(expected.items(), outputs, strict=True):
            if actual.ndim > wanted.ndim and actual.squeeze().shape == wanted.squeeze().shape:
                wanted = wanted.reshape(actual.shape)
            if actual.shape != wanted.shape:
                raise ValueError(f"on {shapes}, {name} has the shape {list(actual.shape)}, not {list(wanted.shape)}")
            difference = largest_difference(wanted.detach().numpy(), actual)
            if difference > tolerance:
                raise ValueError(f"on {shapes}, {name} is {difference:.2g} from PyTorch's; {tolerance:g} is allowed")
            worst[shapes] = max(difference, worst.get(shapes, 0))
    return [Trial(*each) for each in worst.items()]
