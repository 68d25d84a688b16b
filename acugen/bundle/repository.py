"""Finding out what a model repository needs. Nothing in one is code, so nothing is run."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from packaging.requirements import Requirement

from acugen.bundle.files import FileSet, ModelFolder
from acugen.bundle.observe import Activity
from acugen.bundle.onnx_versions import check_versions
from acugen.bundle.requirements import Declared, RequirementSet, find_declared
from acugen.bundle.sources import Import
from acugen.errors import ModelError
from acugen.triton import config, layout

_SERVED = ("onnxruntime", "pytorch")


@dataclass(frozen=True)
class RepositoryBundle:
    name: str
    lock_owner: Path | None
    """The path that its lock is named after. The runtime alone has no folder to keep one in."""
    versions: dict[str, list[int]]
    files: dict[str, Path]
    requirements: tuple[str, ...]
    warnings: tuple[str, ...] = ()


def runtime_only() -> RepositoryBundle:
    return RepositoryBundle("acugen-runtime", None, {}, {}, _with_runtime(RequirementSet([], {}, [])))


def survey_repository(path: Path) -> RepositoryBundle:
    """Takes the versions that each model's policy serves. A broken config or graph is refused at once."""
    if not layout.is_repository(path):
        remedy = "Give a Python file, an ONNX model, or a folder laid out as <model>/1/model.onnx."
        raise ModelError("this folder is not a model repository", remedy, str(path))
    try:
        return _RepositorySurvey(path.resolve()).bundle()
    except OSError as error:
        problem = f"this cannot be read: {error.strerror or error}"
        raise ModelError(problem, "Check the path and its permissions.", str(error.filename or path)) from error


class _RepositorySurvey:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._lock_owner = path / "repository"
        self._files = FileSet(ModelFolder(self._lock_owner), Activity())
        self._backends: dict[Path, str] = {}
        self._warnings: list[str] = []

    def bundle(self) -> RepositoryBundle:
        versions = {model.name: list(self._add_versions(model)) for model in layout.list_models(self._path)}
        graphs = self._files.add_external_data(file for file, kind in self._backends.items() if kind == "onnxruntime")
        requirements = self._requirements()
        for name, graph in graphs.items():
            check_versions(name, graph, requirements, self._files.chosen[name], self._warnings)
        warnings = (*self._warnings, *self._files.omissions())
        name = self._path.name or "models"
        return RepositoryBundle(name, self._lock_owner, versions, self._files.real_paths(), requirements, warnings)

    def _add_versions(self, model: layout.ModelDirectory) -> Iterator[int]:
        settings = config.read_config(model.config)
        self._add(model.side_files(), model)
        if not (versions := config.chosen_versions(settings, model.versions)):
            self._warnings.append(f"{model.path}: it has no version to serve, so it will show as UNAVAILABLE")
        for version in versions:
            self._add(model.version_files(version), model)
            file = config.model_file(model, version, settings)
            backend = config.backend_named(settings) or (file and layout.backend_of(file))
            if file and backend and backend in _SERVED:
                self._backends[file] = backend
            else:
                where = model.path / str(version)
                self._warnings.append(f"{where}: with no ONNX or TorchScript model, it will show as UNAVAILABLE")
            yield version

    def _add(self, files: list[Path], model: layout.ModelDirectory) -> None:
        self._files.add([file.relative_to(self._path).as_posix() for file in files], str(model.path))

    def _requirements(self) -> tuple[str, ...]:
        declared = find_declared(None, [], self._path, self._warnings)
        if "pytorch" in self._backends.values() and all(each.name != "torch" for each in declared):
            declared.append(Declared(Requirement("torch"), str(self._path)))  # unlike an import, it may be absent here
        return _with_runtime(RequirementSet(declared, {}, self._warnings))


def _with_runtime(requirements: RequirementSet) -> tuple[str, ...]:
    for name in ("numpy", "onnxruntime"):
        requirements.add_import(Import(name, ""))
    requirements.add_server()
    return requirements.lines()
