"""HTTP/1.1 straight on a socket, since a general client takes many times longer over a call than our server does."""

import asyncio
import functools
import json
import os
import ssl
from urllib.parse import quote, urlsplit

import httptools

from acugen.bench.load.calls import Address, Failed, NoConnection, Request
from acugen.wire import media

_LARGE = 2**16
# Shared by all connections: each read is parsed before the next is made.
_BUFFER = memoryview(bytearray(2**18))


class HttpChannel:
    def __init__(self, address: Address, requests: tuple[Request, ...]) -> None:
        self.timing = b""
        self._address = address
        self._requests = requests
        self._pieces = [_encode(address, request) for request in requests]
        self._socket: _Socket | None = None

    async def send(self, number: int) -> list[bytes]:
        if not (self._socket and self._socket.is_open):
            self._socket = await self._connect()
        status, body, self.timing = await self._socket.exchange(self._pieces[number])
        if status != 200:
            raise Failed(f"HTTP {status}", _detail(body))
        return _items(body) if self._requests[number].streams else [body]

    async def close(self) -> None:
        if self._socket:
            self._socket.transport.abort()

    async def _connect(self) -> "_Socket":
        url, timeout = urlsplit(self._address.url), self._address.timeout
        try:
            tls = _tls(self._address.trusted) if url.scheme == "https" else None
            async with asyncio.timeout(timeout):
                _, socket = await asyncio.get_running_loop().create_connection(
                    lambda: _Socket(timeout), url.hostname or "", url.port or (443 if tls else 80), ssl=tls
                )
        except TimeoutError:
            raise NoConnection("no connection", f"none was made in {timeout:g} s") from None
        except OSError as error:
            reason = os.strerror(error.errno) if isinstance(error, ConnectionError) and error.errno else error
            raise NoConnection("no connection", str(reason)) from None
        return socket


class _Socket(asyncio.BufferedProtocol):
    """asyncio gives it bytes, and the parser calls its `on_` methods."""

    transport: asyncio.Transport

    def __init__(self, timeout: float) -> None:
        self.is_open = True
        self._timeout = timeout
        self._loop = asyncio.get_running_loop()
        self._parser = httptools.HttpResponseParser(self)
        self._answer: asyncio.Future[tuple[int, bytes, bytes]] = self._loop.create_future()
        self._answer.cancel()
        self._chunks: list[bytes] = []
        self._timing = b""
        self._deadline = 0.0
        self._watch = self._loop.call_later(timeout, self._check_deadline)

    def exchange(self, pieces: tuple[bytes, ...]) -> asyncio.Future[tuple[int, bytes, bytes]]:
        self._answer, self._chunks, self._timing = self._loop.create_future(), [], b""
        self._deadline = self._loop.time() + self._timeout
        for piece in pieces:
            self.transport.write(piece)
        return self._answer

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = transport  # type: ignore[assignment]

    def get_buffer(self, sizehint: int) -> memoryview:
        return _BUFFER

    def buffer_updated(self, nbytes: int) -> None:
        try:
            self._parser.feed_data(_BUFFER[:nbytes])
        except (httptools.HttpParserError, httptools.HttpParserUpgrade):
            self._end(Failed("the answer is not HTTP", "for a gRPC port, start the address with grpc://"))

    def connection_lost(self, exc: Exception | None) -> None:
        self._end(NoConnection("connection lost", "the server closed it before it answered"))

    def on_header(self, name: bytes, value: bytes) -> None:
        if name.lower() == b"server-timing":
            self._timing = value

    def on_body(self, chunk: bytes) -> None:
        self._chunks.append(chunk)

    def on_message_complete(self) -> None:
        if not self._answer.done():
            self._answer.set_result((self._parser.get_status_code(), b"".join(self._chunks), self._timing))
        if not self._parser.should_keep_alive():
            self.is_open = False
            self.transport.abort()

    def _check_deadline(self) -> None:
        """One timer for the connection: a timer for each call would cost as much as the call."""
        left = self._timeout if self._answer.done() else self._deadline - self._loop.time()
        if left > 0:
            self._watch = self._loop.call_later(left, self._check_deadline)
        else:
            self._end(Failed("timed out", f"no answer in {self._timeout:g} s (--timeout)"))

    def _end(self, failure: Failed) -> None:
        self.is_open = False
        self._watch.cancel()
        self.transport.abort()
        if not self._answer.done():
            self._answer.set_exception(failure)


def _encode(address: Address, request: Request) -> tuple[bytes, ...]:
    """A large body stays apart from its head, so that all connections share it."""
    url, body = urlsplit(address.url), request.body or b""
    verb, length = ("GET", {}) if request.body is None else ("POST", {"Content-Length": str(len(body))})
    headers = {"Host": url.netloc.rpartition("@")[2], **address.headers, **request.headers, **length}
    path = quote(url.path.rstrip("/"), safe="/%") + quote(request.path)
    lines = [f"{verb} {path} HTTP/1.1", *(f"{name}: {value}" for name, value in headers.items()), "", ""]
    head = "\r\n".join(lines).encode()
    return (head, body) if len(body) > _LARGE else (head + body,)


@functools.cache
def _tls(trusted: bytes | None) -> ssl.SSLContext:
    return ssl.create_default_context(cadata=trusted.decode("ascii", "ignore") if trusted else None)


def _items(body: bytes) -> list[bytes]:
    items = media.FrameReader().feed(body)
    if items and items[-1].startswith(media.FAILURE_MARK):
        raise Failed("the stream failed", _detail(items[-1].removeprefix(media.FAILURE_MARK)))
    return items


def _detail(body: bytes) -> str:
    """From our own form of an error, or the Open Inference Protocol's."""
    try:
        problem = json.loads(body)
        return str(problem.get("detail") or problem["error"])
    except (ValueError, KeyError, AttributeError):
        return body[:200].decode(errors="replace").strip()
