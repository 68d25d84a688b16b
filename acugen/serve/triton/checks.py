"""Refuses folders and settings that a repository's server cannot start with."""

import os
from collections.abc import Sequence
from pathlib import Path

from acugen.errors import ModelError
from acugen.serve.settings import BadSetting, Settings
from acugen.triton.layout import ModelDirectory, is_repository, refuse_unreadable


def check_repositories(folders: Sequence[Path], settings: Settings, may_be_empty: bool) -> None:
    if settings.load_model and settings.model_control_mode != "explicit":
        raise BadSetting("--load-model needs --model-control-mode explicit", "Add that, or leave this out.")
    if settings.model_control_mode != "none" and os.name != "posix":
        raise BadSetting("--model-control-mode needs Linux or macOS", "Leave it out, or run the image.")
    for folder in folders:
        _check_repository(folder, may_be_empty or settings.model_control_mode != "none")


def _check_repository(folder: Path, may_be_empty: bool) -> None:
    if not folder.is_dir():
        remedy = f"Correct the path or, in a container, mount the repository: -v ./models:{folder}."
        raise ModelError("there is no such folder", remedy, str(folder))
    refuse_unreadable(folder)
    if is_repository(folder):
        return
    if (model := ModelDirectory(folder)).config or any(map(model.model_file, model.versions)):
        raise ModelError("this is one model of a repository", "Give the folder above it.", str(folder))
    if not may_be_empty:
        remedy = "Give a Python file, an ONNX model, or a folder that holds NAME/1/model.onnx."
        raise ModelError("this is a folder, and no model repository", remedy, str(folder))
