"""The hub's child processes: what they print goes to its log, and a failure of theirs is a ModelFailure."""

import contextlib
import os
from collections.abc import Callable, Iterator, Mapping

from acugen.hub.errors import ModelFailure
from acugen.serve.events import Event
from acugen.serve.logs import log
from acugen.serve.process import ChildProcess, Command, ServerProcess


def run(label: str, command: Command, problem: str, variables: Mapping[str, str] | None = None) -> None:
    with _starting(label, command) as on_line:
        program = ChildProcess(command, {**os.environ, **(variables or {})}, on_line)
    if program.wait():
        raise ModelFailure(problem, program.output())


def start_server(
    label: str, command: Command, environment: Mapping[str, str], event_in: Callable[[str], Event | None] | None
) -> ServerProcess:
    with _starting(label, command) as on_line:
        return ServerProcess(command, environment, on_line, event_in)


@contextlib.contextmanager
def _starting(label: str, command: Command) -> Iterator[Callable[[str], None]]:
    """Yields what logs a line of the program's."""
    try:
        yield lambda line: log.info("%s | %s", label, line.rstrip())
    except OSError as error:
        raise ModelFailure(f"{label}: {command[0]} cannot be run: {error.strerror}") from None
