"""Sends the same requests to real Triton and to acugen, and fails on any difference that is not meant."""

import argparse
import os
import sys
from collections.abc import Mapping
from pathlib import Path

from benchmarks.conformance.answers import Answer, ask
from benchmarks.conformance.cases import CASES, DIFFERENCES
from benchmarks.conformance.models import write_repository
from benchmarks.harness import machine, publishing
from benchmarks.harness.calls import Call
from benchmarks.harness.servers import Launch, Ports, running
from benchmarks.peers.contenders.base import Command
from benchmarks.peers.contenders.triton import Triton

_OPTIONS = ("--model-control-mode=explicit", "--load-model=*", "--exit-on-error=false", "--strict-readiness=false")
_ACUGEN = "import sys; from acugen.serve.launch import serve_repository; sys.exit(serve_repository(sys.argv[1:]))"


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks.conformance", description=__doc__)
    parser.add_argument("--verbose", action="store_true", help="print every answer")
    verbose = parser.parse_args().verbose
    with machine.workspace() as scratch:
        triton = Triton()
        triton.install()
        variables = {**triton.variables(scratch), "PATH": f"{triton.environment.programs}:{os.environ['PATH']}"}
        theirs = _answers(scratch / "triton", triton.program, variables, for_triton=True)
        ours = _answers(scratch / "acugen", [sys.executable, "-c", _ACUGEN], {}, for_triton=False)
    reasons = {title: reason for reason, titles in DIFFERENCES.items() for title in titles}
    meant, surprises = [], 0
    for case, their, our in zip(CASES, theirs, ours, strict=True):
        differs = their.essence != our.essence
        surprises += (is_surprise := differs != (case.title in reasons))
        if is_surprise or verbose:
            title = f"UNEXPECTED: {case.title}" if is_surprise else case.title
            print(f"{title}\n  Triton: {their}\n  acugen: {our}")
        elif differs:
            meant.append([case.title, their.status, our.status, reasons[case.title]])
    print(publishing.table(["Request", "Triton", "acugen", "Difference"], meant))
    print(f"\n{len(CASES)} requests: {len(meant)} differ as meant, and {surprises} unexpectedly.")
    return int(bool(surprises))


def _answers(folder: Path, program: Command, variables: Mapping[str, str], for_triton: bool) -> list[Answer]:
    """Both servers get the same command line."""
    write_repository(folder / "models", for_triton)
    ports = Ports.free()
    launch = Launch(folder, ports, [*program, *Triton.options(ports), *_OPTIONS], variables)
    with running(launch, Call("/v2/repository/index", b"{}", bytes), os.sched_getaffinity(0)):
        return [ask(case, ports) for case in CASES]


if __name__ == "__main__":
    sys.exit(main())
