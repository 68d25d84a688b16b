"""Makes the fixtures of a release, by running that commit's code:

    python -m tests.release.record COMMIT

Run it from the top of the checkout, with the release's libraries installed. It builds an image on the `debian` base and
a Lambda package, so it needs apt and a package index. It writes a folder named COMMIT beside this file, and every such
folder is tested. Record a release again only to ask more of it, never to make a test pass.
"""

import contextlib
import getpass
import io
import json
import os
import re
import shutil
import sqlite3
import subprocess
import sys
import tarfile
import tempfile
import zipfile
from pathlib import Path

import numpy as np

from tests.hub.support import RunningHub
from tests.release import surface
from tests.support import ROOT, acugen, generate
from tests.triton.models import add_model, save_graph, times

MODEL = '''\
"""Small sums."""

import os
import signal
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum
from typing import Annotated

import acugen
import numpy as np
from numpy.typing import NDArray
from PIL import Image

FACTORS = np.load("factors.npy")


class Sign(Enum):
    NEGATIVE = "-"
    POSITIVE = "+"


@dataclass
class Difference:
    value: int
    sign: Sign
    terms: dict[str, int]
    note: str | None = None


def subtract(x: int, unused: str = "", y: int = 2) -> Difference:
    """Takes y from x."""
    return Difference(x - y, Sign.NEGATIVE if x < y else Sign.POSITIVE, {"x": x, "y": y})


def divide(x: float, y: float) -> float:
    if y < 0:
        raise acugen.BadInput("y is negative")
    return x / y


def count(to: int, fail: bool = False) -> Iterator[int]:
    yield from range(to)
    if fail:
        raise acugen.BadInput("that is all")


def double(x: Annotated[NDArray[np.float32], acugen.Shape("rows", 2)]) -> NDArray[np.float32]:
    return x * FACTORS


def reverse(data: bytes) -> bytes:
    return data[::-1]


def turn(picture: Image.Image) -> Image.Image:
    return picture.rotate(90, expand=True)


def crash() -> None:
    os.kill(os.getpid(), signal.SIGKILL)


methods = subtract, divide, count, double, reverse, turn, crash
model = acugen.Model(*methods, include="notes", examples={"count": [{"to": 1}]})
'''
# From here on, only the lock knows the numbers of these fields, and that one is reserved.
EDIT = 'x: int, unused: str = "", y: int = 2', "*, y: int = 3, x: int"
RUNS = {
    "record": ("subtract", {"x": 5}),
    "stream": ("count", {"to": 3}),
    "bytes": ("reverse", {"data": "YWJj"}),
    "refused": ("divide", {"x": 1, "y": -1}),
    "failed": ("divide", {"x": 1, "y": 0}),
}
# `acugen tune` would choose by this machine's speed, so its writer is called directly.
TUNE = """
import sys
from acugen.serve.settings import tuned_bytes
options = dict(workers="2", threads="1", batch="8", batch_wait="0.001", gpu_instances="2", precision="fp16")
sys.stdout.buffer.write(tuned_bytes(options))
"""


def output_of(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, **options).stdout


