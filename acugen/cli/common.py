"""What the commands share: their options, and how they speak."""

import contextlib
import functools
import shlex
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from rich.console import Console

ModelArgument = Annotated[Path, typer.Argument(metavar="MODEL", help="A Python file, or an ONNX model.")]
SERVED_HELP = "A Python file, an ONNX model, or a Triton model repository."
ServedArgument = Annotated[Path, typer.Argument(metavar="MODEL", help=SERVED_HELP)]
OutOption = Annotated[
    Path | None, typer.Option(metavar="DIR", help="Where the service goes.", show_default="generated/<name>")
]
PackageOption = Annotated[
    str | None, typer.Option(help='The protobuf package; "" for none.', show_default="the model's name")
]


@functools.cache
def console() -> "Console":
    from rich.console import Console

    # Names and paths are text, not markup; lines are not wrapped, so that commands can be copied.
    return Console(markup=False, emoji=False, highlight=False, soft_wrap=True)


def say(line: str, style: str = "") -> None:
    console().print(line, style=style)


def for_shell(*command: object) -> str:
    words = [str(word) for word in command]
    return subprocess.list2cmdline(words) if sys.platform == "win32" else shlex.join(words)


def refuse_options(when: str, **options: object) -> None:
    for name, value in options.items():
        if value:
            raise typer.BadParameter(f"--{name.replace('_', '-')} has no meaning {when}.")


def warn(message: str) -> None:
    typer.secho(f"warning: {message}", fg="yellow", err=True)


def unwind_on_sigterm() -> None:
    """As on Ctrl-C, so that what is half made is removed."""
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))


class ConsoleProgress:
    """A spinner for each step, which gives way to the time that the step took."""

    @contextlib.contextmanager
    def step(self, doing: str) -> Iterator[None]:
        from rich.text import Text

        started = time.monotonic()
        with console().status(Text(doing)):
            yield
        say(f"{doing} ({time.monotonic() - started:.1f} s)")

    def say(self, message: str) -> None:
        say(message)

    def warn(self, message: str) -> None:
        warn(message)
