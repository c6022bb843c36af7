"""Keeps a Mirror of whichever daemon is running, across its restarts, and answers browsers from it."""

import contextlib
import re
import socket
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from robotd.arrays import Mask, Singles, Slots
from robotd.compiler.catalog import GENERATED_LABEL, Axis, Catalog, Family
from robotd.daemon.telemetry import DEMON_COLUMNS, decode
from robotd.errors import RobotdError
from robotd.processes import socket_address
from robotd.scoring.returns import true_returns
from robotd.store.pieces import MAX_PIECE_BYTES, Inbox
from robotd.store.state_dir import TELEMETRY_SOCKET, known_state_dirs
from robotd.web.dashboard.mirror import Mirror

MOST_WORDS = 12
_SEPARATORS = re.compile(r"[\s\[\],]+")
_MOST_DIGITS = 9


def search(catalog: Catalog, query: str) -> Slots:
    """The demons whose names hold every word, in any case. A whole name finds just that demon.

    No name is spelt out, since there may be millions.
    """
    if (demon := catalog.find(query.strip())) is not None and catalog.family_of(demon).axes:
        return np.array([demon])
    words = [word for word in _SEPARATORS.split(query.replace("β=", "beta=").lower()) if word][:MOST_WORDS]
    found = np.ones(catalog.count, np.bool_)
    for family in catalog.families.values():
        members = found[family.first : family.first + family.size]
        for word in words:
            if word not in family.name.lower():
                members &= _members_with(family, word)
    return np.flatnonzero(found)


def ranked(values: Singles, descending: bool, first: int, count: int) -> Slots:
    """A page of the places that a stable sort would give, with unknown values last."""
    keys = np.where(np.isnan(values), np.inf, -values if descending else values)
    if (end := min(first + count, len(keys))) <= first:
        return np.zeros(0, np.intp)
    last = np.partition(keys, end - 1)[end - 1]
    ahead = np.flatnonzero(keys < last)
    ahead = ahead[np.argsort(keys[ahead], kind="stable")]
    return np.concatenate([ahead, np.flatnonzero(keys == last)[: end - len(ahead)]])[first:]


def _members_with(family: Family, word: str) -> Mask:
    members = np.zeros((), np.bool_)
    for axis in family.axes:
        members = np.logical_or.outer(members, _positions_with(axis, word))
    return members.ravel()


def _positions_with(axis: Axis, word: str) -> Mask:
    if axis.labels:
        return np.array([word in f"{axis.key}={label}".lower() for label in axis.labels])
    # A generated label is a stem and a number, which is matched by arithmetic.
    stem, letters = f"{axis.key}={GENERATED_LABEL}", word.rstrip("0123456789")
    digits = word[len(letters) :]
    found = np.full(axis.size, word in stem)
    if not (0 < len(digits) <= _MOST_DIGITS and stem.endswith(letters)):
        return found
    numbers = np.arange(axis.size, dtype=np.int32)
    for shift in range(len(str(axis.size)) - len(digits) + 1):
        leading = numbers // 10**shift
        long_enough = (leading >= 10 ** (len(digits) - 1)) | (shift == 0 and len(digits) == 1)
        found |= long_enough & ((leading if letters else leading % 10 ** len(digits)) == int(digits))
    return found


PAGE_ROWS = 12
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

    def table(self, query: str, sort: str, descending: bool, first: int) -> dict[str, Any]:
        """A page of the demons that match. It takes no lock that the feed needs."""
        if not self._mirror:
            return {"rows": [], "first": 0, "found": 0, "total": 0, "page_rows": PAGE_ROWS}
        demon_table = self._mirror.demon_table
        with self._search_lock:
            found = search(demon_table.catalog, query)
            first = max(0, min(first, len(found) - 1)) // PAGE_ROWS * PAGE_ROWS
            columns = demon_table.columns.copy()  # The feed goes on changing them.
            if sort in DEMON_COLUMNS:
                values = columns[DEMON_COLUMNS.index(sort), found]
                page = found[ranked(values, descending, first, PAGE_ROWS)]
            else:
                page = (np.flip(found) if descending else found)[first : first + PAGE_ROWS]
        rows = [[demon_table.catalog.name(demon), *columns[:, demon].tolist()] for demon in page.tolist()]
        return {
            "rows": rows,
            "first": first,
            "found": len(found),
            "total": demon_table.catalog.count,
            "page_rows": PAGE_ROWS,
        }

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
