"""Answers method calls and probes straight from WSGI, where Flask's request machinery would cost five times as much."""

import functools
import itertools
from collections.abc import Generator, Iterable, Iterator
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from acugen.runtime.invoker import Call
from acugen.serve.http.body import read_body
from acugen.serve.http.negotiation import Negotiator, sniff
from acugen.serve.http.problems import error_response, stream_ending
from acugen.serve.http.wsgi import HttpCall, answer_probe, is_v2
from acugen.serve.service import ModelService
from acugen.wire import media
from acugen.wire.errors import CLIENT_LEFT, Error, UnsupportedMedia


class MethodCalls:
    def __init__(self, service: ModelService) -> None:
        self.service = service
        self.max_body = service.settings.max_body
        self.negotiate = Negotiator(service.contract, service.loaded.model._takes_plain_bodies).negotiate
        # WSGI gives a path's UTF-8 as if it were Latin-1.
        self.endpoints = {
            f"{media.METHODS_PATH}{name}".encode().decode("latin-1"): each for name, each in service.endpoints.items()
        }

    def __call__(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        endpoint = self.endpoints.get(environ["PATH_INFO"])
        if endpoint is None or environ["REQUEST_METHOD"] != "POST":
            return self._other_route(environ, start_response)
        service, get = self.service, environ.get
        call = HttpCall(endpoint.method.name, service.request_id(get("HTTP_X_REQUEST_ID")), environ)
        answer: Iterable[bytes]
        request: object = None
        try:
            if not service.gate.is_open:
                service.gate.admit(call.header)
            if "HTTP_CONTENT_ENCODING" in environ and environ["HTTP_CONTENT_ENCODING"].lower() != "identity":
                raise UnsupportedMedia("a compressed body is not read here; send it without Content-Encoding")
            request = body = read_body(environ, self.max_body)
            exchange = self.negotiate(endpoint, get("CONTENT_TYPE", ""), get("HTTP_ACCEPT", ""))
            if exchange.takes_query:
                request = body, get("QUERY_STRING", "")
            if endpoint.method.streams:
                answer = _Stream(
                    service.invoker.stream(exchange.route, request, call), exchange.media_type, call, service
                )
            else:
                answer = [body := service.invoker.invoke(exchange.route, request, call)]
                service.record(call)
            status, headers = "200 OK", [("content-type", exchange.media_type or sniff(body))]
        except Error as error:
            status, headers, body = error_response(error)
            answer, call.status = [body], error.http_status
            service.record(call)
        queue = f"{call.waited * 1000:.3f}" if call.waited else "0"
        headers += (
            ("x-request-id", call.id),
            ("server-timing", f"queue;dur={queue}, compute;dur={call.computed * 1000:.3f}"),
        )
        # A body left unread spoils the connection, and while we stop, the next call should go elsewhere.
        if request is None or service.is_stopping:
            headers.append(("connection", "close"))
        start_response(status, headers)
        return answer

    def _other_route(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        if is_v2(environ["PATH_INFO"]):
            return self._v2(environ, start_response)
        if not (probe := answer_probe(environ, self.service)):
            return self._flask(environ, start_response)
        start_response(*probe[:2])
        return [probe[2]]

    @functools.cached_property
    def _flask(self) -> WSGIApplication:
        """Made at its first request: a server that only gets calls and probes starts sooner and stays smaller."""
        from acugen.serve.http.flask_app import create_app

        return create_app(self.service)

    @functools.cached_property
    def _v2(self) -> WSGIApplication:
        from acugen.serve.http.v2 import V2Calls

        return V2Calls(self.service)


class _Stream:
    """A streamed answer. Making one runs to the first item, so that a failure before it gets its own status."""

    def __init__(
        self, items: Generator[bytes, None, None], media_type: str | None, call: Call, service: ModelService
    ) -> None:
        self.first = list(itertools.islice(items, 1))
        self.items = items
        self.is_lines = media_type == media.NDJSON
        self.call = call
        self.record = service.record
        call.status = CLIENT_LEFT  # until the end is reached

    def __iter__(self) -> Iterator[bytes]:
        try:
            yield from self.first
            yield from self.items
            self.call.status = 200
        except Error as error:
            self.call.status = error.http_status
            yield stream_ending(error, is_lines=self.is_lines)

    def close(self) -> None:
        try:
            self.items.close()
        finally:
            self.record(self.call)
