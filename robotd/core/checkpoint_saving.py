"""The half of saving that runs in the loop: it copies a few demons a tick, and never waits."""

import time
import uuid
from collections import deque
from collections.abc import Iterator
from itertools import starmap
from pathlib import Path
from typing import NamedTuple

import numpy as np

from robotd import __version__
from robotd.core.agent import Agent
from robotd.core.blueprint import Blueprint
from robotd.core.checkpoint_resume import Resumed, demon_keys
from robotd.core.core import Core
from robotd.errors import RobotdError
from robotd.horde.horde import Horde
from robotd.store.checkpoint_file import READ_BLOCK_BYTES, Header, Keys, Scales, Weights, writing
from robotd.store.checkpoint_writer import END_MESSAGE, begin_message, keys_message, weights_message
from robotd.store.lineage import Lineage
from robotd.store.matching import Indices
from robotd.store.pieces import Outbox, Send

SLICE_BYTES = 250_000
DEFAULT_EVERY_S = 300.0
DEFAULT_BYTES_PER_DAY = 10e9
# A robot that stands this long may be about to be switched off.
STANDSTILL_NS = 5_000_000_000
_DAY_S = 86_400
_KEY_BYTES = 16
_PIECES_PER_SLICE = 4


class Cost(NamedTuple):
    file_bytes: int
    every_s: float
    bytes_per_day: float
    peak_memory_bytes: int  # beyond the horde's own, in both processes


def checkpoint_cost(blueprint: Blueprint) -> Cost:
    config, demon_bytes = blueprint.config.value.checkpoints, 8 * blueprint.shape.n_rows
    file_bytes = blueprint.n_demons * (demon_bytes + _KEY_BYTES)
    every_s = config.every_s or max(DEFAULT_EVERY_S, _DAY_S * file_bytes / DEFAULT_BYTES_PER_DAY)
    if not config.enabled:
        return Cost(0, every_s, 0, 0)
    # Matching holds about a dozen arrays the size of the keys, and loading three copies of a block.
    peak_bytes = 12 * _KEY_BYTES * blueprint.n_demons + 3 * max(
        min(READ_BLOCK_BYTES, file_bytes), demon_bytes
    )
    return Cost(file_bytes, every_s, file_bytes * _DAY_S / every_s, peak_bytes)


def weight_slices(horde: Horde, slots: Indices, rows: int) -> Iterator[tuple[Weights, Scales]]:
    """Each demon's w and v are of one moment. Demons do not share weights, so no more is needed."""
    per_slice = max(1, SLICE_BYTES // (8 * rows))
    for start in range(0, len(slots), per_slice):
        yield horde.read_weights(slots[start : start + per_slice])


def save_now(agent: Agent, path: Path, lineage: Lineage) -> None:
    keys, rows = demon_keys(agent.blueprint), agent.blueprint.shape.n_rows
    header = Header(robotd=__version__, id=uuid.uuid4().hex, lineage=lineage, running_s=0, rows=rows)
    with writing(path, header, keys, {}) as add:
        for weights, scales in weight_slices(agent.horde, np.arange(len(keys)), rows):
            add(weights, scales)


class Checkpointer:
    def __init__(self, core: Core, send: Send, resumed: Resumed) -> None:
        self._core = core
        self._outbox = Outbox(send)
        self._lineage = resumed.lineage
        self._running_before_s = resumed.running_s
        self._first_ns: int | None = None
        self._elapsed_ns = self._learned_at_ns = self._paid_until_ns = 0
        self._unsaved = False
        self._save: Iterator[bytes] | None = None
        self._handovers: deque[Iterator[bytes]] = deque()
        self.reloaded(demon_keys(core.blueprint))

    def tick(self, time_ns: int, deadline_ns: int | None = None) -> None:
        """Copies until the deadline, but one slice at least, so that an overloaded robot is saved too."""
        if self._first_ns is None:
            self._first_ns = time_ns
        self._elapsed_ns = elapsed_ns = time_ns - self._first_ns
        if self._core.learning:
            self._unsaved, self._learned_at_ns = True, elapsed_ns
        if self._save or self._handovers or self._outbox.waiting_bytes:
            while self._advance() and (deadline_ns is None or time.monotonic_ns() < deadline_ns):
                pass
        elif self._unsaved and self._enabled:
            # A save at a standstill takes the place of the next periodic one, so the daily total holds.
            standing = elapsed_ns - self._learned_at_ns >= STANDSTILL_NS
            if elapsed_ns >= self._paid_until_ns + (0 if standing else self._every_ns):
                self._paid_until_ns = max(self._paid_until_ns + self._every_ns, elapsed_ns)
                self._begin()

    def reloaded(self, keys: Keys) -> None:
        """The core has a new blueprint. Its keys take a while for a large horde: make them beforehand."""
        self._keys, self._slots = keys, np.arange(len(keys))
        self._enabled = self._core.blueprint.config.value.checkpoints.enabled and len(keys) > 0
        self._every_ns = round(checkpoint_cost(self._core.blueprint).every_s * 1e9)
        if self._save:
            self._save = None
            if self._enabled:
                self._begin()

    def keep_aside(self, horde: Horde, rows: int, keys: Keys, slots: Indices) -> None:
        """Saves demons that a reload removed, from their old horde. `CheckpointStore.fetch` finds them again."""
        if self._enabled and len(slots):
            self._handovers.append(self._messages(horde, rows, keys, slots, unused=True))
            if self._save:
                self._begin()

    def restart(self) -> None:
        """The writer was replaced, and what it was saving is lost."""
        self._outbox.clear()
        if self._enabled:
            self._begin()

    def close(self) -> None:
        if self._unsaved and self._enabled:
            self._begin()
        while self._outbox.drain():
            if not self._advance() and not self._outbox.waiting_bytes:
                return
        raise RobotdError("the last checkpoint could not be saved", "The one before it is intact.")

    def _begin(self) -> None:
        rows = self._core.blueprint.shape.n_rows
        self._save = self._messages(self._core.agent.horde, rows, self._keys, self._slots, unused=False)
        self._unsaved = False

    def _advance(self) -> bool:
        """False once there is nothing to do, or the writer has no room."""
        if not self._outbox.waiting_bytes:
            if (messages := self._handovers[0] if self._handovers else self._save) is None:
                return False
            if (message := next(messages, None)) is not None:
                self._outbox.put(message)
            elif self._handovers:
                self._handovers.popleft()
            else:
                self._save = None
        return self._outbox.pump(_PIECES_PER_SLICE)

    def _messages(
        self, horde: Horde, rows: int, keys: Keys, slots: Indices, *, unused: bool
    ) -> Iterator[bytes]:
        per_slice = SLICE_BYTES // _KEY_BYTES
        for start in range(0, len(keys), per_slice):
            yield keys_message(keys[start : start + per_slice], first=start == 0)
        header = Header(
            robotd=__version__,
            id=uuid.uuid4().hex,
            lineage=self._lineage,
            running_s=self._running_before_s + self._elapsed_ns / 1e9,
            rows=rows,
            unused=unused,
        )
        yield begin_message(header, {})
        yield from starmap(weights_message, weight_slices(horde, slots, rows))
        yield END_MESSAGE
