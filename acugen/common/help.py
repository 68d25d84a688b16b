"""The look of `--help`, whichever library reads the command line. It is plain text, so nothing is taken for markup."""

import re
import shutil
import textwrap
from collections.abc import Iterable, Iterator
from typing import NamedTuple

OTHER_OPTIONS = "Other options"
_NARROWEST, _WIDEST = 50, 100
_TERM_WIDTH = 24  # a longer term gets a line of its own
_GLUE = "\N{NO-BREAK SPACE}"


class HelpEntry(NamedTuple):
    """A command, an argument or an option."""

    section: str
    term: str
    text: str
    default: str = ""


def help_page(usage: str, description: str, entries: Iterable[HelpEntry]) -> str:
    """Sections come in the order of their first entries. Blank lines part the description's paragraphs."""
    width = min(max(shutil.get_terminal_size().columns, _NARROWEST), _WIDEST) - 1
    entries = list(entries)
    column = max(len(entry.term) for entry in entries if len(entry.term) <= _TERM_WIDTH) + 4
    sections: dict[str, list[str]] = {}
    for entry in entries:
        sections.setdefault(entry.section, [f"{entry.section}:"]).extend(_lines(entry, column, width))
    paragraphs = [_wrap(" ".join(paragraph.split()), width) for paragraph in description.split("\n\n")]
    return "\n\n".join(map("\n".join, [[usage], *paragraphs, *sections.values()]))


def help_option(flags: str) -> HelpEntry:
    return HelpEntry(OTHER_OPTIONS, flags, "Show this help, and exit.")


def _lines(entry: HelpEntry, column: int, width: int) -> Iterator[str]:
    text = f"{entry.text} Default:{_GLUE}{entry.default}." if entry.default else entry.text
    margin = f"  {entry.term}"
    if len(entry.term) > _TERM_WIDTH:
        yield margin
        margin = ""
    for line in _wrap(text, width - column) or [""]:
        yield (margin.ljust(column) + line).rstrip()
        margin = ""


def _wrap(text: str, width: int) -> list[str]:
    """Flags and paths stay whole, as do commands in backticks, so that they can be copied."""
    glued = re.sub("`[^`]*`", lambda command: command[0].replace(" ", _GLUE), text)
    lines = textwrap.wrap(glued, width, break_long_words=False, break_on_hyphens=False)
    return [line.replace(_GLUE, " ") for line in lines]
