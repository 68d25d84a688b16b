"""How long work tells whoever waits for it what is going on."""

import contextlib
import sys
from collections.abc import Callable, Iterator


class Progress:
    """Prints plain lines. The command line has a subclass that draws on a terminal."""

    @contextlib.contextmanager
    def step(self, doing: str) -> Iterator[None]:
        """Surrounds a piece of work that is long enough to notice."""
        self.say(doing)
        yield

    @contextlib.contextmanager
    def transfer(self, doing: str, size: int) -> Iterator[Callable[[int], object]]:
        """Surrounds the sending of that many bytes. Yields a function to call with the size of each piece sent."""
        yield lambda sent: None

    def say(self, message: str) -> None:
        """Reports what was found or done."""
        print(message, flush=True)

    def conclude(self, message: str) -> None:
        """Reports the outcome of the whole work."""
        self.say(f"\n{message}")

    def suggest(self, command: str) -> None:
        """Shows a command that the user may copy."""
        self.say(f"  {command}")

    def warn(self, message: str) -> None:
        """Reports something that the user did not ask for, and should know."""
        print(f"warning: {message}", file=sys.stderr, flush=True)


def megabytes(size: int) -> str:
    return f"{size / 1e6:.1f} MB"
