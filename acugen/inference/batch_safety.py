"""Whether each row of a batch gets the answer that it would get alone. A free first axis does not promise that."""

from pathlib import Path
from typing import Any

import numpy as np

from acugen.errors import ModelError
from acugen.inference.batching import join, merge
from acugen.inference.comparison import agree, tolerance_of
from acugen.inference.onnx_file import count_operators
from acugen.inference.sample_inputs import made_up
from acugen.inference.shapes import Feed, inputs_of

# These scale a tensor by its extremes. On ordinary inputs the effect can be too small for a trial to show.
_SCALED_BY_THE_BATCH = (
    "DynamicQuantizeLinear",
    "com.microsoft.DynamicQuantizeMatMul",
    "com.microsoft.DynamicQuantizeLSTM",
)
_FREE_SIZES = (32, 8, 256, 1)  # tried in turn for the other free axes, until the graph accepts one
_SCALES = (1, 4, -1)  # rows that differ widely show a shared mean or maximum


class BatchRefused(ModelError):
    """The graph would load without `batch`."""


def batch_hazard(graph: Path | bytes, session: Any) -> str:
    """Why calls to this graph cannot be merged; empty if they can."""
    try:
        operators = count_operators(graph)
    except ValueError:
        return "its operators cannot be read, as it is not in the ONNX format"
    if found := next((name for name in _SCALED_BY_THE_BATCH if name in operators), None):
        return f"its {found} takes a scale from the whole batch, so each caller's answer would depend on the others"
    if not any(each.has_rows for each in inputs_of(session)):
        return "none of its inputs has a free first axis"
    refusals = []
    for free_size in _FREE_SIZES:
        try:
            feeds = [_row(session, free_size, seed, scale) for seed, scale in enumerate(_SCALES)]
            alone = [session.run(None, feed) for feed in feeds]
        except Exception as error:  # ONNX Runtime's errors share no other base class
            refusals.append(error)
        else:
            return _difference_in_a_batch(session, feeds, alone, tolerance_of(session, graph))
    return f"it cannot be tested, since it refuses made-up inputs of one row ({refusals[0]})"


def batch_refusal(name: str, hazard: str, location: str = "") -> ModelError:
    remedy = "Leave out `batch`, or export the model with a free first axis whose rows do not affect each other."
    return BatchRefused(f"calls to {name} cannot be batched: {hazard}", remedy, location)


def _row(session: Any, free_size: int, seed: int, scale: int) -> Feed:
    feed, options = (made_up(session, 1, free_size=free_size, seed=each) for each in (seed, 0))
    for each in inputs_of(session):
        if not each.has_rows:
            feed[each.name] = options[each.name]
        elif feed[each.name].dtype.kind == "f":
            feed[each.name] *= scale
        elif feed[each.name].dtype == np.uint8:  # pixels
            feed[each.name] *= 60 * abs(scale)
    return feed


def _difference_in_a_batch(session: Any, feeds: list[Feed], alone: list[list[Any]], tolerance: float) -> str:
    try:
        together = session.run(None, merge(feeds, [each.name for each in inputs_of(session) if each.has_rows]))
    except Exception as error:
        return f"it runs on one row but fails on {len(feeds)} ({error})"
    for output, merged, singles in zip(session.get_outputs(), together, zip(*alone, strict=True), strict=True):
        if _rows(merged) != len(feeds) or any(_rows(single) != 1 for single in singles):
            return f"its output {output.name} does not have one row for each row of input"
        if not agree(join(singles), merged, tolerance):
            return f"its output {output.name} is not the same for a row in a batch as for that row alone"
    return ""


def _rows(output: Any) -> int:
    return len(output) if isinstance(output, list) or np.ndim(output) else 0
