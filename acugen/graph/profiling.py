"""Where a graph's time goes, by ONNX Runtime's own profiler."""

import json
import statistics
import tempfile
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import onnxruntime

from acugen.graph.ports import spell_shapes
from acugen.graph.quiet import cpu_session
from acugen.graph.samples import accepted_feeds
from acugen.inference.prepare import Graph

_RUNS, _SECONDS = 5, 1
_HOLD_OTHERS = ("If", "Loop", "Scan")  # whose time is counted again in the nodes of their bodies


@dataclass(frozen=True)
class Profile:
    shapes: str
    milliseconds: float
    shares: dict[str, float]
    """By operator, after ONNX Runtime has fused what it can."""


def profile(graph: Graph) -> Profile | None:
    """None if the graph takes no made-up inputs."""
    with tempfile.TemporaryDirectory(prefix="acugen-") as scratch:
        options = onnxruntime.SessionOptions()
        options.enable_profiling, options.profile_file_prefix = True, str(Path(scratch, "profile"))
        session = cpu_session(graph, options)
        feeds, deadline = accepted_feeds(session, 1), time.monotonic() + _SECONDS
        for feed in feeds * _RUNS:
            session.run(None, feed)
            if time.monotonic() > deadline:
                break
        text = Path(session.end_profiling()).read_text(encoding="utf-8", errors="replace")
    try:
        events = json.loads(text)
    except ValueError:  # it writes the names of nodes as they are, quotes and all
        return None
    runs = [event for event in events if event["name"] == "model_run"]
    if not feeds or not (warm := runs[-_RUNS:][len(runs) > 1 :]):
        return None
    spent = Counter[str]()
    for event in events:
        if event["cat"] == "Node" and event["ts"] >= warm[0]["ts"] and event["args"]["op_name"] not in _HOLD_OTHERS:
            spent[event["args"]["op_name"]] += event["dur"]
    shares = {name: round(taken / spent.total(), 3) for name, taken in spent.most_common() if taken}
    return Profile(spell_shapes(feeds[0]), statistics.median(run["dur"] for run in warm) / 1000, shares)
