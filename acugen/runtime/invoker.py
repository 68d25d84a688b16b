"""The one way in which every protocol reaches a function, so that limits and errors are written once."""

import itertools
import logging
import traceback
from collections.abc import Callable, Generator, Iterator, MutableSequence
from dataclasses import dataclass
from time import monotonic
from typing import Any, Protocol

from acugen.runtime.admission import Admission
from acugen.wire.codecs.base import Mismatch
from acugen.wire.codecs.limits import Budget, Limits, budget
from acugen.wire.errors import BadInput, Error, ServerError, Timeout

log = logging.getLogger("acugen")


class Callee(Protocol):
    @property
    def call(self) -> Callable[[Any], Any]: ...


class Declined(Exception):
    """Carries our own error out of a route. A bare one could as well have come from a service that the model calls."""

    def __init__(self, error: Error) -> None:
        self.error = error


@dataclass(frozen=True)
class Route:
    """A method, with the formats that one caller has chosen."""

    endpoint: Callee
    decode: Callable[[Any], Any]
    encode: Callable[[Any], Any]


class Call:
    """One request on its way through the server. Each protocol has a subclass."""

    protocol = ""
    status = 200
    waited = 0.0  # seconds in the queue
    computed = 0.0  # seconds in the codecs and the function

    def __init__(self, method: str, request_id: str) -> None:
        self.method = method
        self.id = request_id
        self.arrived = monotonic()

    def header(self, name: str) -> str | None:
        return None

    def patience(self) -> float | None:
        """The seconds for which the caller will still wait, if it has said."""
        return None

    def interrupt(self, error: Error) -> None:
        """Answers from another thread, while the call's own is stuck in the function."""


class Invoker:
    def __init__(
        self, admission: Admission, clocks: MutableSequence[float], limits: Limits, *, exclusive: bool, debug: bool
    ) -> None:
        """`exclusive` is for a model that has set its own concurrency, and may keep state during a stream."""
        self.admission = admission
        self.clocks = clocks  # when each slot's call began, or 0; the supervisor watches these
        self.limits = limits
        self.exclusive = exclusive
        self.debug = debug
        self._running: dict[int, Call] = {}

    def invoke(self, route: Route, request: Any, call: Call) -> Any:
        slot, began = self._begin(call)
        try:
            return route.encode(route.endpoint.call(self._decode(route, request)))
        except BaseException as error:
            raise self._reported(error, call) from None
        finally:
            self._end(call, slot, began)

    async def hand_over(self, route: Route, request: Any, call: Call) -> Any:
        """For an endpoint that is a coroutine, and may end on another caller's thread."""
        slot, began = self._begin(call)
        try:
            return route.encode(await route.endpoint.call(self._decode(route, request)))
        except BaseException as error:
            raise self._reported(error, call) from None
        finally:
            self._end(call, slot, began)

    def stream(self, route: Route, request: Any, call: Call) -> Generator[Any, None, None]:
        """The time limit is for each item. The slot is given up between items, so a slow reader holds up no one."""
        items, slot = self._items(route, request), None
        try:
            for count in itertools.count():
                if slot is None:
                    slot = self._wait(call, is_resuming=count > 0)
                if (item := self._advance(items, slot, call)) is None:
                    return
                if not self.exclusive:
                    self.admission.leave(slot)
                    slot = None
                yield item
        finally:
            try:
                items.close()
            finally:
                if slot is not None:
                    self.admission.leave(slot)

    def abandon(self) -> None:
        """Fails the calls that wait and those that have run too long. The worker is being replaced."""
        self.admission.abandon()
        limit = self.admission.timeout
        for slot, call in list(self._running.items()):
            if 0 < self.clocks[slot] < monotonic() - limit:
                self.clocks[slot] = 0
                call.interrupt(Timeout(f"{call.method} ran past the limit of {limit:g} s (--timeout)"))

    def _begin(self, call: Call) -> tuple[int, float]:
        slot = self.admission.try_enter()
        if slot is None:
            slot = self._wait(call)
        self._running[slot] = call
        self.clocks[slot] = began = monotonic()
        return slot, began

    def _end(self, call: Call, slot: int, began: float) -> None:
        call.computed = monotonic() - began
        self.clocks[slot] = 0
        del self._running[slot]
        self.admission.leave(slot)

    def _wait(self, call: Call, is_resuming: bool = False) -> int:
        began = monotonic()
        try:
            return self.admission.enter(call.patience(), is_resuming)
        finally:
            call.waited += monotonic() - began

    def _items(self, route: Route, request: Any) -> Generator[Any, None, None]:
        results = route.endpoint.call(self._decode(route, request))
        try:
            yield from map(route.encode, results)
        finally:
            if isinstance(results, Generator):
                results.close()

    def _advance(self, items: Iterator[Any], slot: int, call: Call) -> Any:
        self._running[slot] = call
        self.clocks[slot] = began = monotonic()
        try:
            return next(items, None)
        except BaseException as error:
            raise self._reported(error, call) from None
        finally:
            call.computed += monotonic() - began
            self.clocks[slot] = 0
            del self._running[slot]

    def _decode(self, route: Route, request: Any) -> Any:
        budget.set(Budget(self.limits))
        try:
            return route.decode(request)
        except Mismatch as mismatch:
            raise BadInput(str(mismatch)) from None
        finally:
            budget.set(None)

    def _reported(self, error: BaseException, call: Call) -> Error:
        """What the caller is told. The cause of a failure goes to the log, as it may show the model's insides."""
        if isinstance(error, BadInput):
            return BadInput(str(error))
        if isinstance(error, Declined):
            return error.error
        about = {"request_id": call.id}
        if isinstance(error, Mismatch):
            log.error("the result of %s does not fit its annotation: %s", call.method, error, extra=about)
        else:
            log.error("%s raised an exception", call.method, exc_info=error, extra=about)
        cause = "\n" + "".join(traceback.format_exception(error)) if self.debug else ""
        return ServerError(f"{call.method} failed; the server's log has the cause under request {call.id}{cause}")
