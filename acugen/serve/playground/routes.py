"""The playground's routes. Its files hold nothing of the model's, so they need no key; the contract does."""

import base64
import functools
import hashlib
import json
import re
from collections.abc import Callable
from pathlib import Path

from flask import Flask, Response, request

from acugen.serve.playground.examples import Examples
from acugen.serve.service import ModelService
from acugen.wire import media
from acugen.wire.media import best_match

_HTML = "text/html"
_MEDIA_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_FOLDER = Path(__file__).parent
_POLICY = (
    "default-src 'none'; script-src 'self' '{inline}'; style-src 'self'; img-src 'self' blob:; media-src blob:; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'self'; "
    "require-trusted-types-for 'script'"
)


def add_playground(app: Flask, service: ModelService, examples: Callable[[], Examples]) -> None:
    """Call this before adding the check of keys, which the page and its files get ahead of."""
    app.before_request(lambda: public_file(request.path))

    @app.after_request
    def vary(response: Response) -> Response:
        if request.path == "/":
            response.vary.add("Accept")
        return response

    @app.get("/playground/contract.json")
    def contract() -> Response:
        from acugen.serve.playground.description import Describer

        described = Describer(service.loaded).describe(examples()) | _reach(service)
        return Response(json.dumps(described), mimetype=media.JSON, headers={"Cache-Control": "no-store"})


def _reach(service: ModelService) -> dict[str, object]:
    """How this caller's own code can call. A hub has no gRPC port, and wants a token where a browser has a session."""
    settings, is_on_hub = service.settings, "X-Forwarded-Prefix" in request.headers
    grpc = {"port": settings.grpc_port, "tls": bool(settings.tls_cert)}
    return {
        "grpc": grpc if settings.grpc_port and not is_on_hub else None,
        "needsKey": is_on_hub or bool(service.gate.keys),
        "maxBody": settings.max_body,
    }


def public_file(path: str) -> Response | None:
    """The page or one of its files, if the request asks for that. `path` is relative to the service's base URL."""
    if request.method not in ("GET", "HEAD"):
        return None
    if path == "/" and best_match(request.headers.get("Accept", ""), (media.TEXT, _HTML)) == _HTML:
        return _send(_FOLDER / "index.html", _HTML)
    file = _files().get(path)
    return _send(file, _MEDIA_TYPES[file.suffix]) if file else None


@functools.cache
def _files() -> dict[str, Path]:
    return {f"/playground/{file.name}": file for file in _FOLDER.iterdir() if file.suffix in _MEDIA_TYPES}


def _send(file: Path, media_type: str) -> Response:
    response = Response(file.read_text(encoding="utf-8"), mimetype=media_type)
    response.headers.update(
        {"Content-Security-Policy": _policy(), "X-Content-Type-Options": "nosniff", "Cache-Control": "no-cache"}
    )
    response.add_etag()
    response.make_conditional(request)
    return response


@functools.cache
def _policy() -> str:
    (script,) = re.findall(r"<script>(.*?)</script>", (_FOLDER / "index.html").read_text(encoding="utf-8"), re.DOTALL)
    return _POLICY.format(inline=f"sha256-{base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()}")
