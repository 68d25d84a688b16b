"""Where an export goes: a file with its companions beside it, or a new version in a model repository."""

import codecs
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from acugen.errors import BuildError
from acugen.graph.export.conversion import Exported
from acugen.graph.export.triton_config import LABELS, config_for, misfit
from acugen.graph.files import scratch_beside, staged
from acugen.graph.quiet import cpu_session
from acugen.inference.batch_safety import batch_hazard
from acugen.inference.prepare import Graph
from acugen.triton.config import chosen_versions, config_text, read_config
from acugen.triton.layout import CONFIG, ModelDirectory

_MODEL_NAME = re.compile(r"\w[\w.+-]{0,127}")


@dataclass(frozen=True)
class Written:
    exported: Exported
    files: list[Path]
    """The graph comes first."""
    warnings: list[str] = field(default_factory=list)


def to_file(path: Path, write: Callable[[Path], Exported], companions: Mapping[str, bytes]) -> Written:
    _refuse_to_replace(path.parent, companions)
    with staged(path) as draft:
        exported = write(draft)
        _write_all(draft.parent, companions)
        names = _names_in(draft)
    return Written(exported, [path.with_name(name) for name in names])


def to_repository(
    repository: Path, name: str, write: Callable[[Path], Exported], companions: Mapping[str, bytes]
) -> Written:
    """A config that is there already is the user's, and all versions share it: the graph must fit it as it is."""
    if not _MODEL_NAME.fullmatch(name):
        raise BuildError(f"a model cannot be called {name!r}", "Give a --name of letters, digits and any of `._+-`.")
    model = ModelDirectory(repository / name)
    kept = read_config(model.config) if model.config else None
    shared = {key: content for key, content in companions.items() if key == LABELS}
    _refuse_to_replace(model.path, shared)
    with scratch_beside(model.path / CONFIG) as scratch:
        draft = scratch / "version" / Path((kept and kept.default_model_filename) or "model.onnx").name
        draft.parent.mkdir()
        exported = write(draft)
        _write_all(draft.parent, {key: content for key, content in companions.items() if key not in shared})
        hazard = batch_hazard(draft, cpu_session(Graph(draft)))
        if kept is None:
            labels = shared.get(LABELS, b"").count(b"\n")
            shared[CONFIG] = config_text(config_for(name, exported, labels, can_batch=not hazard)).encode()
        elif problem := misfit(kept, exported, hazard):
            remedy = "Nothing was written. Export it under another --name, or change or delete that file."
            raise BuildError(f"the new version does not fit this config: {problem}", remedy, str(model.config))
        names = _names_in(draft)
        _write_all(scratch, shared)
        model.path.mkdir(parents=True, exist_ok=True)
        for key in shared:
            (scratch / key).replace(model.path / key)
        version = _add_version(model, draft.parent)
    files = [*(model.path / str(version) / each for each in names), *(model.path / key for key in shared)]
    return Written(exported, files, _warnings(model, version, kept, hazard))


def _add_version(model: ModelDirectory, folder: Path) -> int:
    """By one rename, so that a server never sees half of it. Another export may take a number first."""
    version = max(model.versions, default=0) + 1
    while True:
        try:
            folder.rename(model.path / str(version))
        except OSError:
            if not (model.path / str(version)).exists():
                raise
            version += 1
        else:
            return version


def _warnings(model: ModelDirectory, version: int, kept: Any, hazard: str) -> list[str]:
    if kept is None:
        return [f"the config has no batching, since {hazard}"] if hazard else []
    is_served = version in chosen_versions(kept, model.versions)
    return [] if is_served else [f"the version_policy in {model.config} leaves out version {version}"]


def _refuse_to_replace(folder: Path, files: Mapping[str, bytes]) -> None:
    for name, content in files.items():
        path = folder / name
        if path.is_dir() or (path.exists() and _lines(path.read_bytes()) != _lines(content)):
            remedy = "Nothing was written. Delete it, or give this model a folder of its own."
            raise BuildError("the model has another file of this name, so this one would be lost", remedy, str(path))


def _lines(content: bytes) -> list[bytes]:
    """Git and editors change line ends, and add a BOM."""
    return content.removeprefix(codecs.BOM_UTF8).splitlines()


def _write_all(folder: Path, files: Mapping[str, bytes]) -> None:
    for name, content in files.items():
        (folder / name).write_bytes(content)


def _names_in(draft: Path) -> list[str]:
    return [draft.name, *sorted(file.name for file in draft.parent.iterdir() if file != draft)]
