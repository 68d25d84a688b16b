"""The work of `acugen tune`: searches, writes the report, and keeps the settings that won."""

import json
import time
from dataclasses import dataclass
from pathlib import Path

from acugen.bench.load.pool import GeneratorPool
from acugen.common import files
from acugen.common.progress import Progress
from acugen.errors import Diagnostic, UsageError, require_extra
from acugen.tune.harness import Harness
from acugen.tune.monitor import gpu_states
from acugen.tune.options import TuneOptions
from acugen.tune.subjects import open_subject
from acugen.tune.trials import Goal
from acugen.tune.tuner import Outcome, Tuner

_GO_ON = "The same command goes on from here; or raise --budget."


@dataclass(frozen=True)
class Tuning:
    """How a run ended, for people and for programs."""

    summary: str
    details: str
    as_json: str
    failure: Diagnostic | None  # if it has no settings to recommend


def tune(model: Path, options: TuneOptions, progress: Progress) -> Tuning:
    require_extra("plots", "matplotlib")
    from acugen.tune import report

    subject, goal = open_subject(model, options.harness.workload.model, options.apply), options.goal
    out = options.out or Path("tuning", subject.name)
    with GeneratorPool(options.processes) as pool:
        with progress.step(f"Loading {subject.name}"):
            harness = Harness(subject, options.harness, pool)
        _check(harness, goal, progress)
        subject.check_out(out)
        files.make_folder(out)
        progress.say(f"Tuning {harness.workload}, for {goal}.\n")
        tuner = Tuner(harness, goal, options.window, progress)
        (journal := tuner.journal(out)).resume()
        try:
            outcome = tuner.run(journal, options.began + options.budget)
        except KeyboardInterrupt:
            progress.say("\nInterrupted. The same command goes on from here.")
            raise
    verdict, page = outcome.verdict, out / report.FILE_NAME
    files.save(page, report.as_page(outcome, goal, harness, time.monotonic() - options.began))
    if outcome.is_exhausted and verdict.is_final:
        journal.close()
    kept = subject.keep(verdict.chosen, out) if verdict.chosen else "No settings were written."
    as_json = json.dumps(report.as_data(outcome, goal) | {"report": str(page)}, indent=2)
    return _conclude(outcome, kept, page, as_json, progress)


def _check(harness: Harness, goal: Goal, progress: Progress) -> None:
    if goal.max_gpu_memory and not harness.gpus:
        raise UsageError("--max-gpu-memory needs a model on a GPU; if it uses one without ONNX Runtime, give --gpus")
    if goal.max_gpu_memory and not gpu_states(harness.gpus):
        raise Diagnostic("--max-gpu-memory cannot be checked: nvidia-smi is missing, or tells nothing of these GPUs")
    if not harness.reference.is_repeatable:
        fp16 = ", and fp16 is not tried" if harness.options.allows_fp16 else ""
        progress.warn(f"the model's answers differ from call to call, so no setting's can be checked{fp16}")


def _conclude(outcome: Outcome, kept: str, page: Path, as_json: str, progress: Progress) -> Tuning:
    verdict, failure = outcome.verdict, None
    if not verdict.chosen:
        way_on = f"The report is in {page}." if verdict.is_final else _GO_ON
        failure = Diagnostic("no setting can be recommended", f"{verdict.summary}\n{kept} {way_on}")
    elif (point := (verdict.challenger or verdict.default).point) and point.result.is_generator_bound:
        progress.warn(
            "the load generator was the bottleneck, so a faster setting may have gone unseen; give more --processes"
        )
    cut_short = "" if outcome.is_exhausted else "The budget ended the search; the same command goes on from here.\n"
    return Tuning(verdict.summary, f"{cut_short}{kept}\nThe report is in {page}.", as_json, failure)
