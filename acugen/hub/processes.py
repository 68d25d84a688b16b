"""Child processes that cannot outlive the hub, however it ends."""

import collections
import contextlib
import os
import re
import signal
import subprocess
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path

from acugen.hub.errors import ModelFailure
from acugen.serve.logs import log

# It leads the child's process group, and kills the group when its input closes: when the hub says so, or dies.
# Unlike a signal on the parent's death, this also reaches what a model starts, and works outside Linux.
_GROUP_LEADER = ("/bin/sh", "-c", "trap '' TERM; read _; kill -s KILL 0")
_LINES_KEPT = 200
_LONGEST_LINE = 2000
_LAST_WORDS_SECONDS = 2.0


class ChildProcess:
    """A running program. What it prints goes to the hub's log, and the last of it is kept."""

    def __init__(self, label: str, command: Sequence[str | Path], environment: Mapping[str, str]) -> None:
        self._label = label
        self._lines: collections.deque[str] = collections.deque(maxlen=_LINES_KEPT)
        self.lines_printed = 0
        self._awaited: dict[str, re.Match[str] | None] = {}
        self._changed = threading.Condition()
        self._has_ended = False
        self._keeper = subprocess.Popen(_GROUP_LEADER, stdin=subprocess.PIPE, process_group=0)
        try:
            self._process = subprocess.Popen(
                command,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                process_group=self._keeper.pid,
            )
        except OSError as error:
            self._keeper.communicate()
            raise ModelFailure(f"{label}: {command[0]} cannot be run: {error.strerror}") from None
        self.pid = self._process.pid
        self._reader = threading.Thread(target=self._follow, daemon=True)
        self._reader.start()
        threading.Thread(target=self._reap, daemon=True).start()

    def output(self, after_line: int = 0) -> str:
        with self._changed:
            forgotten = self.lines_printed - len(self._lines)
            return "".join(list(self._lines)[max(after_line - forgotten, 0) :]).strip()

    @property
    def has_ended(self) -> bool:
        return self._has_ended

    def wait_for(self, pattern: str, seconds: float) -> re.Match[str] | None:
        """A line that starts so, unless the program ends or the time passes first."""
        with self._changed:
            self._awaited.setdefault(pattern, next(filter(None, (re.match(pattern, x) for x in self._lines)), None))
            self._changed.wait_for(lambda: self._awaited[pattern] or self._has_ended, seconds)
            return self._awaited[pattern]

    def wait(self, seconds: float | None = None) -> int | None:
        with self._changed:
            self._changed.wait_for(lambda: self._has_ended, seconds)
        return self._process.returncode

    def stop(self) -> None:
        self._process.terminate()
        if self.wait(_LAST_WORDS_SECONDS) is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._keeper.pid, signal.SIGKILL)
            self.wait()

    def _follow(self) -> None:
        assert self._process.stdout
        with self._process.stdout as stream:
            while line := stream.readline(_LONGEST_LINE).decode(errors="replace"):
                log.info("%s | %s", self._label, line.rstrip())
                with self._changed:
                    self._lines.append(line)
                    self.lines_printed += 1
                    self._awaited = {each: found or re.match(each, line) for each, found in self._awaited.items()}
                    self._changed.notify_all()

    def _reap(self) -> None:
        self._process.wait()
        self._keeper.communicate()
        self._reader.join(_LAST_WORDS_SECONDS)  # something that left the group may still hold the pipe
        with self._changed:
            self._has_ended = True
            self._changed.notify_all()


def run(label: str, command: Sequence[str | Path], problem: str, variables: Mapping[str, str] | None = None) -> None:
    program = ChildProcess(label, command, {**os.environ, **(variables or {})})
    if program.wait():
        raise ModelFailure(problem, program.output())
