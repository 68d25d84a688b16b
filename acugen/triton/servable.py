"""One version of a model, as the protocol sees it: named tensors in, and named tensors out."""

import abc
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any, Self

from acugen.triton.messages import POOL
from acugen.triton.statistics import Statistics
from acugen.triton.tensors import Array

Tensors = dict[str, Array]
FREE = -1  # an axis of any size


@dataclass(frozen=True, slots=True)
class TensorSpec:
    """What an input or an output must be."""

    name: str
    datatype: str = ""  # empty for any
    shape: tuple[int, ...] | None = None  # with the batch axis; None for any number of axes
    optional: bool = False

    @classmethod
    def of(cls, entry: Any, batches: bool) -> Self:
        """From an `input` or `output` of a config."""
        shape = tuple(with_batch_axis(entry.dims, batches)) if entry.dims else None
        return cls(entry.name, datatype_of(entry), shape, getattr(entry, "optional", False))

    def describe(self, entry: Any, batches: bool) -> None:
        """Fills what a config's entry leaves out. A config has no way to say "any", so it says FP32 and [-1]."""
        entry.name = self.name
        entry.data_type = entry.data_type or f"TYPE_{self.datatype or 'FP32'}".replace("BYTES", "STRING")
        if not entry.dims:
            entry.dims[:] = without_batch_axis(self.shape or (), batches) or [FREE]
        if self.optional and hasattr(entry, "optional"):
            entry.optional = True


class Servable(abc.ABC):
    name: str
    version = "1"
    method: str  # its name in metrics and the log
    config: Any
    inputs: Mapping[str, TensorSpec]
    outputs: Mapping[str, TensorSpec]
    statistics: Statistics
    batches = False  # whether the first axis of every tensor counts rows
    max_rows = 0  # in a request; 0 for any number
    streams = False
    merges = False  # whether calls are batched, and `hand_over` is therefore faster than `run`
    concurrency = 0  # the calls at once that it takes to keep it busy, if that is more than usual
    labels: Mapping[str, Sequence[str]] = MappingProxyType({})

    def arguments(self, tensors: Tensors) -> Any:
        """What `run` takes, from tensors that fit `inputs`."""
        return tensors

    @abc.abstractmethod
    def run(self, arguments: Any, wanted: Sequence[str], rows: int) -> Tensors:
        """It may leave out an optional output, and may add some that were not wanted."""

    async def hand_over(self, arguments: Any, wanted: Sequence[str], rows: int) -> Tensors:
        """Like `run`, but it may end on another caller's thread."""
        return self.run(arguments, wanted, rows)

    def stream(self, arguments: Any, wanted: Sequence[str], rows: int) -> Iterator[Tensors]:
        yield self.run(arguments, wanted, rows)


def datatype_of(entry: Any) -> str:
    """Of a config's input or output; empty if it states none."""
    value = POOL.FindEnumTypeByName("inference.DataType").values_by_number.get(entry.data_type)
    name = value.name.removeprefix("TYPE_") if value else ""
    return {"INVALID": "", "STRING": "BYTES"}.get(name, name)


def with_batch_axis(dims: Sequence[int], batches: bool) -> list[int]:
    return [FREE, *dims] if batches else list(dims)


def without_batch_axis(shape: Sequence[int], batches: bool) -> list[int]:
    return list(shape[1:] if batches else shape)
