"""The protocol's datatypes, and arrays as its raw bytes.

In memory, BYTES is an array of `bytes` objects, and BF16, which numpy lacks, is widened to float32.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acugen.wire.errors import BadInput

Array = NDArray[Any]

DTYPES: dict[str, np.dtype[Any]] = {
    "BOOL": np.dtype(bool),
    **{f"{sign.upper()}{bits}": np.dtype(f"{sign}{bits}") for sign in ("uint", "int") for bits in (8, 16, 32, 64)},
    "BF16": np.dtype("float32"),
    **{f"FP{bits}": np.dtype(f"float{bits}") for bits in (16, 32, 64)},
    "BYTES": np.dtype(object),
}
DATATYPES = {dtype: datatype for datatype, dtype in DTYPES.items()}


def from_raw(name: str, datatype: str, shape: Sequence[int], data: bytes) -> Array:
    """The array may be read-only."""
    count = math.prod(shape)
    if datatype == "BYTES":
        return objects(_split(name, data, count)).reshape(shape)
    if len(data) != (size := count * width(datatype)):
        raise BadInput(f"{name}: {datatype} of shape {list(shape)} is {size} bytes, got {len(data)}")
    if datatype == "BF16":
        return from_bf16(np.ndarray(shape, np.uint16, data))
    if datatype == "BOOL":  # any byte but zero becomes a proper True
        return np.ndarray(shape, np.uint8, data).astype(bool)
    return np.ndarray(shape, DTYPES[datatype], data)


def to_raw(datatype: str, array: Array) -> bytes:
    if datatype == "BYTES":
        return b"".join(part for item in array.flat for part in (len(item).to_bytes(4, "little"), item))
    return (to_bf16(array) if datatype == "BF16" else array).tobytes()


def width(datatype: str) -> int:
    return 2 if datatype == "BF16" else DTYPES[datatype].itemsize


def objects(items: Sequence[Any]) -> Array:
    """Not numpy's own strings, which drop trailing zero bytes."""
    return np.fromiter(items, object, len(items))


def encoded(texts: Array) -> Array:
    return objects([text.encode() for text in texts.flat]).reshape(texts.shape)


def decoded(name: str, array: Array) -> Array:
    try:
        return objects([item.decode() for item in array.flat]).reshape(array.shape)
    except UnicodeDecodeError:
        raise BadInput(f"{name}: expected text, got bytes that are not UTF-8") from None


def from_bf16(halves: Array) -> Array:
    return np.asarray(halves.astype(np.uint32) << np.uint32(16)).view(np.float32)


def to_bf16(array: Array) -> Array:
    """Rounds to the nearest, and a tie to even."""
    bits = array.view(np.uint32).astype(np.uint64)
    return np.where(np.isnan(array), 0x7FC0, (bits + 0x7FFF + (bits >> 16 & 1)) >> 16).astype(np.uint16)


def _split(name: str, data: bytes, count: int) -> list[bytes]:
    items: list[bytes] = []
    end = 0
    while end < len(data) and len(items) < count:
        start = end + 4
        end = start + int.from_bytes(data[end:start], "little")
        items.append(data[start:end])
    if end != len(data) or len(items) != count:
        raise BadInput(f"{name}: the data is not {count} elements, each after its length in 4 bytes")
    return items
