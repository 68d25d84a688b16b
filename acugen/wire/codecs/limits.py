"""What one request may make us allocate, beyond the size of its body."""

import itertools
import math
from contextvars import ContextVar
from dataclasses import dataclass

from .base import Mismatch

MAX_DIMENSIONS = 32
_MAX_EMPTY_ROWS = 2**16
_MAX_EMPTY_EXTENT = 2**26
_FEW_ROWS = 8  # these cost no more than the tensor itself, and are not counted


@dataclass(frozen=True)
class Limits:
    pixels: int = 256_000_000  # in all its pictures together
    depth: int = 64  # of a record inside itself


class Budget:
    """What the request being decoded has used of its limits."""

    __slots__ = ("depth", "empty_rows", "limits", "pixels")

    def __init__(self, limits: Limits) -> None:
        self.limits = limits
        self.pixels = self.depth = self.empty_rows = 0


# Set by whoever decodes a request. A client trusts its server, and sets none.
budget: ContextVar[Budget | None] = ContextVar("budget", default=None)


def is_oversized_empty(shape: list[int]) -> bool:
    """For a shape with a zero. Such a tensor costs its sender nothing, so its other dimensions have limits."""
    return _empty_rows(shape) > _MAX_EMPTY_ROWS or math.prod(filter(None, shape)) > _MAX_EMPTY_EXTENT


def count_empty_rows(shape: list[int]) -> None:
    """Holds all the empty tensors of a request, together, to the rows that one may have."""
    if (rows := _empty_rows(shape)) > _FEW_ROWS and (used := budget.get()):
        used.empty_rows += rows
        if used.empty_rows > _MAX_EMPTY_ROWS:
            raise Mismatch(
                f"shape {shape} takes the request past {_MAX_EMPTY_ROWS:,} rows with no elements; send fewer"
            )


def _empty_rows(shape: list[int]) -> int:
    return math.prod(itertools.takewhile(bool, shape))
