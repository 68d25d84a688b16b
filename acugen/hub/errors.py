"""The failures that only a hub has."""

from acugen.wire.errors import Error, ServerError


class Forbidden(Error):
    """The caller is known, and may not do this."""

    http_status = 403


class Conflict(Error):
    """The request does not fit what the hub holds now."""

    http_status = 409


class DiskFull(Error):
    """The hub's folder has no room left."""

    http_status = 507


class ModelFailure(ServerError):
    """A model could not be installed or started, or its process died. `output` is the end of what it printed."""

    def __init__(self, summary: str, output: str = "") -> None:
        super().__init__(f"{summary}\n{output}".strip())
        self.summary = summary
        self.output = output


class GpuTooFull(ModelFailure):
    """A model did not start, since its GPU has too little memory free."""
