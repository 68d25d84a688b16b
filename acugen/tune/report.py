"""A tuning's outcome as JSON, and as a page that needs no other file."""

import base64
import dataclasses
import platform
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from acugen import templates
from acugen.bench.measure import figure
from acugen.bench.plot import BLUE, GREY, ORANGE, encode, new_axes, use_log_scale
from acugen.tune.harness import Harness
from acugen.tune.search import ranked
from acugen.tune.space import Setting
from acugen.tune.trials import Goal, Point, Trial, size
from acugen.tune.tuner import Outcome
from acugen.tune.verdict import Entrant

FILE_NAME = "report.html"
_FORMAT = 1
_MIB = 2**20
_BOLD: dict[str, Any] = {"linewidth": 2, "markersize": 5}
_FAINT: dict[str, Any] = {"linewidth": 0.7, "markersize": 3, "color": GREY}


def as_data(outcome: Outcome, goal: Goal) -> dict[str, Any]:
    verdict = outcome.verdict
    return {
        "format": _FORMAT,
        "summary": verdict.summary,
        "chosen": verdict.chosen.texts if verdict.chosen else None,
        "gain": verdict.gain,
        "goal": dataclasses.asdict(goal),
        "default": _entrant(verdict.default),
        "challenger": verdict.challenger and _entrant(verdict.challenger),
        "is_exhausted": outcome.is_exhausted,
        "trials": [trial.as_data() | {"fault": goal.fault(trial)} for trial in outcome.trials],
    }


def as_page(outcome: Outcome, goal: Goal, harness: Harness, seconds: float) -> str:
    trials, verdict = ranked(outcome.trials, goal), outcome.verdict
    entrants = [verdict.default, *([verdict.challenger] if verdict.challenger else [])]
    pictures = _draw(trials, [each.typical.setting for each in entrants], goal)
    noun = "GPU" if len(harness.gpus) == 1 else "GPUs"
    gpus = f", {len(harness.gpus)} {noun}" if harness.gpus else ""
    return templates.render(
        "proto_templates/tune/report.html.j2",
        name=harness.subject.name,
        workload=str(harness.workload),
        machine=f"{platform.system()} on {platform.machine()}, {harness.space.cores} usable cores{gpus}",
        has_gpus=bool(harness.gpus),
        reference=harness.reference,
        seconds=seconds,
        outcome=outcome,
        entrants=entrants,
        trials=trials,
        goal=goal,
        charts={title: base64.b64encode(svg).decode() for title, svg in pictures.items()},
        figure=figure,
        size=size,
    )


def _entrant(entrant: Entrant) -> dict[str, Any]:
    return {
        "options": entrant.typical.setting.texts,
        "fault": entrant.fault,
        "throughputs": entrant.throughputs,
        "typical": entrant.point and dataclasses.asdict(entrant.point),
    }


class _Measure(NamedTuple):
    label: str
    of: Callable[[Point], float | None]
    limit: float | None = None
    unit: float = 1
    spans_decades: bool = False


def _draw(trials: Sequence[Trial], marked: Sequence[Setting], goal: Goal) -> dict[str, bytes]:
    """SVG, by title. A measure that no trial has gets no chart."""
    measures = {
        "Latency": _Measure(f"{goal.latency_name} latency, ms", goal.latency, goal.max_latency_ms, spans_decades=True),
        "Memory": _Measure("Memory, MiB", lambda point: point.usage.memory, goal.max_memory, _MIB),
        "GPU memory": _Measure(
            "MiB on the fullest GPU", lambda point: point.usage.gpu_memory, goal.max_gpu_memory, _MIB
        ),
        "GPU utilisation": _Measure("GPU busy, %", lambda point: point.usage.gpu_load, unit=0.01),
    }
    colours = dict(zip(marked, (ORANGE, BLUE), strict=False))
    return {title: svg for title, measure in measures.items() if (svg := _chart(trials, colours, measure))}


def _chart(trials: Sequence[Trial], colours: Mapping[Setting, str], measure: _Measure) -> bytes | None:
    axes, lines = new_axes(), {}
    for trial in sorted(trials, key=lambda trial: trial.setting in colours):  # so that those are on top
        if series := _series(trial, measure):
            colour = colours.get(trial.setting)
            name, style = (str(trial.setting), {**_BOLD, "color": colour}) if colour else ("other settings", _FAINT)
            (lines[name],) = axes.plot(*zip(*series, strict=True), "o-", **style)
    if not lines:
        return None
    if measure.limit:
        lines["the limit"] = axes.axhline(measure.limit / measure.unit, color="black", linestyle="--", linewidth=1)
    axes.set_ylabel(measure.label)
    axes.set_xlim(left=0)
    if measure.spans_decades:
        use_log_scale(axes)
    else:
        axes.set_ylim(0, 1.1 * axes.dataLim.ymax or 1)
    axes.figure.legend(lines.values(), lines, loc="outside lower left", ncols=2, frameon=False)
    return encode(axes, "svg")


def _series(trial: Trial, measure: _Measure) -> list[tuple[float, float]]:
    points = sorted((point for point in trial.points if point.result.calls), key=lambda p: p.result.load.concurrency)
    return [(p.result.throughput, value / measure.unit) for p in points if (value := measure.of(p)) is not None]
