"""What the commands share: how they speak, and how they refuse options."""

import contextlib
import functools
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from acugen.cli import SERVED_MODEL
from acugen.cli.declare import argument
from acugen.common.progress import Progress
from acugen.errors import UsageError
from acugen.wire.errors import BadInput

if TYPE_CHECKING:
    from rich.console import Console

ServedArgument = Annotated[Path, argument("MODEL", SERVED_MODEL)]


@functools.cache
def console() -> "Console":
    from rich.console import Console

    # Names and paths are text, not markup; lines are not wrapped, so that commands can be copied.
    return Console(markup=False, emoji=False, highlight=False, soft_wrap=True)


def say(line: str, style: str = "") -> None:
    console().print(line, style=style)


def warn(message: str) -> None:
    typer.secho(f"warning: {message}", fg="yellow", err=True)


@contextlib.contextmanager
def reading_options() -> Iterator[None]:
    """For options that `acugen.Hub` takes too, whose callers are promised a BadInput."""
    try:
        yield
    except BadInput as error:
        raise UsageError(str(error)) from None


def refuse_options(when: str, **options: object) -> None:
    for name, value in options.items():
        if value:
            raise UsageError(f"--{name.replace('_', '-')} has no meaning {when}")


class ConsoleProgress(Progress):
    """A spinner for each step, which gives way to the time that the step took."""

    @contextlib.contextmanager
    def step(self, doing: str) -> Iterator[None]:
        from rich.text import Text

        started = time.monotonic()
        with console().status(Text(doing)):
            yield
        say(f"{doing} ({time.monotonic() - started:.1f} s)")

    @contextlib.contextmanager
    def transfer(self, doing: str, size: int) -> Iterator[Callable[[int], object]]:
        from rich import progress

        columns = (
            progress.BarColumn(),
            progress.DownloadColumn(),
            progress.TransferSpeedColumn(),
            progress.TimeRemainingColumn(),
        )
        with progress.Progress(
            doing, *columns, console=console(), transient=True, disable=not console().is_terminal
        ) as bar:
            task = bar.add_task("", total=size)
            yield lambda sent: bar.advance(task, sent)

    def say(self, message: str) -> None:
        say(message)

    def conclude(self, message: str) -> None:
        say(f"\n{message}", "bold")

    def suggest(self, command: str) -> None:
        say(f"  {command}", "cyan")

    def warn(self, message: str) -> None:
        warn(message)
