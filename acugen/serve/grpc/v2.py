"""Answers `inference.GRPCInferenceService`."""

from collections.abc import Iterator
from typing import Any

import grpc

from acugen.serve.grpc.calls import GrpcCall
from acugen.serve.service import Service
from acugen.triton.grpc import GrpcInference, InferRequest, InferResponse, StreamResponse, answer_rpc, parse
from acugen.triton.messages import SERVICE
from acugen.wire.errors import CLIENT_LEFT, Error

_FINAL = "triton_final_response"
_WANTS_FINAL = "triton_enable_empty_final_response"


class V2Rpcs:
    def __init__(self, service: Service) -> None:
        self.service = service
        self.protocol = service.v2
        self.handlers: dict[str, Any] = {method.name: self._plain(method.name) for method in SERVICE.methods} | {
            "ModelInfer": grpc.unary_unary_rpc_method_handler(self._infer),
            "ModelStreamInfer": grpc.stream_stream_rpc_method_handler(self._infer_each),
        }

    def _plain(self, rpc: str) -> "grpc.RpcMethodHandler[bytes, bytes]":
        def answer(content: bytes, context: grpc.ServicerContext) -> bytes:
            try:
                return answer_rpc(self.protocol, rpc, content)
            except Error as error:
                GrpcCall("", context, self.service).abort(error)

        return grpc.unary_unary_rpc_method_handler(answer)

    def _infer(self, content: bytes, context: grpc.ServicerContext) -> bytes:
        call = GrpcCall("", context, self.service)
        try:
            inference = self._admit(parse(InferRequest, content), call)
            answer: bytes = inference.answer(self.service.invoker, call).SerializeToString()
        except Error as error:
            call.abort(error)
        finally:
            if call.method:
                self.service.record(call)
        return answer

    def _infer_each(self, contents: Iterator[bytes], context: grpc.ServicerContext) -> Iterator[bytes]:
        """One at a time, in order. A request that fails gets a message, and the stream goes on."""
        for content in contents:
            call, request = GrpcCall("", context, self.service), InferRequest()
            call.status = CLIENT_LEFT  # until the end is reached
            try:
                request = parse(InferRequest, content)
                yield from self._responses(self._admit(request, call), request, call)
                call.status = 200
            except Error as error:
                call.status = error.http_status
                yield _streamed(InferResponse(id=request.id), is_final=True, error=str(error))
            finally:
                if call.method:
                    self.service.record(call)

    def _responses(self, inference: GrpcInference, request: Any, call: GrpcCall) -> Iterator[bytes]:
        if not inference.model.streams:
            yield _streamed(inference.answer(self.service.invoker, call), is_final=True)
            return
        for response in inference.stream(self.service.invoker, call):
            yield _streamed(response, is_final=False)
        if request.parameters[_WANTS_FINAL].bool_param:
            yield _streamed(inference.write([]), is_final=True)

    def _admit(self, request: Any, call: GrpcCall) -> GrpcInference:
        call.method = self.protocol.method_of(request.model_name)
        if not self.service.gate.is_open:
            self.service.gate.admit(call.header)
        return GrpcInference(self.protocol.find(request.model_name, request.model_version), request)


def _streamed(response: Any, is_final: bool, error: str = "") -> bytes:
    response.parameters[_FINAL].bool_param = is_final
    return bytes(StreamResponse(infer_response=response, error_message=error).SerializeToString())
