"""Runs a hub until it is told to stop. It has no clean-up to skip: every start recovers as after a crash."""

import dataclasses
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from typing import NoReturn

from acugen.errors import Diagnostic
from acugen.hub.settings import HubSettings
from acugen.hub.state import HubState
from acugen.hub.web.app import create_app
from acugen.serve import logs, ports
from acugen.serve.http.server import HttpServer
from acugen.serve.logs import log
from acugen.serve.settings import check_tls

_DAY = 24 * 3600


def serve(settings: HubSettings) -> NoReturn:
    if os.name != "posix":
        raise Diagnostic("a hub needs Linux or macOS", "Run it in WSL; pushing to one works from here.")
    logs.configure(settings.serving.log_format)
    check_tls(settings.serving)
    holder = ports.hold(settings.serving.host, settings.serving.port, "--port")
    host, port = holder.getsockname()[:2]
    serving = dataclasses.replace(settings.serving, host=host)
    parts = HubState(settings)
    if not ports.CAN_SHARE:
        holder.close()
    if not parts.tokens.all():
        secret = parts.tokens.add("first", may_push=True)
        print(f"The first token may push and run. It is shown only now:\n  export ACUGEN_TOKEN={secret}", flush=True)

    kept = settings.keep_days * _DAY
    _every(min(settings.idle / 2, 1), parts.fleet.tend)
    _every(min(kept / 2, 60), lambda: parts.records.forget_older(kept))
    _every(3600, parts.catalogue.forget_unclaimed)
    parts.runner.resume()
    stopping = _on_signal()
    server = HttpServer(create_app(parts), serving, port)
    log.info("The hub is at http%s://%s", "s" * bool(serving.tls_cert), ports.authority(host, port))

    while not stopping.wait(1):  # in short waits, since the signal may land on another thread
        pass
    log.info("Stopping.")
    deadline = time.monotonic() + serving.drain_timeout
    parts.runner.drain(serving.drain_timeout)
    server.stop(max(deadline - time.monotonic(), 0))
    sys.stderr.flush()
    os._exit(0)  # the models are tethered to this process


def _on_signal() -> threading.Event:
    """A second signal ends the process at once."""
    stopping = threading.Event()

    def handle(*_: object) -> None:
        if stopping.is_set():
            os._exit(1)
        stopping.set()

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, handle)
    return stopping


def _every(seconds: float, chore: Callable[[], None]) -> None:
    def repeat() -> None:
        while True:
            try:
                chore()
            except Exception:
                log.exception("the hub's housekeeping failed")
            time.sleep(seconds)

    threading.Thread(target=repeat, daemon=True).start()
