"""The answers of the model as it stands, which every setting must give too, but for rounding."""

import dataclasses
import enum
import math
import time
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from acugen.bench.load.calls import Address
from acugen.bench.load.pool import GeneratorPool
from acugen.bench.workload import Workload
from acugen.inference.comparison import largest_difference, largest_value
from acugen.wire.codecs.pictures import open_picture

_MOST_CALLS = 32
_CHECK_SECONDS, _MOST_CHECKS = 0.2, 256
_AT_ONCE = 32


class Reference:
    """Its methods raise Failed if a call does."""

    def __init__(self, pool: GeneratorPool, address: Address, workload: Workload, tolerance: float) -> None:
        self.tolerance = tolerance
        self._pool, self._decode, self._requests = pool, workload.decode, workload.requests[:_MOST_CALLS]
        began = time.perf_counter()
        self._expected = list(map(self._decoded, pool.ask(address, self._requests)))
        affordable = int(_CHECK_SECONDS / (time.perf_counter() - began))
        # Twice at least, or a lone example would have no call to be merged with.
        self._repeats = max(min(affordable, _MOST_CHECKS // len(self._requests)), 2 if len(self._requests) < 2 else 1)
        self.is_repeatable = self._difference(address, repeats=1, at_once=1) <= tolerance

    def objection(self, address: Address) -> str:
        """Empty if that server agrees. Calls go together, since only then are they batched."""
        if not self.is_repeatable or (gap := self._difference(address, self._repeats, _AT_ONCE)) <= self.tolerance:
            return ""
        if gap < math.inf:
            return f"it changes the answers by {gap:.2g}, over --tolerance {self.tolerance:g}"
        return "it changes the answers"

    def _difference(self, address: Address, repeats: int, at_once: int) -> float:
        answers = self._pool.ask(address, self._requests * repeats, at_once)
        distinct = {(number % len(self._requests), tuple(items)) for number, items in enumerate(answers)}
        return max(difference(self._expected[number], self._decoded(list(items))) for number, items in distinct)

    def _decoded(self, items: list[bytes]) -> list[Any]:
        return list(map(self._decode, items))


def difference(expected: Any, actual: Any) -> float:
    """The worst, as a share of the largest value in its tensor or list. Infinite if it is no matter of degree."""
    expected, actual = _plain(expected), _plain(actual)
    if isinstance(expected, Image.Image) and isinstance(actual, Image.Image):
        return _between_pictures(expected, actual)
    if type(expected) is not type(actual):
        return math.inf
    if isinstance(expected, Mapping):
        if expected.keys() != actual.keys():
            return math.inf
        return _worst([(expected[key], actual[key]) for key in expected])
    if isinstance(expected, list):
        return _worst(list(zip(expected, actual, strict=True))) if len(expected) == len(actual) else math.inf
    if isinstance(expected, np.ndarray | float):
        return _between_arrays(np.asarray(expected), np.asarray(actual))
    if isinstance(expected, bytes) and expected != actual:
        return _between_pictures(_picture(expected), _picture(actual))
    return 0 if expected == actual else math.inf


def _plain(value: Any) -> Any:
    if dataclasses.is_dataclass(value):
        return vars(value) | {"": type(value).__name__}
    if isinstance(value, tuple):
        return list(value)
    return value.name if isinstance(value, enum.Enum) else value


def _worst(pairs: list[tuple[Any, Any]]) -> float:
    """Scores that stand together are one tensor: a tiny one is not held to its own scale."""
    numbers = np.array([pair for pair in pairs if type(pair[0]) is type(pair[1]) is float]).reshape(-1, 2)
    others = (difference(*pair) for pair in pairs if not (type(pair[0]) is type(pair[1]) is float))
    return max([_between_arrays(*numbers.T), *others])


def _between_arrays(expected: NDArray[Any], actual: NDArray[Any]) -> float:
    if (expected.shape, expected.dtype) != (actual.shape, actual.dtype):
        return math.inf
    if expected.dtype == np.uint8 and expected.ndim > 2:
        return _between_pixels(expected, actual)
    if expected.dtype.kind != "f":
        return 0 if np.array_equal(expected, actual) else math.inf
    return largest_difference(expected, actual) / (largest_value(expected) or 1)


def _picture(content: bytes) -> Image.Image | None:
    try:
        picture = open_picture(content)
        picture.load()
    except Exception:  # Pillow's readers raise all kinds
        return None
    return picture


def _between_pictures(expected: Image.Image | None, actual: Image.Image | None) -> float:
    if not (expected and actual and (expected.size, expected.mode) == (actual.size, actual.mode)):
        return math.inf
    return _between_pixels(
        *(np.asarray(each.convert("RGB") if each.mode == "P" else each) for each in (expected, actual))
    )


def _between_pixels(expected: NDArray[Any], actual: NDArray[Any]) -> float:
    """On average, since rounding tips the odd pixel over a step, and JPEG spreads that over its block."""
    gaps = np.abs(expected.astype(np.float32) - actual)
    return float(gaps.mean()) / max(float(expected.max()), 1) if gaps.size else 0
