"""A graph's inputs, and the shapes that they will be given, as far as the graph, `batch=` and `--shapes` tell."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from acugen.errors import ModelError
from acugen.inference.placement import Ranges, read_shapes

Feed = Mapping[str, Any]
"""The inputs of one run, by name."""


class GraphInput(NamedTuple):
    name: str
    shape: Sequence[int | str | None]
    """A free axis has a name, or None."""

    @property
    def is_fixed(self) -> bool:
        return all(isinstance(size, int) for size in self.shape)

    @property
    def has_rows(self) -> bool:
        """Whether its first axis is free, and so could hold a batch."""
        return bool(self.shape) and not isinstance(self.shape[0], int)


def inputs_of(session: Any) -> list[GraphInput]:
    return [GraphInput(each.name, each.shape) for each in required_inputs(session)]


def required_inputs(session: Any) -> list[Any]:
    """Those that a caller must give, as ONNX Runtime describes them."""
    return [each for each in session.get_inputs() if not each.type.startswith("optional(")]


def input_ranges(inputs: Iterable[GraphInput], shapes: str, batch: int = 0) -> dict[str, Ranges]:
    """The range of every axis, for each input that has none left open."""
    given, ranges = read_shapes(shapes), {}
    for each in inputs:
        axes = [(size, size) if isinstance(size, int) else None for size in each.shape]
        if stated := given.get(each.name):
            if len(stated) != len(axes) or any(
                axis not in (None, said) for axis, said in zip(axes, stated, strict=True)
            ):
                declared = "x".join(str(size or "?") for size in each.shape)
                problem = f"--shapes does not fit the input {each.name}, whose shape is {declared}"
                raise ModelError(problem, "Give each of its axes, and leave the fixed ones as they are.")
            axes = list(stated)
        if batch and each.has_rows:
            axes[0] = (1, batch)
        if all(axes):
            ranges[each.name] = tuple(filter(None, axes))
    return ranges
