"""Turns annotations into nodes, collecting the messages and enums that they need."""

import collections.abc
import enum
import typing
from collections.abc import Mapping, Sequence
from typing import Any, Literal

from acugen.schema import naming
from acugen.schema.hints import NONE, Hint, Unsupported, peel, show, substitute, type_variables
from acugen.schema.leaves import Shape, read_leaf
from acugen.schema.lock import Numbers, assign_numbers
from acugen.schema.members import (
    COMPUTED,
    REQUIRED,
    Member,
    doc_of_class,
    is_pydantic_field,
    is_record,
    members_of,
    show_default,
)
from acugen.wire.layout import type_name
from acugen.wire.names import pascal_case, snake_case
from acugen.wire.nodes import (
    NO_ITEMS,
    Choice,
    Enum,
    Field,
    ListOf,
    MapOf,
    Message,
    Named,
    Nullable,
    Scalar,
    Tensor,
    Type,
)

_CONTAINERS: dict[Any, Literal["list", "tuple", "set", "frozenset"]] = {
    **dict.fromkeys((list, collections.abc.Sequence, collections.abc.MutableSequence), "list"),
    **dict.fromkeys((collections.abc.Iterable, collections.abc.Collection), "list"),
    **dict.fromkeys((set, collections.abc.Set, collections.abc.MutableSet), "set"),
    frozenset: "frozenset",
    tuple: "tuple",
}
_MAPS = (dict, collections.abc.Mapping, collections.abc.MutableMapping, collections.OrderedDict)

_SUPPORTED = (
    "Use numbers, str, bool, bytes, arrays, PIL images, enums or records "
    "(NamedTuple, dataclass, TypedDict, pydantic 2), or lists, dicts and tuples of them."
)
_ARRAY = "Write np.ndarray, or NDArray[np.float32]."
_MAP = "Write dict[str, int], say; the function may still return this."
_BY_NAME = {
    "PIL.Image": "Write Image.Image.",
    "array": _ARRAY,
    "tensor": "Write torch.Tensor.",
    "DataFrame": "Use a list of records, or a record of lists, and convert it in the function.",
    "Path": "A caller's path means nothing to the server: use bytes for the file's content.",
    "Counter": _MAP,
    "defaultdict": _MAP,
    "Self": "Write the class's name in quotes.",
}


