"""Message classes from the text of a .proto, without protoc. It reads only as much of the language as ours use."""

import re
from collections.abc import Iterator
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

from acugen.wire.descriptors import entry_name

PACKAGE = "inference"
# Private, since tritonclient and others put these very names in protobuf's global pool.
POOL = descriptor_pool.DescriptorPool()

_Field = descriptor_pb2.FieldDescriptorProto
_TOKEN = re.compile(r"[\w.]+|[{}]")  # the other punctuation tells nothing that the order of words does not


def define(file_name: str, text: str, *imports: str) -> None:
    file = descriptor_pb2.FileDescriptorProto(name=file_name, package=PACKAGE, syntax="proto3", dependency=imports)
    tokens = iter(_TOKEN.findall(text))
    for kind in tokens:
        read, holder = {
            "message": (_read_message, file.message_type),
            "enum": (_read_enum, file.enum_type),
            "service": (_read_service, file.service),
        }[kind]
        read(holder.add(name=next(tokens)), tokens)  # type: ignore[attr-defined]
    POOL.AddSerializedFile(file.SerializeToString())


def message_class(name: str) -> Any:
    return message_factory.GetMessageClass(POOL.FindMessageTypeByName(f"{PACKAGE}.{name}"))


def _statements(tokens: Iterator[str]) -> Iterator[str]:
    """The first word of each statement in a block. The caller takes the rest."""
    next(tokens)
    return iter(tokens.__next__, "}")


def _read_enum(enum: Any, tokens: Iterator[str]) -> None:
    for name in _statements(tokens):
        enum.value.add(name=name, number=int(next(tokens)))


def _read_service(service: Any, tokens: Iterator[str]) -> None:
    def side() -> tuple[str, bool]:
        word = next(tokens)
        return (next(tokens), True) if word == "stream" else (word, False)

    for _ in _statements(tokens):
        method = service.method.add(name=next(tokens))
        method.input_type, method.client_streaming = side()
        next(tokens)
        method.output_type, method.server_streaming = side()


def _read_message(message: Any, tokens: Iterator[str]) -> None:
    for word in _statements(tokens):
        match word:
            case "message":
                _read_message(message.nested_type.add(name=next(tokens)), tokens)
            case "enum":
                _read_enum(message.enum_type.add(name=next(tokens)), tokens)
            case "oneof":
                message.oneof_decl.add(name=next(tokens))
                for kind in _statements(tokens):
                    _add_field(message, kind, next(tokens), next(tokens)).oneof_index = len(message.oneof_decl) - 1
            case "map":
                key, value, name = next(tokens), next(tokens), next(tokens)
                entry = message.nested_type.add(name=entry_name(name), options={"map_entry": True})
                _add_field(entry, key, "key", "1")
                _add_field(entry, value, "value", "2")
                _add_field(message, entry.name, name, next(tokens)).label = _Field.LABEL_REPEATED
            case "repeated":
                _add_field(message, next(tokens), next(tokens), next(tokens)).label = _Field.LABEL_REPEATED
            case _:
                _add_field(message, word, next(tokens), next(tokens))


def _add_field(message: Any, kind: str, name: str, number: str) -> Any:
    """The pool finds a named type by protobuf's own rules of scope."""
    typed = {"type": f"TYPE_{kind.upper()}"} if kind.islower() else {"type_name": kind}
    return message.field.add(name=name, number=int(number), label=_Field.LABEL_OPTIONAL, **typed)
