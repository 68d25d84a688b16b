"""Claims a port for a server's workers, and keeps any other server off it."""

import errno
import os
import socket
import sys

from acugen.errors import Diagnostic

# Only Linux spreads connections over the processes that share a port.
CAN_SHARE = sys.platform == "linux"


def hold(host: str, port: int, option: str) -> socket.socket:
    """A socket bound to the port that never listens. Workers can bind beside it; a second server cannot.

    Workers bind with SO_REUSEPORT, so without this a stale server would silently share their traffic.
    """
    try:
        family, _, _, _, address = min(socket.getaddrinfo(host, port, type=socket.SOCK_STREAM))
        with socket.socket(family) as claim:
            if os.name == "posix":  # past connections that linger are no obstacle
                claim.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            claim.bind(address)
            if not CAN_SHARE:
                return claim.dup()
            holder = socket.socket(family)
            for each in (claim, holder):
                each.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
            holder.bind(claim.getsockname())
            return holder
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            remedy = f"Stop what is using it, or choose another port with {option}."
            raise Diagnostic(f"address already in use: {authority(host, port)}", remedy) from None
        problem = f"cannot listen on {authority(host, port)}: {error.strerror}"
        raise Diagnostic(problem, f"Check --host and {option}.") from None


def authority(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