class TypeReader:
    """A type with no name of its own (a tuple, a union, a Literal) is named after its place, which is stable."""

    taken_names = naming.TAKEN_TYPE_NAMES

    def __init__(self, numbers: Numbers) -> None:
        self.numbers = numbers
        self.definitions: dict[str, Message | Enum] = {}
        self.classes: dict[str, Any] = {}

    def read(self, annotation: Any, place: str) -> Type:
        hint = peel(annotation)
        node = read_leaf(hint) or self._composite(hint, annotation, place)
        is_array = isinstance(node.inner if isinstance(node, Nullable) else node, Tensor)
        if not is_array and any(isinstance(note, Shape) for note in hint.notes):
            raise Unsupported(f"Shape is for arrays, not {show(hint.origin)}", "Put it on an NDArray or torch.Tensor.")
        return node

    def message(self, name: str, kind: Any, members: Sequence[Member], place: str = "", doc: str = "") -> Named:
        numbers, retired = assign_numbers([member.name for member in members], self.numbers.get(name, {}))
        fields = []
        for member in members:
            try:
                fields.append(self.field(member, numbers[member.name], (place or name) + pascal_case(member.name)))
            except Unsupported as unsupported:
                raise unsupported.inside(member.name) from None
        message = Message(name, kind, tuple(fields), retired, doc)
        naming.refuse_field_clashes(message)
        return self.define(message)

    def field(self, member: Member, number: int, place: str) -> Field:
        node = self.read(member.annotation, place)
        if is_pydantic_field(member.default):
            raise Unsupported(
                "its default is a Field, which only a pydantic model can read",
                "Give a plain default, or move it into a pydantic model.",
            )
        if member.default is None:
            return Field(member.name, _nullable(node), number, "None")
        if member.default is REQUIRED or (member.default is COMPUTED and isinstance(node, Nullable)):
            return Field(member.name, node, number)
        if isinstance(node, Nullable):
            raise Unsupported(
                f"it may be None but defaults to {show_default(member.default)}; both would be sent as nothing",
                "Default to None, or drop `| None`.",
            )
        default = show_default(member.default)
        is_container = isinstance(node, ListOf | MapOf)
        return Field(member.name, node, number, default if is_container or default != NO_ITEMS else "...")

    def define(self, definition: Message | Enum) -> Named:
        if self.definitions.setdefault(definition.name, definition) != definition:
            raise _name_clash(definition.name)
        return Named(definition.name)

    def record(self, hint: Hint) -> Named:
        cls = hint.origin
        suffix = "".join(pascal_case(type_name(self.read(each, cls.__name__))) for each in hint.arguments)
        name = naming.type_name(cls.__name__ + suffix, self.taken_names)
        if name in self.classes:
            return self.same_class(name, cls)
        self.classes[name] = cls
        variables = type_variables(cls, hint.arguments)
        try:
            members = [Member(m.name, substitute(m.annotation, variables), m.default) for m in members_of(cls)]
            return self.message(name, "record", members, doc=doc_of_class(cls))
        except Unsupported as unsupported:
            raise unsupported.inside(cls.__name__) from None

    def fixed_tuple(self, hint: Hint, name: str) -> Named:
        return self.message(name, "tuple", [Member(f"item{n}", item) for n, item in enumerate(hint.arguments, 1)])

    def same_class(self, name: str, cls: type) -> Named:
        if self.classes[name] is not cls:
            raise _name_clash(name)
        return Named(name)

    def enumeration(self, cls: type[enum.Enum]) -> Named:
        return self._choices(naming.type_name(cls.__name__, self.taken_names), list(cls), doc_of_class(cls))

    def _composite(self, hint: Hint, annotation: Any, place: str) -> Type:
        origin, arguments = hint.origin, hint.arguments
        if hint.is_union:
            return self._union(hint, place)
        if origin is Literal:
            return self._literal(arguments, place)
        if not isinstance(origin, type):
            raise _unsupported_type(annotation)
        if issubclass(origin, enum.Enum):
            return self.enumeration(origin)
        if is_record(origin):
            return self.record(hint)
        if origin not in _CONTAINERS and origin not in _MAPS:
            raise _unsupported_type(annotation)
        if not arguments or (origin is not tuple and len(arguments) != (2 if origin in _MAPS else 1)):
            raise Unsupported(f"{show(annotation)} does not say what it holds", "Write list[int] or dict[str, int].")
        if origin in _MAPS:
            return MapOf(self._key(arguments[0], f"{place}Key"), self.read(arguments[1], place))
        if origin is tuple and arguments[-1] is not ...:
            return self.fixed_tuple(hint, place)
        item, container = self.read(arguments[0], place), _CONTAINERS[origin]
        if container in ("set", "frozenset") and peel(arguments[0]).origin.__hash__ is None:
            raise Unsupported(f"a set cannot hold {show(arguments[0])}", "Use a list, or frozen items.")
        return ListOf(item, container)

    def _key(self, annotation: Any, place: str) -> Scalar | Named:
        key = self.read(annotation, place)
        if isinstance(key, Scalar) and not key.kind.startswith(("float", "bytes")):
            return key
        if isinstance(key, Named) and isinstance(self.definitions.get(key.name), Enum):
            return key
        raise Unsupported(f"{show(annotation)} cannot be the key of a map", "Use str, int, bool or an enum.")

    def _union(self, hint: Hint, place: str) -> Type:
        choices = _flattened(hint)
        present = [choice for choice in choices if peel(choice).origin is not NONE]
        if len(present) == 1:
            node = self.read(typing.Annotated[present[0], *hint.notes] if hint.notes else present[0], place)
        elif all(peel(choice).origin is Literal for choice in present):
            node = self._literal([value for choice in present for value in peel(choice).arguments], place)
        elif all(is_record(peel(choice).origin) for choice in present):
            names = [snake_case(self.record(peel(choice)).name) for choice in present]
            node = self.message(place, "union", [Member(*pair) for pair in zip(names, present, strict=True)])
        else:
            raise _unsupported_union(present)
        return node if len(present) == len(choices) else _nullable(node)

    def _literal(self, values: Sequence[Any], place: str) -> Type:
        present = [value for value in values if value is not None]
        node = self._choices(place, present)
        return node if len(present) == len(values) else Nullable(node)

    def _choices(self, name: str, values: Sequence[Any], doc: str = "") -> Named:
        node = _read_choices(name, values, self.numbers.get(name, {}), doc)
        if node.kind == "members":
            self.classes.setdefault(name, type(values[0]))
            self.same_class(name, type(values[0]))
        return self.define(node)


