"""Two graphs side by side: their answers, and their speed."""

import itertools
import statistics
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acugen.inference.comparison import largest_difference, largest_value
from acugen.inference.shapes import Feed

_FEWEST_RUNS, _MOST_RUNS, _SECONDS = 5, 500, 1


@dataclass(frozen=True)
class Deviation:
    output: str
    error: float
    """For floats, the largest difference as a share of the largest value; otherwise the share of values that differ."""
    largest_difference: float | None
    same_top_class: float | None
    """The share of rows whose highest score is in the same place, for an output that could be scores."""


def deviations(original: Any, changed: Any, feeds: Sequence[Feed]) -> list[Deviation]:
    names = [each.name for each in original.get_outputs()]
    running = [_RunningDeviation(name) for name in names]
    for feed in feeds:
        answers = original.run(names, feed), changed.run(names, feed)
        for deviation, expected, actual in zip(running, *answers, strict=True):
            deviation.add(_as_array(expected), _as_array(actual))
    return [deviation.result() for deviation in running]


def milliseconds(sessions: Sequence[Any], feeds: Sequence[Feed]) -> list[float]:
    """The median run of each. They take turns, so that the machine's other work weighs on all alike."""
    times: list[list[float]] = [[] for _ in sessions]
    deadline = time.perf_counter() + _SECONDS
    for run, feed in zip(range(1, _MOST_RUNS + 1), itertools.cycle(feeds)):
        for session, taken in zip(sessions, times, strict=True):
            start = time.perf_counter()
            session.run(None, feed)
            taken.append(time.perf_counter() - start)
        if run >= _FEWEST_RUNS and time.perf_counter() > deadline:
            break
    return [statistics.median(taken) * 1000 for taken in times]


class _RunningDeviation:
    """Of one output, over the runs so far."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._difference = self._largest = 0.0
        self._values = self._unequal = self._rows = self._same_rows = 0

    def add(self, expected: NDArray[Any], actual: NDArray[Any]) -> None:
        if expected.shape != actual.shape:
            self._difference = np.inf
        elif expected.dtype.kind != "f":
            self._values += expected.size
            self._unequal += int(np.sum(expected != actual))
        else:
            self._difference = max(self._difference, largest_difference(expected, actual))
            self._largest = max(self._largest, largest_value(expected))
            if expected.ndim == 2 and expected.shape[1] > 1:
                self._rows += len(expected)
                self._same_rows += int(np.sum(expected.argmax(1) == actual.argmax(1)))

    def result(self) -> Deviation:
        if self._values and not self._difference:
            return Deviation(self._name, self._unequal / self._values, None, None)
        same_top = self._same_rows / self._rows if self._rows else None
        return Deviation(self._name, self._difference / (self._largest or 1), self._difference, same_top)


def _as_array(output: Any) -> NDArray[Any]:
    if isinstance(output, np.ndarray):
        return output
    if output and isinstance(output[0], dict):  # scores by class, from ZipMap
        return np.array([[*row.values()] for row in output])
    return np.concatenate([each.ravel() for each in output or [np.empty(0)]])
