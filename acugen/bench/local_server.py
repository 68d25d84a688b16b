"""`acugen serve` as a child process, on free ports of the loopback interface."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Self

from acugen.common.processes import child_command
from acugen.errors import Diagnostic
from acugen.serve.access import KEYS_VARIABLE
from acugen.serve.events import ServerFailed, ServerReady
from acugen.serve.process import ServerProcess
from acugen.serve.settings import option_name, variable_name

_OWN = {"host": "127.0.0.1", "port": "0", "grpc_port": "0", "log_format": "text", "drain_delay": "0"}
# What is meant for a real deployment would only stand in the way here.
_WITHHELD = {KEYS_VARIABLE, *map(variable_name, ("api_keys_file", "rate_limit", "tls_cert", "tls_key", "reload"))}
_POLL_SECONDS = 0.05
_LOG_LINES = 20


class CannotStart(Diagnostic):
    """The server ended before it was ready."""


class LocalServer:
    """Entering it waits until it is ready. `watch` is called meanwhile, and may raise to give up."""

    process: ServerProcess
    http: str
    grpc: str

    def __init__(
        self,
        model: Path,
        options: Mapping[str, object] | None = None,
        variables: Mapping[str, str] | None = None,
        watch: Callable[[], None] = lambda: None,
    ) -> None:
        flags = (f"{option_name(name)}={value}" for name, value in {**_OWN, **(options or {})}.items())
        self._command = child_command("acugen.__main__", "serve", *flags, "--", str(model))
        inherited = {name: value for name, value in os.environ.items() if name not in _WITHHELD}
        self._environment = inherited | dict(variables or {})
        self._watch = watch

    def __enter__(self) -> Self:
        self.process = ServerProcess(self._command, self._environment)
        try:
            while not (ready := self.process.wait_for(ServerReady, _POLL_SECONDS)):
                self._watch()
                if self.process.has_ended:
                    raise CannotStart(self._why_it_ended())
        except BaseException:
            self.__exit__()
            raise
        self.http, self.grpc = ready.http, ready.grpc
        return self

    def __exit__(self, *_: object) -> None:
        """No call is worth draining. The workers end with their supervisor."""
        self.process.kill()

    def post_mortem(self) -> str:
        """Stops it, and returns the end of what it has logged since it was ready."""
        self.process.kill()
        return "\n".join(self.process.output_since_ready().splitlines()[-_LOG_LINES:]).strip()

    def _why_it_ended(self) -> str:
        if failure := self.process.wait_for(ServerFailed, 0):
            return failure.message
        return self.post_mortem() or f"the server ended with status {self.process.status}"
