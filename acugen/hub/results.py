"""Reads a stored result: for its preview, for a failure at the end of a stream, and for `Hub`."""

import contextlib
import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from acugen.client.remote import interface_of
from acugen.common.files import chunks_of
from acugen.wire import media
from acugen.wire.bodies import Bodies, Body
from acugen.wire.codecs.base import Mismatch
from acugen.wire.nodes import Contract

_PREVIEW_CHARACTERS = 1000
_LARGEST_DECODED = 2**20
_MESSAGES = (media.PROTOBUF, media.X_PROTOBUF)
_LINE_OF_FAILURE = f'{{"{media.FAILURE_KEY}"'.encode()


def decode(bodies: Bodies, media_type: str, content: bytes) -> Any:
    """As a client would return it; a stream as a list."""
    response = bodies.response
    if not isinstance(response, Body) or media_type in _MESSAGES:
        return response.from_bytes(content)
    if media_type == media.DELIMITED:
        return list(map(response.from_bytes, _frames([content])))

    def as_returned(value: Any) -> Any:
        """A client opens a picture only when it comes in protobuf."""
        return response.from_bytes(response.to_bytes(value))

    if media_type == media.NDJSON:
        return [as_returned(response.from_json(line)) for line in content.splitlines()]
    return as_returned(response.from_json(content) if media_type == media.JSON else content)


def preview(contract: Contract, method: str, media_type: str, path: Path) -> str | None:
    """The start of the result as text, with protobuf shown as JSON. Bytes, and large protobuf, have none."""
    start, text = next(chunks_of(path), b""), None
    if media_type in (media.JSON, media.NDJSON, media.TEXT):
        text = start[: 4 * _PREVIEW_CHARACTERS + 4].decode(errors="ignore")
    elif media_type == media.DELIMITED or (media_type in _MESSAGES and path.stat().st_size <= _LARGEST_DECODED):
        response = interface_of(contract).methods[method].response
        messages = _frames([start]) if media_type == media.DELIMITED else iter([start])
        with contextlib.suppress(Mismatch):
            text = ""
            while isinstance(response, Body) and len(text) <= _PREVIEW_CHARACTERS:
                if (message := next(messages, None)) is None:
                    break
                text += response.to_json(response.from_bytes(message)).decode() + "\n"
    if not (text := (text or "").rstrip("\n")):
        return None
    return text if len(text) <= _PREVIEW_CHARACTERS else f"{text[:_PREVIEW_CHARACTERS]}…"


def failure_in_stream(media_type: str, path: Path) -> dict[str, Any] | None:
    """The problem that a stream ended with. Its status was sent before it was known."""
    if media_type == media.DELIMITED:
        frames = _frames(chunks_of(path))
        return next((json.loads(frame[1:]) for frame in frames if frame.startswith(media.FAILURE_MARK)), None)
    with path.open("rb") as lines:
        return next((json.loads(line)[media.FAILURE_KEY] for line in lines if line.startswith(_LINE_OF_FAILURE)), None)


def _frames(chunks: Iterable[bytes]) -> Iterator[bytes]:
    reader = media.FrameReader()
    for chunk in chunks:
        yield from reader.feed(chunk)
