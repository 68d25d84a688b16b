"""Looks into an ONNX file without the `onnx` package, which is slow to import and would copy every weight.

Each function raises ValueError if the file is not a whole ONNX model.
"""

import contextlib
import dataclasses
import json
import mmap
import zlib
from collections import Counter
from collections.abc import Container, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

from acugen.inference.shapes import GraphInput
from acugen.wire.media import varint

NOTES_SUFFIX, FP16_SUFFIX = ".acugen.json", ".acugen.fp16"
_NOTES_FORMAT = 1

_VARINT, _DELIMITED = 0, 2
_FIXED_WIDTHS = {1: 8, 5: 4}

# From onnx.proto: for each message that can lead to a node or a tensor, the fields that do, and their types.
_WAYS_DOWN: dict[str, dict[int, str]] = {
    "model": {7: "graph", 25: "function"},
    "function": {7: "node", 11: "attribute"},
    "graph": {1: "node", 5: "tensor", 15: "sparse"},
    "node": {5: "attribute"},
    "attribute": {5: "tensor", 6: "graph", 10: "tensor", 11: "graph", 22: "sparse", 23: "sparse"},
    "sparse": {1: "tensor", 2: "tensor"},
}
_IR_VERSION, _GRAPH, _OPSET_IMPORT = 1, 7, 8  # of a model
_INITIALIZER, _INPUT = 5, 11  # of a graph
_OP_TYPE, _DOMAIN = 4, 7  # of a node
_ATTRIBUTE_NAME, _INTEGER = 1, 3  # of an attribute
_DATA_TYPE, _TENSOR_NAME, _EXTERNAL_DATA = 2, 8, 13  # of a tensor
_VALUE_NAME, _DIMENSIONS = 1, (2, 1, 2, 1)  # of an input: type.tensor_type.shape.dim
_OPTIONAL = (2, 9)  # type.optional_type
_HALF_FLOATS = {10, 16}


@dataclass(frozen=True)
class OnnxFile:
    ir_version: int
    opsets: dict[str, int]
    """By domain; the default one is called `ai.onnx`."""
    external_data: frozenset[str]
    """Paths relative to the file."""


def read_onnx(source: Path | bytes) -> OnnxFile:
    with opened(source) as model:
        _graph(model)
        opsets = {entry.text(1) or "ai.onnx": entry.number(2) for entry in model.children(_OPSET_IMPORT)}
        entries = (entry for tensor in _all("tensor", model) for entry in tensor.children(_EXTERNAL_DATA))
        side_files = frozenset(entry.text(2) for entry in entries if entry.text(1) == "location")
        return OnnxFile(model.number(_IR_VERSION), opsets, side_files)


def read_inputs(source: Path | bytes) -> list[GraphInput]:
    """Those that a caller must give."""
    with opened(source) as model:
        graph = _graph(model)
        weights = _weights(graph)
        inputs = (
            GraphInput(value.text(_VALUE_NAME), [_size(axis) for axis in value.children(*_DIMENSIONS)])
            for value in graph.children(_INPUT)
            if not value.children(*_OPTIONAL)
        )
        return [each for each in inputs if each.name not in weights]


def count_operators(source: Path | bytes) -> Counter[str]:
    """Subgraphs and functions included. An operator outside the default domain is spelt `domain.Name`."""
    with opened(source) as model:
        names = (f"{node.text(_DOMAIN) or 'ai.onnx'}.{node.text(_OP_TYPE)}" for node in _all("node", model))
        return Counter(name if name.startswith("ai.onnx.ml.") else name.removeprefix("ai.onnx.") for name in names)


def uses_half_floats(source: Path | bytes) -> bool:
    """Whether any weight is in fp16 or bf16, or anything is cast to them."""
    with opened(source) as model:
        stored = {tensor.number(_DATA_TYPE) for tensor in _all("tensor", model)}
        cast = {each.number(_INTEGER) for each in _all("attribute", model) if each.text(_ATTRIBUTE_NAME) == "to"}
        return bool(_HALF_FLOATS & (stored | cast))


def without_weights_as_inputs(source: Path | bytes, kept: Container[str] = ()) -> bytes | None:
    """The model with its weights struck from its inputs, or None if there is nothing to gain.

    A weight that is also an input could be replaced in any call, so ONNX Runtime will not fold, fuse or repack it.
    """
    with opened(source) as model:
        graph = _graph(model)
        defaults = {value.text(_VALUE_NAME) for value in graph.children(_INPUT) if _is_option(value)}
        weights = {name for name in _weights(graph) - defaults if name not in kept}
        struck = [
            whole
            for number, value, whole in graph.fields()
            if number == _INPUT and isinstance(value, _RawMessage) and value.text(_VALUE_NAME) in weights
        ]
        if not struck or model.number(_IR_VERSION) < 4:  # before that, they had to be listed, and count as constant
            return None
        starts, stops = [graph.start, *(cut.stop for cut in struck)], [*(cut.start for cut in struck), graph.end]
        rest = [model.data[start:stop] for start, stop in zip(starts, stops, strict=True)]
        others = (model.data[whole] for number, _, whole in model.fields() if number != _GRAPH)
        return b"".join([*others, _header(_GRAPH, sum(map(len, rest))), *rest])


