"""Talks to a running daemon: a JSON object a line each way, on a Unix socket in its state directory."""

import contextlib
import json
import socket
from pathlib import Path
from typing import Any, Self

from robotd.errors import RobotdError
from robotd.processes import socket_address
from robotd.store.state_dir import CONTROL_SOCKET, known_state_dirs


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
        self._replies = self._socket.makefile("rb")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_exception: object) -> None:
        self._replies.close()
        self._socket.close()

    def set_patience(self, timeout_s: float) -> None:
        self._socket.settimeout(timeout_s)

    def ask(self, command: str, **arguments: Any) -> dict[str, Any]:
        try:
            self._socket.sendall(json.dumps({"command": command, **arguments}).encode() + b"\n")
            line = self._replies.readline()
        except OSError as error:
            raise self._explain(error) from None
        if not line.endswith(b"\n"):
            raise self._explain(ConnectionResetError())
        reply: dict[str, Any] = json.loads(line)
        if "error" in reply:
            raise RobotdError(reply["error"], reply.get("next_step", ""))
        return reply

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
