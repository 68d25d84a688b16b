"""The config.pbtxt of an exported graph."""

from typing import Any

from acugen.graph.reading import GraphSignature, TensorInfo
from acugen.triton.config import backend_named, model_dims
from acugen.triton.messages import ModelConfig
from acugen.triton.servable import FREE, with_batch_axis, without_batch_axis

LABELS = "labels.txt"
_MAX_BATCH_SIZE = 64


def config_for(name: str, signature: GraphSignature, labels: int, *, can_batch: bool) -> Any:
    can_batch = can_batch and all(map(_has_rows, signature.inputs))  # Triton batches every input or none
    config = ModelConfig(name=name, platform="onnxruntime_onnx")
    if can_batch:
        config.max_batch_size = _MAX_BATCH_SIZE
        config.dynamic_batching.SetInParent()
    for declared, tensors in ((config.input, signature.inputs), (config.output, signature.outputs)):
        for tensor in tensors:
            dims = without_batch_axis(_dims(tensor), can_batch)
            entry = declared.add(name=tensor.name, data_type=_data_type(tensor), dims=dims or [1])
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
    if unlisted := [tensor.name for tensor in signature.inputs if listed and tensor.name not in listed]:
        return f"it lacks the input {unlisted[0]}"
    for declared, tensors in ((config.input, signature.inputs), (config.output, signature.outputs)):
        for entry in declared:
            tensor = next((tensor for tensor in tensors if tensor.name == entry.name), None)
            if tensor is None:
                return f"the graph has no {entry.name}, only {', '.join(tensor.name for tensor in tensors)}"
            if not _fits(entry, tensor, is_batched=config.max_batch_size > 0):
                return f"it has another type or shape than the graph's {tensor}"
    return ""


def _fits(entry: Any, tensor: TensorInfo, *, is_batched: bool) -> bool:
    wanted = with_batch_axis(model_dims(entry), is_batched)
    dims = _dims(tensor)
    is_same_type = entry.data_type in (0, type(entry)(data_type=_data_type(tensor)).data_type)
    return is_same_type and len(dims) == len(wanted) and all(a in (FREE, b) for a, b in zip(dims, wanted, strict=True))


def _has_rows(tensor: TensorInfo) -> bool:
    return _dims(tensor)[:1] == [FREE]


def _dims(tensor: TensorInfo) -> list[int]:
    return [size if isinstance(size, int) else FREE for size in tensor.shape or ()]


def _data_type(tensor: TensorInfo) -> str:
    return f"TYPE_{tensor.type.upper().replace('FLOAT', 'FP')}"
