"""Showing a graph in Netron."""

import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path

import netron

from acugen.graph.quiet import hushed


def view(path: Path, announce: Callable[[str], None]) -> None:
    """Until interrupted. Netron serves every file in the graph's folder, so it gets a folder with just the graph."""
    with tempfile.TemporaryDirectory(prefix="acugen-") as folder, hushed():
        copy = shutil.copyfile(path, Path(folder, "model.onnx"))
        host, port = netron.start(str(copy), address=("127.0.0.1", 0), browse=True)
        announce(f"http://{host}:{port}")
        netron.wait()
