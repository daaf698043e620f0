"""Binds the server's addresses, without taking one that is in use."""

from __future__ import annotations

import errno
import socket
from pathlib import Path
from urllib.parse import quote

import grpc

from ssa_daemon.errors import StartError

_SOCKET_MODE = 0o660


def listen(server: grpc.Server, address: str, credentials: grpc.ServerCredentials | None) -> str:
    """Returns the address as clients must give it, with a port of 0 replaced by the real one."""
    try:
        host = address.rpartition(":")[0]
        if credentials:
            return f"{host}:{server.add_secure_port(address, credentials)}"
        if not address.startswith("unix:"):
            return f"{host}:{server.add_insecure_port(address)}"
        path = Path(address.removeprefix("unix:"))
        path.parent.mkdir(parents=True, exist_ok=True)
        _check_vacant(path)
        server.add_insecure_port(f"unix:{quote(bytes(path))}")
        path.chmod(_SOCKET_MODE)
        return address
    except OSError as error:
        why = str(error)
    except RuntimeError:  # gRPC gives no cause
        why = "it is in use, not this machine's, or not allowed to this user"
    raise StartError(f"cannot listen on {address}: {why}; choose another with --listen")


def _check_vacant(path: Path) -> None:
    """gRPC replaces any socket that it finds, which is right only for a dead process's."""
    if not path.exists():
        return
    if not path.is_socket():
        raise FileExistsError("a file that is not a socket is there")
    with socket.socket(socket.AF_UNIX) as probe:
        probe.setblocking(False)
        if probe.connect_ex(str(path)) not in (errno.ECONNREFUSED, errno.ENOENT):
            raise FileExistsError("another process is listening there")
