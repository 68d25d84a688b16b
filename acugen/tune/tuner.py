"""A whole tuning: the search, then a rematch between its best and the default, within a budget."""

import contextlib
import dataclasses
import hashlib
import json
import time
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from acugen.bench.measure import Pace, figure
from acugen.common.files import save
from acugen.common.progress import Progress
from acugen.errors import Diagnostic
from acugen.tune import search
from acugen.tune.harness import Harness, OutOfTime
from acugen.tune.space import Setting
from acugen.tune.trials import Goal, Trial, size
from acugen.tune.verdict import ROUNDS, Verdict, challenger_of, judge

FILE_NAME = "progress.json"
_FORMAT = 1
_MOST_WINDOWS = 4
_REPORT_SECONDS = 4
_ROW = "{:>8}  {:>7}  {:>8}  {:>10}  {}"


@dataclass(frozen=True)
class Outcome:
    trials: Sequence[Trial]  # the default's is the first
    verdict: Verdict
    is_exhausted: bool  # whether the search had nothing left to try


class Journal:
    """Trials are taken up only under the same `conditions`. Any other file is only a lost shortcut, so is ignored."""

    def __init__(self, folder: Path, conditions: object) -> None:
        self._path = folder / FILE_NAME
        self._heading = {"format": _FORMAT, "conditions": hashlib.sha256(ascii(conditions).encode()).hexdigest()}
        self.trials: list[Trial] = []

    def resume(self) -> None:
        try:
            stored = json.loads(self._path.read_bytes())
            if all(stored[key] == value for key, value in self._heading.items()):
                self.trials = [Trial.from_data(each) for each in stored["trials"]]
        except (OSError, ValueError, KeyError, TypeError, RecursionError):
            self.trials = []

    def add(self, trial: Trial) -> None:
        self.trials.append(trial)
        save(self._path, json.dumps(self._heading | {"trials": [each.as_data() for each in self.trials]}))

    def close(self) -> None:
        self._path.unlink(missing_ok=True)


class Tuner:
    """Each trial is a step of `progress`, which also gets a table of the search, a row at a time."""

    def __init__(self, harness: Harness, goal: Goal, window: float, progress: Progress) -> None:
        self._harness, self._goal, self._progress = harness, goal, progress
        self._pace = Pace(window, _MOST_WINDOWS)
        self._rematch_pace = dataclasses.replace(self._pace, window=2 * window)

    def journal(self, out: Path) -> Journal:
        harness = self._harness
        stamps = [(path, path.stat().st_size, path.stat().st_mtime_ns) for path in harness.subject.files()]
        calls = [(request.path, zlib.crc32(request.body or b"")) for request in harness.workload.requests]
        return Journal(
            out, (stamps, calls, harness.space, harness.gpus, harness.reference.tolerance, self._goal, self._pace)
        )

    def run(self, journal: Journal, deadline: float) -> Outcome:
        """Goes on from the trials that the journal has. The deadline is by `time.monotonic`."""
        self._begin_table(journal.trials)
        deadline -= _REPORT_SECONDS
        halfway = (time.monotonic() + deadline) / 2
        with contextlib.suppress(OutOfTime):
            while (setting := self._next(journal.trials)) is not None:
                self._harness.deadline = max(deadline - self._rematch_seconds(journal.trials), halfway)
                with self._progress.step(f"Trying {setting}"):
                    journal.add(trial := self._sweep(setting))
                self._progress.say(_row(trial, self._goal))
        trials = journal.trials
        if len(trials) < 2 and self._next(trials):
            raise Diagnostic("the budget ran out before two settings could be compared", "Raise --budget.")
        self._harness.deadline = deadline
        verdict = judge(trials, self._rematch(trials), self._goal)
        return Outcome(trials, verdict, is_exhausted=self._next(trials) is None)

    def _begin_table(self, earlier: Sequence[Trial]) -> None:
        if earlier:
            self._progress.say(f"Going on from the {len(earlier)} settings that an earlier run tried.")
        self._progress.say(_ROW.format("Calls/s", "Callers", f"{self._goal.latency_name} ms", "Memory", "Setting"))
        for trial in earlier:
            self._progress.say(_row(trial, self._goal))

    def _sweep(self, setting: Setting) -> Trial:
        return self._harness.trial(setting, self._pace, lambda got: search.next_concurrency(got, setting, self._goal))

    def _again(self, trial: Trial) -> Trial:
        """On a new server, since much of the noise comes with each start."""
        levels = search.rematch_levels(trial, self._goal)
        return self._harness.trial(trial.setting, self._rematch_pace, search.in_turn(levels))

    def _next(self, trials: Sequence[Trial]) -> Setting | None:
        """The last tuning's choice comes early, so that a short search cannot lose it."""
        earlier = self._harness.subject.earlier()
        first = (Setting(), earlier) if self._harness.space.allows(earlier) else (Setting(),)
        untried = (setting for setting in first if all(setting != trial.setting for trial in trials))
        return next(untried, None) or search.next_setting(trials, self._harness.space, self._goal)

    def _rematch(self, trials: Sequence[Trial]) -> list[tuple[Trial, Trial]]:
        """In turn, so that a machine that slows down or speeds up treats both alike."""
        rounds: list[tuple[Trial, Trial]] = []
        if challenger := challenger_of(trials, self._goal):
            with contextlib.suppress(OutOfTime):
                for number in range(1, ROUNDS + 1):
                    doing = f"Rematch, round {number} of {ROUNDS}: {challenger.setting} against the defaults"
                    with self._progress.step(doing):
                        rounds.append((self._again(trials[0]), self._again(challenger)))
        return rounds

    def _rematch_seconds(self, trials: Sequence[Trial]) -> float:
        def seconds(trial: Trial) -> float:
            latency = self._goal.best(trial).result.latency_ms.get("mean", 0) / 1000 if trial.points else 0
            window = max(self._rematch_pace.window, latency)
            each_level = (_MOST_WINDOWS + 1) * window + latency
            return trial.startup_seconds + each_level * len(search.rematch_levels(trial, self._goal))

        return ROUNDS * (seconds(trials[0]) + seconds(search.ranked(trials, self._goal)[0])) if trials else 0


def _row(trial: Trial, goal: Goal) -> str:
    setting = f"{trial.setting}: {fault}" if (fault := goal.fault(trial)) else trial.setting
    if not trial.points:
        return _ROW.format("-", "-", "-", "-", setting)
    best = goal.best(trial)
    speed, latency = figure(best.result.throughput), figure(best.result.latency_ms.get(goal.latency_name))
    return _ROW.format(speed, best.result.concurrency, latency, size(best.usage.memory), setting)
