"""Finding the axes that a network takes at other sizes, by trying it, and making inputs of those sizes."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch

from acugen.errors import ModelError
from acugen.graph.export.network import Network, Tensors

_BATCH = "batch"
_PICTURE_AXES = {4: ("channels", "height", "width"), 5: ("channels", "depth", "height", "width")}


class Axis(NamedTuple):
    input: str
    position: int


@dataclass(frozen=True)
class FreeSize:
    """A size that may change, and the axes that change with it."""

    name: str
    axes: tuple[Axis, ...]
    usual: int
    other: int

    def within(self, inputs: Tensors) -> int:
        return int(inputs[self.axes[0].input].shape[self.axes[0].position])


class Variations:
    def __init__(self, network: Network, example: Tensors, chosen: Mapping[str, Sequence[int]]) -> None:
        """For an input that is in `chosen`, exactly those axes are free."""
        self._network = network
        self._example = example
        self._chosen = chosen
        self._output_shapes = [output.shape for output in network.run(example).values()]
        self.free: list[FreeSize] = []
        self.warnings: list[str] = []
        self._check_chosen()
        self._fixed = [Axis(name, position) for name in example for position in self._candidates(name)]
        for axis in sorted(self._fixed, key=lambda axis: axis.position):
            if axis in self._fixed and (size := self._try_to_free(axis)):
                self.free.append(size)
                self._fixed = [each for each in self._fixed if each not in size.axes]
        if stuck := next((axis for axis in self._fixed if axis.input in chosen), None):
            problem = f"the network takes axis {stuck.position} of {stuck.input} at no other size"
            raise ModelError(problem, "Leave it out of the free axes.")
        if not chosen and not any(size.name == _BATCH for size in self.free):
            self.warnings.append("the network takes no other size on its first axis, so calls cannot be batched")

    def narrow(self, reason: str) -> bool:
        """Keeps just the batch and what was chosen. False if there was no more than that."""
        kept = [size for size in self.free if size.name == _BATCH or size.axes[0].input in self._chosen]
        if dropped := [size.name for size in self.free if size not in kept]:
            self.warnings.append(f"{' and '.join(dropped)} had to stay fixed at the example's size: {reason}")
        self.free = kept
        return bool(dropped)

    def names(self, input_name: str) -> dict[int, str]:
        return {axis.position: size.name for size in self.free for axis in size.axes if axis.input == input_name}

    def for_tracing(self) -> Tensors:
        """PyTorch takes any size of 1 for a constant."""
        return self._resized({size.axes: size.usual if size.usual > 1 else size.other for size in self.free})

    def trials(self) -> Iterator[tuple[Tensors, Tensors]]:
        """Inputs, and the network's outputs: the example, each size changed alone, and odd sizes that all differ."""
        one_row = {size.axes: 1 for size in self.free if size.name == _BATCH}
        choices = (
            {size.axes: size.other + 1 for size in self.free if size.name == _BATCH},
            one_row,
            *(one_row | {size.axes: size.other} for size in self.free if size.name != _BATCH),
            {size.axes: 2 if size.name == _BATCH else (size.usual | 1) + 2 * n for n, size in enumerate(self.free, 1)},
        )
        yield self._example, self._network.run(self._example)
        for sizes in choices:
            inputs = self._resized(sizes)
            if outputs := self._outputs(inputs):
                yield inputs, outputs

    def _check_chosen(self) -> None:
        for name, positions in self._chosen.items():
            if name not in self._example:
                raise ModelError(f"{name} has free axes but is no input", f"The inputs: {', '.join(self._example)}.")
            if wrong := [each for each in positions if each not in range(self._example[name].ndim)]:
                raise ModelError(f"{name} has no axis {wrong[0]}", f"It has {self._example[name].ndim}, from 0.")

    def _candidates(self, name: str) -> list[int]:
        inferred = [position for position, size in enumerate(self._example[name].shape) if size > 1 or not position]
        return sorted(set(self._chosen.get(name, inferred)))

    def _try_to_free(self, axis: Axis) -> FreeSize | None:
        """Together with its like in the other inputs, else alone, else with every axis of its size."""
        usual = self._size(axis)
        same_size = tuple(each for each in self._fixed if self._size(each) == usual)
        alike = tuple(each for each in same_size if each.position == axis.position)
        # Doubling and halving keep a size divisible by whatever the network's strides demand.
        for axes in dict.fromkeys([alike, (axis,), same_size]):
            for other in filter(None, (usual * 2, usual // 2)):
                if outputs := self._outputs(self._resized({axes: other})):
                    is_followed = [output.shape for output in outputs.values()] != self._output_shapes
                    return FreeSize(self._name(axis), axes, usual, other) if is_followed or self._pays(axis) else None
        return None

    def _pays(self, axis: Axis) -> bool:
        """A classifier accepts pictures of any size, but was trained on one, and a GPU runs a fixed size faster."""
        return axis.input in self._chosen or not axis.position or self._example[axis.input].ndim < 4

    def _name(self, axis: Axis) -> str:
        names = (_BATCH, *_PICTURE_AXES.get(self._example[axis.input].ndim, ("length",)))
        name = names[axis.position] if axis.position < len(names) else f"size_{axis.position}"
        taken = sum(size.name.startswith(name) for size in self.free)
        return f"{name}_{taken + 1}" if taken else name

    def _size(self, axis: Axis) -> int:
        return int(self._example[axis.input].shape[axis.position])

    def _outputs(self, inputs: Tensors) -> Tensors:
        """Empty if the network refuses these inputs."""
        try:
            return self._network.run(inputs)
        except Exception:  # the network's own code may raise anything
            return {}

    def _resized(self, sizes: Mapping[tuple[Axis, ...], int]) -> Tensors:
        """Integers are repeated, since ids and masks have structure. Floats are drawn anew from the example's."""
        inputs = dict(self._example)
        for axes, size in sizes.items():
            for axis in axes:
                picks = torch.arange(size) % self._size(axis)
                inputs[axis.input] = inputs[axis.input].index_select(axis.position, picks)
        for name, tensor in inputs.items():
            if tensor.is_floating_point() and tensor.ndim:
                values = self._example[name].flatten()
                is_blank = values.min() == values.max()  # zeros would hide most faults
                inputs[name] = torch.rand_like(tensor) if is_blank else values[torch.randint(len(values), tensor.shape)]
        return inputs
