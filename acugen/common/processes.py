"""What a worker asks of Linux and of glibc. Elsewhere these do nothing."""

import ctypes
import signal
import sys

_PR_SET_PDEATHSIG = 1
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8


def die_with_parent() -> None:
    if sys.platform == "linux":
        _call("prctl", _PR_SET_PDEATHSIG, signal.SIGKILL)


def keep_freed_buffers() -> None:
    """Returns what loading left over, then has bodies reuse memory: fresh pages for each cost more than the copy."""
    _call("malloc_trim", 0)
    _call("mallopt", _M_MMAP_THRESHOLD, 16 * 2**20)
    _call("mallopt", _M_TRIM_THRESHOLD, 64 * 2**20)
    _call("mallopt", _M_ARENA_MAX, 2)  # or each of hundreds of threads would keep its own


def _call(name: str, *arguments: int) -> None:
    if sys.platform == "linux" and (function := getattr(ctypes.CDLL(None), name, None)):
        function(*arguments)
