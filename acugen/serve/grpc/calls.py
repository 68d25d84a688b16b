"""Answers method calls over gRPC."""

from collections.abc import Callable, Iterator
from typing import Any, NoReturn

import grpc

from acugen.runtime.endpoints import Endpoint
from acugen.runtime.invoker import Call, Route
from acugen.serve.http.problems import retry_header
from acugen.serve.service import Service
from acugen.wire.errors import CLIENT_LEFT, Error, NotFound

# A status travels in a header, which clients cap at 8 KiB.
_LONGEST_DETAIL = 2000


class GrpcCall(Call):
    protocol = "grpc"

    def __init__(self, method: str, context: Any, service: Service) -> None:
        self.context = context
        self.header = dict(context.invocation_metadata()).get  # type: ignore[method-assign, assignment]
        super().__init__(method, service.request_id(self.header("x-request-id")))

    def patience(self) -> float | None:
        remaining: float | None = self.context.time_remaining()
        return remaining

    def interrupt(self, error: Error) -> None:
        # The public `abort` works only on the call's own thread, and `cancel` carries no status.
        self.context._rpc_event.call.cancel(grpc.StatusCode[error.grpc_status].value[0], str(error).encode())

    def abort(self, error: Error) -> NoReturn:
        self.status = error.http_status
        self.context.set_trailing_metadata([("x-request-id", self.id), *retry_header(error)])
        detail = str(error).encode(errors="replace")[:_LONGEST_DETAIL].decode(errors="ignore")
        self.context.abort(grpc.StatusCode[error.grpc_status], detail)
        raise AssertionError("abort raises")


def method_handler(endpoint: Endpoint, service: Service) -> "grpc.RpcMethodHandler[bytes, bytes]":
    method, gate, invoker = endpoint.method, service.gate, service.invoker
    route = Route(endpoint, endpoint.request.from_bytes, endpoint.response.to_bytes)

    def unary(request: bytes, context: grpc.ServicerContext) -> bytes:
        call = GrpcCall(method.name, context, service)
        try:
            if not gate.is_open:
                gate.admit(call.header)
            if method.raw_request or method.raw_response:
                raise NotFound(f"{method.name} has a raw body, which only HTTP carries")
            answer: bytes = invoker.invoke(route, request, call)
        except Error as error:
            call.abort(error)
        finally:
            service.record(call)
        return answer

    def streaming(request: bytes, context: grpc.ServicerContext) -> Iterator[bytes]:
        call = GrpcCall(method.name, context, service)
        call.status = CLIENT_LEFT  # until the end is reached
        try:
            gate.admit(call.header)
            yield from invoker.stream(route, request, call)
            call.status = 200
        except Error as error:
            call.abort(error)
        finally:
            service.record(call)

    if method.streams:
        return grpc.unary_stream_rpc_method_handler(streaming)
    return grpc.unary_unary_rpc_method_handler(unary)


class KeyCheck(grpc.ServerInterceptor):
    """Refuses a caller with no key before its message is read. Only health checks are open."""

    def __init__(self, service: Service, open_paths: tuple[str, ...], methods: dict[str, str]) -> None:
        self.service = service
        self.open_paths = open_paths
        self.methods = methods  # by their paths

    def intercept_service(self, continuation: Callable[..., Any], handler_call_details: Any) -> Any:
        path = handler_call_details.method
        try:
            if not path.startswith(self.open_paths):
                self.service.gate.identify(dict(handler_call_details.invocation_metadata).get)
        except Error as error:
            return grpc.stream_stream_rpc_method_handler(self._refusal(self.methods.get(path, ""), error))
        return continuation(handler_call_details)

    def _refusal(self, method: str, error: Error) -> Callable[..., NoReturn]:
        def refuse(requests: object, context: grpc.ServicerContext) -> NoReturn:
            call = GrpcCall(method, context, self.service)
            try:
                call.abort(error)
            finally:
                if method:
                    self.service.record(call)

        return refuse
