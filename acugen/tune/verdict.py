"""What the search and the rematch, together, allow us to say."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from acugen.bench.measure import figure
from acugen.tune.search import NOISE, ranked
from acugen.tune.space import Setting
from acugen.tune.trials import Goal, Point, Trial

ROUNDS = 4  # if two settings are alike, all four of one's rounds beat all the other's one time in 70
_FEWEST_ROUNDS = 3


@dataclass(frozen=True)
class Entrant:
    """A setting, with the runs that it is judged by."""

    runs: Sequence[Trial]
    goal: Goal

    @property
    def typical(self) -> Trial:
        return sorted(self.runs, key=self.goal.score)[(len(self.runs) - 1) // 2]

    @property
    def point(self) -> Point | None:
        return self.goal.best(self.typical) if self.typical.points else None

    @property
    def scores(self) -> list[float]:
        return [self.goal.score(run) for run in self.runs]

    @property
    def throughputs(self) -> list[float]:
        return [self.goal.best(run).result.throughput for run in self.runs if run.points]

    @property
    def fault(self) -> str:
        return self.goal.fault(self.typical)


@dataclass(frozen=True)
class Verdict:
    chosen: Setting | None  # None if nothing can be recommended
    summary: str
    default: Entrant
    challenger: Entrant | None = None
    gain: float | None = None  # as a ratio, and only if it stood out from the noise
    is_final: bool = True  # or else more time would settle it


def challenger_of(trials: Sequence[Trial], goal: Goal) -> Trial | None:
    """The search's best, unless that is the default or nothing met the goal."""
    best = ranked(trials, goal)[0]
    return best if best.setting.options and goal.score(best) > 0 else None


def judge(trials: Sequence[Trial], rounds: Sequence[tuple[Trial, Trial]], goal: Goal) -> Verdict:
    """The first trial is the default's. Each round has a run of the default, and one of the challenger."""
    searched, best = Entrant(trials[:1], goal), challenger_of(trials, goal)
    if not best and searched.fault:
        nearest = ranked(trials, goal)[0]
        summary = f"None of the {len(trials)} settings tried will do. The nearest is {nearest.setting}"
        return Verdict(None, f"{summary}: {goal.fault(nearest)}.", searched)
    if not best:
        summary = (
            f"Of the {len(trials)} settings tried, none beat the defaults"
            if trials[1:]
            else "There is nothing to try but the defaults"
        )
        return Verdict(Setting(), f"{summary}: {figure(searched.scores[0])} calls a second.", searched)
    if len(rounds) < _FEWEST_ROUNDS:
        summary = f"{best.setting} looks best, but the budget ran out before it could be measured again."
        return Verdict(None, summary, searched, Entrant([best], goal), is_final=False)
    default, challenger = (Entrant(runs, goal) for runs in zip(*rounds, strict=True))
    return _compare(default, challenger, best.setting)


def _compare(default: Entrant, challenger: Entrant, setting: Setting) -> Verdict:
    before, after = (statistics.median_low(each.scores) for each in (default, challenger))
    if challenger.fault:
        summary = f"{setting} looked best, but when measured again: {challenger.fault}."
        if default.fault:
            return Verdict(None, f"{summary} The defaults will not do either.", default, challenger)
        return Verdict(Setting(), f"{summary} The defaults stay.", default, challenger)
    if default.fault:
        summary = f"{setting} gives {figure(after)} calls a second. The defaults will not do: {default.fault}."
        return Verdict(setting, summary, default, challenger)
    if min(challenger.scores) > max(default.scores) and after > NOISE * before:
        figures = f"{figure(after)} calls a second against {figure(before)}"
        summary = f"{setting} is {after / before:.2f} times as fast as the defaults: {figures}."
        return Verdict(setting, summary, default, challenger, gain=after / before)
    figures = f"{_span(challenger)} calls a second, against {_span(default)}"
    summary = f"The defaults stay. {setting} looked best, but was not clearly faster in every round: {figures}."
    return Verdict(Setting(), summary, default, challenger)


def _span(entrant: Entrant) -> str:
    """A round that failed or passed a limit counts as nothing."""
    return " to ".join(figure(max(end(entrant.scores), 0)) for end in (min, max))
