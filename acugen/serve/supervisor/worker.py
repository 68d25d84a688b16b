"""A worker process: loads the model, serves both protocols, and lives no longer than its supervisor."""

import gc
import os
import pickle
import queue
import signal
import sys
import threading
from typing import TYPE_CHECKING, BinaryIO, NoReturn
from wsgiref.types import WSGIApplication

from acugen.common import processes
from acugen.errors import Diagnostic
from acugen.serve import logs
from acugen.serve.assignment import Assignment, Order, SharedMemory, StartupReport
from acugen.serve.grpc.server import GrpcServer
from acugen.serve.http.calls import MethodCalls
from acugen.serve.http.server import HttpServer
from acugen.serve.http.wsgi import allow_origins, metrics_app
from acugen.serve.service import ModelService, Service

if TYPE_CHECKING:
    from acugen.serve.triton.controller import RepositoryState


def main() -> NoReturn:
    supervisor = _take_standard_input()
    assignment, number, report, clocks, repository = pickle.load(supervisor)
    orders = _follow_orders(supervisor)
    logs.configure(assignment.settings.log_format)
    try:
        service, app = _start(assignment, number, clocks, repository)
    except Diagnostic as error:
        if assignment.settings.debug and error.__cause__:
            logs.log.error("the model cannot start", exc_info=error.__cause__)
        sys.stdout.flush()
        report.write(error)
        _exit(1)
    # What loading made is here to stay, so no collection need look at it again.
    gc.freeze()
    processes.keep_freed_buffers()
    _serve(service, app, report, orders)
    service.flush()
    _exit(0)


def _start(
    assignment: Assignment, number: int, clocks: SharedMemory, repository: "RepositoryState | None"
) -> tuple[Service, WSGIApplication]:
    if not repository:
        service = ModelService(assignment, number, clocks)
        return service, MethodCalls(service)
    from acugen.serve.http.v2 import RepositoryCalls
    from acugen.serve.triton.service import RepositoryService

    models = RepositoryService(assignment, number, clocks, repository)
    return models, RepositoryCalls(models)


def _serve(service: Service, app: WSGIApplication, report: StartupReport, orders: queue.SimpleQueue[Order]) -> None:
    settings = service.settings
    # Until now SIGTERM has ended the process. From the first call that it may accept, it must drain instead.
    signal.signal(signal.SIGTERM, lambda *_: _drain_later(orders, settings.drain_delay))
    http, grpc = [HttpServer(allow_origins(settings.cors, app), settings, settings.port)], GrpcServer(service)
    if settings.metrics_port:
        http.append(HttpServer(metrics_app(service), settings, settings.metrics_port))
    servers: list[HttpServer | GrpcServer] = [*http, grpc]
    report.write(service.listing())

    order = orders.get()
    service.is_stopping = True
    grpc.fail_health()
    while order is Order.FAIL_READINESS:
        order = orders.get()
    if order is Order.ABANDON:
        service.invoker.abandon()
    stops = [threading.Thread(target=server.stop, args=(settings.drain_timeout,)) for server in servers]
    for stop in stops:
        stop.start()
    for stop in stops:
        stop.join()


def _drain_later(orders: queue.SimpleQueue[Order], delay: float) -> None:
    orders.put(Order.FAIL_READINESS)
    threading.Timer(delay, orders.put, [Order.DRAIN]).start()


def _take_standard_input() -> BinaryIO:
    """The supervisor sends its orders there, so the model gets an empty one."""
    pipe = os.fdopen(os.dup(0), "rb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    return pipe


def _follow_orders(supervisor: BinaryIO) -> queue.SimpleQueue[Order]:
    orders: queue.SimpleQueue[Order] = queue.SimpleQueue()

    def listen() -> None:
        while byte := supervisor.read(1):
            orders.put(Order(byte))
        _exit(1)

    threading.Thread(target=listen, name="acugen-orders", daemon=True).start()
    return orders


def _exit(status: int) -> NoReturn:
    """At once: an ordinary exit would wait for the model's threads."""
    try:
        sys.stdout.flush()
    finally:
        os._exit(status)
