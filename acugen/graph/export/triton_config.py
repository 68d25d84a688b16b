"""The config.pbtxt of an exported graph."""

from typing import Any

from acugen.graph.reading import GraphSignature, TensorInfo
from acugen.triton.config import backend_named, model_dims
from acugen.triton.messages import ModelConfig

LABELS = "labels.txt"
MAX_BATCH_SIZE = 64


def config_for(name: str, signature: GraphSignature, labels: int, *, can_batch: bool) -> Any:
    can_batch = can_batch and all(map(_has_rows, signature.inputs))  # Triton batches every input or none
    config = ModelConfig(name=name, platform="onnxruntime_onnx")
    if can_batch:
        config.max_batch_size = MAX_BATCH_SIZE
        config.dynamic_batching.SetInParent()
    for declared, ports in ((config.input, signature.inputs), (config.output, signature.outputs)):
        for port in ports:
            dims = _dims(port)[can_batch:]
            entry = declared.add(name=port.name, data_type=_data_type(port), dims=dims or [1])
            if not dims:  # how Triton spells a scalar
                entry.reshape.SetInParent()
    for entry in config.output:
        if labels and entry.dims == [labels] and entry.name.endswith("logits"):
            entry.label_filename = LABELS
    return config


def misfit(config: Any, signature: GraphSignature, batch_hazard: str) -> str:
    """Why a config cannot serve this graph; empty if it can."""
    if backend_named(config) not in ("", "onnxruntime"):
        return f"it is for {backend_named(config)}, not for ONNX"
    if batch_hazard and config.HasField("dynamic_batching"):
        return f"it asks for batching, but {batch_hazard}"
    listed = [entry.name for entry in config.input]
    if unlisted := [port.name for port in signature.inputs if listed and port.name not in listed]:
        return f"it lacks the input {unlisted[0]}"
    for declared, ports in ((config.input, signature.inputs), (config.output, signature.outputs)):
        for entry in declared:
            port = next((port for port in ports if port.name == entry.name), None)
            if port is None:
                return f"the graph has no {entry.name}, only {', '.join(port.name for port in ports)}"
            if not _fits(entry, port, is_batched=config.max_batch_size > 0):
                return f"it has another type or shape than the graph's {port}"
    return ""


def _fits(entry: Any, port: TensorInfo, *, is_batched: bool) -> bool:
    wanted = [-1] * is_batched + model_dims(entry)
    dims = _dims(port)
    is_same_type = entry.data_type in (0, type(entry)(data_type=_data_type(port)).data_type)
    return is_same_type and len(dims) == len(wanted) and all(a in (-1, b) for a, b in zip(dims, wanted, strict=True))


def _has_rows(port: TensorInfo) -> bool:
    return _dims(port)[:1] == [-1]


def _dims(port: TensorInfo) -> list[int]:
    return [size if isinstance(size, int) else -1 for size in port.shape or ()]


def _data_type(port: TensorInfo) -> str:
    return f"TYPE_{port.type.upper().replace('FLOAT', 'FP')}"
