"""Keeping libraries' chatter out of our reports. What matters in it is found by running the result."""

import contextlib
import io
import logging
import os
import sys
import warnings
from collections.abc import Iterator
from typing import Any

import onnxruntime

from acugen.inference.placement import usable_cores
from acugen.inference.prepare import ON_CPU, Graph, open_session

_FATAL_ONLY = 4
_LONGEST_CAUSE = 400


@contextlib.contextmanager
def hushed() -> Iterator[None]:
    """Drops Python's warnings and log records."""
    before = logging.root.manager.disable
    logging.disable(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(before)


@contextlib.contextmanager
def muted() -> Iterator[None]:
    """Drops all output, that of C++ included: an exporter that fails prints the whole graph so far."""
    with contextlib.ExitStack() as undo:
        nowhere = undo.enter_context(open(os.devnull, "wb"))  # noqa: PTH123
        for descriptor, stream in ((1, sys.stdout), (2, sys.stderr)):
            with contextlib.suppress(OSError, AttributeError):  # a program without a console has neither
                stream.flush()
                undo.callback(os.close, saved := os.dup(descriptor))
                undo.callback(os.dup2, saved, descriptor)
                os.dup2(nowhere.fileno(), descriptor)
        with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
            yield


def cpu_session(graph: Graph, options: Any = None) -> Any:
    options = options or onnxruntime.SessionOptions()
    options.log_severity_level = _FATAL_ONLY
    # Two sessions that take turns would otherwise each spin through the other's run.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return open_session(graph, ON_CPU, usable_cores(), options)


def cause_of(error: BaseException) -> str:
    """The first paragraph of the innermost error, on one line: exporters wrap theirs in pages of advice."""
    while error.__cause__:
        error = error.__cause__
    text = " ".join(str(error).strip().partition("\n\n")[0].split()) or type(error).__name__
    return text if len(text) <= _LONGEST_CAUSE else f"{text[:_LONGEST_CAUSE]}..."
