"""A process that makes calls. It does as its parent says on standard input, and ends when that closes."""

import asyncio
import contextlib
import gc
import itertools
import os
import pickle
import select
import selectors
import sys
from collections.abc import Coroutine
from time import perf_counter, process_time
from typing import Any

from acugen.bench.load.calls import Address, CallStats, Channel, Failed, Load, NoConnection, Request, ServerTimes

_RECONNECT_SECONDS = 0.01
_DRAIN_SECONDS = 2.0


def main() -> None:
    gc.freeze()  # a collection's pause would count as latency
    with asyncio.Runner(loop_factory=lambda: asyncio.SelectorEventLoop(_PunctualSelector())) as runner:
        runner.run(_obey())


class Generator:
    def __init__(self) -> None:
        self._stats = CallStats()
        self._timings: list[bytes] = []
        self._channels: list[Channel] = []
        self._tasks: set[asyncio.Task[None]] = set()
        self._is_running = False

    async def ask(self, address: Address, requests: tuple[Request, ...], at_once: int) -> list[list[bytes]]:
        """Each request's answer, outside any measurement."""
        answers: list[list[bytes]] = [[] for _ in requests]
        numbers = iter(range(len(requests)))

        async def call() -> None:
            channel = _open_channel(address, requests)
            try:
                for number in numbers:
                    answers[number] = await channel.send(number)
            finally:
                await channel.close()

        for outcome in await asyncio.gather(*(call() for _ in range(at_once)), return_exceptions=True):
            if outcome:
                raise outcome
        return answers

    async def start(self, address: Address, requests: tuple[Request, ...], load: Load, begin: float) -> None:
        """With a rate, the first call is due at `begin`, and the concurrency is the most calls to have under way."""
        self._address, self._requests, self._is_running = address, requests, True
        self._numbers = itertools.cycle(range(len(requests)))
        self._stats, self._timings = CallStats(), []
        if load.rate:
            self._spawn(self._keep_time(load, begin))
        else:
            for _ in range(load.concurrency):
                self._spawn(self._keep_calling(self._open()))

    async def take(self) -> tuple[CallStats, float]:
        """What has ended since the last time, and the processor seconds that this process has used in all."""
        stats, timings, self._stats, self._timings = self._stats, self._timings, CallStats(), []
        stats.server = ServerTimes.from_headers(timings)
        return stats, process_time()

    async def stop(self) -> None:
        self._is_running = False
        if self._tasks:
            await asyncio.wait(self._tasks, timeout=_DRAIN_SECONDS)
        for task in self._tasks:
            task.cancel()
        while self._channels:
            await self._channels.pop().close()

    async def _keep_calling(self, channel: Channel) -> None:
        while self._is_running:
            await self._call(channel, perf_counter())

    async def _keep_time(self, load: Load, begin: float) -> None:
        """Latency counts from when a call was due, so a server that stalls cannot hide it by holding the calls up."""
        idle: asyncio.LifoQueue[Channel] = asyncio.LifoQueue()
        held_until = 0.0

        async def call(channel: Channel, due: float) -> None:
            self._stats.lateness += perf_counter() - max(due, held_until)
            await self._call(channel, due)
            idle.put_nowait(channel)

        for due in itertools.count(begin, 1 / load.rate):
            if (early := due - perf_counter()) > 0:
                await asyncio.sleep(early)
            if not self._is_running:
                return
            if not idle.empty():
                channel = idle.get_nowait()
            elif len(self._channels) < load.concurrency:
                channel = self._open()
            else:
                channel = await idle.get()
                held_until = perf_counter()  # by the server, so this is no lateness of ours
            self._spawn(call(channel, due))

    async def _call(self, channel: Channel, began: float) -> None:
        try:
            await channel.send(next(self._numbers))
        except Failed as failure:
            self._stats.last_end = perf_counter()
            self._stats.count_failure(failure)
            if isinstance(failure, NoConnection):
                await asyncio.sleep(_RECONNECT_SECONDS)
        else:
            self._stats.last_end = now = perf_counter()
            self._stats.latencies.append(now - began)
            self._timings.append(channel.timing)

    def _open(self) -> Channel:
        self._channels.append(_open_channel(self._address, self._requests))
        return self._channels[-1]

    def _spawn(self, work: Coroutine[Any, Any, None]) -> None:
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._tasks.discard)


class _PunctualSelector(selectors.DefaultSelector):
    """epoll rounds a wait up to the next millisecond, which a fixed rate would count as latency."""

    def select(self, timeout: float | None = None) -> list[tuple[selectors.SelectorKey, int]]:
        if sys.platform == "linux" and timeout and timeout < 0.1:
            select.select([self], [], [], timeout)
            timeout = 0
        return super().select(timeout)


async def _obey() -> None:
    generator = Generator()
    with contextlib.suppress(EOFError, BrokenPipeError):
        while True:
            order, arguments = await asyncio.to_thread(pickle.load, sys.stdin.buffer)
            try:
                outcome = await getattr(generator, order)(*arguments)
            except Failed as failure:
                outcome = failure
            pickle.dump(outcome, sys.stdout.buffer)
            sys.stdout.buffer.flush()
    os._exit(0)


def _open_channel(address: Address, requests: tuple[Request, ...]) -> Channel:
    """Each protocol's library is imported only if it is used."""
    if address.is_grpc:
        from acugen.bench.load.over_grpc import GrpcChannel

        return GrpcChannel(address, requests)
    from acugen.bench.load.over_http import HttpChannel

    return HttpChannel(address, requests)
