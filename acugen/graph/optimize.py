"""`acugen optimize`: a faster or smaller graph, written only if its answers stay close to the original's."""

import random
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import onnx
from onnxruntime import quantization
from onnxruntime.transformers.onnx_model import OnnxModel

from acugen.errors import BuildError, ModelError, UsageError
from acugen.graph.compare import Deviation, deviations, milliseconds
from acugen.graph.files import staged
from acugen.graph.quiet import cause_of, cpu_session, hushed, muted
from acugen.graph.reading import GraphSignature, TensorInfo, external_file, external_files, read_graph, spell_shapes
from acugen.graph.samples import accepted_feeds, read_samples
from acugen.inference.onnx_file import count_operators, read_onnx, uses_half_floats, without_weights_as_inputs
from acugen.inference.prepare import Graph, folded, in_fp16
from acugen.inference.shapes import Feed

Step = Literal["lossless", "fp16", "int8"]

_TOLERANCES = {"lossless": 1e-4, "fp16": 1e-2, "int8": 1e-1}
_MAX_BYTES = 2_000_000_000  # protobuf's limit for one file, less some room
_MADE_UP = 8
_HELD_OUT = 4  # one sample in this many
_NOISE = 1.05  # a smaller gain in speed may be chance

# The faster, then the more exact. Not signed 8-bit ones: their sums saturate on x86 processors that lack VNNI, so an
# error measured here would not hold there.
_WEIGHTS = {
    "7-bit": {"weight_type": quantization.QuantType.QInt8, "reduce_range": True},
    "unsigned 8-bit": {"weight_type": quantization.QuantType.QUInt8},
}
_PER_CHANNEL_OPSET = 13
# Not Conv: ConvInteger is slower than what it replaces.
_DYNAMIC = ["MatMul", "Gemm", "Gather", "LSTM", "Attention"]


@dataclass(frozen=True)
class OptimizeOptions:
    fp16: bool
    int8: bool
    calibration: Path | None
    data: Path | None
    tolerance: float | None
    out: Path | None

    def __post_init__(self) -> None:
        if self.fp16 and (self.int8 or self.calibration):
            raise UsageError("--fp16 goes with neither --int8 nor --calibration")
        if self.tolerance is not None and not self.tolerance >= 0:
            raise UsageError("--tolerance must be 0 or more")

    @property
    def step(self) -> Step:
        if self.fp16:
            return "fp16"
        return "int8" if self.int8 or self.calibration else "lossless"


@dataclass(frozen=True)
class Figures:
    bytes: int
    milliseconds: float


@dataclass(frozen=True)
class OptimizeReport:
    step: Step
    weights: str | None
    calibration_samples: int
    compared_samples: int
    made_up: bool
    original: Figures
    optimized: Figures
    outputs: list[Deviation]
    tolerance: float

    @property
    def worst(self) -> Deviation:
        return max(self.outputs, key=lambda output: output.error)

    @property
    def passed(self) -> bool:
        return self.worst.error <= self.tolerance


@dataclass(frozen=True)
class Optimization:
    report: OptimizeReport
    warnings: list[str]
    written: Path | None = None
    failure: BuildError | None = None
    """Why nothing was written."""


def optimize_model(path: Path, options: OptimizeOptions) -> Optimization:
    out = options.out or path.parent / f"{path.stem}.{options.step}.onnx"
    report = _optimize(
        path, out, options.step, data=options.data, calibration=options.calibration, tolerance=options.tolerance
    )
    warnings, worst = list(_warnings(report)), report.worst
    if report.passed:
        return Optimization(report, warnings, written=out)
    problem = f"nothing was written: the error of {worst.output}, {worst.error:.2g}, is past {report.tolerance:g}"
    remedy = "If the model's users can bear that, raise --tolerance."
    return Optimization(report, warnings, failure=BuildError(problem, remedy))


def _optimize(
    path: Path, out: Path, step: Step, *, data: Path | None, calibration: Path | None, tolerance: float | None
) -> OptimizeReport:
    """Writes `out` if the report has passed."""
    model = read_graph(path)
    files = [path, *(external_file(path, name) for name in external_files(path))]
    if (size := sum(file.stat().st_size for file in files)) > _MAX_BYTES:
        raise ModelError("a model of over 2 GB cannot be optimized", "Serve it as it is.", str(path))
    if out.exists() and any(map(out.samefile, files)):
        raise BuildError("this is the original, which would be lost", "Choose another --out.", str(out))
    inputs = GraphSignature.of(model).inputs
    with hushed(), staged(out) as draft:
        original = cpu_session(Graph(path))
        calibrate_on, compare_on = _samples(original, inputs, data, calibration)
        allowed, reports = _TOLERANCES[step] if tolerance is None else tolerance, []
        for weights, content in _candidates(Graph(path, _in_one_piece(model, path)), step, calibrate_on):
            outputs, (before, after) = _compare(original, Graph(out, content), compare_on)
            report = OptimizeReport(
                step=step,
                weights=weights,
                calibration_samples=len(calibrate_on),
                compared_samples=len(compare_on),
                made_up=not (data or calibration),
                original=Figures(size, before),
                optimized=Figures(len(content), after),
                outputs=outputs,
                tolerance=allowed,
            )
            if report.passed:
                draft.write_bytes(content)
                return report
            reports.append(report)
    return min(reports, key=lambda report: report.worst.error)


