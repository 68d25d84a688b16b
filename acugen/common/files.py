"""Finds a model file and tells its kind, and reads text as people save it."""

import codecs
import os
from pathlib import Path

from acugen.errors import ModelError

_LFS_POINTER = b"version https://git-lfs"


def locate(path: str | os.PathLike[str]) -> Path:
    """The model file's absolute path. A link to the file is not followed: its neighbours are beside the link."""
    given = Path(path)
    if not given.is_file():
        problem = "this is a folder" if given.is_dir() else "there is no such file"
        raise ModelError(problem, "Give the path of a Python file or an ONNX model.", str(given))
    return given.parent.resolve() / given.name


def is_onnx(path: Path) -> bool:
    """Every ONNX writer starts with the IR version, field 1; no text starts with that byte."""
    return refuse_lfs_pointer(path).startswith(b"\x08")


def refuse_lfs_pointer(path: Path) -> bytes:
    """Returns the file's first bytes."""
    with path.open("rb") as file:
        start = file.read(len(_LFS_POINTER))
    if start == _LFS_POINTER:
        raise ModelError("this is a Git LFS pointer, not the file itself", "Run `git lfs pull`.", str(path))
    return start


def read_text(path: Path, most: int = 2**28) -> str:
    """With `\\n` for every line break. What is not Unicode is taken as an older Windows editor's."""
    try:
        refuse_lfs_pointer(path)
        if path.stat().st_size > most:
            raise ModelError(f"such a file is at most {most >> 20} MiB", "Check that it is the right one.", str(path))
        content = path.read_bytes()
    except OSError as error:
        raise ModelError(f"it cannot be read: {error.strerror}", "Check the file.", str(path)) from None
    try:
        text = decode_text(content)
    except UnicodeError:
        text = content.decode("cp1252", errors="replace")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def decode_text(content: bytes) -> str:
    """UTF-8 with or without a BOM, or UTF-16 as PowerShell writes it."""
    is_utf16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return content.decode("utf-16" if is_utf16 else "utf-8-sig")
