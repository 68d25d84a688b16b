"""Holds a load on a service until its figures are steady, and says what a reader should know before trusting them."""

import contextlib
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from acugen.bench.load.calls import Address, CallStats, Failed, Load, ServerTimes
from acugen.bench.load.pool import GeneratorPool
from acugen.bench.workload import Workload

_PERCENTILES = (50, 90, 95, 99)
_SATURATED = 0.85  # of a core
_NOTICEABLE = 0.1
_STEADY_WINDOWS = 3
_STEADY_RATIO = 1.1
_POLL_SECONDS = 0.05


@dataclass(frozen=True)
class Result:
    """Calls, throughput and latency are those of the good answers alone."""

    concurrency: int | None
    rate: float | None
    calls: int
    seconds: float
    throughput: float
    latency_ms: dict[str, float]  # "mean", "p50" and so on; empty if no call succeeded
    errors: dict[str, int]  # by cause
    error_details: dict[str, str]
    queue_ms: float | None  # the server's own means, if it tells them
    compute_ms: float | None
    is_steady: bool
    generator_load: float
    generator_lateness_ms: float

    @property
    def load(self) -> Load:
        return Load(self.concurrency or 0, self.rate or 0)

    @property
    def failures(self) -> int:
        return sum(self.errors.values())

    @property
    def is_generator_bound(self) -> bool:
        return self.generator_load >= _SATURATED

    def causes(self) -> str:
        return "; ".join(f"{cause}: {self.error_details[cause]}".removesuffix(": ") for cause in self.errors)

    def warnings(self) -> list[str]:
        found = []
        if self.errors:
            found.append(f"{self.failures:,} of {self.calls + self.failures:,} calls failed ({self.causes()})")
        if self.is_generator_bound:
            found.append(
                f"the load generator is the bottleneck, at {self.generator_load:.0%} of a core, so the service may "
                "be faster than this; give more --processes, or run it on another machine"
            )
        elif self.calls and self.generator_lateness_ms > _NOTICEABLE * self.latency_ms["mean"]:
            late = figure(self.generator_lateness_ms)
            found.append(f"the load generator sent its calls {late} ms late on average, and the latencies include that")
        if self.rate and self.calls and (self.calls + self.failures) / self.seconds < (1 - _NOTICEABLE) * self.rate:
            found.append("the answers fell behind this rate, so the latency grows for as long as it lasts")
        elif self.calls and not self.is_steady:
            found.append("the figures did not settle; try a longer --window, or a quieter machine")
        return found


@dataclass(frozen=True)
class Pace:
    """How long to measure."""

    window: float = 1.0
    most_windows: int = 10
    percentile: float | None = None  # the latency that must be steady; the mean for None


@dataclass(frozen=True)
class Window:
    """From one call's end to another's, so that a slow call is never cut in two."""

    stats: CallStats
    seconds: float
    generator_load: float  # the share of a core that its busiest process used
    counters: ServerTimes | None  # the server's own, at the end

    @property
    def throughput(self) -> float:
        return len(self.stats.latencies) / self.seconds

    def latency(self, percentile: float | None) -> float:
        latencies = self.stats.latencies
        return float(np.percentile(latencies, percentile) if percentile else np.mean(latencies))


class Meter:
    """`watch` is called often while the load runs, and may raise to end it."""

    def __init__(
        self, pool: GeneratorPool, address: Address, workload: Workload, watch: Callable[[], None] = lambda: None
    ) -> None:
        self._pool, self._address, self._workload, self._watch = pool, address, workload, watch
        self._last_end = 0.0

    def measure(self, load: Load, pace: Pace) -> Result:
        with self._pool.running(self._address, self._workload.requests, load):
            self._last_end = time.perf_counter()
            windows = [self._window(load, pace)]  # the warm-up
            while len(windows) <= pace.most_windows and not _is_steady(windows[1:], pace.percentile):
                windows.append(self._window(load, pace))
                if not windows[-1].stats.latencies:
                    break
        is_steady = _is_steady(windows[1:], pace.percentile)
        before, *counted = windows[-_STEADY_WINDOWS - 1 :] if is_steady else windows
        return _result(load, counted, before.counters, pace.percentile, is_steady)

    def _window(self, load: Load, pace: Pace) -> Window:
        """Lasts until each caller could have had an answer, if that is longer than the pace asks."""
        began, (stats, used_before) = time.perf_counter(), self._pool.take()
        used = used_before
        while (left := began + pace.window - time.perf_counter()) > 0 or stats.ended < max(load.concurrency, 1):
            time.sleep(min(left, _POLL_SECONDS) if left > 0 else _POLL_SECONDS)
            self._watch()
            if left <= _POLL_SECONDS:
                more, used = self._pool.take()
                stats.add(more)
        busiest = max(after - before for before, after in zip(used_before, used, strict=True))
        share, seconds = busiest / (time.perf_counter() - began), stats.last_end - self._last_end
        self._last_end = stats.last_end
        return Window(stats, max(seconds, 1e-9), share, self._counters())

    def _counters(self) -> ServerTimes | None:
        if counters := self._workload.counters:
            with contextlib.suppress(Failed):
                return counters.read(self._pool.ask(self._address, [counters.request])[0][0])
        return None


def percentiles(chosen: float | None) -> dict[str, float]:
    """The usual ones and the user's, by name, in order."""
    return {f"p{each:g}": each for each in sorted({*_PERCENTILES, chosen or _PERCENTILES[0]})}


def figure(value: float | None) -> str:
    """Three significant digits, or the whole number if that has more."""
    if value is None:
        return "-"
    if value >= 99.95 or value < 0.0005:
        return f"{value:,.0f}"
    return f"{value:#.3g}" if value >= 0.1 else f"{value:.3f}"


def _is_steady(windows: Sequence[Window], percentile: float | None) -> bool:
    last = windows[-_STEADY_WINDOWS:]
    if len(last) < _STEADY_WINDOWS or not all(window.stats.latencies for window in last):
        return False
    series = ([window.throughput for window in last], [window.latency(percentile) for window in last])
    return all(max(values) <= _STEADY_RATIO * min(values) for values in series)


def _result(
    load: Load, windows: Sequence[Window], before: ServerTimes | None, percentile: float | None, is_steady: bool
) -> Result:
    total = CallStats()
    for window in windows:
        total.add(window.stats)
    seconds, after = sum(window.seconds for window in windows), windows[-1].counters
    server = after - before if before and after else total.server
    milliseconds = np.array(total.latencies) * 1000
    wanted = percentiles(percentile) if total.latencies else {}
    latency = {name: float(np.percentile(milliseconds, each)) for name, each in wanted.items()}
    return Result(
        concurrency=load.concurrency or None,
        rate=load.rate or None,
        calls=len(total.latencies),
        seconds=seconds,
        throughput=len(total.latencies) / seconds,
        latency_ms={"mean": float(milliseconds.mean()), **latency} if latency else {},
        errors=dict(total.errors),
        error_details=total.error_details,
        queue_ms=server.queue / server.calls * 1000 if server.calls > 0 else None,
        compute_ms=server.compute / server.calls * 1000 if server.calls > 0 else None,
        is_steady=is_steady,
        generator_load=sum(window.generator_load for window in windows) / len(windows),
        generator_lateness_ms=total.lateness / total.ended * 1000,
    )
