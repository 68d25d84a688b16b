"""A method's arguments and result as the bodies of a request and a response: as messages, raw or plain."""

import contextlib
import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from google.protobuf.message import DecodeError

from . import media
from .codecs.base import Mismatch, expected
from .codecs.enums import spelling
from .codecs.factory import Codecs
from .codecs.records import MessageCodec
from .codecs.scalars import BytesCodec, StringCodec
from .descriptors import Messages
from .layout import present_type
from .nodes import Contract, Enum, Field, Method, Named, Picture, Scalar, Type

# Made once, as json.loads would make one for each call. It reads a bare NaN as "NaN", so an infinite float can only
# be a number that overflowed.
JSON_DECODER = json.JSONDecoder(parse_constant=str)

_LARGE = 2**16
_LENGTH_DELIMITED = 2


def _itself(value: Any) -> Any:
    return value


@dataclass(frozen=True)
class Body:
    """One direction of a method. `wrap` and `unwrap` go between what the function sees and the whole message."""

    codec: MessageCodec
    message_class: Any
    wrap: Callable[[Any], Any] = _itself
    unwrap: Callable[[Any], Any] = _itself
    media_type = media.PROTOBUF

    def from_bytes(self, body: bytes) -> Any:
        try:
            message = self.message_class.FromString(body)
        except DecodeError as error:
            if "depth" in str(error).lower():
                raise Mismatch("nested past protobuf's own limit of 100 messages, whatever --max-depth is") from None
            raise Mismatch(f"the body is not protobuf for {self.codec.message.name}: {error}") from None
        return self.unwrap(self.codec.from_proto(message))

    def to_bytes(self, value: Any) -> bytes:
        fields = self.codec.to_proto(self.wrap(value))
        body: bytes
        if len(fields) == 1 and type(content := next(iter(fields.values()))) is bytes and len(content) > _LARGE:
            # protobuf would copy it three times.
            number = self.message_class.DESCRIPTOR.fields_by_name[next(iter(fields))].number
            body = b"".join((media.varint(number << 3 | _LENGTH_DELIMITED), media.varint(len(content)), content))
        else:
            body = self.message_class(**fields).SerializeToString()
        return body

    def check(self, value: Any) -> None:
        self.codec.to_proto(self.wrap(value))

    def from_json(self, body: bytes) -> Any:
        return self.from_data(parse_json(body) if body or self.codec.fields else {})

    def to_json(self, value: Any) -> bytes:
        return json.dumps(self.to_data(value), ensure_ascii=False, separators=(",", ":")).encode()

    def to_plain(self, value: Any) -> bytes:
        """The content of a message whose one field holds bytes or a picture."""
        (content,) = self.codec.to_proto(self.wrap(value)).values()
        return bytes(content)

    def from_data(self, data: Any) -> Any:
        try:
            return self.unwrap(self.codec.from_json(data))
        except RecursionError:
            raise Mismatch("the value is nested too deeply (--max-depth)") from None

    def to_data(self, value: Any) -> Any:
        return self.codec.to_json(self.wrap(value))


@dataclass(frozen=True)
class RawSide:
    """Stands in for a `Body` where the value is the whole body: text, bytes or a JSON object."""

    media_type: str
    wrap: Callable[[Any], Any] = _itself
    unwrap: Callable[[Any], Any] = _itself

    def from_bytes(self, body: bytes) -> Any:
        if self.media_type == media.JSON:
            return self.unwrap(_json_object(parse_json(body)))
        try:
            return self.unwrap(body.decode() if self.media_type == media.TEXT else body)
        except UnicodeDecodeError:
            raise Mismatch("the body is not UTF-8") from None

    def to_bytes(self, value: Any) -> bytes:
        value = self.wrap(value)
        if self.media_type == media.JSON:
            return json.dumps(_json_object(value)).encode()
        is_text = self.media_type == media.TEXT and not isinstance(value, bytes)
        return StringCodec().to_proto(value).encode() if is_text else BytesCodec().to_proto(value)

    def check(self, value: Any) -> None:
        self.to_bytes(value)


class Bodies:
    """The request, whose value is a dict of arguments, and the response, whose value is the result."""

    def __init__(self, method: Method, codecs: Codecs, messages: Messages) -> None:
        self.method = method
        self.request = _request(method, codecs, messages)
        self.response = _response(method, codecs, messages)


def parse_json(text: bytes | str) -> Any:
    try:
        return load_json(text)
    except RecursionError:
        raise Mismatch("the JSON is nested too deeply to parse, far past --max-depth") from None
    except ValueError as error:
        raise Mismatch(f"not valid JSON: {error}") from None


def load_json(text: bytes | str, errors: str = "surrogatepass") -> Any:
    """Raises ValueError or RecursionError, for each protocol to put in its own words. `errors` is for bytes."""
    return JSON_DECODER.decode(text if isinstance(text, str) else text.decode(json.detect_encoding(text), errors))


def holds_bytes(node: Type | None) -> bool:
    return isinstance(node, Picture) or node == Scalar("bytes")


def plain_input(contract: Contract, method: Method) -> Field | None:
    """The parameter that a plain HTTP body fills: the only required one, if it holds bytes."""
    required = [field for field in contract.parameters(method) if field.is_required]
    return required[0] if len(required) == 1 and holds_bytes(required[0].type) and not method.raw_request else None


def plain_output(contract: Contract, method: Method) -> Type | None:
    """The result, if it can be a plain HTTP body."""
    result = contract.result(method)
    return result if holds_bytes(result) and not method.streams else None


def text_to_data(text: str, field: Field, contract: Contract) -> Any:
    """The JSON value meant by the text: itself for a string or an enum, and otherwise what it says in JSON."""
    node = present_type(field)
    if node == Scalar("string"):
        return text
    if holds_bytes(node):
        return text.encode(errors="surrogateescape")
    if isinstance(node, Named) and isinstance(enum := contract.definitions[node.name], Enum):
        for choice in enum.choices:
            if choice.name == text:
                return spelling(enum, choice)
    with contextlib.suppress(Mismatch):
        return parse_json(text.lower() if text in ("True", "False") else text)
    return text  # for the codec to refuse, saying what it expected


def _request(method: Method, codecs: Codecs, messages: Messages) -> Body | RawSide:
    if method.raw_request:
        return RawSide(method.raw_request.media_type, *_under(method.parameter))
    return Body(codecs.message(method.request), messages[method.request], *_under(method.parameter))


def _response(method: Method, codecs: Codecs, messages: Messages) -> Body | RawSide:
    if method.raw_response:
        return RawSide(method.raw_response.media_type)
    codec, cls = codecs.message(method.response), messages[method.response]
    if codec.message.kind != "envelope":
        return Body(codec, cls)
    return Body(codec, cls, *reversed(_under("value"))) if codec.fields else Body(codec, cls, _nothing, lambda _: None)


def _under(key: str | None) -> tuple[Callable[[Any], Any], ...]:
    """Functions that take a value out of a dict of one key, and put it in."""
    return (lambda values: values[key], lambda value: {key: value}) if key else ()


def _nothing(result: Any) -> dict[str, Any]:
    if result is not None:
        raise expected("None", result)
    return {}


def _json_object(value: Any) -> Any:
    if not isinstance(value, dict):
        raise expected("a JSON object", value)
    return value
