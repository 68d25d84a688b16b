"""Repeats a call as fast as the server answers: wrk for HTTP, h2load for gRPC."""

import re
import struct
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from benchmarks.harness.calls import HOST, TIMEOUT_SECONDS, Call
from benchmarks.harness.machine import BenchmarkError

_SCRIPT = Path(__file__).with_name("post.lua")
_GRPC_HEADERS = ("--header=content-type: application/grpc", "--header=te: trailers")


@dataclass(frozen=True)
class LoadResult:
    answered: int
    failed: int
    seconds: float

    @property
    def rate(self) -> float:
        return self.answered / self.seconds


def apply_load(call: Call, port: int, connections: int, seconds: int) -> LoadResult:
    return (_h2load if call.over_grpc else _wrk)(call, port, connections, seconds)


def _wrk(call: Call, port: int, connections: int, seconds: int) -> LoadResult:
    options = ["--threads=1", f"--connections={connections}", f"--duration={seconds}", f"--timeout={TIMEOUT_SECONDS}"]
    headers = [f"--header={name}: {value}" for name, value in call.headers.items()]
    url = f"http://{HOST}:{port}{call.path}"
    report = _run(["wrk", *options, *headers, f"--script={_SCRIPT}", url, "--"], call.body, seconds)
    answered, failed, elapsed = report.splitlines()[-1].split()
    return LoadResult(int(answered), int(failed), float(elapsed))


def _h2load(call: Call, port: int, connections: int, seconds: int) -> LoadResult:
    answer_size = len(_frame(call.send(port)))
    options = [f"--clients={connections}", f"--duration={seconds}", *_GRPC_HEADERS]
    report = _run(["h2load", *options, f"http://{HOST}:{port}{call.path}", "--data"], _frame(call.body), seconds)
    finished = _number(r"(\d+) done", report)
    # A failed gRPC call is still HTTP 200, and h2load reads no grpc-status. But only a success carries a message.
    messages = _number(r"\((\d+)\) data", report) // answer_size
    answered = min(_number(r"(\d+) succeeded", report), messages)
    return LoadResult(answered, finished - answered, seconds)


def _frame(message: bytes) -> bytes:
    return struct.pack(">?I", False, len(message)) + message


def _run(command: list[str], body: bytes, seconds: int) -> str:
    """The command's last argument is a file that holds the body."""
    with tempfile.NamedTemporaryFile() as file:
        file.write(body)
        file.flush()
        result = subprocess.run(
            [*command, file.name], capture_output=True, text=True, timeout=seconds + TIMEOUT_SECONDS
        )
    if result.returncode:
        raise BenchmarkError(f"{command[0]} failed: {result.stdout}{result.stderr}")
    return result.stdout


def _number(pattern: str, report: str) -> int:
    if not (match := re.search(pattern, report)):
        raise BenchmarkError(f"h2load's report has no {pattern!r}:\n{report}")
    return int(match[1])
