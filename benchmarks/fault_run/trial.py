"""One server's life under load: workers are killed, the server is drained, and every call is judged."""

import bisect
import enum
import os
import signal
import time
from dataclasses import dataclass
from pathlib import Path

from benchmarks.fault_run.clients import CLIENTS, Call, Ending, calling
from benchmarks.fault_run.server import DRAIN_DELAY, WORKERS, Server, serving
from benchmarks.harness.machine import BenchmarkError

PHASES = ("kills", "drain delay", "drain")


class Verdict(enum.Enum):
    ANSWERED = "Answered rightly"
    DIED_WITH_WORKER = "Begun by a worker that was killed: an error"
    REFUSED = "Never begun, and refused as safe to retry"
    CUT_OFF = "Never begun, but cut off, so the client cannot tell"
    WRONG = "Wrong, crossed or incomplete answer"
    HUNG = "Hung"
    LOST = "Begun by a living worker, and not answered"
    FALSELY_REFUSED = "Begun, yet refused as safe to retry"
    RAN_TWICE = "Begun twice"
    FAILED = "Any other error"


ACCEPTABLE = (Verdict.ANSWERED, Verdict.DIED_WITH_WORKER, Verdict.REFUSED, Verdict.CUT_OFF)


@dataclass(frozen=True)
class Finding:
    call: Call
    phase: str  # in which the call ended
    verdict: Verdict


def run_trial(folder: Path, kills: int) -> list[Finding]:
    with serving(folder) as server, calling(server.urls) as calls:
        killed: list[int] = []
        _wait_for_answers(server, calls)
        for _ in range(kills):
            killed.append(_kill_a_busy_worker(server, killed))
            server.wait_until(lambda: len(server.workers()) == WORKERS + len(killed), "a new worker")
            _wait_for_answers(server, calls)
        signalled = time.monotonic()
        server.process.terminate()
        server.wait_until(lambda: server.process.has_ended, "the drain to end")
        if server.process.status:
            raise BenchmarkError(f"the drained server exited with status {server.process.status}")
    begun_by: dict[int, list[int]] = {}
    for ticket, worker in server.begun():
        begun_by.setdefault(ticket, []).append(worker)
    turns = (signalled, signalled + DRAIN_DELAY)
    return [
        Finding(
            call, PHASES[bisect.bisect(turns, call.ended)], judge(call.ending, begun_by.get(call.ticket, []), killed)
        )
        for call in calls
    ]


def judge(ending: Ending, begun_by: list[int], killed: list[int]) -> Verdict:
    if len(begun_by) > 1:
        return Verdict.RAN_TWICE
    if begun_by and ending is Ending.REFUSED:
        return Verdict.FALSELY_REFUSED
    if begun_by and ending is Ending.CUT_OFF:
        return Verdict.DIED_WITH_WORKER if begun_by[0] in killed else Verdict.LOST
    return Verdict[ending.name]


def _kill_a_busy_worker(server: Server, killed: list[int]) -> int:
    worker = next(worker for _, worker in reversed(server.begun()) if worker not in killed)
    os.kill(worker, signal.SIGKILL)
    return worker


def _wait_for_answers(server: Server, calls: list[Call]) -> None:
    """Until each protocol has brought about two more for each of its clients."""
    seen = len(calls)

    def has_enough() -> bool:
        protocols = [call.protocol for call in calls[seen:] if call.ending is Ending.ANSWERED]
        return min(protocols.count("http"), protocols.count("grpc")) >= CLIENTS

    server.wait_until(has_enough, "answers on both protocols")
