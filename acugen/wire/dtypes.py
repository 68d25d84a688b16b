"""The types that a tensor's elements can have, and what each format calls them. It needs no numpy."""

from typing import NamedTuple


class DType(NamedTuple):
    name: str  # in a contract
    numpy: str | None
    protobuf: str | None  # of a lone value; None if no contract can hold the type
    onnx: str  # as ONNX Runtime spells it, inside `tensor(...)`
    v2: str  # the Open Inference Protocol's datatype


TABLE = (
    DType("bool", "bool", "bool", "bool", "BOOL"),
    DType("uint8", "uint8", "uint32", "uint8", "UINT8"),
    DType("uint16", "uint16", "uint32", "uint16", "UINT16"),
    DType("uint32", "uint32", "uint32", "uint32", "UINT32"),
    DType("uint64", "uint64", "uint64", "uint64", "UINT64"),
    DType("int8", "int8", "int32", "int8", "INT8"),
    DType("int16", "int16", "int32", "int16", "INT16"),
    DType("int32", "int32", "int32", "int32", "INT32"),
    DType("int64", "int64", "int64", "int64", "INT64"),
    DType("bfloat16", None, None, "bfloat16", "BF16"),
    DType("float16", "float16", "float", "float16", "FP16"),
    DType("float32", "float32", "float", "float", "FP32"),
    DType("float64", "float64", "double", "double", "FP64"),
    DType("string", "object", "string", "string", "BYTES"),
)
BY_NAME = {each.name: each for each in TABLE}
BY_ONNX = {each.onnx: each for each in TABLE}
IN_CONTRACTS = frozenset(each.name for each in TABLE if each.protobuf)


def numpy_name(onnx: str) -> str:
    """For a type that is not in the table, or that numpy lacks, ONNX's own name: numpy may then refuse it."""
    return (BY_ONNX[onnx].numpy or onnx) if onnx in BY_ONNX else onnx
