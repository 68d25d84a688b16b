"""A server for the model beside this file, and what its workers have noted."""

import contextlib
import re
import shutil
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import onnx

from acugen.serve.process import ServerProcess
from benchmarks.harness.machine import BenchmarkError
from benchmarks.harness.servers import acugen_serving

WORKERS = 2
DRAIN_DELAY = 1.0
PATIENCE = 60.0

_GRAPH = """
<ir_version: 8, opset_import: ["" : 17]>
twice (int64[batch, 1] x) => (int64[batch, 1] y) { y = Add(x, x) }
"""


@dataclass(frozen=True)
class Server:
    process: ServerProcess
    urls: list[str]  # for HTTP and gRPC
    folder: Path

    def workers(self) -> list[int]:
        """The process id of each that has loaded the model."""
        return [worker for event, worker in self._journal() if event == "loaded"]

    def begun(self) -> list[tuple[int, int]]:
        """The ticket and the worker of each call that reached the function."""
        return [(int(event), worker) for event, worker in self._journal() if event != "loaded"]

    def wait_until(self, condition: Callable[[], object], what: str) -> None:
        deadline = time.monotonic() + PATIENCE
        while not condition():
            if time.monotonic() > deadline or (self.process.has_ended and not condition()):
                raise BenchmarkError(f"waited in vain for {what}; the server said:\n{self.process.output()}")
            time.sleep(0.05)

    def _journal(self) -> list[tuple[str, int]]:
        journal = (self.folder / "journal").read_text()
        return [(event, int(worker)) for event, worker in re.findall(r"(\w+) (\d+)\n", journal)]


@contextlib.contextmanager
def serving(folder: Path) -> Iterator[Server]:
    folder.mkdir()
    model = shutil.copy(Path(__file__).with_name("model.py"), folder)
    onnx.save(onnx.parser.parse_model(_GRAPH), folder / "double.onnx")
    with acugen_serving(model, "--device=cpu", f"--workers={WORKERS}", f"--drain-delay={DRAIN_DELAY}") as started:
        process, ready = started
        yield Server(process, [ready.http, ready.grpc], folder)
