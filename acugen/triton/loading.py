"""Loads and warms up one version of a model, or says why it cannot be served and what to do instead."""

import dataclasses
import logging
import math
from pathlib import Path
from typing import Any

import numpy as np

from acugen.common.kinds import refuse_lfs_pointer
from acugen.common.text import read_text
from acugen.errors import ModelError
from acugen.inference.device import Device, process
from acugen.triton import layout
from acugen.triton.backends.base import Backend, ConfiguredModel
from acugen.triton.backends.onnx import OnnxBackend
from acugen.triton.backends.torchscript import TorchScriptBackend
from acugen.triton.config import backend_named, model_file
from acugen.triton.messages import ModelConfig
from acugen.triton.plans import ModelVersion
from acugen.triton.servable import datatype_of
from acugen.triton.statistics import Statistics
from acugen.triton.tensors import DTYPES, Array, from_raw, objects

_TO_ONNX = 'Convert it to ONNX, and save that as model.onnx with platform: "onnxruntime_onnx".'
_WAYS_OUT = {
    "tensorrt": (
        "Put its ONNX source here as model.onnx, and run that through TensorRT with this config: "
        'platform: "onnxruntime_onnx" optimization { execution_accelerators { gpu_execution_accelerator '
        '{ name: "tensorrt" parameters { key: "precision_mode" value: "FP16" } } } }'
    ),
    "python": "Write its `execute` as a typed function, and serve that file: each function is a model on /v2.",
    "ensemble": "Call its steps from a typed function, and serve that file: each function is a model on /v2.",
}

log = logging.getLogger("acugen")


def load(version: ModelVersion, statistics: Statistics) -> ConfiguredModel:
    config, folder = ModelConfig.FromString(version.config), version.folder
    config.name = folder.name
    file = model_file(folder, version.number, config)
    try:
        layout.refuse_unreadable(version.path)
        backend = _open(file, config)
        config.default_model_filename = config.default_model_filename or (file.name if file else "")
        model = ConfiguredModel(config, backend, statistics)
        model.version = str(version.number)
        model.labels = {e.name: _labels(folder.path / e.label_filename) for e in config.output if e.label_filename}
        _warm_up(model, folder.path)
    except ModelError as error:
        raise ModelError(error.problem, error.remedy, error.location or str(version.path)) from None
    return model


def _open(file: Path | None, config: Any) -> Backend:
    kind = backend_named(config) or (file and layout.backend_of(file)) or "onnxruntime"
    if kind not in ("onnxruntime", "pytorch"):
        what = "a TensorRT engine (.plan)" if kind == "tensorrt" else f"a model for Triton's {kind} back end"
        raise ModelError(f"acugen cannot run {what}", _WAYS_OUT.get(kind, _TO_ONNX))
    if not file or not file.is_file():
        name = config.default_model_filename or ("model.pt" if kind == "pytorch" else "model.onnx")
        raise ModelError(f"there is no {name} here", "Add it, or give the file's name as default_model_filename.")
    layout.refuse_unreadable(file)
    refuse_lfs_pointer(file)
    device, tensorrt = _device(config), _tensorrt(config)
    if kind == "pytorch":
        return TorchScriptBackend(file, config, device)
    if tensorrt is not None and device.gpu:
        device = dataclasses.replace(device, placement=dataclasses.replace(device.placement, device="tensorrt"))
    elif tensorrt is not None:
        log.warning("%s runs without TensorRT, as it is not on a GPU", config.name)
    asked = tensorrt.get("precision_mode", "").lower() if device.gpu and tensorrt else ""
    fp16 = (asked if device.placement.precision == "auto" else device.placement.precision) == "fp16"
    return OnnxBackend.open(file, config, device, fp16)


def _device(config: Any) -> Device:
    device, groups = process.device, config.instance_group
    if groups and all(group.kind == group.KIND_CPU for group in groups):
        return Device(dataclasses.replace(device.placement, device="cpu"), device.threads)
    if not device.gpu and any(group.kind == group.KIND_GPU for group in groups):
        log.warning("%s asks for KIND_GPU, and runs on the CPU, as the server has no GPU", config.name)
    return device


def _tensorrt(config: Any) -> dict[str, str] | None:
    """The accelerator's parameters, if the config asks for it."""
    accelerators = config.optimization.execution_accelerators.gpu_execution_accelerator
    return next((dict(each.parameters) for each in accelerators if each.name == "tensorrt"), None)


def _labels(path: Path) -> list[str]:
    """Only a line break ends a label; `splitlines` would shift every label after an odd character."""
    return [line.strip() for line in read_text(path).rstrip().split("\n")]


def _warm_up(model: ConfiguredModel, folder: Path) -> None:
    for sample in model.config.model_warmup:
        rows = max(sample.batch_size, 1)
        try:
            tensors = {name: _tensor(name, each, folder) for name, each in sample.inputs.items()}
            if model.batches:
                tensors = {name: np.repeat(array[None], rows, axis=0) for name, array in tensors.items()}
            for _ in range(max(sample.count, 1)):
                model.backend.run(list(model.outputs), model.arguments(tensors))
        except Exception as error:  # no back end's errors share another base class
            remedy = "Give it every input, with the dims and data_type of the config."
            raise ModelError(f"the warm-up {sample.name!r} failed: {error}", remedy) from None


def _tensor(name: str, entry: Any, folder: Path) -> Array:
    """One row of it."""
    datatype, shape = datatype_of(entry) or "FP32", list(entry.dims)
    if entry.input_data_file:
        return from_raw(name, datatype, shape, (folder / "warmup" / entry.input_data_file).read_bytes())
    if datatype == "BYTES":
        return objects([b""] * math.prod(shape)).reshape(shape)
    dtype = DTYPES[datatype]
    if not entry.random_data:
        return np.zeros(shape, dtype)
    # Rounded, random integers are 0 and 1, which are valid as tokens, masks and indices alike.
    values = np.random.default_rng(0).random(shape)
    return np.asarray(values if dtype.kind == "f" else np.round(values), dtype)
