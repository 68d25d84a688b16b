"""What one request may make us allocate, beyond the size of its body."""

from contextvars import ContextVar
from dataclasses import dataclass


@dataclass(frozen=True)
class Limits:
    pixels: int = 256_000_000  # in all its pictures together
    depth: int = 64  # of a record inside itself


class Budget:
    """What the request being decoded has used of its limits."""

    __slots__ = ("depth", "empty_rows", "limits", "pixels")

    def __init__(self, limits: Limits) -> None:
        self.limits = limits
        self.pixels = self.depth = self.empty_rows = 0


# Set by whoever decodes a request. A client trusts its server, and sets none.
budget: ContextVar[Budget | None] = ContextVar("budget", default=None)
