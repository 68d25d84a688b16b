"""`acugen.session`: a graph on a device, by the fastest path that it can take there."""

import contextlib
import logging
import os
import sys
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Literal

from acugen.errors import ModelError
from acugen.inference.batch_safety import batch_hazard, batch_refusal
from acugen.inference.batching import Batcher, PlainRunner, RunMerged, padded_sizes
from acugen.inference.device import CPU, CUDA, CUDA_OPTIONS, Device, SessionRequest, process
from acugen.inference.gpu.runner import CudaGraphRunner, CudaMemory, Memory, NotCapturable
from acugen.inference.gpu.tensorrt import TensorRtEngine
from acugen.inference.onnx_file import FP16_SUFFIX, GraphNotes, count_operators
from acugen.inference.placement import MAX_BATCH, MAX_WAIT, Placement
from acugen.inference.prepare import ON_CPU, Graph, in_fp16, open_session, with_constant_weights
from acugen.inference.sample_inputs import warm_up
from acugen.inference.shapes import Feed, inputs_of

# A captured graph replays the same kernels on the same shapes, whatever the data.
DEPENDS_ON_DATA = {"Compress", "If", "Loop", "NonMaxSuppression", "NonZero", "Scan", "Unique"}
_CAPTURED = CUDA_OPTIONS | {"enable_cuda_graph": "1", "prefer_nhwc": "1"}

log = logging.getLogger("acugen")


def session(
    path: str | os.PathLike[str],
    *,
    batch: int | None = None,
    precision: Literal["fp32", "fp16"] | None = None,
    max_wait: float = 0,
) -> "Session":
    """An ONNX model, prepared and placed on the server's device, to use like an `onnxruntime.InferenceSession`.

    Args:
        path: The ONNX file, relative to the file that calls this.
        batch: Merges concurrent `run` calls along their first axis, into runs of at most this many rows.
        precision: "fp16" converts the weights and the arithmetic. Inputs and outputs keep their types.
        max_wait: The seconds that a batch may wait to fill. By default it takes only what queued for the model.
    """
    if not isinstance(path, str | os.PathLike):
        raise ModelError(f"acugen.session takes a path, not {type(path).__name__}", "Save the model to a file.")
    if batch is not None and not (type(batch) is int and 1 <= batch <= MAX_BATCH):
        raise ModelError(f"batch={batch!r} is not a number of rows", f"Give 1 to {MAX_BATCH}, or leave it out.")
    if precision not in (None, "fp32", "fp16"):
        raise ModelError(f"precision={precision!r} is not known", 'Give "fp32" or "fp16", or leave it out.')
    if not (isinstance(max_wait, int | float) and 0 <= max_wait <= MAX_WAIT):
        raise ModelError(f"max_wait={max_wait!r} is out of range", f"Give 0 to {MAX_WAIT:g} seconds: 2 ms is 0.002.")
    if max_wait and not batch:
        raise ModelError("max_wait has no batch to wait for", "Give `batch` too, or leave it out.")
    caller = sys._getframe(1).f_globals.get("__file__")  # a notebook has none
    file = Path(caller or "").parent.joinpath(path).absolute()
    if not file.is_file():
        raise ModelError(f"there is no file {file}", "Correct the path; a relative one starts at the calling file.")
    server = process.device.placement
    rows = batch if server.batch is None else server.batch
    fp16 = (precision if server.precision == "auto" else server.precision) == "fp16"
    return Session(SessionRequest(file, rows or 0, fp16), max_wait if server.batch_wait is None else server.batch_wait)


class Session:
    """Safe to call from any number of threads."""

    def __init__(self, request: SessionRequest, max_wait: float = 0) -> None:
        if process.requests is not None:  # a build does the slow steps itself, and keeps the results
            process.requests.append(request)
            request = SessionRequest(request.path)
        builder = SessionBuilder(request, process.device)
        self._session = builder.session
        self._runner = builder.runner()
        self._batcher = None
        if request.batch:
            run, inputs = partial(_observed, self._runner.run_merged), inputs_of(self._session)
            self._batcher = Batcher(run, inputs, request.batch, max_wait=max_wait, lanes=self._runner.lanes)
            process.largest_batch = max(process.largest_batch, request.batch)

    def run(self, output_names: Sequence[str] | None, input_feed: Feed, run_options: Any = None) -> list[Any]:
        """The outputs named, or all of them for None. A call with `run_options` is never merged."""
        if run_options is not None:
            return list(self._session.run(output_names, input_feed, run_options))
        outputs = self._batcher.run(output_names, input_feed) if self._batcher else None
        return self._runner.run(output_names, input_feed) if outputs is None else outputs

    def get_inputs(self) -> list[Any]:
        return list(self._session.get_inputs())

    def get_overridable_initializers(self) -> list[Any]:
        """The inputs that have a default."""
        return list(self._session.get_overridable_initializers())

    def get_outputs(self) -> list[Any]:
        return list(self._session.get_outputs())

    def get_providers(self) -> list[str]:
        return list(self._session.get_providers())


