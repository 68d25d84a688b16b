"""`acugen tune` beside an exhaustive grid, on the mlp work."""

import statistics
import time
from collections.abc import Sequence
from pathlib import Path

from acugen.bench.load.pool import GeneratorPool
from acugen.bench.measure import Pace
from acugen.bench.workload import WorkloadOptions
from acugen.tune.harness import Harness
from acugen.tune.options import HarnessOptions
from acugen.tune.search import in_turn
from acugen.tune.space import Setting
from acugen.tune.subjects import ModelFile
from acugen.tune.trials import Goal, Trial
from benchmarks.harness.machine import progress
from benchmarks.harness.publishing import figure, table
from benchmarks.tuning.common import TARGET, Finding, acugen, write_mlp

SECONDS = 120
LEVELS = (4, 16, 64, 256)
FINALISTS, ROUNDS = 2, 3
_GOAL = Goal()


def measure(folder: Path) -> Finding:
    model, began = ModelFile(write_mlp(folder)), time.monotonic()
    report = acugen("tune", "mlp.py", folder=folder)
    seconds, chosen = time.monotonic() - began, model.earlier()
    with GeneratorPool() as pool:
        harness = Harness(model, HarnessOptions(WorkloadOptions()), pool)
        grid = {setting: _run(harness, setting, LEVELS, Pace(0.2, 3)) for setting in harness.space.grid()}
        order = sorted(grid, key=lambda setting: -_GOAL.score(grid[setting]))
        speeds = _play_off(harness, [grid[setting] for setting in dict.fromkeys([chosen, *order[:FINALISTS]])])
    share = speeds[chosen] / max(speeds.values())
    rows = [
        [
            f"`{each}` (chosen)" if each == chosen else f"`{each}`",
            str(order.index(each) + 1),
            figure(_GOAL.score(grid[each])),
            figure(speed),
        ]
        for each, speed in speeds.items()
    ]
    text = (
        f"`acugen tune mlp.py` tried {len(report['trials'])} settings in {seconds:.0f} s. The grid has {len(grid)}. "
        f"Measured again, its choice had {share:.0%} of the best throughput. It reported:\n\n> {report['summary']}\n\n"
        + table(["Setting", "Place in the grid", "Calls/s in the grid", "Calls/s again"], rows)
    )
    return Finding(text, seconds <= SECONDS and share >= 1 - TARGET, folder / report["report"], "tuning-report.html")


def _play_off(harness: Harness, trials: Sequence[Trial]) -> dict[Setting, float]:
    """The top of a noisy grid is partly luck, so the few best run again, in turn."""
    entries = {trial.setting: [_GOAL.best(trial).result.load.concurrency] for trial in trials}
    rounds = [
        {each: _run(harness, each, levels, Pace(0.4, 3)) for each, levels in entries.items()} for _ in range(ROUNDS)
    ]
    return {setting: statistics.median(_GOAL.score(runs[setting]) for runs in rounds) for setting in entries}


def _run(harness: Harness, setting: Setting, levels: Sequence[int], pace: Pace) -> Trial:
    trial = harness.trial(setting, pace, in_turn(levels))
    progress(f"{setting}: {_GOAL.fault(trial) or figure(_GOAL.score(trial))}")
    return trial
