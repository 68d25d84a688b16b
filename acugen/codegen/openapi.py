"""The contract's HTTP side as OpenAPI 3.1."""

from typing import Any
from urllib.parse import quote

from acugen.codegen.proto import describe_tensor
from acugen.wire import layout, media
from acugen.wire.bodies import plain_input, plain_output
from acugen.wire.codecs.enums import spelling
from acugen.wire.codecs.scalars import NON_FINITE, IntegerCodec
from acugen.wire.names import json_name
from acugen.wire.nodes import (
    Contract,
    Enum,
    ListOf,
    MapOf,
    Message,
    Method,
    Named,
    Nullable,
    Picture,
    RawBody,
    Scalar,
    Tensor,
    Type,
)

Schema = dict[str, Any]

_BASE64: Schema = {"type": "string", "contentEncoding": "base64"}
_PROBLEM: Schema = {
    "type": "object",
    "properties": {
        **{name: {"type": "string"} for name in ("type", "title", "detail")},
        "status": {"type": "integer"},
    },
}


def openapi(contract: Contract) -> Schema:
    return {
        "openapi": "3.1.0",
        "info": {"title": contract.name, "description": contract.doc, "version": "1"},
        "paths": {
            media.METHODS_PATH + quote(each.name): {"post": _operation(contract, each)} for each in contract.methods
        },
        "components": {
            "schemas": {name: _definition(definition) for name, definition in contract.definitions.items()},
            "responses": {
                "Problem": {"description": "What went wrong", "content": {media.PROBLEM: {"schema": _PROBLEM}}}
            },
        },
    }


def _operation(contract: Contract, method: Method) -> Schema:
    takes, gives = _content(method.request, method.raw_request), _content(method.response, method.raw_response)
    if method.streams:
        gives = {media.NDJSON: gives[media.JSON], media.DELIMITED: {}}
    if plain_input(contract, method):
        takes[media.BINARY] = {}
    if result := plain_output(contract, method):
        gives["image/png" if isinstance(result, Picture) else "*/*"] = {}
    return {
        "operationId": method.name,
        "description": method.doc,
        "requestBody": {"required": True, "content": takes},
        "responses": {
            "200": {"description": "A stream of results" if method.streams else "The result", "content": gives},
            "default": {"$ref": "#/components/responses/Problem"},
        },
    }


def _content(message: str, raw: RawBody | None) -> dict[str, Schema]:
    return {raw.media_type: {}} if raw else {media.JSON: {"schema": _schema(Named(message))}, media.PROTOBUF: {}}


def _definition(definition: Message | Enum) -> Schema:
    described = {"description": definition.doc} if definition.doc else {}
    if isinstance(definition, Enum):
        return described | {"enum": [spelling(definition, choice) for choice in definition.choices]}
    properties = {json_name(field.name): _schema(field.type) for field in definition.fields}
    only_one = {"minProperties": 1, "maxProperties": 1} if definition.kind == "union" else {}
    return described | {"type": "object", "properties": properties, "additionalProperties": False} | only_one


def _schema(node: Type) -> Schema:
    match node:
        case Scalar():
            return _scalar(node)
        case Picture():
            return _BASE64 | {"contentMediaType": "image/*"}
        case Tensor():
            return {"description": f"Nested lists of {describe_tensor(node)}, or an object of dtype, shape and data"}
        case ListOf(item):
            return {"type": "array", "items": _schema(item)}
        case MapOf(_, value):
            return {"type": "object", "additionalProperties": _schema(value)}
        case Nullable(inner):
            return {"anyOf": [_schema(inner), {"type": "null"}]}
        case Named(name):
            return {"$ref": f"#/components/schemas/{name}"}


def _scalar(node: Scalar) -> Schema:
    if node.kind.startswith("float"):
        return {"anyOf": [{"type": "number", "format": layout.type_name(node)}, {"enum": list(NON_FINITE)}]}
    if "int" not in node.kind:
        return {"string": {"type": "string"}, "bool": {"type": "boolean"}, "bytes": _BASE64}[node.kind]
    codec = IntegerCodec(node.kind)
    bounds = {"format": layout.type_name(node), "minimum": codec.lowest, "maximum": codec.highest}
    if codec.is_text_in_json:
        return {"type": ["string", "integer"], "pattern": "^-?[0-9]+$", **bounds}
    return {"type": "integer", **bounds}
