"""Which setting to try next, and at which concurrency."""

import math
from collections.abc import Callable, Sequence

from acugen.tune.space import Setting, Space
from acugen.tune.trials import Goal, Point, Trial

NOISE = 1.03  # a smaller gain is not worth a setting, even if it is real
_CONTENDING = 0.95  # of the best score: near enough that the order may be chance
_STEP, _MOST_CALLERS = 4, 256
_FEWEST_AT_PLATEAU = 16
_PLATEAU = 1.05
_SAFE = 0.7  # of the latency limit: noise seldom carries a point from here to beyond it
_CALLERS_PER_WORKER = 8


def ranked(trials: Sequence[Trial], goal: Goal) -> list[Trial]:
    """Best first. Each option that a setting has must earn its place, so of two alike the simpler wins."""

    def standing(trial: Trial) -> float:
        score = goal.score(trial)
        return score / (1.01 ** len(trial.setting.options) if score > 0 else 1)

    return sorted(trials, key=standing, reverse=True)


def next_setting(trials: Sequence[Trial], space: Space, goal: Goal) -> Setting | None:
    """An untried neighbour of the best setting or, when it has none, of one nearly as good."""
    order = ranked([trial for trial in trials if trial.points], goal)
    contenders = [
        trial for trial in order if trial is order[0] or goal.score(trial) > _CONTENDING * goal.score(order[0]) > 0
    ]
    tried = {trial.setting for trial in trials}
    dead_ends = [trial.setting for trial in trials if _is_dead_end(trial, goal)]
    candidates = (neighbour for trial in contenders for neighbour in space.neighbours(trial.setting))
    return next((each for each in candidates if each not in tried and not any(map(each.includes, dead_ends))), None)


def _is_dead_end(trial: Trial, goal: Goal) -> bool:
    """Whether more of the same would be no better: larger batches are no safer, and more workers no smaller."""
    setting = trial.setting
    if trial.rejection:
        return bool(setting.options) and all(setting.options.values()) and not setting.threads
    least = min(point.usage.memory for point in trial.points)
    return list(setting.options) == ["workers"] and least > (goal.max_memory or math.inf)


def next_concurrency(points: Sequence[Point], setting: Setting, goal: Goal) -> int | None:
    """Climbs until throughput stops growing; past a limit, closes in on it. None when there is no more to gain."""
    by_callers = {point.result.load.concurrency: point for point in points}
    if not by_callers:
        return 1
    over = min((callers for callers, point in by_callers.items() if goal.merit(point) < 0), default=None)
    within = max((callers for callers in by_callers if not over or callers < over), default=None)
    if not within:
        return None
    reached = by_callers[within].result.throughput
    if over:
        between = round(math.sqrt(within * over))
        may_gain = by_callers[over].result.throughput > _PLATEAU * reached and over > 1.2 * within
        return between if may_gain and within < between < over else None
    # Batches fill only once there are callers enough, so a plateau before that may not be the last.
    enough = max(_FEWEST_AT_PLATEAU, (setting.batch or 1) * (setting.workers or 1))
    earlier = max((point.result.throughput for callers, point in by_callers.items() if callers < within), default=0)
    is_level = within >= enough and reached < _PLATEAU * earlier
    return None if is_level or within >= _MOST_CALLERS else within * _STEP


def in_turn(levels: Sequence[int]) -> Callable[[Sequence[Point]], int | None]:
    """Stands in for `next_concurrency` when the levels are known."""
    return lambda points: levels[len(points)] if len(points) < len(levels) else None


def rematch_levels(trial: Trial, goal: Goal) -> list[int]:
    """Its best concurrency, with another wherever that best may have been luck."""
    if not trial.points:
        return [1]
    met = {point.result.load.concurrency: goal.latency(point) for point in trial.points if goal.merit(point) > 0}
    callers, safe_latency = goal.best(trial).result.load.concurrency, _SAFE * (goal.max_latency_ms or math.inf)
    levels = [callers]
    if met.get(callers, 0) > safe_latency:
        levels.append(max((each for each in met if met[each] <= safe_latency), default=min(met)))
    # Connections go to workers at random, so a few of them may leave a worker idle.
    if callers < _CALLERS_PER_WORKER * (trial.setting.workers or 0):
        levels.append(min((each for each in met if each > callers), default=callers))
    return sorted(set(levels))
