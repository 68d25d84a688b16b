"""Starts a server, or another program, as a child that cannot outlive this process, and follows it."""

import collections
import os
import subprocess
import threading
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import BinaryIO, TypeVar, cast

from acugen.serve import events
from acugen.serve.events import EVENTS_VARIABLE, Event, ServerReady

Command = Sequence[str | Path]
_E = TypeVar("_E", bound=Event)

# It leads the child's process group, and kills the group when it is told to, or when its input closes because we died.
# Unlike a signal on the parent's death, this also reaches what a model starts, and works outside Linux.
_GROUP_LEADER = ("/bin/sh", "-c", "trap '' TERM; read _; kill -s KILL 0")
_LINES_KEPT = 200
_LONGEST_LINE = 2000
_LAST_WORDS_SECONDS = 2.0
_MARK = b"\0\n"


class ChildProcess:
    """A running program, in a process group of its own. Each line of its log goes to `on_line`, and the last are kept.

    The log is all that it prints, unless `on_stdout` takes standard output. That gets each line only once the log
    has been read as far as it went at the time.
    """

    def __init__(
        self,
        command: Command,
        environment: Mapping[str, str],
        on_line: Callable[[str], None] = lambda line: None,
        on_stdout: Callable[[bytes], None] | None = None,
    ) -> None:
        self.lines_printed = 0
        self.status: int | None = None  # once it has ended, and its output has been read
        self._on_line = on_line
        self._lines: collections.deque[str] = collections.deque(maxlen=_LINES_KEPT)
        self._changed = threading.Condition()
        self._mark_seen = threading.Event()
        self._leader = _start_group_leader()
        reading, writing = os.pipe()
        log, log_input = os.fdopen(reading, "rb"), os.fdopen(writing, "wb", buffering=0)
        try:
            self._process = subprocess.Popen(
                command,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE if on_stdout else log_input,
                stderr=log_input,
                process_group=self._leader.pid if self._leader else None,
            )
        except OSError:
            with log, log_input:
                self._kill_group()
            raise
        self.pid = self._process.pid
        self._log_reader = _in_background(self._read_log, log)
        if on_stdout:
            _in_background(self._read_stdout, on_stdout, log_input)
        else:
            log_input.close()
        _in_background(self._reap)

    @property
    def has_ended(self) -> bool:
        return self.status is not None

    def output(self, after_line: int = 0) -> str:
        with self._changed:
            forgotten = self.lines_printed - len(self._lines)
            return "".join(list(self._lines)[max(after_line - forgotten, 0) :]).strip()

    def wait(self, seconds: float | None = None) -> int | None:
        with self._changed:
            self._changed.wait_for(lambda: self.has_ended, seconds)
        return self.status

    def terminate(self) -> None:
        self._process.terminate()

    def kill(self) -> None:
        self._process.kill()
        self.wait()

    def stop(self) -> None:
        """Gives it a moment to end by itself."""
        self.terminate()
        if self.wait(_LAST_WORDS_SECONDS) is None:
            self.kill()

    def _read_log(self, log: BinaryIO) -> None:
        with log:
            while line := log.readline(_LONGEST_LINE):
                if text := line.removesuffix(_MARK):
                    self._take_line(text.decode(errors="replace"))
                if line.endswith(_MARK):
                    self._mark_seen.set()

    def _take_line(self, line: str) -> None:
        self._on_line(line)
        with self._changed:
            self._lines.append(line)
            self.lines_printed += 1

    def _read_stdout(self, on_stdout: Callable[[bytes], None], log_input: BinaryIO) -> None:
        """Two pipes have no order between them, so a mark is sent through the log to find where it stands."""
        assert self._process.stdout
        with log_input, self._process.stdout as stdout:
            for line in stdout:
                self._mark_seen.clear()
                log_input.write(_MARK)
                self._mark_seen.wait(_LAST_WORDS_SECONDS)
                on_stdout(line)

    def _reap(self) -> None:
        status = self._process.wait()
        self._kill_group()
        self._log_reader.join(_LAST_WORDS_SECONDS)  # something that left the group may still hold the pipe
        with self._changed:
            self.status = status
            self._changed.notify_all()

    def _kill_group(self) -> None:
        if self._leader:
            self._leader.communicate(b"\n")


class ServerProcess(ChildProcess):
    """`acugen serve` or a generated `server.py`. For one that reports no events, `event_in` finds them in its log."""

    def __init__(
        self,
        command: Command,
        environment: Mapping[str, str],
        on_line: Callable[[str], None] = lambda line: None,
        event_in: Callable[[str], Event | None] | None = None,
    ) -> None:
        self._event_in = event_in
        self._latest: dict[type, tuple[object, int]] = {}  # of each kind, with the length of the log by then
        if event_in:
            super().__init__(command, environment, on_line)
        else:
            super().__init__(command, {**environment, EVENTS_VARIABLE: "1"}, on_line, self._take_report)

    def wait_for(self, kind: type[_E], seconds: float | None, after_line: int = -1) -> _E | None:
        """The latest such event, unless the server ends or the time passes without one."""

        def latest() -> _E | None:
            event, line = self._latest.get(kind, (None, after_line))
            return cast(_E, event) if line > after_line else None

        with self._changed:
            self._changed.wait_for(lambda: latest() or self.has_ended, seconds)
            return latest()

    def output_since_ready(self) -> str:
        """All of it, if it has never been ready."""
        _, line = self._latest.get(ServerReady, (None, 0))
        return self.output(after_line=line)

    def _take_line(self, line: str) -> None:
        super()._take_line(line)
        if self._event_in and (event := self._event_in(line)):
            self._take_event(event)

    def _take_report(self, line: bytes) -> None:
        if event := events.parse(line):
            self._take_event(event)
        else:  # printed while Python started, or an event of a later release
            self._take_line(line.decode(errors="replace"))

    def _take_event(self, event: Event) -> None:
        with self._changed:
            self._latest[type(event)] = event, self.lines_printed
            self._changed.notify_all()


def _start_group_leader() -> subprocess.Popen[bytes] | None:
    """Windows has no process groups. There, only a server's workers are sure to end with it."""
    return subprocess.Popen(_GROUP_LEADER, stdin=subprocess.PIPE, process_group=0) if os.name == "posix" else None


def _in_background(function: Callable[..., None], *arguments: object) -> threading.Thread:
    thread = threading.Thread(target=function, args=arguments, daemon=True)
    thread.start()
    return thread
