"""What a callable takes and gives, whether it is a function, a bound method, a partial, an object or a chain."""

import collections.abc
import functools
import inspect
from collections.abc import Callable, Sequence
from inspect import Parameter, Signature
from pathlib import Path
from typing import Any, TypeVar

from acugen.errors import ModelError
from acugen.schema.hints import Hint, Unsupported, peel, resolve, show
from acugen.schema.leaves import read_leaf
from acugen.wire.nodes import Tensor

Function = Callable[..., Any]


def signature_of(function: Function, leaving_out: Callable[[Parameter], bool] = lambda _: False) -> Signature:
    """The signature with annotations evaluated, and without `*args` and `**kwargs`."""
    signature = _named_only(function)
    signature = signature.replace(parameters=[p for p in signature.parameters.values() if not leaving_out(p)])
    if lacking := _unannotated(signature):
        raise Unsupported(f"no annotation for {lacking}", "Annotate every parameter and the result.")
    namespace = getattr(_implementation(function), "__globals__", {})

    def resolved(annotation: Any, place: str) -> Any:
        try:
            return resolve(annotation, namespace)
        except Unsupported as unsupported:
            raise unsupported.inside(place) from None

    return signature.replace(
        parameters=[p.replace(annotation=resolved(p.annotation, p.name)) for p in signature.parameters.values()],
        return_annotation=resolved(signature.return_annotation, "the result"),
    )


def missing_annotations(function: Function) -> str:
    """The places without one, as a phrase; empty if there are none."""
    return _unannotated(_named_only(function))


def location_of(function: Function) -> str:
    """The line that defines it; empty if that is not the model's, as for a pipeline or a library's object."""
    code = getattr(_implementation(function), "__code__", None)
    return f"{code.co_filename}:{code.co_firstlineno}" if code and not is_library(Path(code.co_filename)) else ""


def is_library(file: Path) -> bool:
    return "site-packages" in file.parts or file.is_relative_to(Path(__file__).parents[1])


def doc_of(function: Function) -> str:
    return inspect.getdoc(_implementation(function) if isinstance(function, functools.partial) else function) or ""


def is_async(function: Function) -> bool:
    tests = (inspect.iscoroutinefunction, inspect.isasyncgenfunction)
    return any(test(candidate) for test in tests for candidate in (function, _implementation(function)))


def chain(steps: Sequence[Function]) -> tuple[Signature, list[Signature]]:
    """The whole chain's signature, and each step's. A step's other parameters become the chain's, by keyword."""
    signatures: list[Signature] = []
    parameters: dict[str, Parameter] = {}
    for step in steps:
        try:
            signature = signature_of(step)
            own = list(signature.parameters.values())
            if signatures:
                _check_link(signatures[-1].return_annotation, own)
                own = [parameter.replace(kind=Parameter.KEYWORD_ONLY) for parameter in own[1:]]
            for parameter in own:
                first = parameters.setdefault(parameter.name, parameter)
                if not _are_alike(first, parameter):
                    raise Unsupported(
                        f"an earlier step has another {parameter.name}", "Rename one, or make them alike."
                    )
        except Unsupported as refusal:
            name = getattr(step, "__name__", repr(step))
            raise ModelError(f"pipeline step {name}: {refusal.problem}", refusal.remedy, location_of(step)) from None
        signatures.append(signature)
    return Signature(list(parameters.values()), return_annotation=signatures[-1].return_annotation), signatures


def _unannotated(signature: Signature) -> str:
    lacking = [name for name, parameter in signature.parameters.items() if parameter.annotation is Parameter.empty]
    if signature.return_annotation is Signature.empty:
        lacking.append("the result")
    return ", ".join(lacking)


def _named_only(function: Function) -> Signature:
    if isinstance(function, functools.partial):  # after `update_wrapper`, it would show the whole signature
        function = functools.partial(function.func, *function.args, **function.keywords)
    try:
        signature = inspect.signature(function)
    except (TypeError, ValueError):
        raise Unsupported("it has no signature", "Wrap it in a function with annotations.") from None
    starred = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)
    # What a partial has fixed is the author's choice, not the caller's.
    fixed = function.keywords if isinstance(function, functools.partial) else {}
    named = [p for p in signature.parameters.values() if p.kind not in starred and p.name not in fixed]
    return signature.replace(parameters=named)


def _implementation(function: Any) -> Any:
    """The plain function underneath."""
    function = inspect.unwrap(function)
    if isinstance(function, functools.partial):
        return _implementation(function.func)
    if inspect.ismethod(function):
        return _implementation(function.__func__)
    return function if inspect.isroutine(function) else inspect.unwrap(type(function).__call__)


def _are_alike(first: Parameter, second: Parameter) -> bool:
    # Arrays compare element by element, so they are alike only if they are one array.
    is_same = first.default is second.default or (first.default == second.default) is True
    return is_same and first.annotation == second.annotation


def _check_link(given: Any, parameters: list[Parameter]) -> None:
    remedy = "Each step's first parameter takes the whole result of the step before."
    if not parameters:
        raise Unsupported(f"it takes nothing, but the step before returns {show(given)}", remedy)
    if not _fits(peel(given), peel(parameters[0].annotation)):
        wanted = show(parameters[0].annotation)
        raise Unsupported(f"it takes {wanted}, but the step before returns {show(given)}", remedy)


def _fits(given: Hint, wanted: Hint) -> bool:
    if any(hint.origin is Any or isinstance(hint.origin, TypeVar) for hint in (given, wanted)):
        return True
    if given.is_union:
        return all(_fits(peel(choice), wanted) for choice in given.arguments)
    if wanted.is_union:
        return any(_fits(given, peel(choice)) for choice in wanted.arguments)
    first, second = read_leaf(given), read_leaf(wanted)
    if isinstance(first, Tensor) and isinstance(second, Tensor):
        return _tensor_fits(first, second)
    if not (isinstance(given.origin, type) and isinstance(wanted.origin, type)):
        return _literal_fits(given, wanted)
    if not (_is_subclass(given.origin, wanted.origin) or (given.origin, wanted.origin) == (int, float)):
        return False
    return _arguments_fit(given, wanted)


def _is_subclass(given: type, wanted: type) -> bool:
    # A TypedDict or a Protocol refuses issubclass.
    is_abstract = wanted.__module__ == collections.abc.__name__
    return (
        wanted in given.__mro__ or getattr(wanted, "_is_protocol", False) or (is_abstract and issubclass(given, wanted))
    )


def _literal_fits(given: Hint, wanted: Hint) -> bool:
    if isinstance(wanted.origin, type):
        return all(isinstance(value, wanted.origin) for value in given.arguments)
    return given.origin == wanted.origin and set(given.arguments) <= set(wanted.arguments)


def _arguments_fit(given: Hint, wanted: Hint) -> bool:
    offered, taken = ([peel(each) for each in hint.arguments if each is not ...] for hint in (given, wanted))
    if wanted.origin is tuple and taken and ... not in wanted.arguments:
        return not offered or (len(given.arguments) == len(taken) and all(map(_fits, offered, taken)))
    if given.origin is tuple and taken:
        return all(_fits(item, taken[0]) for item in offered)
    return all(map(_fits, offered, taken))


def _tensor_fits(given: Tensor, wanted: Tensor) -> bool:
    if given.torch != wanted.torch or (given.dtype and wanted.dtype and given.dtype != wanted.dtype):
        return False
    if given.shape is None or wanted.shape is None:
        return True
    sizes = zip(given.shape, wanted.shape, strict=False)
    return len(given.shape) == len(wanted.shape) and all(a == b for a, b in sizes if type(a) is type(b) is int)
