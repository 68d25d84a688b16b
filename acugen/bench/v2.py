"""A workload for a model on any server of the Open Inference Protocol, such as Triton. Tensors travel in binary."""

import json
from collections.abc import Callable, Mapping
from typing import Any

from google.protobuf.json_format import MessageToDict
from google.protobuf.message import DecodeError

from acugen.bench.load.calls import Address, Failed, NoConnection, Request
from acugen.bench.load.fleet import Fleet
from acugen.bench.load.tally import ServerTimes
from acugen.bench.v2_inputs import Input, feeds_for
from acugen.bench.workload import Choices, Counters, Workload, the_one
from acugen.errors import Diagnostic
from acugen.triton.definitions import message_class
from acugen.triton.service_proto import SERVICE
from acugen.triton.tensors import Array, from_raw, to_raw

Data = dict[str, Any]
Tensors = list[tuple[Data, bytes]]  # each one's name, datatype and shape, and its content

_STAGES = ("compute_input", "compute_infer", "compute_output")


class _Http:
    name = "v2 HTTP"

    def index(self) -> Request:
        return Request("/v2/repository/index", b"{}")

    def metadata(self, model: str) -> Request:
        return Request(f"/v2/models/{model}")

    def statistics(self, model: str) -> Request:
        return Request(f"/v2/models/{model}/stats")

    def infer(self, model: str, tensors: Tensors) -> Request:
        inputs = [about | {"parameters": {"binary_data_size": len(content)}} for about, content in tensors]
        header = json.dumps({"inputs": inputs, "parameters": {"binary_data_output": True}}).encode()
        headers = {"Content-Type": "application/octet-stream", "Inference-Header-Content-Length": str(len(header))}
        return Request(f"/v2/models/{model}/infer", b"".join([header, *(content for _, content in tensors)]), headers)

    def read(self, kind: str, answer: bytes) -> Any:
        data = json.loads(answer)
        return {"models": data} if kind == "RepositoryIndex" else data

    def outputs(self, answer: bytes) -> Tensors:
        _, start = json.JSONDecoder().raw_decode(answer.decode("latin-1"))
        tensors = []
        for about in json.loads(answer[:start])["outputs"]:
            tensors.append((about, answer[start : (start := start + about["parameters"]["binary_data_size"])]))
        return tensors


class _Grpc:
    name = "v2 gRPC"

    def index(self) -> Request:
        return self._request("RepositoryIndex")

    def metadata(self, model: str) -> Request:
        return self._request("ModelMetadata", name=model)

    def statistics(self, model: str) -> Request:
        return self._request("ModelStatistics", name=model)

    def infer(self, model: str, tensors: Tensors) -> Request:
        inputs, contents = [about for about, _ in tensors], [content for _, content in tensors]
        return self._request("ModelInfer", model_name=model, inputs=inputs, raw_input_contents=contents)

    def read(self, kind: str, answer: bytes) -> Any:
        return MessageToDict(message_class(f"{kind}Response").FromString(answer), preserving_proto_field_name=True)

    def outputs(self, answer: bytes) -> Tensors:
        response = message_class("ModelInferResponse").FromString(answer)
        described = ({"name": each.name, "datatype": each.datatype, "shape": each.shape} for each in response.outputs)
        return list(zip(described, response.raw_output_contents, strict=True))

    def _request(self, kind: str, **fields: Any) -> Request:
        body = message_class(f"{kind}Request")(**fields).SerializeToString()
        return Request(f"/{SERVICE.full_name}/{kind}", body)


def v2_workload(address: Address, choices: Choices, fleet: Fleet) -> Workload:
    dialect = _Grpc() if address.is_grpc else _Http()

    def ask(kind: str, request: Request) -> Any:
        return dialect.read(kind, fleet.ask(address, [request])[0][0])

    try:
        model, metadata = _find_model(choices.model, dialect, ask)
        inputs = [Input(e["name"], e["datatype"], [*map(int, e.get("shape", ()))]) for e in metadata.get("inputs", ())]
    except (ValueError, LookupError, TypeError, AttributeError, DecodeError):
        raise _stranger(address) from None
    except Failed as failure:
        raise _stranger(address) if failure.is_not_found else failure from None
    source, feeds = feeds_for(inputs, choices)
    requests = tuple(dialect.infer(model, _tensors(inputs, feed)) for feed in feeds)

    def decode(answer: bytes) -> dict[str, Array]:
        return {e["name"]: from_raw(e["name"], e["datatype"], e["shape"], raw) for e, raw in dialect.outputs(answer)}

    counters = Counters(dialect.statistics(model), lambda answer: _times(dialect, answer))
    return Workload(model, dialect.name, source, requests, decode, choices.batch_size, counters)


def _find_model(chosen: str | None, dialect: _Http | _Grpc, ask: Callable[[str, Request], Any]) -> tuple[str, Data]:
    """The index is an extension that a server may lack, so it is asked only to choose or to explain."""
    if chosen:
        try:
            return chosen, ask("ModelMetadata", dialect.metadata(chosen))
        except Failed as failure:
            if isinstance(failure, NoConnection):
                raise
    listed = ask("RepositoryIndex", dialect.index()).get("models", ())
    ready = sorted({each["name"] for each in listed if each.get("state") == "READY"})
    for each in listed:
        if each["name"] not in ready and (each["name"] == chosen or not (chosen or ready)):
            raise Diagnostic(f"{each['name']} is not ready: {each.get('reason') or 'it is not loaded'}")
    model = the_one("model", chosen, ready)
    return model, ask("ModelMetadata", dialect.metadata(model))


def _stranger(address: Address) -> Diagnostic:
    problem = "something answers here, but neither acugen nor a server of the Open Inference Protocol with such a model"
    return Diagnostic(problem, "Check the address, the port and --model.", address.url)


def _tensors(inputs: list[Input], feed: Mapping[str, Array]) -> Tensors:
    arrays = ((each, feed[each.name]) for each in inputs)
    return [({"name": e.name, "datatype": e.datatype, "shape": a.shape}, to_raw(e.datatype, a)) for e, a in arrays]


def _times(dialect: _Http | _Grpc, answer: bytes) -> ServerTimes:
    """Of all the model's versions. Nothing, if the server's statistics are not Triton's."""
    total = ServerTimes()
    try:
        for version in dialect.read("ModelStatistics", answer)["model_stats"]:
            stages = version["inference_stats"]
            queue, *compute = (int(stages.get(name, {}).get("ns", 0)) / 1e9 for name in ("queue", *_STAGES))
            total += ServerTimes(int(stages.get("success", {}).get("count", 0)), queue, sum(compute))
    except (ValueError, LookupError, TypeError, AttributeError, DecodeError):
        return ServerTimes()
    return total
