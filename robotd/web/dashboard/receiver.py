"""Keeps a Mirror of whichever daemon is running, across its restarts, and answers browsers from it."""

import contextlib
import socket
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from robotd.daemon.telemetry import decode
from robotd.errors import RobotdError
from robotd.processes import socket_address
from robotd.scoring.returns import true_returns
from robotd.store.pieces import MAX_PIECE_BYTES, Inbox
from robotd.store.state_dir import TELEMETRY_SOCKET, known_state_dirs
from robotd.web.dashboard.demon_table import PAGE_ROWS
from robotd.web.dashboard.mirror import Mirror

_RETRY_S = 0.3
_SILENCE_S = 2.0
_NO_DAEMON = "No daemon is running, or it is still warming up. This page follows it as soon as it starts."
_SILENT = "The daemon does not answer: it is hung or stopped, or it already feeds three dashboards."


class Receiver:
    def __init__(self, given_state_dir: Path | None) -> None:
        self._given_state_dir = given_state_dir
        self._lock, self._search_lock = threading.Lock(), threading.Lock()
        self._mirror: Mirror | None = None
        self._absence: str | None = _NO_DAEMON
        self._closing = threading.Event()
        threading.Thread(target=self._run, name="receiver", daemon=True).start()

    def close(self) -> None:
        self._closing.set()

    def news(self, edition: str, since: int, demons: Sequence[str], signals: Sequence[str]) -> dict[str, Any]:
        with self._lock:
            if self._absence or not self._mirror:
                return {"absence": self._absence}
            return self._mirror.news(edition, since, demons, signals)

    def table(
        self, query: str, sort: str, descending: bool, first: int, held: Sequence[str]
    ) -> dict[str, Any]:
        """A page of the demons that match. It takes no lock that the feed needs."""
        if not self._mirror:
            return {"rows": [], "first": 0, "found": 0, "total": 0, "page_rows": PAGE_ROWS}
        with self._search_lock:
            return self._mirror.demon_table.page(query, sort, descending, first, held[:PAGE_ROWS])

    def _run(self) -> None:
        true_returns(*np.zeros((3, 1)))  # Loaded now, lest the first page wait for it.
        while not self._closing.is_set():
            absence = _NO_DAEMON
            for state_dir in known_state_dirs(self._given_state_dir):
                try:
                    self._receive(state_dir)
                    break
                except PermissionError:
                    absence = (
                        "You may not read the daemon's state directory. Join its group, and log in again."
                    )
                except BlockingIOError:
                    absence = _SILENT
                except (RobotdError, LookupError, ValueError):
                    absence = "The daemon runs another version of robotd. Restart it, and the dashboard."
                except OSError:
                    continue
            self._absence = absence
            self._closing.wait(_RETRY_S)

    def _receive(self, state_dir: Path) -> None:
        """Until the daemon hangs up."""
        with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as daemon:
            daemon.settimeout(_SILENCE_S)
            with socket_address(state_dir / TELEMETRY_SOCKET) as address:
                daemon.connect(address)
            inbox, mirror, asked = Inbox(), None, b""
            while not self._closing.is_set() and (piece := self._next_piece(daemon)):
                if message := inbox.take(piece):
                    with self._lock:
                        mirror = self._apply(mirror, state_dir, message)
                        request = mirror.request()
                    if request != asked:
                        daemon.send(asked := request)

    def _next_piece(self, daemon: socket.socket) -> bytes:
        while not self._closing.is_set():
            with contextlib.suppress(TimeoutError):
                return daemon.recv(MAX_PIECE_BYTES)
            self._absence = _SILENT
        return b""

    def _apply(self, mirror: Mirror | None, state_dir: Path, message: bytes) -> Mirror:
        kind, head, body = decode(message)
        if mirror is None:
            return Mirror(state_dir, head, body)
        mirror.take(kind, head, body)
        if kind == "ticks":
            self._mirror, self._absence = mirror, None
        return mirror
