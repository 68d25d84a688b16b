"""Calls any function with a dict of arguments from an ordinary thread, even an `async def` one."""

import functools
import inspect
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping
from inspect import Parameter, Signature
from typing import TYPE_CHECKING, Any

from acugen.schema.signatures import Function, is_async

if TYPE_CHECKING:
    import asyncio

_Caller = Callable[[Mapping[str, Any]], Any]

_loop_lock = threading.Lock()


def caller(function: Function, signature: Signature) -> _Caller:
    leading = [(p.name, p.default) for p in signature.parameters.values() if p.kind < Parameter.KEYWORD_ONLY]

    def by_keyword(arguments: Mapping[str, Any]) -> Any:
        return function(**arguments)

    def in_order(arguments: Mapping[str, Any]) -> Any:
        rest = dict(arguments)
        return function(*[rest.pop(name, default) for name, default in leading], **rest)

    has_unnamed = any(parameter.kind is Parameter.POSITIONAL_ONLY for parameter in signature.parameters.values())
    call = in_order if has_unnamed or _is_positional_wrapper(function) else by_keyword
    return (lambda arguments: settled(call(arguments))) if is_async(function) else call


def _is_positional_wrapper(function: Function) -> bool:
    """A decorator's wrapper often takes only *args, so arguments go by position unless it takes only keywords."""
    if not hasattr(function, "__wrapped__"):
        return False
    code = getattr(function, "__code__", None)
    taken = 1 if inspect.ismethod(function) else 0  # by `self`
    return code is None or code.co_argcount > taken or bool(code.co_flags & inspect.CO_VARARGS)


def settled(result: Any) -> Any:
    """Waits for an awaitable, and turns an asynchronous stream into an ordinary one."""
    if inspect.isawaitable(result):
        result = _wait(result)
    return _iterate(result) if isinstance(result, AsyncIterator) else result


def _iterate(stream: AsyncIterator[Any]) -> Iterator[Any]:
    end = object()
    try:
        while (item := _wait(anext(stream, end))) is not end:
            yield item
    finally:
        if hasattr(stream, "aclose"):
            _wait(stream.aclose())


def _wait(awaitable: Awaitable[Any]) -> Any:
    import asyncio

    async def outcome() -> Any:
        try:
            return await awaitable
        except SystemExit as stop:  # it would end the loop that all calls share
            raise RuntimeError(f"the function called exit({stop.code!r})") from stop

    with _loop_lock:
        loop = _shared_loop()
    return asyncio.run_coroutine_threadsafe(outcome(), loop).result()


@functools.cache
def _shared_loop() -> "asyncio.AbstractEventLoop":
    """One loop for the process, so that clients and locks made in `setup` work in every call."""
    import asyncio

    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="acugen-asyncio", daemon=True).start()
    return loop
