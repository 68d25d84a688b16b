"""Where an Acumos contract differs: its own types, no defaults, enums numbered by their values, and raw bodies."""

import dataclasses
import enum
import json
from collections.abc import Iterable
from inspect import Signature
from typing import Any, NamedTuple, NewType

from acugen.acumos.exc import AcumosError
from acugen.schema import naming
from acugen.schema.contracts import ContractReader
from acugen.schema.hints import Hint, Unsupported
from acugen.schema.members import Member, doc_of_class, members_of
from acugen.schema.signatures import Function
from acugen.wire import media
from acugen.wire.names import identifier, snake_case
from acugen.wire.nodes import Choice, Enum, Field, Method, Named, RawBody

_RAW_MEDIA = {str: media.TEXT, bytes: media.BINARY, dict: media.JSON}


class Empty(NamedTuple):
    pass


def create_namedtuple(name: str, field_types: Iterable[tuple[str, Any]]) -> Any:
    """A record type from (name, type) pairs."""
    make: Any = NamedTuple
    return make(name, list(field_types))


def create_dataframe(name: str, df: Any) -> Any:
    """A record type with a list for each of a DataFrame's columns. The function gets that record, not a DataFrame."""
    columns = [(column, str if dtype.kind in "OU" else dtype.type) for column, dtype in df.dtypes.items()]
    return create_namedtuple(name, [(column, list[item]) for column, item in columns])  # type: ignore[valid-type]


def new_type(raw_type: type, name: str, metadata: Any = None, doc: str | None = None) -> Any:
    """A type whose value is the whole HTTP body: text for `str`, anything for `bytes`, a JSON object for `dict`."""
    if raw_type not in _RAW_MEDIA:
        raise AcumosError(f"a raw type cannot be {raw_type!r}", "Use str, bytes or dict.")
    try:
        described = json.loads(json.dumps(metadata))
    except (TypeError, ValueError) as error:
        raise AcumosError(
            f"the metadata of {name} is not JSON: {error}", "Use dicts, lists and plain values."
        ) from None
    make: Any = NewType
    raw = make(name, raw_type)
    raw.raw_body = RawBody(name, _RAW_MEDIA[raw_type], described, doc)
    return raw


def raw_body_of(annotation: Any) -> RawBody | None:
    body = getattr(annotation, "raw_body", None)
    return body if isinstance(body, RawBody) else None


class AcumosReader(ContractReader):
    taken_names = naming.KEYWORDS

    def method(self, name: str, function: Function, signature: Signature) -> Method:
        raw_inputs = {p.name: raw for p in signature.parameters.values() if (raw := raw_body_of(p.annotation))}
        if raw_inputs and len(signature.parameters) > 1:
            raise Unsupported("a raw type must be the only parameter", "Use str or bytes instead.")
        raw_output = raw_body_of(signature.return_annotation)
        if raw_inputs:
            signature = signature.replace(parameters=[])
        if raw_output:
            signature = signature.replace(return_annotation=None)
        method = dataclasses.replace(super().method(name, function, signature), raw_response=raw_output)
        for parameter, raw_input in raw_inputs.items():
            method = dataclasses.replace(method, parameter=parameter, raw_request=raw_input)
        return method

    def field(self, member: Member, number: int, place: str) -> Field:
        return super().field(Member(member.name, member.annotation), number, place)

    def record(self, hint: Hint) -> Named:
        return self.empty() if hint.origin is Empty else super().record(hint)

    def same_class(self, name: str, cls: type) -> Named:
        """Two records of one name are one message if their fields are alike."""
        first = self.classes[name]
        if cls is first or not (issubclass(cls, tuple) and issubclass(first, tuple)):
            return super().same_class(name, cls)
        return self.message(name, "record", members_of(cls), doc=doc_of_class(first))

    def enumeration(self, cls: type[enum.Enum]) -> Named:
        if not all(isinstance(member.value, int) and abs(member.value) < 2**31 for member in cls):
            return super().enumeration(cls)
        name = naming.type_name(cls.__name__, self.taken_names)
        numbers = {member.name: int(member.value) for member in cls}
        if 0 not in numbers.values():
            numbers = {"UNSPECIFIED" if "UNKNOWN" in numbers else "UNKNOWN": 0} | numbers
        # All enums share one scope, so a name that another has taken gets the enum's in front.
        others = [each for each in self.definitions.values() if isinstance(each, Enum) and each.name != name]
        taken = naming.KEYWORDS | {name} | {choice.constant for other in others for choice in other.choices}
        prefix = f"{snake_case(name).upper()}_"

        def constant(member: str) -> str:
            return prefix + identifier(member) if identifier(member) in taken else identifier(member)

        choices = tuple(Choice(member, constant(member), number, number) for member, number in numbers.items())
        return self.define(Enum(name, "numbers", choices, doc=doc_of_class(cls)))
