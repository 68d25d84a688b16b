"""What is answered straight from WSGI for every kind of service: probes, /metrics and CORS."""

import json
from collections.abc import Iterable
from time import monotonic
from typing import Any
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from acugen.runtime.invoker import Call
from acugen.serve.http.problems import Response, error_response
from acugen.serve.metrics import EXPOSITION_TYPE
from acugen.serve.service import Service
from acugen.wire import media
from acugen.wire.errors import Error, NotFound, Unavailable

# Where our HTTP server puts a function that sends a whole response from any thread.
ANSWER_NOW = "acugen.answer_now"
# And one that sends just a body, after `start_response`. An app that will use it returns LATER.
ANSWER_LATER = "acugen.answer_later"
LATER: Iterable[bytes] = iter(())

METRICS_PATH = "/metrics"
_PROBES = {"/health/live": "live", "/health/ready": "ready"}
_EXPOSED = "X-Request-Id, Server-Timing, Retry-After"


class HttpCall(Call):
    protocol = "http"
    refusal = staticmethod(error_response)

    def __init__(self, method: str, request_id: str, environ: WSGIEnvironment) -> None:
        self.method = method
        self.id = request_id
        self.arrived = monotonic()
        self.environ = environ

    def header(self, name: str) -> str | None:
        return self.environ.get(f"HTTP_{name.upper().replace('-', '_')}")

    def interrupt(self, error: Error) -> None:
        _, headers, body = self.refusal(error)
        self.environ[ANSWER_NOW](error.http_status, [*headers, ("x-request-id", self.id)], body)


def is_v2(path: str) -> bool:
    return path.startswith("/v2/") or path == "/v2"


def answer_probe(environ: WSGIEnvironment, service: Service) -> Response | None:
    """None for any other request."""
    probe = _PROBES.get(environ["PATH_INFO"])
    if not probe or environ["REQUEST_METHOD"] not in ("GET", "HEAD"):
        return None
    if probe == "ready" and not service.is_ready():
        cause = "the server is stopping" if service.is_stopping else "a model is unavailable (--strict-readiness)"
        return error_response(Unavailable(cause, retry_after=1))
    return "200 OK", [("content-type", media.JSON)], json.dumps({"status": probe}).encode()


def metrics_app(service: Service) -> WSGIApplication:
    def app(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        try:
            service.gate.identify(HttpCall("", "", environ).header)
            if environ["PATH_INFO"] != METRICS_PATH:
                raise NotFound(f"this port has only {METRICS_PATH}")
            status, headers, body = "200 OK", [("content-type", EXPOSITION_TYPE)], service.exposition()
        except Error as error:
            status, headers, body = error_response(error)
        start_response(status, headers)
        return [body]

    return app


def allow_origins(origins: tuple[str, ...], app: WSGIApplication) -> WSGIApplication:
    def with_cors(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        origin = environ.get("HTTP_ORIGIN", "")
        added = [("Vary", "Origin")]
        if origin and ("*" in origins or origin.lower() in origins):
            added.append(("Access-Control-Allow-Origin", "*" if "*" in origins else origin))
            # A browser sends no key with its preflight, so this is answered here.
            if environ["REQUEST_METHOD"] == "OPTIONS" and "HTTP_ACCESS_CONTROL_REQUEST_METHOD" in environ:
                asked = environ.get("HTTP_ACCESS_CONTROL_REQUEST_HEADERS", "")
                allowed = {"Allow-Methods": "GET, POST", "Allow-Headers": asked, "Max-Age": "600"}
                start_response("204 No Content", added + [(f"Access-Control-{k}", v) for k, v in allowed.items()])
                return [b""]
            added.append(("Access-Control-Expose-Headers", _EXPOSED))

        def start(status: str, headers: list[tuple[str, str]], exc_info: Any = None) -> Any:
            return start_response(status, headers + added, exc_info)

        return app(environ, start)

    return with_cors if origins else app
