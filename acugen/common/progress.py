"""How long work tells whoever waits for it what is going on."""

from contextlib import AbstractContextManager
from typing import Protocol


class Progress(Protocol):
    def step(self, doing: str) -> AbstractContextManager[None]:
        """Surrounds a piece of work that is long enough to notice."""

    def say(self, message: str) -> None:
        """Reports what was found or done."""

    def warn(self, message: str) -> None:
        """Reports something that the user did not ask for, and should know."""


def megabytes(size: int) -> str:
    return f"{size / 1e6:.1f} MB"
