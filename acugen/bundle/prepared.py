"""Preparing a graph once for each content. With everything in the cache, ONNX Runtime is not even imported."""

import contextlib
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from acugen.bundle.installed import installed
from acugen.bundle.manifest import stamp
from acugen.errors import ModelError
from acugen.image import oci
from acugen.image.cache import Cache, cache_folder, replacing
from acugen.inference.onnx_file import GraphNotes, checksum, read_onnx

if TYPE_CHECKING:
    from acugen.inference.prepare import Graph

# Raise this whenever the same graph should give other results than before.
_RECIPE = 1
_TOOLS = ("onnx", "onnxruntime", "onnxruntime-gpu")


class PreparedGraph:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._cache = Cache(cache_folder())
        files = (path, *(path.parent / name for name in sorted(read_onnx(path).external_data)))
        versions = [tool and tool.version for tool in map(installed, _TOOLS)]
        self._key = [_RECIPE, versions, [self._digest(file) for file in files]]

    def lossless(self) -> Path:
        """The original itself, if there is nothing to gain."""

        def make() -> bytes | None:
            from acugen.inference.prepare import folded, with_constant_weights

            return folded(with_constant_weights(self._path)).content

        return self._file("lossless", make)

    def fp16(self) -> Path:
        def make() -> bytes | None:
            from acugen.inference.prepare import in_fp16

            return in_fp16(self._graph()).content

        return self._file("fp16", make)

    def batch_hazard(self) -> str | None:
        """None if only a GPU can run the graph, which leaves the test to the server."""

        def test() -> oci.Json:
            from acugen.inference.batch_safety import batch_hazard
            from acugen.inference.placement import usable_cores
            from acugen.inference.prepare import ON_CPU, open_session

            graph = self._graph()
            with contextlib.suppress(ModelError):
                return {"hazard": batch_hazard(graph.source, open_session(graph, ON_CPU, usable_cores()))}
            return {"hazard": None}

        hazard: str | None = self._cache.record(["batch", self._key], test)["hazard"]
        return hazard

    def notes(self, batch_hazard: str | None, *, has_fp16: bool) -> Path:
        step = f"notes {batch_hazard!r} {has_fp16}"
        return self._file(step, lambda: GraphNotes(checksum(self.lossless()), batch_hazard, has_fp16).to_bytes())

    def _graph(self) -> "Graph":
        from acugen.inference.prepare import Graph

        lossless = self.lossless()
        return Graph(self._path, None if lossless == self._path.resolve() else lossless.read_bytes())

    def _file(self, step: str, make: Callable[[], bytes | None]) -> Path:
        def store() -> oci.Json:
            if (content := make()) is None:
                return {"digest": None}
            digest = oci.digest_of(content)
            with replacing(self._cache.path(digest)) as file:
                file.write(content)
            return {"digest": digest}

        def path(record: oci.Json) -> Path:
            return self._cache.path(record["digest"]) if record["digest"] else self._path.resolve()

        return path(self._cache.record([step, self._key], store, lambda record: path(record).is_file()))

    def _digest(self, file: Path) -> oci.Json:
        return self._cache.record(["digest", stamp(file)], lambda: {"digest": oci.digest_of_file(file)})
