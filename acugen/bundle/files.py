"""The files that go into a service, and what is amiss with them."""

import posixpath
from collections.abc import Iterable
from pathlib import Path

from acugen.bundle.folder import ModelFolder, is_file, is_folder, is_inside, is_part_of_platform
from acugen.bundle.watch import Activity
from acugen.common import kinds
from acugen.errors import ModelError
from acugen.inference.onnx_file import OnnxFile, read_onnx


class Files:
    """`chosen` holds each file's name, and the place in the code that asked for it."""

    def __init__(self, folder: ModelFolder, activity: Activity) -> None:
        self._folder = folder
        self._activity = activity
        self._model = str(folder.path / folder.model_name)
        self._written = {name for path in activity.written if (name := folder.name_of(path))}
        self._left_out: dict[str, str] = {}
        self._outside: dict[Path, str] = {}
        self.chosen: dict[str, str] = {}

    def real_paths(self) -> dict[str, Path]:
        return {name: (self._folder.path / name).resolve() for name in sorted(self.chosen)}

    def was_read(self, name: str) -> bool:
        return self._folder.path / name in self._activity.read

    def add(self, names: Iterable[str], location: str = "") -> None:
        """Add files, except secrets and those that the load wrote."""
        location = location or self._model
        for name in names:
            if name in self.chosen or name in self._written:
                continue
            if kinds.is_secret(name, self._folder.path / name):
                self._left_out[name] = (
                    f"{location}: {name} looks like a secret, so it is left out. "
                    f"Give it to the service when it starts, or ship it with Model(include=[{name!r}])."
                )
            else:
                self.choose(name, location)

    def add_included(self, patterns: Iterable[str]) -> None:
        for pattern in patterns:
            name = self._folder.name_of(pattern)
            if name is None:
                remedy = "Put it, or a link to it, in the model's folder."
                raise ModelError(f"the included path {pattern} is outside the model's folder", remedy, self._model)
            if is_file(self._folder.path / name):
                self.choose(name, self._model)
            elif is_folder(self._folder.path / name):
                self.add(self._folder.walk(name))
            elif matches := self._folder.glob(name):
                self.add(matches)
            else:
                remedy = "Paths in `include` are relative to the model's folder."
                raise ModelError(f"the included path {pattern} matches nothing", remedy, self._model)

    def add_opened(self) -> None:
        """Add what the load read or imported."""
        for path, location in (dict.fromkeys(self._activity.modules, "") | self._activity.read).items():
            if name := self._folder.name_of(path):
                if not self._folder.is_clutter(name) and is_file(path):
                    self.add([name], location)
            elif not is_part_of_platform(path) and is_file(path) and path not in self._activity.written:
                self.note_outside(path, location or self._model)

    def add_external_data(self, also_onnx: Iterable[Path] = ()) -> dict[str, OnnxFile]:
        """Add the side files of each chosen ONNX model. Returns those models."""
        others = set(map(self._folder.name_of, also_onnx))
        names = [name for name in self.chosen if name.lower().endswith(".onnx") or name in others]
        models = {name: self._read_onnx(name) for name in names if not name.lower().endswith(".ort")}
        for name, model in models.items():
            for side_file in sorted(model.external_data):
                self._add_side_file(name, side_file)
        return models

    def note_left_out(self, name: str, location: str) -> None:
        message = f"{name} is named but left out. If the service needs it, add Model(include=[{name!r}])."
        self._left_out.setdefault(name, f"{location}: {message}")

    def note_outside(self, path: Path, location: str) -> None:
        # Code from outside is a matter for the requirements.
        if path.suffix not in (".py", ".pyc"):
            message = f"{path} is outside the model's folder, so it is left out. Put it, or a link to it, in there."
            self._outside.setdefault((self._folder.path / path).resolve(), f"{location}: {message}")

    def omissions(self) -> list[str]:
        shipped = set(self.real_paths().values())
        unshipped_outputs = (name for name in sorted(self._written) if name not in self.chosen)
        return [
            *(message for name, message in self._left_out.items() if name not in self.chosen.keys() | self._written),
            *(message for path, message in self._outside.items() if path not in shipped),
            *(
                f"{self._model}: {name} is written while the model loads, so it is left out. "
                "In an image the model's folder is read-only."
                for name in unshipped_outputs
                if is_file(self._folder.path / name) and not self._folder.is_clutter(name)
            ),
        ]

    def choose(self, name: str, location: str) -> None:
        if kinds.is_lfs_pointer(self._folder.path / name):
            problem = f"{name} is a Git LFS pointer, not the file that it stands for"
            raise ModelError(problem, "Install Git LFS, then run `git lfs pull`.", location)
        self.chosen.setdefault(name, location)

    def _read_onnx(self, name: str) -> OnnxFile:
        try:
            return read_onnx(self._folder.path / name)
        except ValueError as error:
            problem = f"{name} is not a valid ONNX model: {error}"
            raise ModelError(problem, "Download or export it again.", self.chosen[name]) from None

    def _add_side_file(self, model: str, side_file: str) -> None:
        name = posixpath.normpath(posixpath.join(posixpath.dirname(model), side_file))
        if not is_inside(side_file):
            problem = f"{model} keeps weights in {side_file}, outside its own folder"
            raise ModelError(problem, "Save it again with its external data beside it.", self.chosen[model])
        if not is_file(self._folder.path / name):
            problem = f"{model} keeps weights in {name}, which does not exist"
            raise ModelError(problem, "Copy that file from where the model was exported.", self.chosen[model])
        self.choose(name, self.chosen[model])
