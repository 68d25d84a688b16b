"""What both parts use."""

import json
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.harness.machine import BenchmarkError
from benchmarks.harness.servers import ACUGEN
from benchmarks.peers import works

TARGET = 0.1
MLP = """\
from typing import Annotated

import numpy as np
from numpy.typing import NDArray

import acugen

session = acugen.session("mlp.onnx")


def mlp(rows: Annotated[NDArray[np.float32], acugen.Shape("batch", 4)]) -> NDArray[np.float32]:
    return session.run(None, {"input": rows})[0]
"""


@dataclass(frozen=True)
class Finding:
    text: str
    is_met: bool
    file: Path
    published_as: str


def write_mlp(folder: Path) -> Path:
    """The work of docs/performance.md, as it is before anyone has chosen a batch size."""
    works.mlp(folder)
    (folder / "mlp.py").write_text(MLP)
    return folder / "mlp.py"


def acugen(*arguments: str | Path, folder: Path) -> Any:
    """The command's report."""
    done = subprocess.run([*ACUGEN, *arguments, "--json"], cwd=folder, stdout=subprocess.PIPE)
    if done.returncode:
        raise BenchmarkError(f"acugen {arguments[0]} failed")
    return json.loads(done.stdout)
