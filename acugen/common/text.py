"""Reads text as people save it."""

import codecs
from pathlib import Path

from acugen.common.kinds import refuse_lfs_pointer
from acugen.errors import ModelError

# UTF-32's mark begins with UTF-16's, so it comes first.
_MARKED_ENCODINGS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}


def decode_text(content: bytes, errors: str = "strict") -> str:
    """UTF-8, unless a byte order mark says otherwise, as in what PowerShell writes."""
    encoding = next((name for mark, name in _MARKED_ENCODINGS.items() if content.startswith(mark)), "utf-8-sig")
    return content.decode(encoding, errors)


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
