"""Choosing the graphs that `acugen.session` will load, and the prepared files that ship for them."""

import glob
import posixpath
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import Path

from acugen.bundle.folder import ModelFolder
from acugen.bundle.literals import UNKNOWN
from acugen.bundle.prepared import PreparedGraph
from acugen.bundle.session_calls import SessionCall, find_session_calls
from acugen.bundle.sources import Sources
from acugen.bundle.watch import Activity
from acugen.errors import ModelError
from acugen.inference.onnx_file import FP16_SUFFIX, NOTES_SUFFIX
from acugen.serve.settings import Settings


@dataclass(frozen=True)
class _Wish:
    name: str
    batch: bool
    fp16: bool
    is_certain: bool
    location: str


class SessionGraphs:
    def __init__(self, folder: ModelFolder, activity: Activity, sources: Sources, tuned: Settings) -> None:
        self._tuned = tuned
        self._folder = folder
        self._activity = activity
        self._calls = [(name, call) for name, tree in sources.trees.items() for call in find_session_calls(tree, name)]

    def __bool__(self) -> bool:
        return bool(self._calls or self._activity.requests)

    def named_outright(self) -> Iterator[tuple[str, str]]:
        """The files that a call spells out in full, whatever their suffix, each with the call's location."""
        for source, call in self._calls:
            for name in self._readings(source, call):
                if UNKNOWN not in name and (self._folder.path / name).is_file():
                    yield name, self._location(source, call)
                    break

    def prepare(self, shipped: Collection[str], warnings: list[str]) -> dict[str, Path]:
        """The files to ship in place of these graphs, and beside them."""
        wishes = [self._as_tuned(wish) for wish in (*self._observed(), *self._read(shipped))]
        files: dict[str, Path] = {}
        for name in sorted({wish.name for wish in wishes}.intersection(shipped)):
            files |= self._prepare(name, [wish for wish in wishes if wish.name == name], warnings)
        return files

    def _prepare(self, name: str, wishes: list[_Wish], warnings: list[str]) -> dict[str, Path]:
        graph = PreparedGraph(self._folder.path / name)
        files, hazard = {name: graph.lossless()}, None
        for wish in wishes:
            try:
                if wish.fp16:
                    files[name + FP16_SUFFIX] = graph.fp16()
                if wish.batch and (hazard := graph.batch_hazard()) and wish.is_certain:
                    from acugen.inference.batch_safety import batch_refusal

                    raise batch_refusal(name, hazard)
            except ModelError as error:
                if wish.is_certain:
                    raise ModelError(error.problem, error.remedy, wish.location) from None
                warnings.append(f"{wish.location}: {error.problem}")
        if any(wish.batch or wish.fp16 for wish in wishes):
            files[name + NOTES_SUFFIX] = graph.notes(hazard, has_fp16=name + FP16_SUFFIX in files)
        return files

    def _as_tuned(self, wish: _Wish) -> _Wish:
        batch, precision = self._tuned.batch, self._tuned.precision
        return replace(
            wish,
            batch=wish.batch if batch is None else batch > 0,
            fp16=wish.fp16 if precision == "auto" else precision == "fp16",
        )

    def _observed(self) -> Iterator[_Wish]:
        for request in self._activity.requests:
            if name := self._folder.name_of(request.path):
                location = self._activity.read.get(self._folder.path / name) or str(request.path)
                yield _Wish(name, bool(request.batch), request.fp16, True, location)

    def _read(self, shipped: Collection[str]) -> Iterator[_Wish]:
        for source, call in self._calls:
            for reading in self._readings(source, call):
                pattern = UNKNOWN.join(map(glob.escape, reading.split(UNKNOWN)))
                if names := [name for name in shipped if fnmatchcase(name, pattern)]:
                    location = self._location(source, call)
                    yield from (_Wish(name, call.batch, call.fp16, call.is_literal, location) for name in names)
                    break

    def _readings(self, source: str, call: SessionCall) -> Iterator[str]:
        """From the calling file, from the model's folder (as paths made from `__file__` are), or from anywhere."""
        beside_caller = posixpath.join(posixpath.dirname(source), call.path)
        paths = (beside_caller, call.path, call.path.removeprefix(f"{UNKNOWN}/"))
        return filter(None, map(self._folder.name_of, paths))

    def _location(self, source: str, call: SessionCall) -> str:
        return f"{self._folder.path / source}:{call.line}"
