"""Loads a model in a child process, and notes what it touches. Its prints, crashes and changes stay in the child."""

import functools
import inspect
import os
import pickle
import re
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from types import FrameType, ModuleType
from typing import Any

from acugen.common.processes import child_command
from acugen.errors import Diagnostic, ModelError
from acugen.inference.device import Device, SessionRequest, process
from acugen.inference.patches import after_import
from acugen.inference.placement import Placement
from acugen.runtime.loader import load_model
from acugen.wire.nodes import Contract

_LAST_LINES = 12


@dataclass
class Activity:
    """Paths are absolute, with links left as they are. A location is `file:line`, or empty."""

    read: dict[Path, str] = field(default_factory=dict)
    """Each file read, and where the model's code asked for it."""
    written: set[Path] = field(default_factory=set)
    sessions: set[Path] = field(default_factory=set)
    """The files given to ONNX Runtime, whatever their suffix."""
    requests: list[SessionRequest] = field(default_factory=list)
    """The calls of `acugen.session`."""
    imports: dict[str, str] = field(default_factory=dict)
    """The modules that the model's code or its pickles asked for, perhaps by a computed name, and where."""
    modules: set[Path] = field(default_factory=set)
    """The file of every module that was imported, other than ours."""
    search_path: list[Path] = field(default_factory=list)
    """The folders that the model added to `sys.path`."""
    ran_as_main: bool = False
    """Whether the model was run under the name `__main__`, as an Acumos script is."""


@dataclass(frozen=True)
class ModelDescription:
    """What a model says of itself, as plain data."""

    contract: Contract
    skipped: dict[str, str]
    requirements: tuple[str, ...]
    include: tuple[str, ...]
    system_packages: tuple[str, ...]
    imports: tuple[str, ...]
    import_map: dict[str, str]


@dataclass(frozen=True)
class Observation:
    outcome: ModelDescription | Diagnostic
    activity: Activity


def observe(model: Path, package: str | None) -> Observation:
    """Load the model at this absolute path. A crash raises ModelError; any other failure is the outcome."""
    with tempfile.TemporaryDirectory(prefix="acugen-", ignore_cleanup_errors=True) as scratch:
        exchange, log = Path(scratch, "exchange.pickle"), Path(scratch, "log")
        exchange.write_bytes(pickle.dumps((model, package)))
        command = child_command(__name__, str(exchange), is_isolated=True)
        # A file, not a pipe, which anything that the model starts would hold open.
        with log.open("wb") as output:
            child = subprocess.run(
                command,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                env=os.environ | {"PYTHONIOENCODING": "utf-8"},
            )
        answer = pickle.loads(exchange.read_bytes())
        if isinstance(answer, Observation):
            return answer
        raise _crash(model, child.returncode, log.read_text(encoding="utf-8", errors="replace"))


def main() -> None:
    """The child's side of `observe`."""
    exchange = Path(sys.argv.pop())
    path, package = pickle.loads(exchange.read_bytes())
    recorder = _ActivityRecorder(path.parent)
    recorder.install()
    outcome: ModelDescription | Diagnostic
    try:
        loaded = load_model(path, package)
        outcome = ModelDescription(
            contract=loaded.contract,
            skipped=loaded.skipped,
            requirements=loaded.model.requirements,
            include=loaded.model.include,
            system_packages=loaded.model.system_packages,
            imports=loaded.model.imports,
            import_map=dict(loaded.model.import_map),
        )
    except Diagnostic as error:
        outcome = error
    exchange.write_bytes(pickle.dumps(Observation(outcome, recorder.finish())))
    # Neither wait for the model's threads nor run its exit handlers.
    os._exit(0)


