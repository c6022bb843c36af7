"""Child processes, and the Unix sockets by which processes find each other. Standard library only.

Every child of the daemon is a `Child`, except the guard, which must depend on none of robotd's code.
"""

import contextlib
import os
import pickle
import signal
import socket
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

from robotd.errors import RobotdError

_WAITING_CLIENTS = 16


class Child(subprocess.Popen[bytes]):
    """Calls `work` in a new interpreter, with the far end of `channel`, a packet socket.

    It ignores the signals that end the daemon, which Ctrl-C and systemd send to every process: a child
    must outlast the daemon's last bytes. Starting one can block, so the loop does so in the background.
    """

    def __init__(
        self, name: str, work: Callable[[socket.socket], None], shared_files: Sequence[BinaryIO] = ()
    ) -> None:
        """`ps` shows the name. Shared files keep their descriptors' numbers."""
        self.channel, far_end = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        # In a file, so that large arguments cannot make this wait for the child to start reading.
        with far_end, memory_file(name) as pickled_work:
            pickle.dump(work, pickled_work)
            pickled_work.seek(0)
            super().__init__(
                [sys.executable, "-P", "-m", __name__, name, str(far_end.fileno())],
                stdin=pickled_work,
                pass_fds=[far_end.fileno(), *(file.fileno() for file in shared_files)],
                env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path), "OPENBLAS_NUM_THREADS": "1"},
                start_new_session=True,
            )

    def ends_within(self, patience_s: float) -> bool:
        try:
            self.wait(patience_s)
        except subprocess.TimeoutExpired:
            return False
        return True

    def end(self, patience_s: float = 0) -> None:
        """Kills it, unless it ends by itself in that time."""
        if not self.ends_within(patience_s):
            self.kill()
            self.wait()
        self.channel.close()


def memory_file(name: str) -> BinaryIO:
    return os.fdopen(os.memfd_create(name), "w+b")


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


def _run_child() -> None:
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    work = pickle.load(sys.stdin.buffer)
    work(socket.socket(fileno=int(sys.argv[2])))


if __name__ == "__main__":
    _run_child()
