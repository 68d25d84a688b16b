"""Trying a new image in an engine, as far as that engine's machine allows."""

from acugen.common.progress import Progress
from acugen.errors import BuildError
from acugen.image import oci
from acugen.image.cache import Cache
from acugen.image.engine import Engine, EngineError
from acugen.image.plan import GPU_OPTIONS, Plan, Platform

_FIND_DRIVER = "import ctypes; ctypes.CDLL('libcuda.so.1')"
# Starting the service is not enough, since a function may import a package only when it is called.
_IMPORT_COMPILED_PACKAGES = """
import faulthandler, importlib, importlib.metadata
faulthandler.dump_traceback_later(300, exit=True)
files = (file for each in importlib.metadata.distributions() for file in each.files or ())
for name in sorted(filter(str.isidentifier, {file.parts[0] for file in files if file.suffix == ".so"})):
    try:
        importlib.import_module(name)
    except Exception as error:
        print(f"import {name}:", *str(error).split())
"""
_MISSING_LIBRARY = "cannot open shared object file"


def try_image(image: oci.Image, tag: str, plan: Plan, engine: Engine, cache: Cache, progress: Progress) -> None:
    """Fails unless the loaded image's service gets ready. Warns of whatever could not be tried."""
    try:
        if plan.platform != Platform.of_host() and not engine.can_run(tag, "pass"):
            raise EngineError(f"{engine.program} cannot run {plan.platform} here.")
        _try_imports(image, tag, engine, cache, progress)
        if not plan.variant.has_gpu or engine.can_run(tag, _FIND_DRIVER, GPU_OPTIONS):
            with progress.step("Starting it once"):
                engine.start_once(tag, plan.run_options, plan.layout)
        else:
            _start_without_gpu(tag, plan, engine, progress)
    except EngineError as error:
        # An engine inside another container often stores images but cannot run any.
        progress.warn(f"The image is untried, because {error.problem}")


def _try_imports(image: oci.Image, tag: str, engine: Engine, cache: Cache, progress: Progress) -> None:
    def run() -> oci.Json:
        with progress.step("Importing its compiled packages"):
            outcome = engine.run_python(tag, _IMPORT_COMPILED_PACKAGES)
        failures = [line for line in outcome.stdout.splitlines() if _MISSING_LIBRARY in line]
        return {"failures": failures, "finished": outcome.returncode == 0}

    beneath_code = [layer.digest for layer in image.layers[:-1]]
    for failure in cache.record(["imports", beneath_code], run, lambda stored: stored["finished"])["failures"]:
        # Only a warning: the model may never import it.
        progress.warn(f"In the image, {failure}. If the model uses it, name the library in Model(system_packages=).")


def _start_without_gpu(tag: str, plan: Plan, engine: Engine, progress: Progress) -> None:
    try:
        with progress.step("Starting it once, on the CPU"):
            engine.start_once(tag, ["--env=ACUGEN_DEVICE=cpu"], plan.layout)
    except EngineError:
        raise
    except BuildError as error:  # A model may need its GPU, and can still be pushed from a laptop.
        progress.warn(f"{engine.program} has no GPU here, and the image did not start without one. {error.problem}")
    else:
        progress.warn(f"{engine.program} has no GPU here, so the image was tried only on the CPU.")
