import base64
import io
import math
import os
import re
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from acugen.tune import report
from acugen.tune.monitor import Monitor
from acugen.tune.reference import difference
from acugen.tune.space import Setting
from acugen.tune.trials import Goal, Trial
from acugen.tune.tuner import FILE_NAME, Journal, Outcome
from acugen.tune.verdict import judge
from tests.tune.figures import MIB, trial


@dataclass
class Label:
    name: str
    score: float


def png(grey, odd_pixel=0):
    (picture := Image.new("L", (10, 10), grey)).putpixel((0, 0), grey + odd_pixel)
    picture.save(content := io.BytesIO(), "PNG")
    return content.getvalue()


@pytest.mark.parametrize(
    ("expected", "actual", "gap"),
    [
        (np.float32([100, 0]), np.float32([100, 1]), 0.01),
        ([100.0, 1e-9], [100.0, 1.0], 0.01),
        ([Label("a", 0.5)], [Label("a", 0.51)], 0.02),
        ({"a": (1, None, math.nan)}, {"a": (1, None, math.nan)}, 0),
        (np.zeros(0), np.zeros(0), 0),
        (png(100), png(100, odd_pixel=1), 1e-4),
        (png(100), png(150), 0.5),
        (Image.open(io.BytesIO(png(100))), Image.open(io.BytesIO(png(101))), 0.01),
        ([Label("a", 0.5)], [Label("b", 0.5)], math.inf),
        (np.int64([1000]), np.int64([1001]), math.inf),
        (np.ones(2), np.float64([1, math.nan]), math.inf),
        (np.ones(2), np.ones((1, 2)), math.inf),
        ([1], [1, 1], math.inf),
        (1.0, None, math.inf),
        (b"a", b"b", math.inf),
    ],
    ids=lambda value: type(value).__name__,
)
def test_how_far_two_answers_differ(expected, actual, gap):
    assert difference(expected, actual) == pytest.approx(gap)


def resumed(folder, conditions):
    (journal := Journal(folder, conditions)).resume()
    return journal.trials


def test_a_journal_holds_only_under_its_own_conditions(tmp_path):
    Journal(tmp_path, "these").add(tried := trial(Setting(batch=0), 100))
    assert resumed(tmp_path, "these") == [tried]
    assert resumed(tmp_path, "others") == []
    for damage in (b"", b"[]", b"\xff", (tmp_path / FILE_NAME).read_bytes().replace(b"points", b"pints")):
        (tmp_path / FILE_NAME).write_bytes(damage)
        assert resumed(tmp_path, "these") == []


@pytest.mark.skipif(os.name != "posix", reason="the stand-in for nvidia-smi is a shell script")
def test_gpu_memory_is_what_the_server_added_to_the_chosen_gpus(tmp_path, monkeypatch):
    def show(table):
        (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\necho '{table}'")
        (tmp_path / "nvidia-smi").chmod(0o755)

    monkeypatch.setenv("PATH", str(tmp_path))
    show("0, GPU-aa, 500, 0\n1, GPU-bb, 10, 0\n2, GPU-cc, 0, 0\n3, GPU-dd, 0, [N/A]")
    monitor = Monitor(["0", "GPU-b", "3"])
    show("0, GPU-aa, 800, 40\n1, GPU-bb, 410, 60\n2, GPU-cc, 9000, 100\n3, GPU-dd, 0, [N/A]")
    usage = monitor.take(os.getpid())
    assert usage.gpu_memory == 400 * MIB
    assert usage.gpu_load == 0.5
    assert usage.memory > 10 * MIB


def test_the_report_stands_alone_and_shows_text_as_text():
    goal, markup = Goal(max_latency_ms=50), "<script>alert(1)</script>"
    default, best = (trial(Setting(batch=n), 10 * (n or 8), gpu_memory=MIB, gpu_load=0.42) for n in (None, 32))
    trials = [default, best, Trial(Setting(batch=8), rejection=markup)]
    harness = SimpleNamespace(
        subject=SimpleNamespace(name=markup),
        workload=markup,
        space=SimpleNamespace(cores=2),
        gpus=["0"],
        reference=SimpleNamespace(is_repeatable=True, tolerance=0.02),
    )
    page = report.as_page(Outcome(trials, judge(trials, [(default, best)] * 4, goal), True), goal, harness, 9)
    assert "<script" not in page
    assert page.count("&lt;script&gt;") == 4
    assert "--batch 32 is 4.00 times as fast" in page
    assert "42%" in page
    assert "href" not in page
    sources = re.findall(r'src="([^"]*)"', page)
    charts = [base64.b64decode(each.removeprefix("data:image/svg+xml;base64,"), validate=True) for each in sources]
    labels = [b"p95 latency, ms", b"Memory, MiB", b"fullest GPU", b"GPU busy"]
    for label, chart in zip(labels, charts, strict=True):
        assert label in chart
        assert b"--batch 32" in chart
