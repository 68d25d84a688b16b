"""What `acugen export` is given: `file.py:Name`, a saved module, or a Hugging Face name or folder."""

import contextlib
import inspect
import re
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch

from acugen.common.kinds import is_onnx, is_weights
from acugen.errors import ModelError
from acugen.graph.export.checkpoints import load_weights, read_saved
from acugen.graph.export.hugging_face import Pretrained, SpecialTokens
from acugen.graph.export.network import Tensors, unwrapped
from acugen.graph.files import require_file
from acugen.graph.notation import InputSpec
from acugen.graph.quiet import hushed
from acugen.runtime.scripts import explained, run_script

_DEFINITION = re.compile(r"(?P<file>.+\.py)(:(?P<name>\w*))?", re.IGNORECASE)
_HUB_NAME = re.compile(r"(\w[\w.-]*/)?\w[\w.-]*", re.ASCII)


@dataclass(frozen=True)
class Source:
    name: str
    module: Any
    example: Tensors
    companions: Mapping[str, bytes] = field(default_factory=dict)
    """Files that belong beside the graph, by name."""
    tokens: SpecialTokens | None = None
    warnings: tuple[str, ...] = ()


def open_source(text: str, weights: Path | None, inputs: Mapping[str, InputSpec], *, trust: bool) -> Source:
    path = Path(text).expanduser()
    with hushed():
        if found := _DEFINITION.fullmatch(text):
            return _from_definition(Path(found["file"]).expanduser(), found["name"], weights, inputs, trust)
        if weights:
            raise ModelError("--weights goes with FILE.py:NAME", f"Leave it out if {text} has weights of its own.")
        if path.is_dir() or (_HUB_NAME.fullmatch(text) and not path.exists() and not is_weights(text)):
            pretrained = Pretrained(str(path) if path.is_dir() else text, trust=trust)
            example = pretrained.example(inputs)
            return Source(path.resolve().name, pretrained.model, example, pretrained.companions(), pretrained.tokens)
        return _from_saved(path, inputs, trust)


def _from_definition(
    file: Path, name: str | None, weights: Path | None, inputs: Mapping[str, InputSpec], trust: bool
) -> Source:
    for each in filter(None, (file, weights)):
        require_file(each)
    example = _example(inputs)
    home = file.absolute()
    sys.path.insert(0, str(home.parent))
    with contextlib.chdir(home.parent), explained(home):
        definitions = vars(run_script(home)[0])
    if not name or name not in definitions:
        raise _no_such_definition(file, name, definitions)
    saved = read_saved(weights, trust=trust, definitions=definitions) if weights else None
    if isinstance(saved, torch.nn.Module) and not isinstance(saved, torch.jit.ScriptModule):
        return Source(name, saved, example)
    module = unwrapped(_made(definitions[name], name, home))
    if weights:
        load_weights(module, saved, weights)
    is_untrained = not weights and inspect.isclass(definitions[name]) and any(True for _ in module.parameters())
    warnings = (f"without --weights, {name} may be untrained",) if is_untrained else ()
    return Source(name, module, example, warnings=warnings)


def _made(definition: Any, name: str, file: Path) -> Any:
    if isinstance(definition, torch.nn.Module) or not callable(definition):
        return definition
    try:
        inspect.signature(definition).bind()
    except TypeError as error:
        remedy = f"Add a function that returns {name}(...) with its arguments, and name that instead."
        raise ModelError(f"{name} cannot be called as it is: {error}", remedy, str(file)) from None
    with contextlib.chdir(file.parent), explained(file, f"making {name}"):
        return definition()


def _no_such_definition(file: Path, name: str | None, definitions: Mapping[str, Any]) -> ModelError:
    kinds = {key: value if inspect.isclass(value) else type(value) for key, value in definitions.items()}
    choices = [f"{file}:{key}" for key, kind in kinds.items() if issubclass(kind, torch.nn.Module)]
    remedy = f"Give {' or '.join(choices)}." if choices else f"Give {file}:NAME, for a module's class or a function."
    return ModelError(f"this defines no {name}" if name else "the network is not named", remedy, str(file))


def _from_saved(path: Path, inputs: Mapping[str, InputSpec], trust: bool) -> Source:
    require_file(path)
    if is_onnx(path):
        raise ModelError("this is ONNX already", "`acugen inspect` and `acugen optimize` take it.", str(path))
    if trust:  # a pickle imports its classes
        sys.path[:0] = [str(path.absolute().parent), str(Path.cwd())]
    saved = read_saved(path, trust=trust)
    if isinstance(saved, Mapping):
        saved = next((value for value in saved.values() if isinstance(value, torch.nn.Module)), None)
    if not isinstance(saved, torch.nn.Module):
        remedy = f"Name its class too: `acugen export FILE.py:CLASS --weights {path}`."
        raise ModelError("this holds weights, but not the network that they are for", remedy, str(path))
    return Source(path.stem, saved, _example(inputs))


def _example(inputs: Mapping[str, InputSpec]) -> Tensors:
    if not inputs:
        raise ModelError("the network's inputs are not known", "Give each one, as in --input image:1x3x224x224.")
    random, example = torch.Generator().manual_seed(0), {}
    for name, (shape, spelt) in inputs.items():
        dtype = getattr(torch, spelt or "float32")
        if dtype.is_floating_point:
            example[name] = torch.rand(shape, generator=random, dtype=dtype)
        else:  # 0 and 1 are valid as tokens, masks and indices alike
            example[name] = torch.randint(256 if dtype == torch.uint8 else 2, shape, generator=random, dtype=dtype)
    return example
