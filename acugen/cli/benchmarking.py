"""The work of `acugen bench`."""

import contextlib
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import typer

from acugen.bench import files, report
from acugen.bench.load.calls import Load
from acugen.bench.load.fleet import Fleet
from acugen.bench.measuring import Meter, Pace
from acugen.bench.results import Result
from acugen.bench.serving import LocalServer
from acugen.bench.targets import Target, local_target, remote_target, workload_for
from acugen.bench.workload import Choices, Workload
from acugen.cli.common import say, warn
from acugen.errors import Diagnostic, require_extra

_PLOT_KINDS = (".png", ".svg", ".pdf")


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
            typer.echo(json.dumps(report.as_data(workload, results), indent=2))
        if self.csv:
            files.save(self.csv, report.as_csv(workload, results, percentile))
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


def run(target: Target, choices: Choices, loads: Sequence[Load], pace: Pace, fleet: Fleet, outputs: Outputs) -> None:
    workload = workload_for(target, choices, fleet)
    meter, table = Meter(fleet, target.address, workload), report.Table(workload, bool(loads[0].rate), pace.percentile)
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
