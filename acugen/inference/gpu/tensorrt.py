"""TensorRT's options for one graph: the range of shapes that its engine covers, and where that engine is kept."""

import contextlib
import hashlib
import logging
import os
from collections.abc import Iterator
from pathlib import Path

from acugen.inference.device import TENSORRT, Device, Provider
from acugen.inference.gpu import cuda
from acugen.inference.onnx_file import opened, read_inputs, read_onnx
from acugen.inference.shapes import input_ranges

log = logging.getLogger("acugen")


class TensorRtEngine:
    def __init__(
        self, graph: Path | bytes, device: Device, *, folder: Path = Path(), batch: int = 0, fp16: bool = False
    ) -> None:
        """`folder` is where a graph given as bytes has its external data."""
        self._data_folder = graph.parent if isinstance(graph, Path) else folder
        self._options = {"trt_fp16_enable": str(fp16), "trt_layer_norm_fp32_fallback": str(fp16)}
        self._options |= _profile(graph, device, batch)
        self.cache = self._cache_folder(graph, device)
        if self.cache:
            self._options |= {"trt_engine_cache_enable": "True", "trt_engine_cache_path": str(self.cache)}

    @contextlib.contextmanager
    def building(self) -> Iterator[Provider]:
        """Workers take turns here, so that one builds the engine and none reads it half written."""
        with contextlib.ExitStack() as stack:
            if self.cache and os.name == "posix":
                import fcntl

                fcntl.flock(stack.enter_context((self.cache / "lock").open("a")), fcntl.LOCK_EX)
            yield TENSORRT, self._options

    def _cache_folder(self, graph: Path | bytes, device: Device) -> Path | None:
        if not device.placement.engine_cache:
            return None
        folder = Path(device.placement.engine_cache, self._key(graph, device))
        try:
            folder.mkdir(parents=True, exist_ok=True)
            (folder / "lock").touch()
        except OSError as error:
            log.warning("TensorRT's engine is built at each start (%s); mount a writable volume to keep it", error)
            return None
        return folder

    def _key(self, graph: Path | bytes, device: Device) -> str:
        """ONNX Runtime would reuse an engine that was built for other weights, versions or hardware."""
        import onnxruntime

        gpu = device.gpu.name if device.gpu else ""
        facts = (
            onnxruntime.__version__,
            cuda.tensorrt_version(),
            gpu,
            self._options,
            *_digests(graph, self._data_folder),
        )
        return hashlib.sha256(repr(facts).encode()).hexdigest()[:32]


def _profile(graph: Path | bytes, device: Device, batch: int) -> dict[str, str]:
    try:
        inputs = [each for each in read_inputs(graph) if not each.is_fixed]
    except (OSError, ValueError):  # ONNX Runtime has its own format too, and its own words for a bad file
        return {}
    ranges = input_ranges(inputs, device.placement.shapes, batch)
    if missing := [each.name for each in inputs if each.name not in ranges]:  # a profile must cover them all
        log.warning("TensorRT will stall on each new shape of %s; give their range with --shapes", ", ".join(missing))
        return {}
    if not ranges:
        return {}
    smallest, largest = (
        ",".join(f"{name}:{'x'.join(str(axis[end]) for axis in axes)}" for name, axes in ranges.items())
        for end in (0, 1)
    )
    return {"trt_profile_min_shapes": smallest, "trt_profile_opt_shapes": largest, "trt_profile_max_shapes": largest}


def _digests(graph: Path | bytes, folder: Path) -> Iterator[str]:
    sources = [graph]
    with contextlib.suppress(ValueError):
        sources += (folder / name for name in sorted(read_onnx(graph).external_data))
    for source in sources:
        with opened(source) as file:
            yield hashlib.sha256(file.data).hexdigest()
