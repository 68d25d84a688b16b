"""One model of a Triton repository as the subject of tuning. Its settings are kept in a config.pbtxt."""

import contextlib
import dataclasses
import itertools
import json
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from acugen.bench import files
from acugen.bench.load.calls import Address, Request
from acugen.bench.load.fleet import Fleet
from acugen.bench.workload import the_one
from acugen.errors import Diagnostic
from acugen.inference.device import CPU, CUDA
from acugen.runtime.arguments import BadArgument
from acugen.triton.config import ModelConfig, config_text, read_config
from acugen.triton.layout import CONFIG, list_models
from acugen.tune.settings import BATCHES, Setting, Space
from acugen.tune.subjects import UNTUNED, Launch

BACKUP = "config.before.pbtxt"


class RepositoryModel:
    """Each trial serves this model alone, from a folder of links, so the repository is never touched."""

    def __init__(self, repository: Path, name: str | None, apply: bool) -> None:
        models = {model.name: model for model in list_models(repository)}
        self.name = the_one("model", name, list(models))
        self._repository, self._folder, self._apply = repository, models[self.name], apply
        self._config_path = self._folder.config or self._folder.path / CONFIG
        self._config = read_config(self._folder.config)
        self._served: dict[str, Any] = {}  # the config, as the server has filled it in
        if apply:
            files.check_writable(self._config_path)

    def earlier(self) -> Setting:
        return Setting()  # whatever an earlier tuning put in the config is the default by now

    def files(self) -> list[Path]:
        folder = self._folder
        return [*folder.side_files(), *(file for version in folder.versions for file in folder.version_files(version))]

    def survey(self, fleet: Fleet, address: Address) -> list[str]:
        self._served = json.loads(fleet.ask(address, [Request(f"/v2/models/{self.name}/config")])[0][0])
        return [CUDA if any(group["kind"] == "KIND_GPU" for group in self._served["instance_group"]) else CPU]

    def narrowed(self, space: Space) -> Space:
        """`max_batch_size` is also the most that a client may send, so it never shrinks, and 0 stays 0."""
        rows = self._served["max_batch_size"] * (not self._config.HasField("sequence_batching"))
        batches = [*(size for size in BATCHES if size > rows > 0), *[rows] * (rows > 1)]
        has_tensorrt = "gpu_instances" in space.values and self._served["backend"] == "onnxruntime"
        changes: dict[str, list[int]] = {"batch": batches} | ({} if has_tensorrt else {"precision": []})
        return dataclasses.replace(space, values={**space.values, **changes})

    @contextlib.contextmanager
    def under(self, setting: Setting) -> Iterator[Launch]:
        with tempfile.TemporaryDirectory(prefix="acugen-tune-") as scratch:
            (folder := Path(scratch, self.name)).mkdir()
            for entry in self._folder.path.iterdir():
                if entry != self._config_path:
                    _link(entry.absolute(), folder / entry.name)
            (folder / CONFIG).write_text(config_text(configured(self._config, setting)), encoding="utf-8")
            try:
                yield Path(scratch), UNTUNED | _for_the_server(setting).texts
            except Diagnostic as error:
                raise type(error)(*(text.replace(scratch, str(self._repository)) for text in error.args)) from None

    def check_out(self, out: Path) -> None:
        if out.resolve().is_relative_to(self._repository.resolve()):
            raise BadArgument(
                f"{out} is inside the repository, where it would be taken for a model; give another --out"
            )

    def keep(self, setting: Setting, out: Path) -> str:
        config, server = configured(self._config, setting), _for_the_server(setting)
        flags = f" Serve the repository with {server}, which a config cannot hold." if server.options else ""
        if config == self._config:
            (out / CONFIG).unlink(missing_ok=True)
            return f"The config needs no change.{flags}"
        text = f"# From `acugen tune`.{flags}\n{config_text(config)}"
        files.save(out / CONFIG, text)
        if not self._apply:
            return f"The new config is {out / CONFIG}. Copy it to {self._config_path}, as --apply would.{flags}"
        kept = ""
        if self._config_path.is_file():
            files.save(backup := _unused(out / BACKUP), self._config_path.read_bytes())
            kept = f" The old one is {backup}."
        files.save(self._config_path, text)
        return f"{self._config_path} has the new settings.{kept}{flags}"


def configured(original: Any, setting: Setting) -> Any:
    (config := ModelConfig()).CopyFrom(original)
    if setting.batch:
        config.max_batch_size = setting.batch
        config.dynamic_batching.SetInParent()
    if setting.batch_wait:
        config.dynamic_batching.max_queue_delay_microseconds = round(setting.batch_wait * 1e6)
    if setting.gpu_instances:
        for group in config.instance_group or [config.instance_group.add(kind="KIND_GPU")]:
            group.count = setting.gpu_instances
    if setting.precision:  # a config can ask for it only of TensorRT
        accelerators = config.optimization.execution_accelerators.gpu_execution_accelerator
        tensorrt = next((each for each in accelerators if each.name == "tensorrt"), None)
        (tensorrt or accelerators.add(name="tensorrt")).parameters["precision_mode"] = setting.precision.upper()
    return config


def _for_the_server(setting: Setting) -> Setting:
    return Setting(setting.workers, setting.threads)


def _link(source: Path, link: Path) -> None:
    try:
        link.symlink_to(source, source.is_dir())
    except OSError:  # Windows allows links only to some users
        (shutil.copytree if source.is_dir() else shutil.copy)(source, link)


def _unused(path: Path) -> Path:
    """A second --apply must not overwrite the only copy of the config that the user wrote."""
    numbered = (path.with_stem(f"{path.stem}.{number}") for number in itertools.count(2))
    return next(each for each in itertools.chain([path], numbered) if not each.exists())