class _ActivityRecorder:
    """An audit hook and an import hook that fill in an `Activity`."""

    def __init__(self, folder: Path) -> None:
        self._activity = Activity()
        self._prefix = f"{folder}{os.sep}"
        self._original_search_path = set(sys.path)

    def install(self) -> None:
        sys.addaudithook(self._audit)
        after_import("onnxruntime", self._wrap_sessions)
        sys.meta_path.insert(0, self)
        process.claimed = Device.claim(Placement("cpu"))  # a build never needs a GPU
        process.requests = self._activity.requests

    def finish(self) -> Activity:
        """Stop watching. An audit hook cannot be removed, so it is left to write where nobody reads."""
        self._note_search_path()
        activity, self._activity = self._activity, Activity()
        activity.sessions |= {_absolute(request.path) for request in activity.requests}
        activity.ran_as_main = hasattr(sys.modules["__main__"], "__file__")  # Ours, from `python -c`, has none.
        for name, module in list(sys.modules.items()):
            # Statically, because any attribute of a lazy module may set off an import.
            file = inspect.getattr_static(module, "__file__", None)
            if isinstance(file, str) and name.partition(".")[0] not in ("acugen", "acumos"):
                activity.modules.add(_absolute(file))
        return activity

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> None:
        self._note_search_path()
        importer: FrameType | None = sys._getframe(1)
        while importer and importer.f_globals.get("__name__", "").partition(".")[0] == "importlib":
            importer = importer.f_back
        if importer and self._is_model_code(importer):
            self._activity.imports.setdefault(name, self._location())

    def _wrap_sessions(self, module: ModuleType) -> None:
        # ONNX Runtime opens its files from C++, which raises no audit event.
        construct = module.InferenceSession.__init__

        @functools.wraps(construct)
        def note_and_construct(session: object, path_or_bytes: object, *args: Any, **kwargs: Any) -> None:
            if isinstance(path_or_bytes, str | os.PathLike):
                self._activity.sessions.add(_absolute(path_or_bytes))
                self._note_read(path_or_bytes)
            construct(session, path_or_bytes, *args, **kwargs)

        module.InferenceSession.__init__ = note_and_construct

    def _audit(self, event: str, args: tuple[Any, ...]) -> None:
        if event == "open" and not isinstance(args[0], int):
            # "r+" counts as reading: it is how numpy.memmap opens weights.
            if args[2] & (os.O_WRONLY | os.O_CREAT | os.O_TRUNC):
                self._activity.written.add(_absolute(args[0]))
            else:
                self._note_read(args[0])
        elif event == "os.rename":
            self._activity.written.add(_absolute(args[1]))
        elif event in ("sqlite3.connect", "ctypes.dlopen") and isinstance(args[0], str | os.PathLike):
            self._note_read(args[0])
        elif event == "pickle.find_class":
            self._activity.imports.setdefault(args[0], self._location())

    def _note_search_path(self) -> None:
        for entry in sys.path:
            if entry not in self._original_search_path and _absolute(entry) not in self._activity.search_path:
                self._activity.search_path.append(_absolute(entry))

    def _note_read(self, path: str | os.PathLike[str]) -> None:
        self._activity.read.setdefault(_absolute(path), self._location())

    def _location(self) -> str:
        frame: FrameType | None = sys._getframe(1)
        while frame and not self._is_model_code(frame):
            frame = frame.f_back
        return f"{frame.f_code.co_filename}:{frame.f_lineno}" if frame else ""

    def _is_model_code(self, frame: FrameType) -> bool:
        file = frame.f_code.co_filename
        inside = file.startswith(self._prefix) and "site-packages" not in file.removeprefix(self._prefix)
        return inside and not frame.f_globals.get("__name__", "").startswith("acugen.bundle")


def _crash(model: Path, status: int, log: str) -> ModelError:
    ending = f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"
    said, _, fault = log.partition("Fatal Python error")
    output = "".join(f"\n  {line}" for line in said.strip().splitlines()[-_LAST_LINES:])
    as_printed = str(model).encode("ascii", "backslashreplace").decode()
    frame = re.search(rf'File "{re.escape(as_printed)}", line (\d+)', fault)
    return ModelError(
        f"the process that was loading the model {ending}" + (f"; its last output:{output}" if output else ""),
        "Work that needs a GPU or much memory belongs in Model(setup=...), which never runs during a build.",
        f"{model}:{frame[1]}" if frame else str(model),
    )


def _absolute(path: str | bytes | os.PathLike[str]) -> Path:
    return Path(os.path.abspath(os.fsdecode(path)))  # noqa: PTH100 (`resolve` would lose the name of a link)
