"""What `acugen inspect` tells of a model repository."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from acugen.errors import ModelError
from acugen.graph.describing import Description, describe
from acugen.graph.files import require_file
from acugen.triton.config import backend_named, chosen_versions, model_file, read_config
from acugen.triton.layout import ModelDirectory, backend_of, is_repository, list_models


@dataclass
class Version:
    version: int
    served: bool
    backend: str = ""
    file: str | None = None
    graph: Description | None = None
    """For an ONNX version that is served."""


@dataclass
class ModelSummary:
    name: str
    max_batch_size: int = 0
    dynamic_batching: bool = False
    versions: list[Version] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)


def describe_repository(path: Path) -> list[ModelSummary]:
    """`path` may also be one model's folder."""
    alone = ModelDirectory(path.resolve())
    if not (is_repository(path) or alone.config or alone.versions):
        remedy = "One has the likes of NAME/1/model.onnx. For a Hugging Face folder, run `acugen export` first."
        raise ModelError("this folder is not a model repository", remedy, str(path))
    return [_summary(model) for model in (list_models(path) if is_repository(path) else [alone])]


def _summary(model: ModelDirectory) -> ModelSummary:
    try:
        config = read_config(model.config)
    except ModelError as error:
        return ModelSummary(model.name, problems=[str(error)])
    summary = ModelSummary(model.name, config.max_batch_size, config.HasField("dynamic_batching"))
    if not (served := chosen_versions(config, model.versions)):
        summary.problems.append(f"{model.path}: it has no numbered folder that its version_policy serves")
    for number in model.versions:
        summary.versions.append(version := Version(number, number in served))
        try:
            _look_into(model, config, version)
        except ModelError as error:
            summary.problems.append(str(error))
        summary.problems += version.graph.problems if version.graph else []
    return summary


def _look_into(model: ModelDirectory, config: Any, version: Version) -> None:
    if file := model_file(model, version.version, config):
        version.file, version.backend = str(file), backend_of(file) or backend_named(config)
    if not version.served:
        return
    if not file:
        raise ModelError("this version has no model file", "Add model.onnx.", str(model.path / str(version.version)))
    if version.backend == "onnxruntime":
        version.graph = describe(file)
    elif not file.is_dir():
        require_file(file)
