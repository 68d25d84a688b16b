import dataclasses
import itertools

import pytest

from acugen.tune.search import next_concurrency, next_setting, ranked, rematch_levels
from acugen.tune.space import Setting, Space
from acugen.tune.trials import Goal, Trial
from acugen.tune.verdict import judge
from tests.tune.figures import MIB, point, trial

DEFAULT, BATCHED = Setting(), Setting(batch=32)


def search(space, goal, measure):
    trials = [measure(DEFAULT)]
    while setting := next_setting(trials, space, goal):
        trials.append(measure(setting))
    return trials


def landscape(setting):
    """Workers pay up to 8, and a wait pays only with the largest batch."""
    workers = setting.workers or 1
    speed = min(workers, 64 / workers) * {None: 1, 0: 1, 8: 2, 32: 3, 128: 3.2}[setting.batch]
    speed *= 1.3 if (setting.batch, setting.batch_wait) == (128, 0.001) else 0.8 if setting.batch_wait else 1
    return trial(setting, 100 * speed * (0.9 if setting.threads else 1), memory=100 * workers)


@pytest.mark.parametrize(("memory", "workers"), [(None, 8), (450 * MIB, 4)])
def test_it_finds_the_best_of_the_grid_in_a_fraction_of_its_trials(memory, workers):
    space, goal = Space.of(16, 0, has_sessions=True, allows_fp16=False), Goal(max_memory=memory)
    trials = search(space, goal, landscape)
    assert ranked(trials, goal)[0].setting == Setting(workers, batch=128, batch_wait=0.001)
    assert len(trials) == len({each.setting for each in trials}) < len(space.grid()) / 3


def test_one_thread_is_tried_even_after_two_workers_have_won():
    def measure(setting):
        return trial(
            setting, 100 * (2 if setting.batch else 1) * (1.5 if setting.threads else 1.2 if setting.workers else 1)
        )

    assert ranked(search(Space.of(2, 0, True, False), Goal(), measure), Goal())[0].setting == Setting(
        threads=1, batch=32
    )


def test_a_refused_batch_is_not_tried_larger():
    def measure(setting):
        return Trial(setting, rejection="no") if setting.batch else trial(setting, 100)

    trials = search(Space.of(1, 0, has_sessions=True, allows_fp16=False), Goal(), measure)
    assert [each.setting.batch for each in trials] == [None, 32, 8, 0]


def test_it_moves_towards_a_limit_that_the_default_misses():
    def measure(setting):
        return trial(setting, 100 * (2 if setting.threads else 1) * (2 if setting.batch == 0 else 1))

    goal = Goal(max_latency_ms=3)
    assert ranked(search(Space.of(2, 0, True, False), goal, measure), goal)[0].setting == Setting(threads=1, batch=0)


@pytest.mark.parametrize(
    ("space", "options"),
    [
        (Space.of(6, 0, False, True), {"workers": [6, 4, 2]}),
        (Space.of(16, 2, True, True), {"workers": [8, 4], "gpu_instances": [2, 4, 1], "precision": ["fp16"]}),
        (Space.of(1, 2, True, False), {"workers": [], "precision": []}),
    ],
)
def test_what_is_tried(space, options):
    assert {name: list(space.values[name]) for name in options} == options
    assert "threads" not in space.values


def sweep(goal, throughput, setting=DEFAULT):
    points = []
    while callers := next_concurrency(points, setting, goal):
        points.append(point(throughput(callers), callers))
    return [each.result.concurrency for each in points]


def test_concurrency_climbs_to_a_plateau_or_closes_in_on_the_limit():
    assert sweep(Goal(), lambda _: 100) == [1, 4, 16]
    assert sweep(Goal(), lambda _: 100, BATCHED) == [1, 4, 16, 64]
    assert sweep(Goal(), lambda callers: 100 * callers) == [1, 4, 16, 64, 256]
    assert sweep(Goal(max_latency_ms=35), lambda callers: 100 * callers**0.5) == [1, 4, 16, 8, 11, 13]
    assert sweep(Goal(max_latency_ms=1), lambda _: 100) == [1]


def test_a_lucky_concurrency_is_not_measured_again_alone():
    points = point(100, 1), point(200, 4), point(199, 16)
    assert rematch_levels(Trial(DEFAULT, points), Goal()) == [4]
    assert rematch_levels(Trial(DEFAULT, points), Goal(max_latency_ms=21)) == [1, 4]
    assert rematch_levels(Trial(Setting(workers=2), points), Goal()) == [4, 16]


def rematch(before, after, goal=Goal(), **details):  # noqa: B008
    rounds = [(trial(DEFAULT, one, **details), trial(BATCHED, other)) for one, other in zip(before, after, strict=True)]
    return judge([trial(DEFAULT, 100, **details), trial(BATCHED, 200)], rounds, goal)


def test_a_gain_is_the_one_measured_again():
    verdict = rematch([100, 101, 102, 103], [150, 151.5, 153, 154])
    assert verdict.chosen == BATCHED
    assert verdict.gain == 1.5
    assert "1.50 times" in verdict.summary


def test_noise_is_seldom_taken_for_a_gain():
    speeds = range(100, 180, 10)
    splits = list(itertools.combinations(speeds, 4))
    assert sum(bool(rematch(some, sorted(set(speeds) - set(some))).gain) for some in splits) == 1 == len(splits) / 70
    assert rematch([100] * 4, [102] * 4).chosen == DEFAULT
    assert "105 to 200 calls a second, against 100 to 110" in rematch([100, 100, 110], [105, 200, 200]).summary


def test_too_few_rounds_choose_nothing():
    verdict = rematch([100] * 2, [200] * 2)
    assert verdict.chosen is None
    assert verdict.is_final is False


def test_limits_hold_in_the_rematch_too():
    goal = Goal(max_latency_ms=8)
    assert rematch([100] * 4, [200] * 4, goal).chosen == BATCHED
    verdict = rematch([100] * 4, [110] * 4, goal)
    assert verdict.chosen is None
    assert "p95 of 9.09 ms is over --max-latency" in verdict.summary


@pytest.mark.parametrize(
    ("goal", "details", "fault"),
    [
        (Goal(), {"errors": 1}, "calls failed (HTTP 500: it broke)"),
        (Goal(max_memory=50 * MIB), {}, "100 MiB is over --max-memory"),
        (Goal(max_gpu_memory=MIB), {"gpu_memory": 200 * MIB}, "200 MiB is over --max-gpu-memory"),
    ],
)
def test_a_goal_that_nothing_meets(goal, details, fault):
    refused = dataclasses.replace(Trial(BATCHED), rejection="no")
    verdict = judge([trial(DEFAULT, 100, **details), refused], [], goal)
    assert verdict.chosen is None
    assert verdict.is_final is True
    assert verdict.summary == f"None of the 2 settings tried will do. The nearest is the defaults: {fault}."
