"""`name=value` and `name=@file` as a method's arguments."""

import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from acugen.common.text import decode_text
from acugen.errors import UsageError
from acugen.wire.bodies import Bodies, RawSide, holds_bytes, text_to_data
from acugen.wire.layout import present_type
from acugen.wire.names import json_name
from acugen.wire.nodes import Contract, Field, Tensor

NPY = b"\x93NUMPY"


def read_arguments(pairs: list[str], contract: Contract, bodies: Bodies) -> Mapping[str, Any]:
    method = bodies.method
    given = split_pairs(pairs)
    # A lone record can be given whole, under its parameter's name, or field by field.
    fields, record_fields = contract.parameters(method), contract.message(method.request).fields
    is_whole = method.parameter in given and method.parameter not in (field.name for field in record_fields)
    data = _data(given, fields if is_whole or method.raw_request else record_fields, contract)
    arguments: Mapping[str, Any]
    if isinstance(bodies.request, RawSide):
        arguments = data
    else:
        arguments = bodies.request.from_data(data[str(method.parameter)] if is_whole else data)
    return arguments


def split_pairs(pairs: list[str]) -> dict[str, str]:
    given: dict[str, str] = {}
    for pair in pairs:
        name, equals, text = pair.partition("=")
        if not equals or name in given:
            raise UsageError(f"{name} is given twice" if equals else f"write {pair!r} as name=value")
        given[name] = text
    return given


def _data(given: dict[str, str], fields: tuple[Field, ...], contract: Contract) -> dict[str, Any]:
    by_name = {spelled: field for field in fields for spelled in (json_name(field.name), field.name)}
    if unknown := [name for name in given if name not in by_name]:
        known = ", ".join(field.name for field in fields) or "none"
        raise UsageError(f"there is no argument {unknown[0]!r}; the arguments are: {known}")
    data = {by_name[name].name: _value(text, by_name[name], contract) for name, text in given.items()}
    if missing := [field.name for field in fields if field.is_required and field.name not in data]:
        raise UsageError(f"{missing[0]} is required; add {missing[0]}=VALUE or {missing[0]}=@FILE")
    return data


def text_or_file(text: str) -> str | bytes:
    """The value as it was typed or, after an @, that file's content."""
    if not text.startswith("@") or text.startswith("@@"):
        return text.removeprefix("@")
    try:
        return sys.stdin.buffer.read() if text == "@-" else Path(text[1:]).expanduser().read_bytes()
    except OSError as error:
        raise UsageError(f"{text[1:]} cannot be read: {error.strerror}; write @@ for a plain @") from None


def _value(text: str, field: Field, contract: Contract) -> Any:
    if isinstance(content := text_or_file(text), str):
        return text_to_data(content, field, contract)
    try:
        if holds_bytes(present_type(field)):
            return content
        if content.startswith(NPY):
            return _array(content, field)
        return text_to_data(decode_text(content), field, contract)
    except ValueError as error:
        raise UsageError(f"{text[1:]} is neither UTF-8 text nor a .npy array: {error}") from None


def _array(content: bytes, field: Field) -> Any:
    import io

    import numpy as np

    from acugen.wire.codecs.tensors import TensorCodec

    array = np.load(io.BytesIO(content), allow_pickle=False)
    if not isinstance(present_type(field), Tensor):
        return array.tolist()
    message = TensorCodec(Tensor()).to_proto(array)
    return message | {"shape": list(message["shape"])}
