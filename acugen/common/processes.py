"""Child processes that run our own code, commands for a shell, and what a process asks of its system."""

import ctypes
import shlex
import signal
import subprocess
import sys
from pathlib import Path

# The child runs this same copy of acugen, even from a checkout or a generated folder.
_BOOTSTRAP = """\
import sys
usual_path, sys.path[:] = sys.path[:], {path!r}
from acugen.common.processes import follow_parent
follow_parent()
if {is_isolated}:
    sys.path[:] = usual_path
from {module} import main
main()
"""
_PR_SET_PDEATHSIG = 1
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8


def child_command(module: str, *arguments: str, is_isolated: bool = False) -> list[str]:
    """Runs the module's `main` in a new Python, which finds modules as this process does.

    An isolated one finds only what is installed, and says where it was if it crashes.
    """
    path = [str(Path(__file__).parents[2]), *sys.path] if is_isolated else sys.path
    options = ["-P", "-X", "faulthandler"] if is_isolated else []
    bootstrap = _BOOTSTRAP.format(path=path, is_isolated=is_isolated, module=module)
    return [sys.executable, *options, "-c", bootstrap, *arguments]


def follow_parent() -> None:
    """Ctrl-C reaches a whole group, and the parent decides what follows. On Linux the child cannot outlive it."""
    signal.signal(signal.SIGINT, lambda *_: None)
    if sys.platform == "linux":
        _call_libc("prctl", _PR_SET_PDEATHSIG, signal.SIGKILL)


def keep_freed_buffers() -> None:
    """Returns what loading left over, then has bodies reuse memory: fresh pages for each cost more than the copy."""
    _call_libc("malloc_trim", 0)
    _call_libc("mallopt", _M_MMAP_THRESHOLD, 16 * 2**20)
    _call_libc("mallopt", _M_TRIM_THRESHOLD, 64 * 2**20)
    _call_libc("mallopt", _M_ARENA_MAX, 2)  # or each of hundreds of threads would keep its own


def _call_libc(name: str, *arguments: int) -> None:
    if sys.platform == "linux" and (function := getattr(ctypes.CDLL(None), name, None)):
        function(*arguments)


def for_shell(*command: object) -> str:
    words = [str(word) for word in command]
    return subprocess.list2cmdline(words) if sys.platform == "win32" else shlex.join(words)


def unwind_on_sigterm() -> None:
    """As on Ctrl-C, so that what is half made is removed."""
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
