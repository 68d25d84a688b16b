"""What `acugen inspect` tells of an ONNX file."""

import dataclasses
import math
from dataclasses import dataclass, field
from pathlib import Path

from acugen.errors import ModelError
from acugen.graph.notation import MAX_ELEMENTS
from acugen.graph.ports import Port, Signature
from acugen.graph.profiling import Profile, profile
from acugen.graph.quiet import cpu_session
from acugen.graph.reading import external_file, external_files, read_graph, subgraphs
from acugen.graph.slowness import slowdowns
from acugen.inference.batch_safety import batch_hazard
from acugen.inference.onnx_file import count_operators, read_onnx
from acugen.inference.prepare import with_constant_weights


@dataclass(frozen=True)
class Description:
    path: str
    producer: str
    ir_version: int
    opsets: dict[str, int]
    bytes: int
    """Its external files included."""
    parameters: int
    inputs: list[Port]
    outputs: list[Port]
    operators: dict[str, int]
    external_files: dict[str, int | None]
    """The size of each, or None if it cannot be used."""
    slowdowns: list[str]
    problems: list[str] = field(default_factory=list)
    """Why it cannot run here."""
    batch_safe: bool | None = None
    batch_hazard: str = ""
    profile: Profile | None = None


def describe(path: Path) -> Description:
    described = _from_reading(path)
    if described.problems:
        return described
    graph = with_constant_weights(path)
    try:
        session = cpu_session(graph)
    except ModelError as error:
        return dataclasses.replace(described, problems=[str(error)])
    if any(_elements(port) > MAX_ELEMENTS for port in described.inputs):
        return described
    hazard = batch_hazard(graph.source, session)
    del session  # one copy of the weights at a time
    return dataclasses.replace(described, batch_safe=not hazard, batch_hazard=hazard, profile=profile(graph))


def _from_reading(path: Path) -> Description:
    model = read_graph(path)
    signature, operators = Signature.of(model), count_operators(path)
    sizes, problems = dict[str, int | None](), []
    for name in external_files(path):
        try:
            sizes[name] = external_file(path, name).stat().st_size
        except ModelError as error:
            sizes[name] = None
            problems.append(str(error))
    return Description(
        path=str(path),
        producer=f"{model.producer_name} {model.producer_version}".strip(),
        ir_version=model.ir_version,
        opsets=read_onnx(path).opsets,
        bytes=path.stat().st_size + sum(filter(None, sizes.values())),
        parameters=sum(math.prod(tensor.dims) for graph in subgraphs(model.graph) for tensor in graph.initializer),
        inputs=signature.inputs,
        outputs=signature.outputs,
        operators=dict(operators.most_common()),
        external_files=sizes,
        slowdowns=list(slowdowns(path, model, operators)),
        problems=problems,
    )


def _elements(port: Port) -> int:
    """Of a made-up input, at most."""
    return math.prod(size if isinstance(size, int) else 32 for size in port.shape or ())
