"""A model in this process."""

import contextlib
import dataclasses
import os
import sys
import threading
from collections.abc import Iterator, Mapping
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any

from acugen.common.kinds import locate
from acugen.runtime.endpoints import Endpoint, start
from acugen.runtime.loader import LoadedModel, load_model
from acugen.runtime.scripts import ACUMOS_ALIAS
from acugen.schema.members import is_record
from acugen.schema.signatures import Function
from acugen.wire.codecs.base import Mismatch
from acugen.wire.descriptors import Messages
from acugen.wire.errors import BadInput, Error, ServerError

# The working directory belongs to the whole process, so models take turns.
_turn = threading.RLock()


def load(path: str | os.PathLike[str]) -> Any:
    """Loads a model file, runs its `setup`, and gives an object whose attributes are its methods.

    Arguments and results are checked as a server checks them. The model's own exceptions are not caught.
    """
    model = LocalModel(path)
    return SimpleNamespace(**{name: model.function(name) for name in model.endpoints})


class Workspace:
    """A model's folder and its own modules, which are in place only while its code runs."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.modules: dict[str, ModuleType] = {}

    @contextlib.contextmanager
    def entered(self) -> Iterator[None]:
        with _turn, contextlib.chdir(self.folder):
            outside, finders = dict(sys.modules), list(sys.meta_path)
            sys.modules.update(self.modules)
            sys.path.insert(0, str(self.folder))
            try:
                yield
            finally:
                sys.path.remove(str(self.folder))
                if ACUMOS_ALIAS in sys.meta_path and ACUMOS_ALIAS not in finders:
                    sys.meta_path.remove(ACUMOS_ALIAS)
                changed = [(name, new) for name, new in list(sys.modules.items()) if outside.get(name) is not new]
                self.modules |= {name: module for name, module in changed if self._owns(name, module)}
                for name in self.modules:
                    sys.modules.pop(name, None)
                sys.modules.update({name: outside[name] for name in self.modules if name in outside})

    def _owns(self, name: str, module: ModuleType) -> bool:
        top = name.partition(".")[0]
        attributes = getattr(module, "__dict__", {})
        file = Path(attributes.get("__file__") or "")
        is_in_package = file.is_relative_to(self.folder / top) or (not file.name and (self.folder / top).is_dir())
        return top == "acumos" or (top != "acugen" and (file.parent == self.folder or is_in_package))


class LocalModel:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        file = locate(path)
        self.workspace = Workspace(file.parent)
        with self.workspace.entered():
            self.loaded: LoadedModel = load_model(file)
            self.endpoints = start(self.loaded, Messages(self.loaded.contract))

    def run(self, name: str, arguments: Mapping[str, Any]) -> Any:
        """Calls a method with arguments that are already decoded."""
        endpoint = self.endpoints[name]
        with self.workspace.entered():
            result = endpoint.call(arguments)
            return self._stream(endpoint, iter(result)) if endpoint.method.streams else _checked(endpoint, result)

    def function(self, name: str) -> Function:
        endpoint = self.endpoints[name]

        def method(*args: Any, **kwargs: Any) -> Any:
            given = endpoint.signature.bind(*args, **kwargs).arguments
            with self.workspace.entered(), mismatch_as(BadInput):
                arguments = endpoint.as_if_sent(given)
            return self.run(name, arguments)

        method.__name__, method.__doc__ = name, endpoint.method.doc
        method.__signature__ = endpoint.signature  # type: ignore[attr-defined]
        return method

    def _stream(self, endpoint: Endpoint, items: Iterator[Any]) -> Iterator[Any]:
        end = object()
        while True:
            with self.workspace.entered():
                if (item := next(items, end)) is end:
                    return
                item = _checked(endpoint, item)
            yield item


def _checked(endpoint: Endpoint, result: Any) -> Any:
    with mismatch_as(ServerError, f"the result of {endpoint.method.name} does not fit its annotation: "):
        if _holds_iterator(result):  # the check would use it up, so give what a client would get
            return endpoint.response.from_bytes(endpoint.response.to_bytes(result))
        return endpoint.checked(result)


def _holds_iterator(value: Any) -> bool:
    if isinstance(value, list | tuple | dict):
        return any(map(_holds_iterator, value.values() if isinstance(value, dict) else value))
    if dataclasses.is_dataclass(value):
        return any(_holds_iterator(getattr(value, field.name, None)) for field in dataclasses.fields(value))
    return _holds_iterator(vars(value)) if is_record(type(value)) else isinstance(value, Iterator)


@contextlib.contextmanager
def mismatch_as(error: type[Error], prefix: str = "") -> Iterator[None]:
    try:
        yield
    except Mismatch as mismatch:
        raise error(f"{prefix}{mismatch}") from None
