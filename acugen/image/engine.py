"""Docker or Podman, driven through the command that both share, and the trial start of a new image there."""

import contextlib
import json
import shutil
import subprocess
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from acugen.common.progress import Progress
from acugen.errors import BuildError
from acugen.image import oci, programs
from acugen.image.cache import Cache
from acugen.image.plan import GPU_OPTIONS, MODEL, PYTHON, START_PERIOD_SECONDS, Layout, Plan, Platform

_PROGRAMS = ("docker", "podman")
_ANSWER_SECONDS = 10
_POLL_SECONDS = 0.1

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


class _EngineError(BuildError):
    """The engine failed, which says nothing about the model."""


@dataclass(frozen=True)
class Engine:
    program: str

    @classmethod
    def find(cls) -> "Engine | None":
        """The first engine that answers."""
        for program in filter(shutil.which, _PROGRAMS):
            with contextlib.suppress(subprocess.TimeoutExpired):
                # Not `info`, which is slow with plugins and whose old versions succeed with no daemon.
                if programs.attempt([program, "version"], timeout=_ANSWER_SECONDS).returncode == 0:
                    return cls(program)
        return None

    def image_id(self, reference: str, platform: Platform) -> str | None:
        """The id of an image, if the engine already has it for `platform`."""
        found = programs.attempt([self.program, "image", "inspect", reference])
        if found.returncode:
            return None
        image = json.loads(found.stdout)[0]
        return str(image["Id"]) if f"{image['Os']}/{image['Architecture']}" == str(platform) else None

    def load(self, archive: Path) -> None:
        self._run("load the image", "load", "--input", archive)

    def save(self, reference: str, archive: Path) -> None:
        self._run(f"save {reference}", "save", "--output", archive, reference)

    def build(self, context: Path, *, stage: str, arguments: dict[str, str], tag: str) -> None:
        options = [f"--build-arg={name}={value}" for name, value in arguments.items()]
        self._run("build the Dockerfile", "build", "--force-rm", f"--target={stage}", f"--tag={tag}", *options, context)

    def untag(self, *tags: str) -> None:
        programs.attempt([self.program, "rmi", *tags])

    def run_python(self, tag: str, code: str, options: Sequence[str] = ()) -> subprocess.CompletedProcess[str]:
        isolated = ["--rm", "--pull=never", "--network=none", f"--entrypoint={PYTHON}"]
        return programs.attempt([self.program, "run", *isolated, *options, tag, "-c", code])

    def can_run(self, tag: str, code: str, options: Sequence[str] = ()) -> bool:
        return self.run_python(tag, code, options).returncode == 0

    def start_once(
        self,
        tag: str,
        options: Sequence[str] = (),
        layout: Layout = MODEL,
        patience: float = START_PERIOD_SECONDS,
    ) -> None:
        """Runs the image until it is ready. It is probed from inside, so no port of this machine is needed."""
        container = self._run("create a container", "create", "--pull=never", *options, tag).strip()
        try:
            self._run("start the image", "start", container)
            deadline = time.monotonic() + patience
            while programs.attempt([self.program, "exec", container, *layout.readiness_probe]).returncode:
                state = json.loads(self._run("inspect the container", "inspect", container))[0]["State"]
                if not state["Running"]:
                    raise self._not_ready(container, f"exited with status {state['ExitCode']} before it was ready")
                if time.monotonic() > deadline:
                    raise self._not_ready(container, f"was not ready after {patience:g} seconds")
                time.sleep(_POLL_SECONDS)
        finally:
            programs.attempt([self.program, "kill", container])  # Podman's `rm` would wait for a graceful stop.
            programs.attempt([self.program, "rm", "--force", "--volumes", container])

    def _not_ready(self, container: str, outcome: str) -> BuildError:
        logs = programs.attempt([self.program, "logs", container])
        log = programs.quoted(logs.stdout + logs.stderr)
        return BuildError(
            f"the image was built, but its service {outcome}; its log ends:\n{log}",
            "If something is missing there, name it in Model(include=, requirements= or system_packages=).",
        )

    def _run(self, aim: str, *arguments: str | Path) -> str:
        try:
            return programs.run([self.program, *arguments], problem=f"{self.program} could not {aim}")
        except BuildError as error:
            raise _EngineError(error.problem) from None


def try_image(image: oci.Image, tag: str, plan: Plan, engine: Engine, cache: Cache, progress: Progress) -> None:
    """Fails unless the loaded image's service gets ready. Warns of whatever could not be tried."""
    try:
        if plan.platform != Platform.of_host() and not engine.can_run(tag, "pass"):
            raise _EngineError(f"{engine.program} cannot run {plan.platform} here")
        _try_imports(image, tag, engine, cache, progress)
        if not plan.variant.has_gpu or engine.can_run(tag, _FIND_DRIVER, GPU_OPTIONS):
            with progress.step("Starting it once"):
                engine.start_once(tag, plan.run_options, plan.layout)
        else:
            _start_without_gpu(tag, plan, engine, progress)
    except _EngineError as error:
        # An engine inside another container often stores images but cannot run any.
        progress.warn(f"the image is untried, because {error.problem}")


def _try_imports(image: oci.Image, tag: str, engine: Engine, cache: Cache, progress: Progress) -> None:
    def run() -> oci.Json:
        with progress.step("Importing its compiled packages"):
            outcome = engine.run_python(tag, _IMPORT_COMPILED_PACKAGES)
        failures = [line for line in outcome.stdout.splitlines() if _MISSING_LIBRARY in line]
        return {"failures": failures, "finished": outcome.returncode == 0}

    beneath_code = [layer.digest for layer in image.layers[:-1]]
    for failure in cache.record(["imports", beneath_code], run, lambda stored: stored["finished"])["failures"]:
        # Only a warning: the model may never import it.
        progress.warn(f"in the image, {failure}; if the model uses it, name the library in Model(system_packages=)")


def _start_without_gpu(tag: str, plan: Plan, engine: Engine, progress: Progress) -> None:
    try:
        with progress.step("Starting it once, on the CPU"):
            engine.start_once(tag, ["--env=ACUGEN_DEVICE=cpu"], plan.layout)
    except _EngineError:
        raise
    except BuildError as error:  # A model may need its GPU, and can still be pushed from a laptop.
        progress.warn(f"{engine.program} has no GPU here, and the image did not start without one: {error.problem}")
    else:
        progress.warn(f"{engine.program} has no GPU here, so the image was tried only on the CPU")
