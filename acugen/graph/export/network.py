"""A PyTorch module as an exporter wants it: in eval mode, on the CPU, from tensors to a flat tuple of tensors."""

import contextlib
import copy
import dataclasses
import inspect
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import torch

from acugen.errors import ModelError

Tensors = dict[str, Any]

_HALF_FLOATS = (torch.float16, torch.bfloat16)


class Network(torch.nn.Module):  # type: ignore[misc]
    """Inputs go by name if `forward` has all their names, and otherwise in order."""

    def __init__(self, module: Any, inputs: Sequence[str]) -> None:
        super().__init__()
        self.module = module
        self.inputs = list(inputs)
        self.outputs: list[str] = []
        """Those to keep, by the names that `run` gives them."""
        self.by_name = set(inputs) <= set(parameters_of(module))
        self.training = False

    def forward(self, *tensors: Any) -> tuple[Any, ...]:
        results = dict(_flattened(self.call(tensors), ""))
        return tuple(results[name] for name in self.outputs)

    def run(self, inputs: Tensors) -> Tensors:
        with torch.no_grad():  # on copies, as a network may work in place
            results = dict(_flattened(self.call([tensor.clone() for tensor in inputs.values()]), ""))
        return {name: results[name] for name in self.outputs or results}

    def call(self, tensors: Sequence[Any]) -> Any:
        return self.module(**dict(zip(self.inputs, tensors, strict=True))) if self.by_name else self.module(*tensors)


def parameters_of(module: Any) -> list[str]:
    if isinstance(module, torch.jit.ScriptModule):
        return [argument.name for argument in module.forward.schema.arguments[1:]]
    parameters = inspect.signature(module.forward).parameters.values()
    return [each.name for each in parameters if each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY)]


def unwrapped(module: Any) -> Any:
    if not isinstance(module, torch.nn.Module):
        problem = f"a torch.nn.Module is needed, not {type(module).__name__}"
        raise ModelError(problem, "Make the network, load its weights, and give that.")
    if isinstance(module, torch.nn.DataParallel | torch.nn.parallel.DistributedDataParallel):
        return unwrapped(module.module)
    return unwrapped(module._orig_mod) if "_orig_mod" in module._modules else module  # from torch.compile


@contextlib.contextmanager
def ready_to_export(module: Any) -> Iterator[Any]:
    """The caller's own module, and the state of their random numbers, are left as they were."""
    tensors = [*module.parameters(), *module.buffers()]
    if any(tensor.is_meta for tensor in tensors):
        raise ModelError("the network is on the meta device, so it has no weights", "Load them first.")
    if any(not tensor.is_cpu or tensor.dtype in _HALF_FLOATS for tensor in tensors):
        module = copy.deepcopy(module).cpu().float()
    modes = [(part, part.training) for part in module.modules() if hasattr(part, "training")]  # a frozen one has none
    try:
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(0)
            yield module.eval()
    finally:
        for part, training in modes:
            part.training = training


def named_inputs(module: Any, examples: Any) -> Tensors:
    if not isinstance(examples, Mapping):
        values = examples if isinstance(examples, tuple | list) else [examples]
        names = parameters_of(module)
        names = names if len(names) >= len(values) else [f"input_{index}" for index in range(len(values))]
        examples = dict(zip(names, values, strict=False))
    if not examples:
        raise ModelError("there are no example inputs", "Give a tensor, a tuple of them, or a dict of them by name.")
    return {name: _tensor(name, value) for name, value in examples.items()}


def _tensor(name: str, value: Any) -> Any:
    if not isinstance(value, torch.Tensor | np.ndarray):
        remedy = "A graph takes only tensors. Fix any other argument in a small module that calls yours."
        raise ModelError(f"the example of {name} is {type(value).__name__}, not a tensor", remedy)
    tensor = torch.as_tensor(value).detach().cpu()
    if not tensor.numel():
        raise ModelError(f"the example of {name} is empty", "Give it at least one element on each axis.")
    return tensor.float() if tensor.dtype in _HALF_FLOATS else tensor


def _flattened(result: Any, name: str) -> Iterator[tuple[str, Any]]:
    """Each tensor, named by the keys and positions that lead to it. Anything else is left out."""
    if isinstance(result, torch.Tensor):
        yield name or "output", result
        return
    if hasattr(result, "_asdict"):
        result = result._asdict()
    elif dataclasses.is_dataclass(result) and not isinstance(result, Mapping):
        result = vars(result)
    elif isinstance(result, tuple | list):
        name, result = name or "output", dict(enumerate(result))
    if isinstance(result, Mapping):
        for key, value in result.items():
            yield from _flattened(value, f"{name}_{key}" if name else str(key))
