"""What every back end does, and a model served as its config says, with the config's gaps filled in."""

import abc
import contextlib
import functools
import math
import threading
from collections.abc import Callable, Sequence
from time import monotonic
from typing import Any

from acugen.errors import ModelError
from acugen.inference.batching import Batcher, merge
from acugen.inference.device import process
from acugen.inference.placement import MAX_WAIT
from acugen.inference.shapes import Feed, GraphInput
from acugen.triton.config import model_dims
from acugen.triton.servable import FREE, Servable, Tensors, TensorSpec, datatype_of, with_batch_axis, without_batch_axis
from acugen.triton.statistics import Statistics
from acugen.triton.tensors import Array

DEFAULT_BATCH = 4  # Triton's, for a graph with a batch axis and no config to say more


class Backend(abc.ABC):
    name: str
    platform: str
    inputs: Sequence[TensorSpec]  # as far as the file tells
    outputs: Sequence[TensorSpec]
    on_gpu = False
    batch = 0  # the most rows that calls may be merged into; 0 if they may not
    lanes = 1  # the merged runs that it takes to keep its device busy

    @abc.abstractmethod
    def run(self, names: Sequence[str], feed: Feed) -> list[Array]: ...

    def run_merged(self, names: Sequence[str], feeds: Sequence[Feed], rows: int) -> list[Array]:
        return self.run(names, merge(feeds, feeds[0]))


class ConfiguredModel(Servable):
    def __init__(self, config: Any, backend: Backend, statistics: Statistics) -> None:
        """Completes `config`. Nothing here refers back to `self`, so the weights go when the last call ends."""
        self.name = self.method = config.name
        self.config, self.backend, self.statistics = config, backend, statistics
        self.max_rows = config.max_batch_size  # a limit only if the config itself has set it
        # Every instance of a group shares one copy of the weights, so the count only bounds the runs at once.
        count = sum(max(group.count, 1) for group in config.instance_group)
        self.inputs, self.outputs = _complete_tensors(config, backend)
        _complete_settings(config, backend)
        self.batches = config.max_batch_size > 0
        self._inward = {e.name: _reshaper(e.dims, e.reshape.shape, self.batches) for e in config.input if _reshapes(e)}
        self._outward = {
            e.name: _reshaper(e.reshape.shape, e.dims, self.batches) for e in config.output if _reshapes(e)
        }
        self._turn = threading.Semaphore(count) if count else contextlib.nullcontext()
        self._batch = backend.batch if self.batches else 0
        self.merges = self._batch > 0
        lanes = count or backend.lanes
        # Enough calls to fill each lane, and a batch that waits for one.
        self.concurrency = (lanes + 1) * self._batch or count
        if (wait := process.device.placement.batch_wait) is None:
            wait = min(config.dynamic_batching.max_queue_delay_microseconds / 1e6, MAX_WAIT)
        run, batch = functools.partial(_run_merged, backend, statistics), self._batch

        @functools.lru_cache(maxsize=16)
        def batcher(names: frozenset[str]) -> Batcher:
            """Only calls that give the same optional inputs can be merged."""
            return Batcher(run, [GraphInput(name, [None]) for name in names], batch, max_wait=wait, lanes=lanes)

        self._batcher = batcher

    def arguments(self, tensors: Tensors) -> Tensors:
        return _reshaped(tensors, self._inward) if self._inward else tensors

    def run(self, arguments: Tensors, wanted: Sequence[str], rows: int) -> Tensors:
        arrays = self._batcher(frozenset(arguments)).run(wanted, arguments) if rows <= self._batch else None
        return self._named(wanted, arrays or self._run_alone(arguments, wanted, rows))

    async def hand_over(self, arguments: Tensors, wanted: Sequence[str], rows: int) -> Tensors:
        arrays = await self._batcher(frozenset(arguments)).hand_over(wanted, arguments) if rows <= self._batch else None
        return self._named(wanted, arrays or self._run_alone(arguments, wanted, rows))

    def _run_alone(self, arguments: Tensors, wanted: Sequence[str], rows: int) -> list[Array]:
        with self._turn:
            began = monotonic()
            arrays = self.backend.run(wanted, arguments)
            self.statistics.count_run(rows, monotonic() - began)
        return arrays

    def _named(self, wanted: Sequence[str], arrays: list[Array]) -> Tensors:
        tensors = dict(zip(wanted, arrays, strict=True))
        return _reshaped(tensors, self._outward) if self._outward else tensors


def _run_merged(backend: Backend, statistics: Statistics, names: Any, feeds: Sequence[Feed], rows: int) -> list[Array]:
    began = monotonic()
    arrays = backend.run_merged(names, feeds, rows)
    statistics.count_run(rows, monotonic() - began)
    if process.on_batch:
        process.on_batch(rows)
    return arrays


def _reshapes(entry: Any) -> bool:
    return bool(entry.HasField("reshape"))


def _reshaper(source: Sequence[int], target: Sequence[int], batches: bool) -> Callable[[Array], Array]:
    """The free axes keep their sizes, in order."""
    source, target = with_batch_axis(source, batches), with_batch_axis(target, batches)

    def reshape(array: Array) -> Array:
        free = (size for size, stated in zip(array.shape, source, strict=False) if stated == FREE)
        return array.reshape([next(free) if size == FREE else size for size in target])

    return reshape


