"""A function as a container image: a service's layers, started by AWS's runtime client in place of our server."""

import gzip
import os
from dataclasses import dataclass

from acugen.common.progress import Progress
from acugen.deploy.aws import options
from acugen.deploy.aws.contents import HANDLER, Contents
from acugen.image import oci
from acugen.image.assembler import assemble
from acugen.image.base.resolver import BaseResolver
from acugen.image.cache import Cache
from acugen.image.engine import Engine
from acugen.image.layers import write_layer
from acugen.image.plan import APP, PYTHON
from acugen.image.versions import Versions

_RUNTIME_CLIENT = "awslambdaric"
_ONLY_FOR_A_SERVER = ("ExposedPorts", "Healthcheck")


@dataclass(frozen=True)
class ImagePackage:
    contents: Contents
    cache: Cache
    progress: Progress

    def build(self, base_name: str | None) -> tuple[oci.Image, Versions]:
        contents, service = self.contents, self.contents.service
        options.check_image(sum(contents.packed.values()), contents.movable)
        # Lambda's managed Python has both of these.
        plan = contents.plan(_RUNTIME_CLIENT, "boto3") if contents.weights else contents.plan(_RUNTIME_CLIENT)
        bases = BaseResolver(plan, service.model.parent, Engine.find(), self.cache, self.progress)
        base = bases.get(base_name or plan.locked.base.name or service.base)
        served, resolution = assemble(plan, service.folder, base.image, base.python, self.cache, self.progress)
        image = self._as_function(served)
        options.check_image(sum(map(self._unpacked_size, image.layers)), contents.movable)
        return image, Versions(base.pin, resolution)

    def _as_function(self, served: oci.Image) -> oci.Image:
        wiring = write_layer({f"{APP}/{name}": content for name, content in self.contents.wiring().items()}, self.cache)
        layers, history = (*served.layers, wiring), served.config["history"]
        settings = {name: value for name, value in served.settings.items() if name not in _ONLY_FOR_A_SERVER}
        config = served.config | {
            "config": settings | {"Entrypoint": [PYTHON, "-m", _RUNTIME_CLIENT], "Cmd": [HANDLER]},
            "rootfs": {"type": "layers", "diff_ids": [layer.diff_id for layer in layers]},
            "history": history and [*history, history[-1] | {"created_by": "acugen: handler"}],
        }
        return oci.Image(config, layers)

    def _unpacked_size(self, layer: oci.Layer) -> int:
        def measure() -> oci.Json:
            with gzip.open(self.cache.path(layer.digest)) as tar:
                return {"size": tar.seek(0, os.SEEK_END)}

        size: int = self.cache.record(["unpacked size", layer.digest], measure)["size"]
        return size
