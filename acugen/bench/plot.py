"""Plots latency against throughput, in a style that the tuning report shares."""

import io
import warnings
from collections.abc import Sequence

from matplotlib import rc_context, ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from acugen.bench.measure import Result

BLUE, ORANGE, GREY = "#1f6feb", "#d1600f", "#9aa4b1"
_SIZE = (7.2, 4.2)


def plot(title: str, results: Sequence[Result], percentile: float | None, kind: str) -> bytes:
    axes, answered = new_axes(), [result for result in results if result.calls]
    throughputs = [result.throughput for result in answered]
    for name, colour in {f"p{percentile or 99:g}": ORANGE, "p50": BLUE}.items():
        axes.plot(throughputs, [result.latency_ms[name] for result in answered], "o-", color=colour, label=name)
    for result in answered:
        label, point = f"{result.rate or result.concurrency:g}", (result.throughput, result.latency_ms["p50"])
        axes.annotate(label, point, (8, -3), textcoords="offset points", color=BLUE, fontsize=9)
    axes.set_title(title, loc="left", fontsize=11, parse_math=False, wrap=True)
    axes.set_ylabel("Latency, ms")
    axes.set_xlim(0, 1.08 * max(throughputs))
    axes.legend(frameon=False, title=f"Numbers: {'rate' if answered[0].rate else 'concurrency'}", alignment="left")
    use_log_scale(axes)
    return encode(axes, kind)


def new_axes() -> Axes:
    axes = Figure(figsize=_SIZE, layout="constrained").add_subplot()
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(color="#e6e9ee")
    axes.set_axisbelow(True)
    axes.set_xlabel("Calls a second")
    axes.xaxis.set_major_formatter("{x:,.6g}")
    return axes


def use_log_scale(axes: Axes) -> None:
    """For latency, which spans decades once a queue forms. Call it when all is drawn."""
    low, high = axes.dataLim.intervaly
    if high > 10 * low > 0:
        axes.set_yscale("log")
        axes.yaxis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5) if high < 1000 * low else (1,)))
        axes.yaxis.set_minor_locator(ticker.NullLocator())
    else:
        axes.set_ylim(bottom=0)
    axes.yaxis.set_major_formatter("{x:,.6g}")


def encode(axes: Axes, kind: str) -> bytes:
    content = io.BytesIO()
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "acugen"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # a method may be named in any script
        unsigned = dict.fromkeys(("Creator", "Date", "Format", "Type")) if kind == "svg" else None
        axes.figure.figure.savefig(content, format=kind, dpi=130, metadata=unsigned)
    return content.getvalue()