def run(*arguments, **options):
    done = acugen(*arguments, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def switch_to(commit, scratch):
    """From now on, every child process runs that commit."""
    with tarfile.open(fileobj=io.BytesIO(output_of("git", "archive", commit, cwd=ROOT))) as archive:
        archive.extractall(scratch / "code", filter="data")
    os.chdir(scratch)
    os.environ |= {"PYTHONPATH": str(scratch / "code"), "ACUGEN_CACHE": str(scratch / "cache")}
    os.environ |= dict.fromkeys(["DOCKER_HOST", "CONTAINER_HOST"], f"unix://{scratch}/absent.sock")
    found = output_of(sys.executable, "-c", "import acugen; print(acugen.__file__)", text=True)
    assert Path(found.strip()).is_relative_to(scratch / "code"), found


def write_sources(stored):
    (stored / "source/notes").mkdir(parents=True)
    (stored / "source/notes/old.txt").write_text("A file that the model ships.\n")
    (model := stored / "source/demo.py").write_text(MODEL)
    np.save(stored / "source/factors.npy", np.float32([2, 2]))
    add_model(stored / "repository", "double")
    save_graph(stored / "tuned/net.onnx", times(1.0001))  # which is 1 in fp16
    (stored / "tuned/net.onnx.acugen.tuned").write_bytes(output_of(sys.executable, "-c", TUNE))
    return model


def fill_hub(folder, model, scratch):
    with RunningHub(folder) as hub:
        tokens = {"first": hub.token, "website": run("hub", folder, "--add-token", "website", "--run-only")}
        tokens["revoked"] = run("hub", folder, "--add-token", "revoked")
        run("hub", folder, "--revoke-token", "revoked")
        for source in (MODEL, MODEL.replace(*EDIT)):
            model.write_text(source)
            run("push", model, "--to", hub.url, env={"ACUGEN_TOKEN": hub.token})
        calls = {name: {"model": "demo", "method": method, "inputs": given} for name, (method, given) in RUNS.items()}
        runs = {name: hub.post("/api/runs", json=call).json()["id"] for name, call in calls.items()}
    with contextlib.closing(sqlite3.connect(folder / "hub.sqlite", isolation_level=None)) as database:
        database.execute("UPDATE runs SET traceback = replace(traceback, ?, '/srv')", [str(scratch)])
        database.execute("VACUUM")
    with surface.open_hub(folder, tokens["first"]) as hub:
        contents = surface.of_hub_contents(hub, runs.values())
        # The hub is killed while this waits for its model to start, so the run is only in the write-ahead log.
        call = {"model": "demo:1", "method": "subtract", "inputs": {"x": 9}, "wait": False}
        queued = hub.post("/api/runs", json=call).json()["id"]
    assert (folder / f"runs/{queued}.request").exists()
    shutil.rmtree(folder / "cache")
    (folder / "hub.sqlite-shm").unlink()
    listed = json.loads(run("hub", shutil.copytree(folder, scratch / "listed"), "--list-tokens", "--json"))
    return {"tokens": tokens, "listed_tokens": listed, "runs": runs, "queued": queued}, contents


def ship(model, stored, scratch):
    """Fills in the lock's `base` and `versions`."""
    run("push", model, "--base", "debian", "--out", scratch / "pushed")
    run("deploy", "lambda", model, "--weights", "s3://models/team", "--out", scratch / "deployed")
    with zipfile.ZipFile(scratch / "deployed/lambda/function.zip") as package:
        package.extract("weights.json", stored / "lambda")
    shutil.copy(scratch / "deployed/lambda/template.yaml", stored / "lambda")


def pack(stored, archive, private):
    """The same files give the same bytes. xz stores once what the hub and the output folder both hold."""
    with tarfile.open(archive, "w:xz") as packed:
        for path in sorted(path for path in stored.rglob("*") if path.is_file() and "__pycache__" not in path.parts):
            content, entry = path.read_bytes(), tarfile.TarInfo(path.relative_to(stored).as_posix())
            assert not (found := private.search(content)), f"{entry.name} holds {found[0]}"
            entry.size = len(content)
            packed.addfile(entry, io.BytesIO(content))


def record(commit, scratch):
    switch_to(commit, scratch)
    model = write_sources(stored := scratch / "stored")
    known, contents = fill_hub(stored / "hub", model, scratch)
    (stored / "hub.json").write_text(json.dumps(known, indent=2))
    ship(model, stored, scratch)
    service = generate(model, stored / "service")
    for file in (service / "acugen").rglob("*.py"):
        assert file.read_bytes() == (scratch / "code" / file.relative_to(service)).read_bytes(), file

    triton = generate(shutil.copytree(stored / "repository", scratch / "repository"), scratch / "triton")
    facts = {"hub_contents": contents, "names_and_flags": surface.of_names_and_flags(service, triton)}
    with surface.serve_model(model) as server:
        facts["model_server"] = surface.of_model_server(server)
    with surface.serve_as_triton(triton) as server:
        facts["repository_server"] = surface.of_repository_server(server)
    with surface.open_hub(shutil.copytree(stored / "hub", scratch / "hub"), known["tokens"]["first"]) as hub:
        facts["hub"] = surface.of_hub(hub, known["runs"]["record"])

    places = scratch, ROOT, sys.prefix, f"{sys.base_prefix}/lib", f"{Path.home()}/", f"{getpass.getuser()}@"
    private = re.compile("|".join(re.escape(str(place)) for place in places).encode())
    (out := ROOT / "tests/release" / commit).mkdir(exist_ok=True)
    pack(stored, out / "stored.tar.xz", private)
    for name, lines in facts.items():
        (out / f"{name}.txt").write_text("".join(f"{line}\n" for line in sorted(lines)), encoding="utf-8")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        record(sys.argv[1], Path(folder).resolve())