class SessionBuilder:
    """Opens the plain session, and refuses a batch that is not safe."""

    def __init__(self, request: SessionRequest, device: Device) -> None:
        path, self._batch, fp16, inputs = request
        self._device = device
        notes = GraphNotes.beside(path) if self._batch or fp16 else None
        device.load_libraries()
        self._engine = None
        if device.uses_tensorrt:  # which chooses for itself the layers that can bear fp16
            device.require_tensorrt()
            self._graph = with_constant_weights(path, inputs)
            self._engine = TensorRtEngine(self._graph.source, device, folder=path.parent, batch=self._batch, fp16=fp16)
        elif fp16 and notes and notes.has_fp16:
            self._graph = Graph(Path(f"{path}{FP16_SUFFIX}"))
        else:
            graph = with_constant_weights(path, inputs)
            self._graph = in_fp16(graph) if fp16 else graph
        self.session = self._open_plain()
        if self._batch and (hazard := self._batch_hazard(notes)):
            raise batch_refusal(path.name, hazard)

    def runner(self) -> PlainRunner | CudaGraphRunner:
        """Warm, if it is on a GPU."""
        gpu, placement = self._device.gpu, self._device.placement
        # Inside a call there is no time to warm up, and other calls would spoil a capture.
        if not gpu or self.session.get_providers()[0] == CPU or process.settled:
            return PlainRunner(self.session)
        sizes = padded_sizes(self._batch) if self._batch else ()
        runner = fastest_runner(
            self._graph, self.session, self._open_instance, lambda: CudaMemory(gpu), sizes, placement
        )
        for size in sizes or [0]:  # last, so as to notice if a failed capture has left the GPU unusable
            warm_up(self._graph.path.name, self.session, self._device, size)
        return runner

    def _open_plain(self) -> Any:
        providers = self._device.providers()
        with contextlib.ExitStack() as building:
            if self._engine:
                providers.insert(0, building.enter_context(self._engine.building()))
            try:
                session = open_session(self._graph, providers, self._device.threads)
            except ModelError as error:
                if self._device.demands_gpu or not self._device.gpu:
                    raise
                session = open_session(self._graph, ON_CPU, self._device.threads)
                log.warning("%s", error.problem)
        process.admit(str(self._graph.path), session, [name for name, _ in providers])
        return session

    def _batch_hazard(self, notes: GraphNotes | None) -> str:
        if notes and notes.batch_hazard is not None:
            return notes.batch_hazard
        session = self.session
        if self._engine:  # the test's shapes would each make TensorRT build again
            session = open_session(self._graph, self._device.providers(), self._device.threads)
        return batch_hazard(self._graph.source, session)

    def _open_instance(self) -> Any:
        if self._engine and not self._engine.cache:
            raise NotCapturable("each instance would build TensorRT's engine again, as there is no engine cache")
        if self._engine:
            return self._open_plain()
        session = open_session(self._graph, [(CUDA, _CAPTURED), (CPU, {})], self._device.threads)
        if session.get_providers()[0] != CUDA:
            raise NotCapturable("this build of ONNX Runtime lacks NHWC or CUDA graphs")
        return session


def fastest_runner(
    graph: Graph,
    session: Any,
    open_instance: Callable[[], Any],
    open_memory: Callable[[], Memory],
    sizes: Sequence[int],
    placement: Placement,
) -> PlainRunner | CudaGraphRunner:
    plain = PlainRunner(session, sizes)
    try:
        if found := DEPENDS_ON_DATA.intersection(count_operators(graph.source)):
            raise NotCapturable(f"what its {min(found)} does depends on the data")
        return CudaGraphRunner(plain, open_instance, open_memory, sizes, placement)
    except Exception as error:  # ONNX Runtime's errors share no other base class
        reason = error.problem if isinstance(error, ModelError) else error
        log.warning("%s takes the plain GPU path, which is slower: %s", graph.path.name, reason)
        return plain


def _observed(run: RunMerged, names: Sequence[str] | None, feeds: Sequence[Feed], rows: int) -> list[Any]:
    if process.on_batch:
        process.on_batch(rows)
    return run(names, feeds, rows)
