"""The work of `acugen call`: one call of a method, at an address or in a model file."""

import contextlib
import json
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, BinaryIO

from acugen.client.remote import connect
from acugen.errors import Diagnostic, UsageError
from acugen.runtime.arguments import read_arguments
from acugen.runtime.local import LocalModel
from acugen.runtime.scripts import explained
from acugen.schema.listing import list_methods
from acugen.wire.bodies import Bodies, RawSide, plain_output
from acugen.wire.codecs.base import Mismatch
from acugen.wire.errors import BadInput, Error, NotFound
from acugen.wire.nodes import Contract

_Invoke = Callable[[str, Mapping[str, Any]], Any]


def call_once(target: str, method: str, pairs: list[str], output: Path | BinaryIO, ca_file: Path | None) -> None:
    """Writes the result as a line of JSON, or one for each item of a stream. Bytes and pictures go as they are."""
    # Whatever a local model prints must not end up in the result.
    with (
        contextlib.redirect_stdout(sys.stderr),
        _remote(target, ca_file) if "://" in target else _local(target) as opened,
    ):
        contract, methods, invoke = opened
        if method not in methods:
            raise NotFound(f"there is no method {method!r}\n{list_methods(contract, {})}")
        bodies = methods[method]
        is_binary = plain_output(contract, bodies.method) is not None
        if is_binary and not isinstance(output, Path) and output.isatty():
            raise UsageError(f"{method} returns binary data; give -o FILE, or redirect the output")
        try:
            result = invoke(method, read_arguments(pairs, contract, bodies))
        except Mismatch as mismatch:
            raise BadInput(str(mismatch)) from None
        chunks = (_encode(item, bodies, is_binary) for item in (result if bodies.method.streams else [result]))
        if isinstance(output, Path):
            _save(chunks, output)
        else:
            for chunk in chunks:
                output.write(chunk)
                output.flush()


@contextlib.contextmanager
def _remote(url: str, ca_file: Path | None) -> Iterator[tuple[Contract, Mapping[str, Bodies], _Invoke]]:
    with connect(url, ca_file=ca_file) as client:
        methods = client._interface.methods

        def invoke(name: str, arguments: Mapping[str, Any]) -> Any:
            return (client._stream if methods[name].method.streams else client._call)(name, arguments)

        yield client._interface.contract, methods, invoke


@contextlib.contextmanager
def _local(path: str) -> Iterator[tuple[Contract, Mapping[str, Bodies], _Invoke]]:
    model = LocalModel(path)
    try:
        yield model.loaded.contract, model.endpoints, model.run
    except (Error, BrokenPipeError):
        raise
    except Exception:
        with explained(model.loaded.path, "the call failed"):
            raise


def _encode(result: Any, bodies: Bodies, is_binary: bool) -> bytes:
    response = bodies.response
    if isinstance(response, RawSide):
        return response.to_bytes(result)
    if is_binary:
        return response.to_plain(result)
    return json.dumps(response.to_data(result), ensure_ascii=False).encode() + b"\n"


def _save(chunks: Iterable[bytes], output: Path) -> None:
    """The file is touched only once the whole result is in hand."""
    content = b"".join(chunks)
    try:
        output.write_bytes(content)
    except OSError as error:
        raise Diagnostic(f"the result cannot be saved: {error.strerror}", "Choose another -o.", str(output)) from None
