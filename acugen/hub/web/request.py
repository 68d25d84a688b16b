"""Reads a request: who sent it, by a token or a browser's session, and its body, within a limit."""

from collections.abc import Iterator
from typing import Any

from flask import g, request

from acugen.hub.errors import Forbidden
from acugen.hub.store import Token, Tokens
from acugen.serve.access import offered_key
from acugen.serve.http.body import read_chunks
from acugen.wire.bodies import parse_json
from acugen.wire.codecs.base import Mismatch
from acugen.wire.errors import BadInput, Unauthorized

COOKIE = "acugen_hub"


def identify(tokens: Tokens) -> Token:
    if offered := offered_key(request.headers.get):
        if token := tokens.find(offered):
            return token
        raise Unauthorized("the hub does not know this token; it may have been revoked")
    if token := tokens.find_session(request.cookies.get(COOKIE, "")):
        refuse_other_origins()
        return token
    raise Unauthorized("send one of the hub's tokens, as `Authorization: Bearer` or `x-api-key`")


def refuse_other_origins() -> None:
    """A browser adds the cookie whichever page asks, and to SameSite another port of this host is the same site."""
    if request.method in ("GET", "HEAD"):
        return
    if site := request.headers.get("Sec-Fetch-Site"):
        is_ours = site == "same-origin"
    else:  # which browsers send only over TLS and to loopback
        is_ours = request.headers.get("Origin", request.host).rpartition("://")[2] == request.host
    if not is_ours:
        raise Forbidden("only the hub's own pages may use its session; send a token")


def require_push(token: Token) -> None:
    if not token.may_push:
        raise Forbidden(f"{token.name} may only run models; pushing needs a token made without --run-only")


def body_chunks(limit: int, option: str) -> Iterator[bytes]:
    yield from read_chunks(request.environ, request.content_length, limit, f" ({option})")
    g.has_read_body = True


def json_object(limit: int, option: str) -> dict[str, Any]:
    """Whatever the Content-Type, so that a bare `curl -d` works."""
    try:
        found = parse_json(b"".join(body_chunks(limit, option)))
    except Mismatch as mismatch:
        raise BadInput(str(mismatch)) from None
    if not isinstance(found, dict):
        raise BadInput("the body is not a JSON object")
    return found
