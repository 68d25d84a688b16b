"""The contract as a .proto file."""

from collections.abc import Iterator

from acugen.templates import comment, render
from acugen.wire import layout
from acugen.wire.descriptors import entry_name
from acugen.wire.names import identifier
from acugen.wire.nodes import NO_ITEMS, Contract, Field, Picture, Tensor, parts


def render_proto(contract: Contract) -> str:
    # protoc looks for a name in the nearest scope first, where an rpc or a map's entry could hide a message.
    hidden = {identifier(method.name) for method in contract.methods}
    hidden |= {entry_name(field.name) for message in contract.messages for field in message.fields}
    hidden |= {entry_name("value")}

    def refer(type_name: str) -> str:
        is_hidden = type_name in hidden and type_name not in layout.SCALAR_TYPES.values()
        return f".{contract.qualified(type_name)}" if is_hidden else type_name

    def declaration(field: Field) -> str:
        declared = layout.declare(field)
        spelled = refer(declared.type)
        kind = f"map<{declared.key}, {spelled}>" if declared.label == "map" else f"{declared.label} {spelled}".lstrip()
        notes = "; ".join(_notes(field))
        return f"{kind} {declared.name} = {declared.number};" + (f" {comment(notes)}" if notes else "")

    return render(
        "proto_templates/model.proto.j2", contract=contract, layout=layout, refer=refer, declaration=declaration
    )


def describe_tensor(node: Tensor) -> str:
    sizes = ", ".join("any" if size is None else " ".join(str(size).split()) for size in node.shape or ())
    return (node.dtype or "any dtype") + ("" if node.shape is None else f" of shape [{sizes}]")


def _notes(field: Field) -> Iterator[str]:
    """What the field's proto type does not say."""
    for part in parts(field.type):
        if isinstance(part, Picture):
            yield "an encoded picture"
        elif isinstance(part, Tensor) and (part.dtype or part.shape is not None):
            yield describe_tensor(part)
    if field.default not in (None, "None", "...", NO_ITEMS):
        yield f"default: {field.default}".replace("\n", " ")
