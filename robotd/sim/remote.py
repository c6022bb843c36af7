"""Watches and steers a running emulator from another process. Imports neither numpy nor numba."""

import json
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from robotd.errors import InputError, RobotdError
from robotd.processes import socket_address

BASE_LINK, IMU_LINK, SOCKET = "base", "imu", "control"
MAX_MESSAGE_BYTES = 1 << 17
TIMEOUT_S = 30


class Remote:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def truth(self) -> dict[str, Any]:
        """Every property of Truth, and the `monotonic_ns` at which it held."""
        return dict(self._ask("truth"))

    def changes(self) -> list[dict[str, Any]]:
        """The latest changes of `mode`, `commanded` and `wheels_still`, each with its `monotonic_ns`."""
        return list(self._ask("changes"))

    def inject(self, fault: str) -> None:
        self._ask("inject", fault)

    def clear(self, name: str) -> None:
        self._ask("clear", name)

    def press(self, button: str) -> None:
        self._ask("press", button)

    def set_brc(self, low: bool) -> None:
        """Stands in for RTS, which a pseudo-terminal lacks. It does not wait, so a loop may call it."""
        with self._connection(timeout_s=0) as connection:
            connection.send(json.dumps(["set_brc", low]).encode())

    def place(self, x_mm: float, y_mm: float, heading_deg: float) -> None:
        self._ask("place", x_mm, y_mm, heading_deg)

    def _ask(self, *request: Any) -> Any:
        with self._connection(TIMEOUT_S) as connection:
            connection.send(json.dumps(request).encode())
            if not (message := connection.recv(MAX_MESSAGE_BYTES)):
                raise ConnectionResetError
        reply = json.loads(message)
        if "cause" in reply:
            raise InputError(reply["cause"], reply["next_step"])
        return reply["result"]

    @contextmanager
    def _connection(self, timeout_s: float) -> Iterator[socket.socket]:
        try:
            with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as connection:
                connection.settimeout(timeout_s)
                with socket_address(self._folder / SOCKET) as address:
                    connection.connect(address)
                yield connection
        except OSError as error:
            raise RobotdError(
                f"no emulator answers in {self._folder}", "Start one with `robotd sim`."
            ) from error
