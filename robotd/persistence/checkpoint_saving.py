"""The half of saving that runs in the loop: it copies a few demons a tick, and never waits."""

import time
import uuid
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from robotd import __version__
from robotd.arrays import Keys, Slots
from robotd.core.agent import Agent
from robotd.core.core import Core
from robotd.errors import RobotdError
from robotd.events import Event
from robotd.persistence.checkpoint_contents import SLICE_BYTES, demon_keys, read_demons, slices, trait_types
from robotd.persistence.checkpoint_resume import Resumed
from robotd.store.checkpoint_file import READ_BLOCK_BYTES, Extras, Header, writing
from robotd.store.checkpoint_writer import END_MESSAGE, begin_message, keys_message, weights_message
from robotd.store.lineage import Lineage
from robotd.store.pieces import Outbox, Send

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


def checkpoint_cost(agent: Agent) -> Cost:
    blueprint, trait_bytes = agent.blueprint, np.dtype(list(trait_types(agent).items())).itemsize
    config, demon_bytes = blueprint.config.value.checkpoints, blueprint.shape.demon_bytes
    file_bytes = blueprint.n_demons * (demon_bytes + _KEY_BYTES + trait_bytes)
    file_bytes += sum(array.nbytes for array in agent.keepsakes.arrays(passing=False).values())
    every_s = config.every_s or max(DEFAULT_EVERY_S, _DAY_S * file_bytes / DEFAULT_BYTES_PER_DAY)
    if not config.enabled:
        return Cost(0, every_s, 0, 0)
    # Matching holds about a dozen arrays the size of the keys, and loading three copies of a block.
    peak_bytes = 12 * _KEY_BYTES * blueprint.n_demons + 3 * max(
        min(READ_BLOCK_BYTES, file_bytes), demon_bytes
    )
    return Cost(file_bytes, every_s, file_bytes * _DAY_S / every_s, peak_bytes)


def save_now(agent: Agent, path: Path, lineage: Lineage) -> None:
    keys, slots = demon_keys(agent.blueprint), np.arange(agent.blueprint.n_demons)
    header = _header(agent, lineage, running_s=0, unused=False)
    with writing(path, header, keys, agent.keepsakes.arrays(passing=False)) as add:
        for some in slices(len(slots), header.rows):
            add(*read_demons(agent, slots[some]))


def require_saved(last_events: Iterable[Event]) -> None:
    """Takes the writer's events from the end of a run, which has failed if its last save did."""
    saves = [event.name for event in last_events if event.fields.get("unused") is False]
    if saves[-1:] == ["checkpoint_failed"]:
        raise _unsaved()


def _unsaved() -> RobotdError:
    return RobotdError(
        "the last checkpoint could not be saved", "Earlier ones are intact. Check the state directory's disk."
    )


def _header(agent: Agent, lineage: Lineage, *, running_s: float, unused: bool) -> Header:
    return Header(
        robotd=__version__,
        id=uuid.uuid4().hex,
        lineage=lineage,
        running_s=running_s,
        rows=agent.blueprint.shape.n_rows,
        traits=trait_types(agent),
        unused=unused,
    )