def with_opsets_of(original: Path | bytes, source: Path | bytes) -> bytes:
    """`source`, importing just the operator sets that `original` does."""
    with opened(original) as first, opened(source) as model:
        opsets = (first.data[whole] for number, _, whole in first.fields() if number == _OPSET_IMPORT)
        others = (model.data[whole] for number, _, whole in model.fields() if number != _OPSET_IMPORT)
        return b"".join([*others, *opsets])


@dataclass(frozen=True)
class GraphNotes:
    """What a build found out about a graph, kept beside it so that a server need not find it out again."""

    checksum: int
    batch_hazard: str | None = None
    """Empty if calls can be merged; None if that was not tested."""
    has_fp16: bool = False

    @classmethod
    def beside(cls, path: Path) -> Self | None:
        """None if there are none, or if the graph has since been replaced, as by a volume."""
        with contextlib.suppress(OSError, ValueError, TypeError, KeyError):
            stored = json.loads(Path(f"{path}{NOTES_SUFFIX}").read_bytes())
            if stored.pop("version") == _NOTES_FORMAT and stored["checksum"] == checksum(path):
                return cls(**stored)
        return None

    def to_bytes(self) -> bytes:
        return json.dumps({"version": _NOTES_FORMAT, **dataclasses.asdict(self)}).encode() + b"\n"


def checksum(path: Path) -> int:
    with opened(path) as file:
        return zlib.crc32(file.data)


@contextlib.contextmanager
def opened(source: Path | bytes) -> Iterator["_RawMessage"]:
    if isinstance(source, bytes):
        yield _RawMessage(source, 0, len(source))
        return
    with source.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        yield _RawMessage(data, 0, len(data))


class _RawField(NamedTuple):
    number: int
    value: "int | _RawMessage | None"
    """None for a fixed-width number, which we never need."""
    whole: slice
    """Where it lies, tag included."""


@dataclass(frozen=True)
class _RawMessage:
    """A stretch of a file that holds one message. Reading a damaged one raises ValueError."""

    data: mmap.mmap | bytes
    start: int
    end: int

    def fields(self) -> Iterator[_RawField]:
        position = self.start
        while (start := position) < self.end:
            key, position = self._varint(position)
            number, wire_type = divmod(key, 8)
            value: int | _RawMessage | None = None
            if wire_type in _FIXED_WIDTHS:
                position += _FIXED_WIDTHS[wire_type]
            elif wire_type == _VARINT:
                value, position = self._varint(position)
            else:
                length, position = self._varint(position)
                value, position = _RawMessage(self.data, position, position + length), position + length
                if wire_type != _DELIMITED or position > self.end:
                    raise ValueError("it is cut short or damaged")
            yield _RawField(number, value, slice(start, position))

    def children(self, *path: int) -> list["_RawMessage"]:
        """The messages in a field, or those that a path of fields leads to."""
        found = [value for number, value, _ in self.fields() if number == path[0] and isinstance(value, _RawMessage)]
        return [each for child in found for each in child.children(*path[1:])] if path[1:] else found

    def number(self, field: int) -> int:
        return next((value for number, value, _ in self.fields() if number == field and isinstance(value, int)), 0)

    def text(self, field: int) -> str:
        found = (value for number, value, _ in self.fields() if number == field and isinstance(value, _RawMessage))
        return next((self.data[child.start : child.end].decode() for child in found), "")

    def _varint(self, start: int) -> tuple[int, int]:
        value = 0
        for position in range(start, min(start + 10, self.end)):
            value |= (self.data[position] & 0x7F) << 7 * (position - start)
            if self.data[position] < 0x80:
                return value, position + 1
        raise ValueError("it is cut short or damaged")


def _header(field: int, length: int) -> bytes:
    """What goes before a message of that length, to make it that field."""
    return varint(field * 8 + _DELIMITED) + varint(length)


def _graph(model: _RawMessage) -> _RawMessage:
    graphs = model.children(_GRAPH)
    if not (model.number(_IR_VERSION) and graphs):
        raise ValueError("it holds no graph")
    return graphs[0]


def _weights(graph: _RawMessage) -> set[str]:
    return {tensor.text(_TENSOR_NAME) for tensor in graph.children(_INITIALIZER)}


def _is_option(value: _RawMessage) -> bool:
    """An input of one element, or with a free axis, is no weight: a value for it is a default."""
    sizes = [_size(axis) for axis in value.children(*_DIMENSIONS)]
    return sizes in ([], [1]) or not all(isinstance(size, int) for size in sizes)


def _size(axis: _RawMessage) -> int | str | None:
    size = axis.number(1)
    return size if 0 < size < 2**63 else axis.text(2) or None  # some exporters write -1 for a free axis


def _all(wanted: str, message: _RawMessage, kind: str = "model") -> Iterator[_RawMessage]:
    if kind == wanted:
        yield message
    if ways := _WAYS_DOWN.get(kind):
        for number, value, _ in message.fields():
            if number in ways and isinstance(value, _RawMessage):
                yield from _all(wanted, value, ways[number])
