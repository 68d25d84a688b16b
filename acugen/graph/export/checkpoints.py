"""Reading what PyTorch saved, on whatever device. A file that could run code is read only on trust."""

import pickle
import re
import zipfile
from collections.abc import Mapping
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import torch

from acugen.errors import ModelError, require_extra
from acugen.graph.files import require_file
from acugen.graph.quiet import cause_of

# Where training loops and their frameworks keep the weights, among an optimiser's state and the like.
_WEIGHTS_KEYS = ("state_dict", "model_state_dict", "model", "model_state", "net", "network", "weights")
_WRAPPER_PREFIXES = ("module.", "_orig_mod.", "model.")
_NAMES_SHOWN = 3


def read_saved(path: Path, *, trust: bool, definitions: Mapping[str, Any] | None = None) -> Any:
    """A module, or a checkpoint. `definitions` stand in for the script that pickled a class of its own."""
    require_file(path)
    with path.open("rb") as file:
        start = file.read(9)
    try:
        if start[8:] == b"{":  # after the length of its JSON header
            require_extra("export", "safetensors")
            from safetensors.torch import load_file

            return load_file(path)
        if _archive_has(path, "constants.pkl"):
            return _moved_to_cpu(torch.jit.load(path, map_location="cpu"))
        if not start.startswith((b"PK", pickle.PROTO)) or _archive_has(path, "archive_format"):
            remedy = "Give what torch.save or torch.jit.save wrote, or a .safetensors file."
            raise ModelError("this is not a PyTorch checkpoint or a TorchScript file", remedy, str(path))
        if trust:
            return torch.load(path, "cpu", _pickle_with(definitions or {}), weights_only=False)
        return torch.load(path, "cpu", weights_only=True)
    except ModelError:
        raise
    except Exception as error:  # unpickling may raise anything
        raise _unreadable(path, error) from None


def load_weights(module: Any, saved: Any, path: Path) -> None:
    weights, wanted = _weights_in(saved, path), module.state_dict()
    for prefix in _WRAPPER_PREFIXES:
        if weights.keys() != wanted.keys() and all(name.startswith(prefix) for name in weights):
            weights = {name.removeprefix(prefix): value for name, value in weights.items()}
    remedy = "Give the weights of this very network. If it takes arguments, name a function that makes it."
    try:
        missing, unexpected = module.load_state_dict(weights, strict=False)
    except RuntimeError as error:
        raise ModelError(f"these weights do not fit the network: {cause_of(error)}", remedy, str(path)) from None
    # safetensors keeps just one name of a tensor that two layers share.
    loaded = {value.data_ptr() for name, value in module.state_dict().items() if name in weights}
    missing = [name for name in missing if wanted[name].data_ptr() not in loaded]
    faults = [f"{kind} {some_of(names)}" for kind, names in (("lack", missing), ("have extra", unexpected)) if names]
    if faults:
        raise ModelError(f"these weights do not fit the network: they {', and '.join(faults)}", remedy, str(path))


def some_of(names: list[str]) -> str:
    more = len(names) - _NAMES_SHOWN
    return ", ".join(names[:_NAMES_SHOWN]) + (f" and {more} more" if more > 0 else "")


def _weights_in(saved: Any, path: Path) -> Mapping[str, Any]:
    if isinstance(saved, torch.nn.Module):
        return dict(saved.state_dict())
    if isinstance(saved, Mapping):
        for key in _WEIGHTS_KEYS:
            if isinstance(saved.get(key), Mapping | torch.nn.Module):
                return _weights_in(saved[key], path)
        if all(isinstance(name, str) for name in saved) and any(map(torch.is_tensor, saved.values())):
            return saved
    holds = f"the keys {some_of([*map(str, saved)])}" if isinstance(saved, Mapping) else f"a {type(saved).__name__}"
    raise ModelError(f"no weights were found here, only {holds}", "Save network.state_dict().", str(path))


def _archive_has(path: Path, name: str) -> bool:
    if not zipfile.is_zipfile(path):
        return False
    with zipfile.ZipFile(path) as archive:
        return any(entry.partition("/")[2] == name for entry in archive.namelist())


def _moved_to_cpu(script: Any) -> Any:
    """`map_location` moves the weights, but not the devices that tracing wrote into the code."""
    for part in script.modules():
        for method in part._c._method_names():
            for node in part._c._get_method(method).graph.findAllNodes("prim::Constant"):
                if node.output().type().kind() == "DeviceObjType":
                    node.s_("value", "cpu")
    return script


def _pickle_with(definitions: Mapping[str, Any]) -> Any:
    class Unpickler(pickle.Unpickler):
        def find_class(self, module: str, name: str) -> Any:
            is_defined = module == "__main__" and name in definitions
            return definitions[name] if is_defined else super().find_class(module, name)

    return SimpleNamespace(
        __name__="pickle", Unpickler=Unpickler, load=lambda *given, **k: Unpickler(*given, **k).load()
    )


def _unreadable(path: Path, error: Exception) -> ModelError:
    if isinstance(error, pickle.UnpicklingError) and (found := re.search(r"GLOBAL ([\w.]+)", str(error))):
        problem = f"this holds more than weights ({found[1]}), so reading it could run any code"
        return ModelError(problem, "If you trust it, add --trust. Otherwise ask for its state_dict().", str(path))
    if isinstance(error, ImportError | AttributeError):
        remedy = f"Name the file that defines it: `acugen export FILE.py:CLASS --weights {path} --trust`."
        return ModelError(f"this pickle needs code that is not here: {cause_of(error)}", remedy, str(path))
    return ModelError(f"this cannot be read: {cause_of(error)}", "It may be cut short: fetch it again.", str(path))
