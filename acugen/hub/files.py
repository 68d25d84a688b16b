"""Files that survive a crash whole, or not at all."""

import contextlib
import os
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

CHUNK = 2**20
_PARTIAL = ".partial"


@contextlib.contextmanager
def durably(path: Path) -> Iterator[BinaryIO]:
    """Opens a file that is on the disk under `path` when the block ends, unless it raises."""
    partial = path.with_name(uuid.uuid4().hex + _PARTIAL)
    try:
        with partial.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)


def chunks_of(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        while chunk := file.read(CHUNK):
            yield chunk
