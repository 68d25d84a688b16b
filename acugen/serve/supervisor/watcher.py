"""Notices edits beside the model, for --reload."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

from acugen.common.kinds import FOREIGN_MARKERS, is_code_or_weights

_CODE = (".py", ".acugen.lock")
_DEEPEST = 4


class FileWatcher:
    def __init__(self, model: Path) -> None:
        self.model = model
        self.seen = self._look()

    def has_changed(self, is_loading: bool) -> bool:
        """A model may write its weights as it loads, which is no reason to load it again."""
        before, self.seen = self.seen, self._look()
        changed = {path for path, _ in before.items() ^ self.seen.items()}
        return any(map(self._is_code, changed)) if is_loading else bool(changed)

    def _is_code(self, path: str) -> bool:
        return path.lower().endswith(_CODE) or path == str(self.model)

    def _look(self) -> dict[str, tuple[int, int]]:
        states = {}
        for path in _files(self.model.parent, 0):
            if self._is_code(path) or is_code_or_weights(path):
                with contextlib.suppress(OSError):  # an editor may be replacing it
                    status = Path(path).stat()
                    states[path] = status.st_mtime_ns, status.st_size
        return states


def _files(folder: str | Path, depth: int) -> Iterator[str]:
    try:
        entries = list(os.scandir(folder))
    except OSError:
        return
    if depth and any(entry.name in FOREIGN_MARKERS for entry in entries):
        return
    for entry in entries:
        if not entry.is_dir():
            yield entry.path
        elif depth < _DEEPEST and not entry.name.startswith((".", "__", "node_modules")):
            yield from _files(entry.path, depth + 1)
