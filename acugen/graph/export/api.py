"""`acugen.export`."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from acugen.errors import require_extra

OPSET = 18
TOLERANCE = 1e-3


def export(
    module: Any,
    example_inputs: Any,
    path: str | os.PathLike[str],
    *,
    outputs: Sequence[str] = (),
    free_axes: Mapping[str, Sequence[int]] | None = None,
    opset: int = OPSET,
    tolerance: float = TOLERANCE,
) -> float:
    """Writes a PyTorch module as ONNX, if the two agree on inputs of several shapes. Gives the largest difference.

    Args:
        module: A `torch.nn.Module` on any device, in any mode. It is left as it was.
        example_inputs: A tensor, a tuple of them, or a dict of them by the names that the graph is to have.
        path: The ONNX file.
        outputs: A name for each output, or the names of those to keep.
        free_axes: For an input, exactly the axes that may change in size. By default they are found by trial.
        opset: The version of ONNX's operators.
        tolerance: The most that any number in an output may differ from PyTorch's.
    """
    require_exporter()
    from acugen.graph.export.conversion import ExportOptions, convert
    from acugen.graph.files import staged

    options = ExportOptions([outputs] if isinstance(outputs, str) else outputs, free_axes or {}, opset, tolerance)
    with staged(Path(path)) as draft:
        return convert(module, example_inputs, draft, options).largest_difference


def require_exporter() -> None:
    require_extra("export", "torch", "onnxscript")
