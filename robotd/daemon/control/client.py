"""Talks to a running daemon: a JSON object a line each way, on a Unix socket in its state directory."""

import contextlib
import json
import select
import socket
from pathlib import Path
from typing import Any, Self

from robotd.errors import InputError, RobotdError, suggest
from robotd.processes import socket_address
from robotd.store.state_dir import CONTROL_SOCKET, known_state_dirs

MAX_REQUEST_BYTES = 65_536


class NotRunningError(RobotdError):
    """No daemon is there."""


class NoAnswerError(RobotdError):
    """A daemon is there, but its loop does not answer."""


class ControlClient:
    def __init__(self, state_dir: Path, timeout_s: float = 5.0) -> None:
        self.state_dir = state_dir
        self._socket = socket.socket(socket.AF_UNIX)
        self._socket.settimeout(timeout_s)
        try:
            with socket_address(state_dir / CONTROL_SOCKET) as address:
                self._socket.connect(address)
        except OSError as error:
            self._socket.close()
            raise self._explain(error) from None
        self._unread = bytearray()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._socket.close()

    def set_patience(self, timeout_s: float) -> None:
        self._socket.settimeout(timeout_s)

    def ask(self, command: str, **arguments: Any) -> dict[str, Any]:
        request = json.dumps({"command": command, **arguments}).encode() + b"\n"
        if len(request) > MAX_REQUEST_BYTES:
            raise InputError(f"a request may take {MAX_REQUEST_BYTES:,} bytes at most", "Give fewer names.")
        try:
            self._socket.sendall(request)
        except OSError as error:
            raise self._explain(error) from None
        return self.read()

    def read(self) -> dict[str, Any]:
        """The daemon's next line."""
        try:
            while (end := self._unread.find(b"\n")) < 0:
                if not (data := self._socket.recv(65_536)):
                    raise ConnectionResetError
                self._unread += data
        except OSError as error:
            raise self._explain(error) from None
        reply: dict[str, Any] = json.loads(self._unread[:end])
        del self._unread[: end + 1]
        if "error" in reply:
            # Comparing names takes too long for the loop.
            next_step = (
                suggest(reply["unknown"], reply["known"]) if "known" in reply else reply.get("next_step")
            )
            raise (InputError if reply.get("invalid") else RobotdError)(reply["error"], next_step or "")
        return reply

    def has_more(self) -> bool:
        """Whether the daemon has sent anything that is yet to be read, or has hung up."""
        poller = select.poll()
        poller.register(self._socket, select.POLLIN)
        return bool(self._unread or poller.poll(0))

    def is_idle(self) -> bool:
        """Whether it is open at both ends, and ready for a request."""
        return self._socket.fileno() >= 0 and not self.has_more()

    def _explain(self, error: OSError) -> RobotdError:
        if isinstance(error, PermissionError):
            return RobotdError(
                f"you may not talk to the daemon in {self.state_dir}",
                "Join its group (sudo usermod -aG robotd $USER), and log in again.",
            )
        if isinstance(error, TimeoutError | BlockingIOError):
            return NoAnswerError(
                f"the daemon in {self.state_dir} does not answer: it is starting, ending or hung",
                "`robotd stop` stops the wheels without it.",
            )
        return _not_running([self.state_dir])


def connect(given_state_dir: Path | None, timeout_s: float = 5.0) -> ControlClient:
    """The first daemon found: one that this user started, or else the service."""
    state_dirs = known_state_dirs(given_state_dir)
    for state_dir in state_dirs:
        with contextlib.suppress(NotRunningError):
            return ControlClient(state_dir, timeout_s)
    raise _not_running(state_dirs)


def _not_running(state_dirs: list[Path]) -> NotRunningError:
    return NotRunningError(
        f"no daemon is running in {' or '.join(map(str, state_dirs))}",
        "Start one with `robotd run`, or name its folder with --state-dir.",
    )