def _warnings(report: OptimizeReport) -> Iterator[str]:
    if report.step == "lossless":
        return
    if report.made_up:
        yield "made-up inputs say little about the error on real ones; give some with --data"
    if report.step == "int8" and not report.calibration_samples:
        yield "dynamic int8 takes its scales from the whole batch, so this graph cannot be served with batching"
    if report.step == "int8" and report.optimized.milliseconds * _NOISE > report.original.milliseconds:
        yield "it is no faster than the original on this CPU"
    if report.step == "fp16":
        yield "a CPU does most of this graph's arithmetic in fp32, so on a GPU the error may be larger"


def _in_one_piece(model: onnx.ModelProto, path: Path) -> bytes:
    try:
        onnx.load_external_data_for_model(model, str(path.parent))
    except Exception as error:  # onnx's errors share no other base class
        remedy = "Check that it is whole, and a real file rather than a link."
        raise ModelError(f"its external data cannot be read: {cause_of(error)}", remedy, str(path)) from None
    return bytes(model.SerializeToString())


def _samples(
    session: Any, inputs: list[TensorInfo], data: Path | None, calibration: Path | None
) -> tuple[list[Feed], list[Feed]]:
    """To calibrate on, and to compare on. No sample is in both."""
    if not (data or calibration):
        if feeds := accepted_feeds(session, _MADE_UP):
            return [], feeds
        raise ModelError("the graph refuses made-up inputs, so there is nothing to compare on", "Give --data.")
    known, unseen = (_usable(session, inputs, source) if source else {} for source in (calibration, data))
    if unseen.keys() <= known.keys():
        held_out = random.Random(0).sample(sorted(known), -(-len(known) // _HELD_OUT))
        unseen = {key: known.pop(key) for key in held_out}
        if not known:
            remedy = "Give more; a hundred or so are usual."
            raise ModelError("one distinct sample is too few to calibrate and compare on", remedy, str(calibration))
    return list(known.values()), [feed for key, feed in unseen.items() if key not in known]


def _usable(session: Any, inputs: list[TensorInfo], source: Path) -> dict[bytes, Feed]:
    samples = read_samples(source, inputs)
    for shapes, feed in {spell_shapes(feed): feed for feed in samples.values()}.items():
        try:
            session.run(None, feed)
        except Exception as error:  # ONNX Runtime's errors share no other base class
            problem = f"the original fails on the sample {shapes}: {cause_of(error)}"
            raise ModelError(problem, "Give inputs that it accepts.", str(source)) from None
    return samples


def _candidates(graph: Graph, step: Step, calibration: list[Feed]) -> Iterator[tuple[str | None, bytes]]:
    """The fastest first, each with the kind of its integer weights."""
    prepared = folded(Graph(graph.path, without_weights_as_inputs(graph.source) or graph.content))
    content = prepared.content
    assert content
    if step == "int8":
        yield from ((weights, _in_int8(content, calibration, weights)) for weights in _WEIGHTS)
    else:
        yield None, _in_fp16(prepared) if step == "fp16" else content


def _compare(original: Any, graph: Graph, feeds: list[Feed]) -> tuple[list[Deviation], list[float]]:
    try:
        optimized = cpu_session(graph)
        return deviations(original, optimized, feeds), milliseconds([original, optimized], feeds)
    except Exception as error:  # ONNX Runtime's errors share no other base class
        cause = error.problem if isinstance(error, ModelError) else cause_of(error)
        raise ModelError(f"the new graph does not run, so nothing was written: {cause}", "Try another step.") from None


def _in_fp16(graph: Graph) -> bytes:
    if uses_half_floats(graph.source):
        raise ModelError("this has 16-bit floats already", "Give the float32 original.", str(graph.path))
    model = OnnxModel(onnx.load_model_from_string(in_fp16(graph).content or b""))
    model.topological_sort()  # the converter puts its casts last, which only ONNX Runtime forgives
    return bytes(model.model.SerializeToString())


def _in_int8(content: bytes, calibration: Sequence[Feed], weights: str) -> bytes:
    """Static with calibration data, dynamic without."""
    options = {"per_channel": True, **_WEIGHTS[weights]}
    with tempfile.TemporaryDirectory(prefix="acugen-") as scratch, muted():
        source, target = Path(scratch, "float.onnx"), Path(scratch, "int8.onnx")
        try:
            source.write_bytes(_upgraded(content))
            if calibration:
                activations = quantization.QuantType.QUInt8
                quantization.quantize_static(
                    source, target, _CalibrationReader(calibration), activation_type=activations, **options
                )
            else:
                quantization.quantize_dynamic(source, target, _DYNAMIC, **options)
        except Exception as error:  # onnx's and the quantiser's errors share no other base class
            raise ModelError(f"the graph cannot be quantised: {cause_of(error)}", "Try --fp16.") from None
        quantised = target.read_bytes()
    if not any("uantize" in name for name in count_operators(quantised) - count_operators(content)):
        remedy = "" if calibration else "Convolutions need --calibration."
        raise ModelError("the graph has no float32 weights that can be quantised this way", remedy)
    return quantised


class _CalibrationReader(quantization.CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, feeds: Sequence[Feed]) -> None:
        self._feeds = iter(feeds)

    def get_next(self) -> Feed | None:
        return next(self._feeds, None)


def _upgraded(content: bytes) -> bytes:
    if read_onnx(content).opsets.get("ai.onnx", _PER_CHANNEL_OPSET) >= _PER_CHANNEL_OPSET:
        return content
    model = onnx.version_converter.convert_version(onnx.load_model_from_string(content), _PER_CHANNEL_OPSET)
    return bytes(model.SerializeToString())
