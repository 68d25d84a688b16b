"""The work of `acugen bench`: measures each load, and reports the results as a table, as JSON and as CSV."""

import csv
import dataclasses
import io
import json
from collections.abc import Callable, Sequence

from acugen.bench.load.pool import GeneratorPool
from acugen.bench.measure import Meter, Result, figure, percentiles
from acugen.bench.options import BenchOptions, Outputs
from acugen.bench.targets import Target, open_target, workload_for
from acugen.bench.workload import Workload
from acugen.common import files
from acugen.errors import Diagnostic, require_extra

_FORMAT = 1

_Say = Callable[[str, str], None]  # a line of the report, and its style: "bold" or ""
_Warn = Callable[[str], None]


def bench(target: str, options: BenchOptions, say: _Say, warn: _Warn) -> None:
    """`target` is an address, or a model to serve meanwhile."""
    _check(options.outputs)
    with (
        GeneratorPool(options.processes) as pool,
        open_target(target, options.over_grpc, options.ca_file, options.timeout) as opened,
    ):
        _measure(opened, pool, options, say, warn)


def _check(outputs: Outputs) -> None:
    """Before the slow work."""
    if outputs.plot:
        require_extra("plots", "matplotlib")
    for path in filter(None, (outputs.csv, outputs.plot)):
        files.check_writable(path)


def _measure(target: Target, pool: GeneratorPool, options: BenchOptions, say: _Say, warn: _Warn) -> None:
    workload = workload_for(target, options.workload, pool)
    meter = Meter(pool, target.address, workload)
    table = _Table(workload, bool(options.loads[0].rate), options.pace.percentile)
    show = (lambda *_: None) if options.outputs.as_json else say
    show(f"{workload}\n", "")
    show(table.heading(), "bold")
    results: list[Result] = []
    try:
        for load in options.loads:
            results.append(result := meter.measure(load, options.pace))
            show(table.row(result), "")
            if not result.calls:
                raise Diagnostic(f"every call failed at {load} ({result.causes()})", target.post_mortem())
    finally:  # what was measured before a failure or Ctrl-C is kept
        for result in results:
            for warning in result.warnings() if result.calls else ():
                warn(f"at {result.load}, {warning}")
        if results:
            _write(workload, results, options, say)


def _write(workload: Workload, results: Sequence[Result], options: BenchOptions, say: _Say) -> None:
    outputs, percentile = options.outputs, options.pace.percentile
    if outputs.as_json:
        say(_as_json(workload, results), "")
    if outputs.csv:
        files.save(outputs.csv, _as_csv(workload, results, percentile))
    if outputs.plot and any(result.calls for result in results):
        from acugen.bench.plot import plot

        files.save(outputs.plot, plot(str(workload), results, percentile, outputs.plot.suffix[1:].lower()))


class _Table:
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


def _as_json(workload: Workload, results: Sequence[Result]) -> str:
    about = {"name": workload.name, "protocol": workload.protocol, "inputs": workload.source}
    measured = [dataclasses.asdict(result) | {"warnings": result.warnings()} for result in results]
    return json.dumps({"format": _FORMAT, **about, "batch_size": workload.batch_size, "results": measured}, indent=2)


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