def _flattened(union: Hint) -> list[Any]:
    """A union's choices, with those of any alias among them."""
    nested = [_flattened(peel(choice)) if peel(choice).is_union else [choice] for choice in union.arguments]
    return [choice for choices in nested for choice in choices]


def _nullable(node: Type) -> Nullable:
    return node if isinstance(node, Nullable) else Nullable(node)


def _name_clash(name: str) -> Unsupported:
    return Unsupported(f"two different types would both be {name} in the .proto", "Rename a class or a method.")


def _read_choices(name: str, values: Sequence[Any], known: Mapping[str, int], doc: str = "") -> Enum:
    """`values` are members of one enum class, or plain literals."""
    kind, named = _by_name(values)
    # A member that means "unspecified" is the zero that every enum needs.
    zero = next((member for member in named if member.upper() == "UNSPECIFIED"), None)
    numbers, retired = assign_numbers([member for member in named if member != zero], known)
    numbers |= {zero: 0} if zero else {}
    constants = naming.constant_names(name, numbers)
    choices = tuple(Choice(member, constants[member], numbers[member], value) for member, value in named.items())
    return Enum(name, kind, choices, None if zero else f"{snake_case(name).upper()}_UNSPECIFIED", retired, doc)


def _by_name(values: Sequence[Any]) -> tuple[Literal["members", "literals"], dict[str, Any]]:
    if not values:
        raise Unsupported("it has no choices", "Give it some.")
    if all(isinstance(value, enum.Enum) and type(value) is type(values[0]) for value in values):
        if isinstance(values[0], enum.Flag):
            raise Unsupported("the members of a Flag combine, which an enum's cannot", "Use a set of a plain Enum.")
        return "members", {each.name: each.value if type(each.value) in (str, int) else None for each in values}
    if not all(type(value) in (str, int, bool) for value in values):
        raise Unsupported("this Literal cannot be sent", "Use strings, integers, booleans, or members of one enum.")
    named = {str(value): value for value in values}
    if any(named[str(value)] != value for value in values):
        raise Unsupported("two of its literals are spelled alike", "Keep one of them.")
    return "literals", named


def _unsupported_type(annotation: Any) -> Unsupported:
    if type(annotation) in (list, tuple):  # as in `-> (int, str)`
        items = ", ".join(map(show, annotation))
        return Unsupported("brackets alone do not make a type", f"Write {type(annotation).__name__}[{items}].")
    remedy = _BY_NAME.get(getattr(annotation, "__name__", ""), _SUPPORTED)
    return Unsupported(f"{show(annotation)} is not a supported type", remedy)


def _unsupported_union(choices: Sequence[Any]) -> Unsupported:
    shown = " | ".join(map(show, choices))
    if "_SupportsArray" in shown:  # numpy's ArrayLike, which takes several lines to spell out
        return Unsupported("ArrayLike could be almost anything", _ARRAY)
    remedy = "Choose one type, or wrap each in a record."
    return Unsupported(f"{shown} is a union of types that are not all records", remedy)
