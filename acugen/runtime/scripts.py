"""Runs a model's Python file, and reports a failure in it as one message: file, line, cause and remedy."""

import ast
import contextlib
import importlib
import importlib.abc
import importlib.machinery
import importlib.util
import sys
import traceback
from collections.abc import Iterator
from contextvars import ContextVar
from pathlib import Path
from types import ModuleType
from typing import Any

from acugen.errors import Diagnostic, ModelError
from acugen.runtime.model import Model
from acugen.schema.signatures import is_library

# While a file loads, an Acumos session puts its model here instead of sending it anywhere.
offered_models: ContextVar[list[Model] | None] = ContextVar("offered_models", default=None)


def run_script(path: Path) -> tuple[ModuleType, list[Model]]:
    """The module, and the models that it handed to an Acumos session."""
    source = path.read_bytes()
    if b"\0" in source:
        raise ModelError("this is neither Python in UTF-8 nor an ONNX model", "Save it as UTF-8.", f"{path}:1")
    tree = ast.parse(source, str(path))
    is_taken = path.stem in sys.modules or path.stem in sys.stdlib_module_names or not path.stem.isidentifier()
    # An Acumos script often builds and pushes its model under a `__main__` guard.
    module = ModuleType("__main__" if _ends_in_acumos_session(tree) else "__model__" if is_taken else path.stem)
    module.__file__ = str(path)
    alias_acumos()
    offered: list[Model] = []
    with _running(module, offered):
        try:
            exec(compile(tree, str(path), "exec", dont_inherit=True), vars(module))
        except (Exception, SystemExit) as error:
            if not offered:
                raise
            # What follows a dump or a push, such as a look at the files written, is no part of the model.
            if not isinstance(error, SystemExit):
                print(f"warning: after handing over its model, the script stopped with {error!r}", file=sys.stderr)
    return module, offered


@contextlib.contextmanager
def explained(path: Path, doing: str = "") -> Iterator[None]:
    try:
        yield
    except Diagnostic as error:
        raise ModelError(error.problem, error.remedy, error.location or _location(error, path)) from None
    except SyntaxError as error:
        location = f"{error.filename or path}:{error.lineno or 1}"
        raise ModelError(f"syntax error: {error.msg}", "Correct that line.", location) from None
    except (Exception, SystemExit) as error:
        cause, remedy = _diagnose(error, is_loading=not doing)
        raise ModelError(f"{doing}: {cause}" if doing else cause, remedy, _location(error, path)) from error


class _AcumosAlias(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """Resolves `import acumos` to `acugen.acumos`, so that we need install no package of that name."""

    def find_spec(self, fullname: str, path: Any, target: Any = None) -> importlib.machinery.ModuleSpec | None:
        if fullname.partition(".")[0] == "acumos" and importlib.util.find_spec(f"acugen.{fullname}"):
            return importlib.machinery.ModuleSpec(fullname, self)
        return None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = importlib.import_module(f"acugen.{module.__name__}")


ACUMOS_ALIAS = _AcumosAlias()


def alias_acumos() -> None:
    if ACUMOS_ALIAS not in sys.meta_path:
        sys.meta_path.insert(0, ACUMOS_ALIAS)


@contextlib.contextmanager
def _running(module: ModuleType, offered: list[Model]) -> Iterator[None]:
    """The script sees no arguments: ours are not meant for it."""
    arguments, sys.argv = sys.argv, [str(module.__file__)]
    sys.modules[module.__name__] = module
    token = offered_models.set(offered)
    try:
        yield
    finally:
        offered_models.reset(token)
        sys.argv = arguments


def _ends_in_acumos_session(tree: ast.Module) -> bool:
    nodes = list(ast.walk(tree))
    imported = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    imported += [f"{node.module}.{node.names[0].name}" for node in nodes if isinstance(node, ast.ImportFrom)]
    return any("acumos" in name.split(".")[:2] for name in imported) and any(
        isinstance(node, ast.Attribute) and node.attr in ("push", "dump", "dump_zip") for node in nodes
    )


def _location(error: BaseException, path: Path) -> str:
    """The innermost line that the model's author wrote."""
    files = [(Path(frame.f_code.co_filename), line) for frame, line in traceback.walk_tb(error.__traceback__)]
    theirs = [f"{file}:{line}" for file, line in files if file.is_relative_to(path.parent) and not is_library(file)]
    return theirs[-1] if theirs else str(path)


def _diagnose(error: BaseException, is_loading: bool) -> tuple[str, str]:
    cause = f"{type(error).__name__}: {str(error).strip()}"
    if isinstance(error, SystemExit):
        return f"the code exits ({error.code!r})", 'Move what only a script does under `if __name__ == "__main__":`.'
    if isinstance(error, ModuleNotFoundError) and str(error.name).startswith("acumos."):
        return cause, "acugen has Acumos's modeling, session, metadata, exc and wrapped; remove this import."
    if isinstance(error, ModuleNotFoundError):
        return cause, "Install the package that provides it, in the environment that runs acugen."
    if isinstance(error, ImportError) and "relative import" in str(error):
        return cause, "Import the modules beside the model by their plain names."
    # ONNX Runtime's exceptions share no base class, and we do not import it to name them.
    if isinstance(error, FileNotFoundError) or type(error).__name__ == "NoSuchFile":
        return cause, "Put the file there, or correct the path; a relative one starts at the model's folder."
    if type(error).__name__ == "InvalidProtobuf":
        return cause, "The file is not a whole ONNX model: fetch it again (`git lfs pull`, if it is in Git LFS)."
    if is_loading:
        return cause, "Mend that line. What needs a GPU or a network belongs in `acugen.Model(setup=...)`."
    return cause, "Mend that line."