class Checkpointer:
    def __init__(self, core: Core, send: Send, resumed: Resumed) -> None:
        self._core = core
        self._outbox = Outbox(send)
        self._lineage = resumed.lineage
        self._running_before_s = resumed.running_s
        self._first_ns: int | None = None
        self._elapsed_ns = self._learned_at_ns = self._paid_until_ns = 0
        self._unsaved = self._overdue = False
        self._save: Iterator[bytes] | None = None
        self._aside: Callable[[], Iterator[bytes]] | None = None
        # Set while a reload has yet to load some demons' weights: a save would replace them with none.
        self.held = False
        self.reloaded(demon_keys(core.blueprint))
        self._edited = False

    @property
    def keeping_aside(self) -> bool:
        """Until the writer has said how it went, the old horde is needed and the file may be missing."""
        return self._aside is not None

    def tick(self, time_ns: int, deadline_ns: int | None = None) -> None:
        """Copies until the deadline, but one slice at least, so that an overloaded robot is saved too."""
        if self._first_ns is None:
            self._first_ns = time_ns
        self._elapsed_ns = elapsed_ns = time_ns - self._first_ns
        if self._core.learning:
            self._unsaved, self._learned_at_ns = True, elapsed_ns
        if self._save or self._outbox.waiting_bytes:
            while self._advance() and (deadline_ns is None or time.monotonic_ns() < deadline_ns):
                pass
        elif self._unsaved and self._enabled and not (self.held or self._aside):
            # A save at a standstill or after an edit replaces the next periodic one: the daily total holds.
            early = self._edited or elapsed_ns - self._learned_at_ns >= STANDSTILL_NS
            if self._overdue or elapsed_ns >= self._paid_until_ns + (0 if early else self._every_ns):
                if not self._overdue:
                    self._paid_until_ns = max(self._paid_until_ns + self._every_ns, elapsed_ns)
                self._begin()

    def reloaded(self, keys: Keys) -> None:
        """The core has a new agent. Its keys take a while for a large horde: make them beforehand."""
        self._keys, self._edited = keys, True
        agent = self._core.agent
        has_knowledge = len(keys) > 0 or bool(agent.keepsakes.parts)
        self._enabled = agent.blueprint.config.value.checkpoints.enabled and has_knowledge
        self._every_ns = round(checkpoint_cost(agent).every_s * 1e9)
        self._abandon()

    def keep_aside(self, agent: Agent, keys: Keys, slots: Slots, extras: Extras, *, replaced: bool) -> None:
        """Saves what a reload removed or replaced, from the old agent. `fetch` finds it again."""
        if agent.blueprint.config.value.checkpoints.enabled and (len(slots) or extras):
            self._abandon()
            self._aside = partial(self._messages, agent, keys, slots, extras, replaced)
            self._save = self._aside()

    def hear(self, events: Iterable[Event]) -> None:
        """Takes the writer's events."""
        for event in events:
            if event.fields.get("unused") is True:
                self._aside = self._save = None
            elif event.name == "checkpoint_failed":  # Even a robot that learns no more must try again.
                self._unsaved = True

    def restart(self) -> None:
        """The writer was replaced, and what it was saving is lost."""
        self._outbox.clear()
        self._save = self._aside() if self._aside else None
        self._unsaved = self._overdue = True

    def close(self) -> None:
        if self._aside:
            self._send_all()
        if (self._unsaved or self._save) and self._enabled:
            self._begin()
        self._send_all()

    def _send_all(self) -> None:
        while self._outbox.drain():
            if not self._advance() and not self._outbox.waiting_bytes:
                return
        raise _unsaved()

    def _abandon(self) -> None:
        if self._save:
            self._save, self._unsaved, self._overdue = None, True, True

    def _begin(self) -> None:
        agent = self._core.agent
        self._save = self._messages(agent, self._keys, None, agent.keepsakes.arrays(passing=False))
        self._unsaved = self._overdue = self._edited = False

    def _advance(self) -> bool:
        """False once there is nothing to do, or the writer has no room."""
        if not self._outbox.waiting_bytes:
            if (message := next(self._save, None) if self._save else None) is None:
                self._save = None
                return False
            self._outbox.put(message)
        return self._outbox.pump(_PIECES_PER_SLICE)

    def _messages(
        self, agent: Agent, keys: Keys, unused: Slots | None, extras: Extras, replaced: bool = False
    ) -> Iterator[bytes]:
        """Of all the agent's demons, or else of those in the `unused` slots."""
        per_slice = SLICE_BYTES // _KEY_BYTES
        for start in range(0, max(len(keys), 1), per_slice):
            yield keys_message(keys[start : start + per_slice], first=start == 0)
        running_s = self._running_before_s + self._elapsed_ns / 1e9
        header = _header(agent, self._lineage, running_s=running_s, unused=unused is not None)
        header.replaced = replaced
        yield begin_message(header, extras)
        for some in slices(len(keys), header.rows):
            slots = np.arange(*some.indices(len(keys))) if unused is None else unused[some]
            yield weights_message(*read_demons(agent, slots))
        yield END_MESSAGE
