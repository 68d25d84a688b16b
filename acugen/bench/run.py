"""The work of `acugen bench`: measures each load, and reports the results as a table, as JSON and as CSV."""

import contextlib
import csv
import dataclasses
import io
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import typer

from acugen.bench.load.calls import Load
from acugen.bench.load.pool import GeneratorPool
from acugen.bench.local_server import LocalServer
from acugen.bench.measure import Meter, Pace, Result, figure, percentiles
from acugen.bench.targets import Target, local_target, remote_target, workload_for
from acugen.bench.workload import Workload, WorkloadOptions
from acugen.cli.common import say, warn
from acugen.common import files
from acugen.errors import Diagnostic, require_extra

_PLOT_KINDS = (".png", ".svg", ".pdf")

FORMAT = 1


@dataclass(frozen=True)
class Outputs:
    as_json: bool
    csv: Path | None
    plot: Path | None

    def check(self) -> None:
        if self.plot:
            if self.plot.suffix.lower() not in _PLOT_KINDS:
                raise typer.BadParameter(f"end the name with one of {', '.join(_PLOT_KINDS)}", param_hint="--plot")
            require_extra("plots", "matplotlib")
        for path in filter(None, (self.csv, self.plot)):
            files.check_writable(path)

    def write(self, workload: Workload, results: Sequence[Result], percentile: float | None) -> None:
        if self.as_json:
            typer.echo(json.dumps(as_data(workload, results), indent=2))
        if self.csv:
            files.save(self.csv, _as_csv(workload, results, percentile))
        if self.plot and any(result.calls for result in results):
            from acugen.bench.plot import plot

            files.save(self.plot, plot(str(workload), results, percentile, self.plot.suffix[1:].lower()))


@contextlib.contextmanager
def opened(target: str, over_grpc: bool, ca_file: Path | None, timeout: float) -> Iterator[Target]:
    if "://" in target:
        remote = remote_target(target, ca_file, timeout)
        if over_grpc and not remote.address.is_grpc:
            raise typer.BadParameter("--grpc is for a model file; give the service's grpc:// address instead")
        yield remote
    elif ":" in target and not Path(target).exists():
        raise typer.BadParameter(f"there is no file {target}; for a service, write http://{target} or grpc://{target}")
    else:
        with LocalServer(Path(target)) as server:
            yield local_target(server, over_grpc, timeout)


def run(
    target: Target, choices: WorkloadOptions, loads: Sequence[Load], pace: Pace, fleet: GeneratorPool, outputs: Outputs
) -> None:
    workload = workload_for(target, choices, fleet)
    meter, table = Meter(fleet, target.address, workload), Table(workload, bool(loads[0].rate), pace.percentile)
    show = (lambda *_: None) if outputs.as_json else say
    show(f"{workload}\n")
    show(table.heading(), "bold")
    results: list[Result] = []
    try:
        for load in loads:
            results.append(result := meter.measure(load, pace))
            show(table.row(result))
            if not result.calls:
                raise Diagnostic(f"every call failed at {load} ({result.causes()})", target.post_mortem())
    finally:  # what was measured before a failure or Ctrl-C is kept
        for result in results:
            for warning in result.warnings() if result.calls else ():
                warn(f"at {result.load}, {warning}")
        if results:
            outputs.write(workload, results, pace.percentile)


class Table:
    """Printed a line at a time, as the results come."""

    def __init__(self, workload: Workload, is_rate: bool, percentile: float | None) -> None:
        self._rows_per_call = workload.batch_size
        self._latencies = list(percentiles(percentile))
        speeds = ["Calls/s", "Rows/s"] if workload.batch_size else ["Calls/s"]
        times = [f"{name} ms" for name in (*self._latencies, "Queue", "Compute")]
        self._titles = ["Rate" if is_rate else "Concurrency", *speeds, *times, "Errors"]

    def heading(self) -> str:
        return self._line(self._titles)

    def row(self, result: Result) -> str:
        speeds = [result.throughput, *([result.throughput * self._rows_per_call] if self._rows_per_call else [])]
        times = [*map(result.latency_ms.get, self._latencies), result.queue_ms, result.compute_ms]
        load = f"{result.rate or result.concurrency:g}"
        return self._line([load, *map(figure, [*speeds, *times]), f"{result.failures:,}"])

    def _line(self, cells: Sequence[str]) -> str:
        return "  ".join(cell.rjust(max(len(title), 6)) for cell, title in zip(cells, self._titles, strict=True))


def as_data(workload: Workload, results: Sequence[Result]) -> dict[str, Any]:
    about = {"name": workload.name, "protocol": workload.protocol, "inputs": workload.source}
    measured = [dataclasses.asdict(result) | {"warnings": result.warnings()} for result in results]
    return {"format": FORMAT, **about, "batch_size": workload.batch_size, "results": measured}


def _as_csv(workload: Workload, results: Sequence[Result], percentile: float | None) -> str:
    rows = [
        {"concurrency": result.concurrency, "rate": result.rate, "batch_size": workload.batch_size}
        | {"throughput": _rounded(result.throughput)}
        | {f"{name}_ms": _rounded(result.latency_ms.get(name)) for name in ("mean", *percentiles(percentile))}
        | {"queue_ms": _rounded(result.queue_ms), "compute_ms": _rounded(result.compute_ms)}
        | {"calls": result.calls, "errors": result.failures, "is_steady": result.is_steady}
        | {"generator_load": _rounded(result.generator_load)}
        for result in results
    ]
    writer = csv.DictWriter(text := io.StringIO(), list(rows[0]), lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def _rounded(value: float | None) -> float | None:
    return value and round(value, 4)
