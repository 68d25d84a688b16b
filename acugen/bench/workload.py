"""The calls that a measurement makes, and what the user said about them."""

import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from acugen.bench.load.calls import Request
from acugen.bench.load.tally import ServerTimes
from acugen.common.files import decode_text
from acugen.errors import Diagnostic
from acugen.inference.placement import Ranges
from acugen.runtime.arguments import BadArgument

MADE_UP = "made-up inputs"
MAX_INPUTS_BYTES = 2**28
_SPACE = re.compile(r"\s*")


@dataclass(frozen=True)
class Choices:
    method: str | None = None
    model: str | None = None  # of the Open Inference Protocol
    pairs: Sequence[str] = ()
    inputs_file: Path | None = None
    shapes: Mapping[str, Ranges] = field(default_factory=dict)
    batch_size: int | None = None


@dataclass(frozen=True)
class Counters:
    """How to ask a server for the time that it has spent so far."""

    request: Request
    read: Callable[[bytes], ServerTimes]


@dataclass(frozen=True)
class Workload:
    """It holds no address, so one serves for any number of servers of the same model."""

    name: str
    protocol: str
    source: str  # of the inputs, for people to read
    requests: tuple[Request, ...]  # sent in turn
    decode: Callable[[bytes], Any]  # an answer, or an item of a stream
    batch_size: int | None = None
    counters: Counters | None = None

    def __str__(self) -> str:
        rows = f", {self.batch_size} rows a call" if self.batch_size else ""
        return f"{self.name} over {self.protocol}, with {self.source}{rows}"


def the_one(kind: str, chosen: str | None, names: Sequence[str]) -> str:
    """The method or model that was chosen, or the only one."""
    if chosen in names or (chosen is None and len(names) == 1):
        return chosen or names[0]
    problem = f"there is no {kind} {chosen!r}" if chosen else f"choose a {kind} with --{kind}"
    raise BadArgument(f"{problem}; the {kind}s are: {', '.join(names) or 'none'}")


def read_inputs(path: Path) -> list[dict[str, Any]]:
    """JSON objects: one, a list of them, or one after another as in JSON Lines."""
    remedy = 'Write a JSON object for each call, such as {"x": 1}: in a list, or one a line.'
    try:
        with path.open("rb") as file:
            content = file.read(MAX_INPUTS_BYTES + 1)
        if len(content) > MAX_INPUTS_BYTES:
            raise Diagnostic("it is over 256 MiB", "Give fewer calls: they are sent in turn, over and over.", str(path))
        calls = [
            call for value in _values(decode_text(content)) for call in (value if type(value) is list else [value])
        ]
    except OSError as error:
        raise Diagnostic(f"it cannot be read: {error.strerror}", "Check --inputs.", str(path)) from None
    except json.JSONDecodeError as error:
        raise Diagnostic(f"this is not JSON: {error.msg}", remedy, f"{path}:{error.lineno}") from None
    except (ValueError, RecursionError):
        raise Diagnostic("this is not JSON in UTF-8 or UTF-16, or is nested too deeply", remedy, str(path)) from None
    if not calls or not all(isinstance(call, dict) for call in calls):
        raise Diagnostic("a call is not an object" if calls else "it holds no calls", remedy, str(path))
    return calls


def _values(text: str) -> Iterator[Any]:
    decoder, end = json.JSONDecoder(parse_constant=str), 0
    while (start := _SPACE.match(text, end).end()) < len(text):  # type: ignore[union-attr]
        value, end = decoder.raw_decode(text, start)
        yield value
