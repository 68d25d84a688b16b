"""Inputs to calibrate and compare on: the user's .npy and .npz files, or made-up ones."""

import contextlib
import hashlib
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acugen.errors import ModelError
from acugen.graph.files import require_file
from acugen.graph.reading import TensorInfo
from acugen.inference.sample_inputs import made_up
from acugen.inference.shapes import Feed

_MAX_SAMPLES = 100_000
_FREE_SIZES = (32, 224, 8, 256, 1)
_HOW_TO_SAVE = "Save the graph's inputs, as your code prepares them, with numpy.save or numpy.savez(name=array)."


def accepted_feeds(session: Any, count: int) -> list[Feed]:
    """Made-up inputs of the first size that the graph accepts; none if there is no such size."""
    for size in _FREE_SIZES:
        with contextlib.suppress(Exception):  # ONNX Runtime's errors share no other base class
            feeds: list[Feed] = [made_up(session, 1, free_size=size, seed=seed) for seed in range(count)]
            session.run(None, feeds[0])
            return feeds
    return []


def read_samples(source: Path, inputs: Sequence[TensorInfo]) -> dict[bytes, Feed]:
    """One feed for each distinct sample in a file or folder, by a digest of its content."""
    files = [source]
    if source.is_dir():
        files = sorted(each for each in source.iterdir() if each.suffix.lower() in (".npy", ".npz"))
        files = [each for each in files if not each.name.startswith(".")]
    samples = {}
    for file in files:
        require_file(file)
        try:
            for feed in _feeds(_arrays(file, inputs), inputs):
                samples[_digest(feed)] = feed
                if len(samples) > _MAX_SAMPLES:
                    raise ModelError(f"there are over {_MAX_SAMPLES:,} samples", "A few hundred are enough.")
        except ModelError as error:
            raise ModelError(error.problem, error.remedy, str(file)) from None
    if not samples:
        raise ModelError("this holds no samples", _HOW_TO_SAVE, str(source))
    return samples


def _arrays(file: Path, inputs: Sequence[TensorInfo]) -> dict[str, NDArray[Any]]:
    names = [tensor.name for tensor in inputs]
    try:
        with file.open("rb") as opened:
            loaded = np.load(opened, allow_pickle=False)
            arrays = {"an array": loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
    except (ValueError, EOFError, MemoryError, zipfile.BadZipFile):
        raise ModelError("this is not a whole .npy or .npz file of numbers or text", _HOW_TO_SAVE) from None
    if len(arrays) == len(names) == 1:
        arrays = dict(zip(names, arrays.values(), strict=True))
    if missing := [name for name in names if not isinstance(arrays.get(name), np.ndarray)]:
        raise ModelError(f"this has {', '.join(arrays) or 'nothing'}, but none named {missing[0]}", _HOW_TO_SAVE)
    return arrays


def _feeds(arrays: dict[str, NDArray[Any]], inputs: Sequence[TensorInfo]) -> Iterator[Feed]:
    stacks = {tensor.name: _stacked(_typed(arrays[tensor.name], tensor), tensor) for tensor in inputs}
    count = max(map(len, stacks.values()), default=0)
    if any(len(stack) not in (1, count) for stack in stacks.values()):  # a lone value, such as top_k, goes with all
        counts = " and ".join(f"{len(stack)} of {name}" for name, stack in stacks.items())
        raise ModelError(f"this has {counts}", "Give each input the same number of samples.")
    for index in range(count):
        yield {name: stack[index % len(stack), ...] for name, stack in stacks.items()}


def _typed(array: NDArray[Any], tensor: TensorInfo) -> NDArray[Any]:
    if tensor.type == "string" and array.dtype.kind == "U":
        return array.astype(object)
    if array.dtype.kind in "biuf" and tensor.type.startswith(("bool", "int", "uint", "float")):
        with np.errstate(all="ignore"):
            typed = array.astype(tensor.type, order="C", copy=False)
        if np.isfinite(typed).all() if typed.dtype.kind == "f" else np.array_equal(typed, array):
            return typed
    raise ModelError(f"not every value of {tensor.name} is a finite {tensor.type}", _HOW_TO_SAVE)


def _stacked(array: NDArray[Any], tensor: TensorInfo) -> NDArray[Any]:
    """With a first axis that counts runs. The array may be rows, a stack of whole inputs, or one row."""
    shape = [None] * array.ndim if tensor.shape is None else tensor.shape
    rows = shape[0] if shape and isinstance(shape[0], int) else 1
    if array.ndim == len(shape) > 0 and len(array) % rows == 0:
        stack = array.reshape(len(array) // rows, rows, *array.shape[1:])
    else:
        stack = array.reshape((1,) * (len(shape) + 1 - array.ndim) + array.shape)
    sizes = zip(shape, stack.shape[1:], strict=False)
    if stack.ndim != len(shape) + 1 or any(isinstance(wanted, int) and wanted != size for wanted, size in sizes):
        problem = f"an array of shape {list(array.shape)} does not fit {tensor}"
        raise ModelError(problem, "Put samples on the first axis.")
    return stack


def _digest(feed: Feed) -> bytes:
    digest = hashlib.sha256()
    for array in feed.values():
        digest.update(repr(array.shape).encode())
        digest.update(repr(array.tolist()).encode() if array.dtype == object else array.tobytes())
    return digest.digest()
