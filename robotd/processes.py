"""Unix sockets in a state directory. Standard library only."""

import contextlib
import os
import socket
from collections.abc import Iterator
from pathlib import Path

from robotd.errors import RobotdError

_WAITING_CLIENTS = 16


@contextlib.contextmanager
def socket_address(path: Path) -> Iterator[str]:
    """A short name for the socket, since an address holds only 107 bytes."""
    folder = os.open(path.parent, os.O_PATH | os.O_DIRECTORY)
    try:
        yield f"/proc/self/fd/{folder}/{path.name}"
    finally:
        os.close(folder)


def listen(path: Path, kind: socket.SocketKind) -> socket.socket:
    """The caller holds the state directory's lock, so any socket found there is a dead daemon's."""
    listener = socket.socket(socket.AF_UNIX, kind | socket.SOCK_NONBLOCK)
    try:
        path.unlink(missing_ok=True)
        with socket_address(path) as address:
            listener.bind(address)
        path.chmod(0o660)  # Nobody can connect before listen().
    except OSError as error:
        listener.close()
        raise RobotdError(
            f"cannot make the socket {path}: {error.strerror}",
            "Name a folder on a local disk that you may write to with --state-dir.",
        ) from None
    listener.listen(_WAITING_CLIENTS)
    return listener
