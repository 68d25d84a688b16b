"""The work of `acugen tune`."""

import contextlib
import json
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import typer
from rich.console import Console
from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn
from rich.table import Column

from acugen.bench.load.pool import GeneratorPool
from acugen.bench.measure import figure
from acugen.cli.common import say, warn
from acugen.common import files
from acugen.errors import Diagnostic
from acugen.runtime.arguments import BadArgument
from acugen.triton.layout import is_repository
from acugen.tune import report
from acugen.tune.harness import Harness, TuneOptions, read_gpus
from acugen.tune.subjects import ModelFile, RepositoryModel, Subject
from acugen.tune.trials import Goal, Trial, size
from acugen.tune.tuner import Outcome, Tuner


@dataclass(frozen=True)
class TunePlan:
    goal: Goal
    began: float  # by `time.monotonic`
    budget: float
    window: float
    processes: int | None
    as_json: bool


def open_subject(path: Path, model: str | None, apply: bool) -> Subject:
    if is_repository(path):
        return RepositoryModel(path, model, apply)
    if path.is_dir():
        remedy = "Give a Python file, an ONNX model, or a folder that holds NAME/1/model.onnx."
        raise Diagnostic("this is a folder, and no model repository", remedy, str(path))
    if apply:
        raise BadArgument("--apply is for a repository; a model file's settings always go in a file beside it")
    return ModelFile(path)


def run(subject: Subject, terms: TuneOptions, plan: TunePlan, out: Path) -> None:
    with GeneratorPool(plan.processes) as fleet, _progress(plan) as (announce, show):
        announce(f"Loading {subject.name}")
        rig = Harness(subject, terms, fleet)
        _check(rig, plan.goal)
        subject.check_out(out)
        files.make_folder(out)
        show(f"Tuning {rig.workload}, for {plan.goal}.\n")
        tuner = Tuner(rig, plan.goal, plan.window, announce, lambda trial: show(_line(trial, plan.goal)))
        (journal := tuner.journal(out)).resume()
        if journal.trials:
            show(f"Going on from the {len(journal.trials)} settings that an earlier run tried.")
        show(f"{'Calls/s':>8}  Callers  {plan.goal.latency_name + ' ms':>8}  {'Memory':>10}  Setting")
        for trial in journal.trials:
            show(_line(trial, plan.goal))
        try:
            outcome = tuner.run(journal, plan.began + plan.budget)
        except KeyboardInterrupt:
            show("\nInterrupted. The same command goes on from here.")
            raise
    files.save(out / report.FILE_NAME, report.as_page(outcome, plan.goal, rig, time.monotonic() - plan.began))
    if outcome.is_exhausted and outcome.verdict.is_final:
        journal.close()
    _conclude(outcome, subject, plan, out)


def _check(rig: Harness, goal: Goal) -> None:
    if goal.max_gpu_memory and not rig.gpus:
        raise BadArgument("--max-gpu-memory needs a model on a GPU; if it uses one without ONNX Runtime, give --gpus")
    if goal.max_gpu_memory and not read_gpus(rig.gpus):
        raise Diagnostic("--max-gpu-memory cannot be checked: nvidia-smi is missing, or tells nothing of these GPUs")
    if not rig.reference.is_repeatable:
        fp16 = ", and fp16 is not tried" * rig.terms.allows_fp16
        warn(f"the model's answers differ from call to call, so no setting's can be checked{fp16}")


def _conclude(outcome: Outcome, subject: Subject, plan: TunePlan, out: Path) -> None:
    verdict, page = outcome.verdict, out / report.FILE_NAME
    kept = subject.keep(verdict.chosen, out) if verdict.chosen else "No settings were written."
    if plan.as_json:
        typer.echo(json.dumps(report.as_data(outcome, plan.goal) | {"report": str(page)}, indent=2))
    if not verdict.is_final:
        raise Diagnostic(verdict.summary, f"{kept} The same command goes on from here; or raise --budget.")
    if not verdict.chosen:
        raise Diagnostic(verdict.summary, f"{kept} The report is in {page}.")
    if (point := (verdict.challenger or verdict.default).point) and point.result.is_generator_bound:
        warn("the load generator was the bottleneck, so a faster setting may have gone unseen; give more --processes")
    if not plan.as_json:
        say(f"\n{verdict.summary}", "bold")
        if not outcome.is_exhausted:
            say("The budget ended the search; the same command goes on from here.")
        say(f"{kept}\nThe report is in {page}.")


def _line(trial: Trial, goal: Goal) -> str:
    fault = f": {goal.fault(trial)}" if goal.fault(trial) else ""
    if not trial.points:
        return f"{'-':>8}  {'-':>7}  {'-':>8}  {'-':>10}  {trial.setting}{fault}"
    best = goal.best(trial)
    speed, latency = figure(best.result.throughput), figure(best.result.latency_ms.get(goal.latency_name))
    return (
        f"{speed:>8}  {best.result.concurrency:>7}  {latency:>8}  {size(best.usage.memory):>10}  {trial.setting}{fault}"
    )


@contextlib.contextmanager
def _progress(plan: TunePlan) -> Iterator[tuple[Callable[[str], None], Callable[[str], None]]]:
    """On standard error: one function names what is under way, and one prints a line that stays."""
    console = Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)
    stage = TextColumn(f"of {plan.budget:g} s: {{task.description}}", markup=False, table_column=Column(ratio=1))
    with Progress(
        SpinnerColumn(),
        TimeElapsedColumn(),
        stage,
        console=console,
        refresh_per_second=2,
        expand=True,
        transient=True,
        redirect_stdout=False,
        disable=not console.is_terminal,
    ) as progress:
        task = progress.add_task("", total=None)
        yield lambda text: progress.update(task, description=text), console.print