def _reshaped(tensors: Tensors, reshapers: dict[str, Callable[[Array], Array]]) -> Tensors:
    return {name: reshapers[name](array) if name in reshapers else array for name, array in tensors.items()}


def _complete_tensors(config: Any, backend: Backend) -> tuple[dict[str, TensorSpec], dict[str, TensorSpec]]:
    """Returns the inputs and the outputs."""
    if not config.max_batch_size and _implies_batch(config, backend):
        config.max_batch_size = DEFAULT_BATCH
    batches = config.max_batch_size > 0
    listed = {each.name for each in config.input}
    for spec in backend.inputs:
        # An option with a default, such as a threshold, has no rows, so a model that batches keeps the default.
        if spec.name not in listed and not (batches and spec.optional and not _has_rows(spec)):
            config.input.add(name=spec.name)
    for spec in () if config.output else backend.outputs:
        config.output.add(name=spec.name)
    inputs = {each.name: _complete(each, "input", backend.inputs, batches) for each in config.input}
    for spec in backend.inputs:
        is_fixed = spec.name in inputs and spec.shape and spec.shape[0] != FREE
        if batches and is_fixed and spec.shape and (spec.shape[0], config.max_batch_size) != (1, 1):
            problem = f"max_batch_size is set, but the first axis of {spec.name} is fixed, in {list(spec.shape)}"
            raise ModelError(problem, "Set it to 0 and give every axis in dims, or export with a free first axis.")
    return inputs, {each.name: _complete(each, "output", backend.outputs, batches) for each in config.output}


def _complete_settings(config: Any, backend: Backend) -> None:
    """Spells out the defaults, as Triton does: clients read them without checking that they are there."""
    config.backend, config.platform = backend.name, backend.platform
    if not config.version_policy.WhichOneof("policy_choice"):
        config.version_policy.latest.num_versions = 1
    for pinned in ("input_pinned_memory", "output_pinned_memory"):
        if not config.optimization.HasField(pinned):
            getattr(config.optimization, pinned).enable = True
    if backend.batch and config.max_batch_size and not config.dynamic_batching.preferred_batch_size:
        config.dynamic_batching.preferred_batch_size.append(config.max_batch_size)
    for number, group in enumerate(config.instance_group or [config.instance_group.add()]):
        group.name, group.count = group.name or f"{config.name}_{number}", max(group.count, 1)
        group.kind = group.KIND_GPU if backend.on_gpu else group.KIND_CPU


def _implies_batch(config: Any, backend: Backend) -> bool:
    """Dims with one axis fewer than the graph has, or no dims and a free first axis everywhere."""
    shapes = {spec.name: spec.shape or () for spec in (*backend.inputs, *backend.outputs)}
    if stated := [each for each in (*config.input, *config.output) if each.dims]:
        return all(len(shapes.get(each.name, ())) == len(model_dims(each)) + 1 for each in stated)
    return all(len(shape) > 1 and shape[0] == FREE for shape in shapes.values())


def _complete(entry: Any, side: str, known: Sequence[TensorSpec], batches: bool) -> TensorSpec:
    if not (found := next((spec for spec in known if spec.name == entry.name), None)):
        remedy = f"Its {side}s are {', '.join(spec.name for spec in known)}; correct the config."
        raise ModelError(f"the model has no {side} {entry.name}", remedy)
    stated = TensorSpec.of(entry, batches)
    if stated.datatype and found.datatype and stated.datatype != found.datatype:
        problem = f"the {side} {entry.name} is {found.datatype}, and the config says {datatype_of(entry)}"
        raise ModelError(problem, "Correct its data_type, or leave that out.")
    if entry.HasField("reshape"):
        _check_reshape(entry)
    # Outputs are not held to the graph's shapes: exporters often state the example's.
    dims = without_batch_axis(found.shape or (), batches)
    if side == "input" and entry.dims and found.shape and not _agree(dims, model_dims(entry)):
        problem = f"the input {entry.name} has the shape {list(found.shape)}, which its dims do not fit"
        raise ModelError(problem, f"Write dims: {dims}, or leave them out.")
    found.describe(entry, batches)
    shape = stated.shape or found.shape
    return TensorSpec(entry.name, stated.datatype or found.datatype, shape, stated.optional or found.optional)


def _has_rows(spec: TensorSpec) -> bool:
    return bool(spec.shape and spec.shape[0] == FREE)


def _agree(first: Sequence[int], second: Sequence[int]) -> bool:
    return len(first) == len(second) and all(
        FREE in pair or pair[0] == pair[1] for pair in zip(first, second, strict=True)
    )


def _check_reshape(entry: Any) -> None:
    outer, inner = list(entry.dims), list(entry.reshape.shape)
    if not outer or outer.count(FREE) != inner.count(FREE) or math.prod(outer) != math.prod(inner):
        problem = f"{entry.name} cannot be reshaped between {outer} and {inner}"
        raise ModelError(problem, "Give dims and reshape the same number of elements, and of free axes.")
