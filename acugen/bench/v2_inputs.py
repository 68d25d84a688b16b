"""The tensors to send to a model of the Open Inference Protocol."""

import base64
import io
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from acugen.bench.made_up import VARIANTS, Inventor, check_names, with_rows
from acugen.bench.workload import MADE_UP, Choices, read_inputs
from acugen.common.files import decode_text
from acugen.errors import Diagnostic
from acugen.runtime.arguments import NPY, BadArgument, split_pairs, text_or_file
from acugen.triton.servable import FREE
from acugen.triton.tensors import DTYPES, Array, encoded, from_raw, objects, width
from acugen.wire.bodies import parse_json
from acugen.wire.codecs.base import Mismatch
from acugen.wire.errors import BadInput

Feed = dict[str, Array]


class Input(NamedTuple):
    name: str
    datatype: str
    shape: list[int]


def feeds_for(inputs: Sequence[Input], choices: Choices) -> tuple[str, list[Feed]]:
    """Where they came from, and the tensors of each call. Any input that is not given is made up."""
    check_names(choices.shapes, [each.name for each in inputs])
    if unknown := [each for each in inputs if each.datatype not in DTYPES]:
        raise Diagnostic(f"{unknown[0].name} has the datatype {unknown[0].datatype}, which cannot be sent")
    if choices.batch_size and not any(each.shape[:1] == [FREE] for each in inputs):
        raise BadArgument("--batch-size needs an input with a free first axis, and this model has none")
    if choices.pairs:
        given = {name: text_or_file(text) for name, text in split_pairs(list(choices.pairs)).items()}
        return "the arguments given", [_feed(inputs, given, choices, 0, is_typed=True)]
    if not (file := choices.inputs_file):
        return MADE_UP, [_feed(inputs, {}, choices, variant) for variant in range(VARIANTS)]
    calls = read_inputs(file)
    if isinstance(wrapped := calls[0].get("data"), list) and wrapped and all(type(each) is dict for each in wrapped):
        calls = wrapped  # as perf_analyzer's --input-data has them
    try:
        return f"the calls in {file.name}", [_feed(inputs, call, choices, 0) for call in calls]
    except BadArgument as error:
        raise Diagnostic(str(error), "", str(file)) from None


def _feed(
    inputs: Sequence[Input], given: Mapping[str, Any], choices: Choices, variant: int, is_typed: bool = False
) -> Feed:
    if unknown := given.keys() - {each.name for each in inputs}:
        raise BadArgument(f"there is no input {min(unknown)!r}; the inputs are: {', '.join(e.name for e in inputs)}")
    inventor, feed = Inventor(variant, choices.shapes), {}
    for each in inputs:
        try:
            if each.name not in given:
                array = _made_up(each, inventor)
            else:
                stated = inventor.shape(each.name, None) if each.name in choices.shapes else each.shape
                array = _fitted(_typed(given[each.name], each) if is_typed else _read(given[each.name], each), stated)
        except (ValueError, TypeError, OverflowError, EOFError, Mismatch, BadInput) as error:
            raise BadArgument(f"{each.name} must be {each.datatype} of shape {each.shape}: {error}") from None
        has_rows = choices.batch_size and each.shape[:1] == [FREE]
        feed[each.name] = with_rows(array, choices.batch_size or 1) if has_rows else array
    return feed


def _made_up(spec: Input, inventor: Inventor) -> Array:
    shape = inventor.shape(spec.name, spec.shape)
    if spec.datatype == "BYTES":
        return encoded(inventor.array("string", shape))
    return inventor.array(DTYPES[spec.datatype].name, shape)


def _typed(value: str | bytes, spec: Input) -> Array:
    """From the command line: JSON, a .npy file or, for BYTES, the text or the file itself."""
    if isinstance(value, bytes) and value.startswith(NPY):
        return _cast(np.load(io.BytesIO(value), allow_pickle=False), spec.datatype)
    if spec.datatype == "BYTES" and not (isinstance(value, str) and value.startswith("[")):
        return objects([value.encode(errors="surrogateescape") if isinstance(value, str) else value])
    return _read(parse_json(decode_text(value) if isinstance(value, bytes) else value), spec)


def _read(data: Any, spec: Input) -> Array:
    """From JSON: nested lists, or perf_analyzer's objects with `content`, `shape` and `b64`."""
    if not isinstance(data, dict):
        return _cast(np.asarray(data), spec.datatype)
    if "content" in data:
        array = _read(data["content"], spec)
        return array.reshape(data["shape"]) if "shape" in data else array
    content = base64.b64decode(data.get("b64"), validate=True)  # type: ignore[arg-type]
    if spec.datatype == "BYTES":
        return objects([content])
    return from_raw(spec.name, spec.datatype, [len(content) // width(spec.datatype)], content)


def _cast(array: Array, datatype: str) -> Array:
    if array.dtype.kind not in ("US" if datatype == "BYTES" else "biuf"):
        raise ValueError("its values are of another kind")
    if datatype == "BYTES":
        return encoded(array) if array.dtype.kind == "U" else array.astype(object)
    with np.errstate(all="ignore"):
        cast = array.astype(DTYPES[datatype])
    if not np.array_equal(*((np.isfinite(cast), np.isfinite(array)) if cast.dtype.kind == "f" else (cast, array))):
        raise ValueError("its values do not fit that type")
    return cast


def _fitted(array: Array, shape: Sequence[int]) -> Array:
    """Values that come flat, or without their batch axis, take the model's shape if only one would do."""
    if array.ndim == len(shape):
        return array
    if array.ndim == len(shape) - 1 and all(
        size in (FREE, got) for size, got in zip(shape, (1, *array.shape), strict=True)
    ):
        return array[np.newaxis]
    if array.ndim > 1 or shape[1:].count(FREE) > 1 or array.size % abs(math.prod(shape) or 1):
        raise ValueError(f"got shape {list(array.shape)}")
    return array.reshape([1 if shape[0] == FREE else shape[0], *shape[1:]] if FREE in shape[1:] else shape)
