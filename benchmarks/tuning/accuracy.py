"""`acugen bench` beside the truth and beside perf_analyzer, on a function that takes a known time."""

import contextlib
import csv
import os
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from benchmarks.harness.calls import HOST, Call
from benchmarks.harness.machine import CHECKOUT, BenchmarkError, progress
from benchmarks.harness.publishing import figure, table
from benchmarks.harness.servers import Launch, Ports, running
from benchmarks.peers.contenders.triton import Triton
from benchmarks.tuning.common import TARGET, Finding, acugen, write_mlp

NAP_MS, CALLERS, RATE = 50, 4, 50
_NAP = f"""\
import time, acugen
def nap(x: float) -> float:
    time.sleep({NAP_MS / 1000})
    return x
model = acugen.Model(nap, concurrency={CALLERS})
"""
_TRITON_NAP = f"""\
import time, triton_python_backend_utils as triton
class TritonPythonModel:
    def execute(self, requests):
        time.sleep({NAP_MS / 1000})
        return [triton.InferenceResponse([triton.Tensor("y", each.inputs()[0].as_numpy())]) for each in requests]
"""
_TRITON_CONFIG = f"""\
backend: "python"
input {{ name: "x" data_type: TYPE_FP64 dims: 1 }}
output {{ name: "y" data_type: TYPE_FP64 dims: 1 }}
instance_group {{ kind: KIND_CPU count: {CALLERS} }}
"""
_SCHEMES = {"http": "HTTP", "grpc": "gRPC"}


class Reading(NamedTuple):
    throughput: float
    p50_ms: float

    def __str__(self) -> str:
        return f"{figure(self.throughput)}/s, {figure(self.p50_ms)} ms"


class Row(NamedTuple):
    title: str
    ours: Reading
    truth: Reading | None = None
    theirs: Reading | None = None

    @property
    def gap(self) -> float:
        others = filter(None, (self.truth, self.theirs))
        return max(abs(own / its - 1) for other in others for own, its in zip(self.ours, other, strict=True))


def measure(folder: Path) -> Finding:
    truth, rows = Reading(1000 * CALLERS / NAP_MS, NAP_MS), []
    (folder / "nap.py").write_text(_NAP)
    with _serving(Launch.of_acugen(folder, "nap.py")) as ports:
        for scheme, name in _SCHEMES.items():
            rows.append(Row(f"acugen, {name}", _bench(folder, scheme, ports, f"--concurrency={CALLERS}"), truth))
        at_rate = _bench(folder, "http", ports, f"--rate={RATE}")
        rows.append(Row(f"acugen, HTTP, `--rate {RATE}`", at_rate, Reading(RATE, NAP_MS)))
        rows += _side_by_side("acugen", folder, ports, "nap", truth)
    with _serving(_triton(folder)) as ports:
        rows += _side_by_side("Triton", folder, ports, "nap", truth)
    is_met = all(row.gap <= TARGET for row in rows)
    with _serving(Launch.of_acugen(folder, write_mlp(folder).name)) as ports:
        rows += _side_by_side("acugen, `mlp`", folder, ports, "mlp", None)
    plot = folder / "bench.png"
    sweep = acugen("bench", "mlp.py", "--concurrency=1:64", "--window=0.3", "--plot", plot, folder=folder)["results"]
    cells = [[row.title, str(row.truth or ""), str(row.ours), str(row.theirs or ""), f"{row.gap:.1%}"] for row in rows]
    text = table(["Service", "Truth", "`acugen bench`", "perf_analyzer", "Largest gap"], cells)
    cost = figure(1e6 * sweep[-1]["generator_load"] / sweep[-1]["throughput"])
    text += f"\n\nAt 64 callers over HTTP, the load generator used {cost} microseconds of processor time a call."
    return Finding(text, is_met, plot, "pictures/bench.png")


def _side_by_side(server: str, folder: Path, ports: Ports, model: str, truth: Reading | None) -> Iterator[Row]:
    for scheme, name in _SCHEMES.items():
        ours = _bench(folder, scheme, ports, f"--model={model}", f"--concurrency={CALLERS}")
        yield Row(f"{server}, v2 {name}", ours, truth, _perf_analyzer(folder, scheme, ports, model))


def _bench(folder: Path, scheme: str, ports: Ports, *options: str) -> Reading:
    progress(f"acugen bench over {scheme}, {' '.join(options)}")
    (result,) = acugen("bench", f"{scheme}://{HOST}:{getattr(ports, scheme)}", *options, folder=folder)["results"]
    if result["errors"]:
        raise BenchmarkError(f"calls failed: {result['error_details']}")
    return Reading(result["throughput"], result["latency_ms"]["p50"])


def _perf_analyzer(folder: Path, scheme: str, ports: Ports, model: str) -> Reading:
    search_path = f"{CHECKOUT / 'build/tools/perf-analyzer/bin'}:{os.environ['PATH']}"
    if not (program := shutil.which("perf_analyzer", path=search_path)):
        raise BenchmarkError("there is no perf_analyzer; run .ci/install-perf-analyzer")
    (report := folder / "perf_analyzer.csv").unlink(missing_ok=True)
    options = f"-m {model} -i {scheme} -u {HOST}:{getattr(ports, scheme)} --concurrency-range {CALLERS} -p 1000"
    if model == "mlp":
        options += " --shape rows:1,4 --stability-percentage 50"  # or it may give no figure
    done = subprocess.run([program, *options.split(), "-f", report], capture_output=True, text=True)
    if not report.exists():
        raise BenchmarkError(f"perf_analyzer failed:\n{done.stdout}{done.stderr}")
    (row,) = csv.DictReader(report.read_text().splitlines())
    return Reading(float(row["Inferences/Second"]), float(row["p50 latency"]) / 1000)


def _triton(folder: Path) -> Launch:
    (triton := Triton()).install()
    (folder / "models/nap/1").mkdir(parents=True)
    (folder / "models/nap/1/model.py").write_text(_TRITON_NAP)
    (folder / "models/nap/config.pbtxt").write_text(_TRITON_CONFIG)
    ports = Ports.free()
    variables = {**triton.variables(folder), "PATH": f"{triton.environment.programs}:{os.environ['PATH']}"}
    return Launch(folder, ports, [*triton.program, *triton.options(ports)], variables)


@contextlib.contextmanager
def _serving(launch: Launch) -> Iterator[Ports]:
    with running(launch, Call("/v2/repository/index", b"{}", bytes), os.sched_getaffinity(0)):
        yield launch.ports
