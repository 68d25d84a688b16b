"""Declares a model as Acumos does."""

import collections
import inspect
from collections.abc import Callable
from enum import Enum
from typing import Any, Dict, List, NamedTuple, NoReturn  # noqa: UP035 (scripts import these from here)

from acugen.acumos._adapter import AdaptedModel, adapt
from acugen.acumos._reader import AcumosReader, Empty, create_dataframe, create_namedtuple, new_type, raw_body_of
from acugen.acumos.exc import AcumosError
from acugen.acumos.metadata import Requirements
from acugen.errors import ModelError
from acugen.schema.hints import Unsupported
from acugen.schema.members import is_record
from acugen.schema.naming import stem
from acugen.schema.signatures import doc_of, location_of

__all__ = [
    "Dict",
    "Empty",
    "Enum",
    "Function",
    "List",
    "Model",
    "NamedTuple",
    "NoReturn",
    "create_dataframe",
    "create_namedtuple",
    "new_type",
]


class Function(collections.namedtuple("Function", "inner wrapped input_type output_type")):
    """A method: the function, a form of it from tuple to tuple, and the types of those tuples."""

    @property
    def description(self) -> str:
        return doc_of(self.inner)


class Model:
    """Methods, each named by its keyword."""

    def __init__(self, /, **functions: Callable[..., Any]) -> None:
        if not functions:
            raise AcumosError("the Model has no methods", "Pass at least one: Model(add=add).")
        self.__adapted = {name: _checked(name, function) for name, function in functions.items()}
        self.methods = {name: describe(name, function) for name, function in self.__adapted.items()}
        vars(self).update({name: method for name, method in self.methods.items() if name != "methods"})

    def __acugen_model__(self, name: str | None = None, requirements: Requirements | None = None) -> AdaptedModel:
        return AdaptedModel(self.__adapted, name, requirements)


def describe(name: str, adapted: Any) -> Function:
    inner, signature = adapted.__wrapped__, inspect.signature(adapted)
    takes, gives = [(p.name, p.annotation) for p in signature.parameters.values()], signature.return_annotation
    is_lone = len(takes) == 1 and _is_whole(takes[0][1])
    input_type = takes[0][1] if is_lone else _tuple_type(f"{stem(name)}In", takes)
    output_type = gives if _is_whole(gives) else _tuple_type(f"{stem(name)}Out", [("value", gives)] if gives else [])

    def wrapped(given: Any) -> Any:
        takes_tuple = is_lone or (input_type is Empty and inspect.signature(inner).parameters)
        return as_output(output_type, gives, inner(given) if takes_tuple else inner(*given))

    return Function(inner, wrapped, input_type, output_type)


def as_output(output_type: Any, annotation: Any, result: Any) -> Any:
    return Empty() if output_type is Empty else result if output_type is annotation else output_type(result)


def _checked(name: str, function: Any) -> Callable[..., Any]:
    function = function.inner if isinstance(function, Function) else function
    try:
        adapted = adapt(function)
        AcumosReader({}).contract(name, "", {name: adapted})
    except Unsupported as refusal:
        raise AcumosError(f"{name}: {refusal.problem}", refusal.remedy, location_of(function)) from None
    except ModelError as error:
        raise AcumosError(*error.args) from None
    return adapted


def _is_whole(annotation: Any) -> bool:
    return is_record(annotation) or raw_body_of(annotation) is not None


def _tuple_type(name: str, fields: list[tuple[str, Any]]) -> Any:
    # A tuple's field cannot start with an underscore, though a parameter can.
    legal = [(f"field{field}" if field.startswith("_") else field, annotation) for field, annotation in fields]
    return create_namedtuple(name, legal) if fields else Empty
