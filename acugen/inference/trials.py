"""Running a graph on made-up inputs, to warm it and to compare one way of running it with another."""

import logging
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acugen.errors import ModelError
from acugen.inference.device import CPU, Device
from acugen.inference.gpu.cuda import ALLOW_CPU
from acugen.inference.onnx_file import uses_half_floats
from acugen.inference.placement import Ranges
from acugen.inference.shapes import GraphInput, input_ranges

Feed = dict[str, NDArray[Any]]

GPU_TOLERANCE = 2e-2  # it picks its kernels by shape and layout, and multiplies in fewer bits
_DTYPES = {"float": "float32", "double": "float64", "string": "object"}
_GPU_FAULT = re.compile(r"cudnn|cublas|cufft|curand|nvrtc|cuda (failure|error)|EP_FAIL|failed to allocate", re.I)

log = logging.getLogger("acugen")


def inputs_of(session: Any) -> list[GraphInput]:
    """Those that a caller must give."""
    return [GraphInput(each.name, each.shape) for each in _required(session)]


def _required(session: Any) -> list[Any]:
    return [each for each in session.get_inputs() if not each.type.startswith("optional(")]


def made_up(
    session: Any, rows: int, *, ranges: Mapping[str, Ranges] | None = None, free_size: int = 32, seed: int = 0
) -> Feed:
    """Inputs that most graphs accept; for 0 `rows`, as few as `ranges` allows. Raises TypeError for a non-tensor."""
    random, feed = np.random.default_rng(seed), {}
    for each in _required(session):
        declared = GraphInput(each.name, each.shape)
        shape = [size if isinstance(size, int) else free_size for size in declared.shape]
        if stated := (ranges or {}).get(each.name):
            shape = [largest for _, largest in stated]
        if declared.has_rows:
            shape[0] = rows or (stated[0][0] if stated else 1)
        element = each.type.removeprefix("tensor(").removesuffix(")")
        dtype = np.dtype(_DTYPES.get(element, element))
        values: NDArray[Any]
        if dtype.kind == "f":
            values = random.random(shape)
        elif dtype.kind == "O":
            values = random.choice(["one", "two", "three"], shape)
        elif declared.has_rows or len(shape) > 1:
            values = random.integers(0, 2, shape)  # valid as tokens, masks and indices alike
        else:
            values = np.ones(shape)  # a count, such as top_k
        feed[each.name] = np.asarray(values, dtype)
    return feed


def tolerance_of(session: Any, graph: Path | bytes) -> float:
    """How far rounding alone may move a result."""
    return GPU_TOLERANCE if session.get_providers()[0] != CPU or uses_half_floats(graph) else 1e-4


def agree(expected: Any, actual: Any, tolerance: float) -> bool:
    """Whether two results are the same, to within that share of the largest value in each tensor."""
    if isinstance(expected, dict):
        return list(expected) == list(actual) and agree(
            np.array([*expected.values()]), np.array([*actual.values()]), tolerance
        )
    if isinstance(expected, list):
        return len(expected) == len(actual) and all(
            agree(*pair, tolerance) for pair in zip(expected, actual, strict=True)
        )
    if expected.shape != actual.shape or expected.dtype.kind != "f":
        return np.array_equal(expected, actual)
    largest = float(np.abs(expected[np.isfinite(expected)]).max(initial=0))
    return np.allclose(actual, expected, rtol=0, atol=tolerance * largest, equal_nan=True)


def warm_up(name: str, session: Any, device: Device, rows: int = 0) -> None:
    """Runs once for real: a provider starts without some of the libraries that its operators then need."""
    ranges = input_ranges(inputs_of(session), device.placement.shapes)
    try:
        session.run(None, made_up(session, rows, ranges=ranges))
    except Exception as error:  # ONNX Runtime's errors share no other base class
        if _GPU_FAULT.search(str(error)):
            remedy = f"Check the GPU's free memory, and that onnxruntime-gpu[cuda,cudnn] is installed. {ALLOW_CPU}"
            raise ModelError(f"{name} fails on the GPU: {error}", remedy) from None
        log.warning("%s refused made-up inputs, so only the model's examples can warm it: %s", name, error)
