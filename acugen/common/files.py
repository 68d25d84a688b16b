"""Writes files whole or not at all, and keeps paths inside their folder."""

import contextlib
import os
import time
from collections.abc import Iterator
from pathlib import Path, PureWindowsPath
from typing import BinaryIO

from acugen.errors import Diagnostic

CHUNK = 2**20
PARTIAL_FILES = "*.partial"
_ABANDONED_AFTER_SECONDS = 24 * 3600


@contextlib.contextmanager
def replacing(path: Path, *, durable: bool = False) -> Iterator[BinaryIO]:
    """Opens a file that takes the place of `path` if the block ends well. A `durable` one is then on the disk."""
    partial = path.with_name(f".acugen-{os.urandom(16).hex()}.partial")
    file = partial.open("xb")
    try:
        with file:
            yield file
            if durable:
                file.flush()
                os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
    if durable:
        _sync_folder(path.parent)


def remove_abandoned_partials(folder: Path) -> None:
    for leftover in abandoned(folder, f".acugen-{PARTIAL_FILES}"):
        leftover.unlink(missing_ok=True)


def abandoned(folder: Path, pattern: str) -> Iterator[Path]:
    """What processes that were killed have left behind. Anything recent may belong to one that is running."""
    for path in folder.glob(pattern):
        with contextlib.suppress(FileNotFoundError):
            if time.time() - path.stat().st_mtime > _ABANDONED_AFTER_SECONDS:
                yield path


def save(path: Path, content: str | bytes) -> None:
    """Writes a file that the user named. A link is followed, and stays a link."""
    try:
        with replacing(path.resolve()) as file:
            file.write(content.encode(errors="backslashreplace") if isinstance(content, str) else content)
    except OSError as error:
        raise Diagnostic(f"it cannot be written: {error.strerror}", "Check permissions and space.", str(path)) from None


def check_writable(path: Path) -> None:
    """For use before a long run, whose results would otherwise be lost."""
    if path.is_dir() or not path.parent.is_dir() or not os.access(path.parent, os.W_OK):
        problem = "this is a folder" if path.is_dir() else "its folder does not exist, or cannot be written to"
        raise Diagnostic(problem, "Choose another place, or change the permissions.", str(path))


def make_folder(path: Path) -> None:
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise Diagnostic(f"the folder cannot be made: {error.strerror}", "Choose another --out.", str(path)) from None
    check_writable(path / "file")


def chunks_of(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        while chunk := file.read(CHUNK):
            yield chunk


def is_inside(relative: str) -> bool:
    """Whether a path stays within the folder that it is joined to."""
    path = PureWindowsPath(relative)  # which takes either slash, so that this holds on any system
    return not path.anchor and ".." not in path.parts and "\0" not in relative


def is_strictly_inside(relative: str) -> bool:
    """And is not the folder itself."""
    return is_inside(relative) and bool(PureWindowsPath(relative).parts)


def _sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
