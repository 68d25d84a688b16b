"""The generator's processes, as one. They leave this process free to watch and to draw without delaying a call."""

import contextlib
import pickle
import subprocess
from collections.abc import Iterator, Sequence
from time import perf_counter
from typing import Any, Self

from acugen.bench.load.calls import Address, CallStats, Failed, Load, Request
from acugen.common.processes import child_command
from acugen.errors import Diagnostic
from acugen.inference.placement import usable_cores

_MAX_UNDER_WAY = 256  # at a fixed rate; further calls wait their turn, with their clocks running
_CORES_FOR_EACH, _MOST_BY_DEFAULT = 4, 16


class GeneratorPool:
    def __init__(self, processes: int | None = None) -> None:
        count = processes or min(max(usable_cores() // _CORES_FOR_EACH, 1), _MOST_BY_DEFAULT)
        self._all = [_Process() for _ in range(count)]
        self._busy: list[_Process] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for process in self._all:
            process.kill()

    def ask(self, address: Address, requests: Sequence[Request], at_once: int = 1) -> list[list[bytes]]:
        """Each request's answer, or the items of its stream. Raises Failed."""
        self._all[0].tell("ask", address, tuple(requests), at_once)
        answers: list[list[bytes]] = self._all[0].hear()
        return answers

    @contextlib.contextmanager
    def running(self, address: Address, requests: tuple[Request, ...], load: Load) -> Iterator[None]:
        callers = _MAX_UNDER_WAY if load.rate else load.concurrency
        self._busy = self._all[:callers]
        self.take()  # all are up before the clock starts
        count, begin = len(self._busy), perf_counter()
        for number, process in enumerate(self._busy):
            share = Load(len(range(number, callers, count)), load.rate / count)
            first_call = begin + number / load.rate if load.rate else begin
            process.tell("start", address, requests, share, first_call)
        self._hear_all()
        try:
            yield
        except Exception:  # not Ctrl-C, which may have come between an order and its answer
            self._order("stop")
            raise
        self._order("stop")

    def take(self) -> tuple[CallStats, list[float]]:
        """What has ended since the last time, and the processor seconds that each busy process has used in all."""
        total, answers = CallStats(), self._order("take")
        for stats, _ in answers:
            total.add(stats)
        return total, [seconds for _, seconds in answers]

    def _order(self, order: str) -> list[Any]:
        for process in self._busy:
            process.tell(order)
        return self._hear_all()

    def _hear_all(self) -> list[Any]:
        return [process.hear() for process in self._busy]


class _Process:
    def __init__(self) -> None:
        command = child_command("acugen.bench.load.generator")
        # In a session of its own, so that Ctrl-C reaches only us.
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True)

    def tell(self, order: str, *arguments: object) -> None:
        assert self._process.stdin
        with contextlib.suppress(BrokenPipeError):  # `hear` will tell
            pickle.dump((order, arguments), self._process.stdin)
            self._process.stdin.flush()

    def hear(self) -> Any:
        assert self._process.stdout
        try:
            outcome = pickle.load(self._process.stdout)
        except (EOFError, pickle.UnpicklingError):
            raise Diagnostic(f"the load generator ended with status {self._process.wait()}") from None
        if isinstance(outcome, Failed):
            raise outcome
        return outcome

    def kill(self) -> None:
        with contextlib.suppress(OSError), self._process:  # leaving closes the pipes, and waits
            self._process.kill()
