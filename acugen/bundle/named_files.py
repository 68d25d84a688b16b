"""Choosing among the files that source code names: weights go in, and the rest is reported."""

import glob
import posixpath
from dataclasses import replace
from pathlib import Path, PureWindowsPath

from acugen.bundle.files import Files
from acugen.bundle.folder import ModelFolder, is_file, is_folder, is_inside, is_part_of_platform
from acugen.bundle.literals import UNKNOWN, Mention, Use, fetches_files, find_mentions
from acugen.bundle.sources import Sources
from acugen.common import kinds
from acugen.errors import ModelError


class NamedFiles:
    def __init__(self, folder: ModelFolder, sources: Sources, files: Files, warnings: list[str]) -> None:
        self._folder = folder
        self._files = files
        self._warnings = warnings
        self._mentions = [each for name, tree in sources.trees.items() for each in find_mentions(tree, name)]
        self._fetches = any(map(fetches_files, sources.trees.values()))

    def choose(self) -> None:
        for mention in self._mentions:
            location = f"{self._folder.path / mention.source}:{mention.line}"
            if mention.use is Use.WRITTEN:
                continue
            if mention.path.endswith(f"/{UNKNOWN}"):
                self._add_from_known_folder(mention, location)
            elif UNKNOWN in mention.path:
                self._add_partly_known(mention, location)
            elif path := next(filter(self._exists, _readings(mention.path, mention.source)), None):
                self._add_existing(replace(mention, path=path), location)
            elif _is_loaded_weights(mention) and not self._may_be_made(mention):
                self._report_missing(mention, location)

    def _exists(self, path: str) -> bool:
        return is_file(self._folder.path / path) or is_folder(self._folder.path / path)

    def _add_existing(self, mention: Mention, location: str) -> None:
        path = self._folder.path / mention.path
        name = self._folder.name_of(mention.path)
        if name is None:
            if (kinds.is_weights(mention.path) or mention.use is Use.READ) and not is_part_of_platform(path):
                self._files.note_outside(Path(mention.path), location)
        elif name == "." or self._folder.is_clutter(name):
            return
        elif is_folder(path):
            self._add_folder(name, mention, location)
        elif _is_wanted(mention):
            self._files.add([name], location)
            if Path(mention.path).is_absolute() or "\\" in mention.path:
                self._warnings.append(f"{location}: an image has no {mention.path}. Write it as {name!r}.")
        else:
            self._files.note_left_out(name, location)

    def _add_folder(self, name: str, mention: Mention, location: str) -> None:
        if mention.use is not Use.READ and any(other.path.startswith(f"{mention.path}/") for other in self._mentions):
            return  # Only a step on the way to the files that are wanted.
        if kinds.is_model_folder(self._folder.path / name):
            self._files.add(self._folder.walk(name), location)
        elif mention.use is not Use.NAMED:
            self._note_if_unused(name, location)

    def _add_from_known_folder(self, mention: Mention, location: str) -> None:
        """For `Path("nets") / name`, take the weights in there whose names the source spells out elsewhere."""
        folder = self._folder.name_of(posixpath.dirname(mention.path))
        if not folder or folder == "." or not is_folder(self._folder.path / folder):
            return
        names = (posixpath.join(folder, each.path) for each in self._mentions if kinds.is_weights(each.path))
        self._files.add((name for name in names if is_inside(name) and is_file(self._folder.path / name)), location)
        if mention.use is not Use.NAMED:
            self._note_if_unused(folder, location)

    def _note_if_unused(self, folder: str, location: str) -> None:
        if not any(name.startswith(f"{folder}/") for name in self._files.chosen):
            self._files.note_left_out(folder, location)

    def _add_partly_known(self, mention: Mention, location: str) -> None:
        """Take what `f"models/{size}.onnx"` or `some_folder / "net.onnx"` may mean."""
        tail = mention.path.removeprefix(f"{UNKNOWN}/")
        # "*.json" is too vague to ship by, and so is "*.onnx" unless it is loaded.
        if not _is_wanted(mention) or (tail.startswith(UNKNOWN) and not _is_loaded_weights(mention)):
            return
        guesses = filter(is_inside, (*_readings(tail, mention.source), mention.path))
        patterns = (UNKNOWN.join(map(glob.escape, guess.split(UNKNOWN))) for guess in guesses)
        matches = next(filter(None, map(self._folder.glob, patterns)), [])
        # If the load has shown which of them are meant, there is no need to guess.
        if not any(map(self._files.was_read, matches)):
            self._files.add(matches, location)

    def _may_be_made(self, wanted: Mention) -> bool:
        """Whether the code hands this file's name to anything that could download it, write it or look for it."""
        handed = (each.path for each in self._mentions if each.use in (Use.WRITTEN, Use.PASSED))
        return posixpath.basename(wanted.path) in map(posixpath.basename, handed)

    def _report_missing(self, mention: Mention, location: str) -> None:
        problem = f"the weights file {mention.path} does not exist"
        # An absolute path may be that of a volume which only the container has.
        if mention.conditional or self._fetches or PureWindowsPath(mention.path).anchor:
            self._warnings.append(f"{location}: {problem}. The service must fetch it, be given it or do without it.")
        else:
            raise ModelError(problem, f"Put it in {self._folder.path}, or correct the path.", location)


def _readings(path: str, source: str) -> tuple[str, str]:
    """A path may be meant from the working directory, or from the module that names it."""
    return path, posixpath.join(posixpath.dirname(source), path)


def _is_wanted(mention: Mention) -> bool:
    return kinds.is_weights(mention.path) or (mention.use is Use.READ and kinds.is_companion(mention.path))


def _is_loaded_weights(mention: Mention) -> bool:
    return mention.use is Use.READ and kinds.is_weights(mention.path)
