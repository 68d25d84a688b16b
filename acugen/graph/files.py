"""Checks the files that export, inspect and optimize read, and writes theirs whole or not at all."""

import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path

from acugen.common.kinds import refuse_lfs_pointer
from acugen.errors import BuildError, ModelError


def require_file(path: Path) -> None:
    """Refuses what is missing, empty or only stands for the file."""
    try:
        if path.is_dir():
            raise ModelError("this is a folder, not a file", "Give the file itself.", str(path))
        refuse_lfs_pointer(path)
        if not path.stat().st_size:
            raise ModelError("this file is empty", "Save or fetch it again.", str(path))
    except FileNotFoundError:
        raise ModelError("there is no such file", "Correct the path.", str(path)) from None
    except OSError as error:
        raise ModelError(f"this cannot be read: {error.strerror}", "Check its permissions.", str(path)) from None


@contextlib.contextmanager
def staged(path: Path) -> Iterator[Path]:
    """Where to write `path`, and beside it what goes with it. All move into place if the block ends well."""
    if path.is_dir():
        raise BuildError("this is a folder", f"Name the file, such as {path / 'model.onnx'}.", str(path))
    with scratch_beside(path) as scratch:
        yield scratch / path.name
        for file in sorted(scratch.iterdir(), key=lambda file: file.name == path.name):
            path.parent.mkdir(parents=True, exist_ok=True)
            file.replace(path.parent / file.name)


@contextlib.contextmanager
def scratch_beside(path: Path) -> Iterator[Path]:
    """A folder from which a rename reaches `path`. Making it first finds a read-only place before any slow work."""
    try:
        nearest = next(folder for folder in path.absolute().parents if folder.exists())
        with tempfile.TemporaryDirectory(prefix=".acugen-", dir=nearest) as scratch:
            yield Path(scratch)
    except OSError as error:
        problem = f"this cannot be written: {error.strerror or error}"
        raise BuildError(problem, "Check permissions and free space, or write elsewhere.", str(path)) from None
