"""Granian's HTTP worker without Granian's supervisor. This leans on its internals, which is why it is pinned."""

import asyncio
import socket
import sys
import threading
from collections.abc import Callable
from typing import Any
from wsgiref.types import WSGIApplication, WSGIEnvironment

from granian._futures import _new_cbscheduler
from granian._granian import WorkerSignal, WSGIWorker
from granian.http import HTTP1Settings, HTTP2Settings
from granian.net import SocketSpec
from granian.wsgi import ResponseIterWrap

from acugen.serve.http.wsgi import ANSWER_LATER, ANSWER_NOW, LATER
from acugen.serve.settings import Settings

_BACKLOG = 1024
_IDLE_THREAD_SECONDS = 30
_WSGI = {"SCRIPT_NAME": "", "wsgi.version": (1, 0), "wsgi.errors": sys.stderr, "wsgi.input_terminated": True}


class HttpServer:
    def __init__(self, app: WSGIApplication, settings: Settings, port: int) -> None:
        """Connections are accepted from here on."""
        holder = SocketSpec(settings.host, port, _BACKLOG).build()
        # Granian would listen only later, on a thread of its own.
        listener = socket.socket(fileno=holder.get_fd())
        listener.listen(_BACKLOG)
        listener.detach()
        tls = (bool(settings.tls_cert), settings.tls_cert or None, settings.tls_key or None, None, "tls1.2")
        worker = WSGIWorker(
            1,  # the worker's id
            (None, holder),
            None,  # no channel to a supervisor
            1,  # network threads
            1,  # and their blocking pool
            settings.max_connections,  # Python threads: one for each connection, so that probes always answer
            _IDLE_THREAD_SECONDS,
            settings.max_connections,
            "auto",
            HTTP1Settings(),
            HTTP2Settings(),
            None,  # no static files
            *tls,
            *(None, [], False),  # no client certificates
            (None, None),  # no metrics
        )
        self._signal, self._stopped = WorkerSignal(), threading.Event()
        self._signal.add_cb(self._stopped.set)  # called when the last connection has ended
        loop = asyncio.new_event_loop()  # required, though WSGI never runs it
        scheduler = _new_cbscheduler(loop, _gateway(app), impl_asyncio=False)
        worker.serve_str(scheduler, loop, self._signal)  # returns at once

    def stop(self, grace: float) -> None:
        """Stops accepting, and waits for the calls under way."""
        self._signal.set()
        self._stopped.wait(grace)


def _gateway(app: WSGIApplication) -> Callable[[Any, WSGIEnvironment], None]:
    """Granian's own copies the process's whole environment into every request."""

    def handle(protocol: Any, environ: WSGIEnvironment) -> None:
        started: list[Any] = []
        environ.update(_WSGI)
        environ[ANSWER_NOW] = send = protocol.response_bytes
        environ[ANSWER_LATER] = lambda content: send(int(started[0][:3]), started[1], content)
        body = app(environ, lambda *response: started.extend(response))  # type: ignore[arg-type]
        if type(body) is list:
            send(int(started[0][:3]), started[1], b"".join(body))
        elif body is not LATER:
            protocol.response_iter(int(started[0][:3]), started[1], ResponseIterWrap(body))

    return handle
