"""Starts an agent from its checkpoints, and saves new ones.

This half of saving runs in the loop: it copies a few demons a tick, and never waits.
"""

import contextlib
import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from robotd import __version__
from robotd.arrays import Keys, Slots
from robotd.compiler.blueprint import Blueprint
from robotd.core.agent import Agent
from robotd.core.core import Core
from robotd.errors import RobotdError
from robotd.events import Event
from robotd.persistence.description import demon_keys, describe, saved_learners, wanted_by
from robotd.persistence.state import (
    SLICE_BYTES,
    Loader,
    read_demons,
    row_visits,
    slices,
    trait_types,
)
from robotd.store.checkpoint.file import READ_BLOCK_BYTES, VISITS, CheckpointFile, Extras, Header, writing
from robotd.store.checkpoint.folder import CheckpointStore, copy_weights, match_files, newest_extras
from robotd.store.checkpoint.matching import FRESH, Match, Saved, left_behind
from robotd.store.checkpoint.writer import (
    END_MESSAGE,
    SaveResult,
    begin_message,
    keys_message,
    weights_message,
)
from robotd.store.pieces import Outbox, Send
from robotd.store.state_dir import Lineage

MAX_NAMES = 20


class Resumed(NamedTuple):
    lineage: Lineage
    running_s: float = 0.0
    checkpoint_ids: Sequence[str] = ()
    events: Sequence[Event] = ()


class Continuity(NamedTuple):
    """How a config's demons relate to the saved ones."""

    kept: int
    fresh: int
    fresh_names: list[str]  # a wholly fresh family is named once
    unused: int  # demons of the last checkpoint that the config no longer has
    files: list[CheckpointFile]


def resume(core: Core, state_dir: Path, lineage: Lineage) -> Resumed:
    blueprint = core.blueprint
    config = blueprint.config.value.checkpoints
    if not config.enabled:
        return Resumed(lineage)
    store = CheckpointStore(state_dir, lineage, config)
    wanted, loader = wanted_by(blueprint), Loader(core.agent)
    files, found, extras, _ = store.fetch(wanted, loader.demons, core.agent.states.by_prefix)
    loader.states(saved_learners(core.agent, files))
    own = store.own(files)
    continuity = continuity_of(blueprint, wanted.keys, files, found, _last_keys(own))
    # Weights that are in use again may be in no other file until the next save. That reports a bad folder.
    filled = {name.partition("/")[0] for name in extras}
    in_use = continuity.files + [next(file for file in files if part in file.parts) for part in filled]
    with contextlib.suppress(OSError):
        store.trim(blueprint.config.value.record.min_free_mb * 1e6, in_use)
    events = store.events + loader.finish(extras)
    running_s = max((file.header.running_s for file in own), default=0.0)
    ids = [file.header.id for file in continuity.files]
    return Resumed(lineage, running_s, ids, events + tell(continuity, config.keep_unused_hours))


def preview(blueprint: Blueprint, state_dir: Path, lineage: Lineage) -> tuple[Continuity, list[str]] | None:
    """What `resume` would do, and which learners would start fresh. None if nothing is saved.

    It reads no weights and changes no file.
    """
    config = blueprint.config.value.checkpoints
    store = CheckpointStore(state_dir, lineage, config, read_only=True)
    files, wanted = store.sources() if config.enabled else [], wanted_by(blueprint)
    found = match_files(files, wanted)
    continuity = continuity_of(blueprint, wanted.keys, files, found, _last_keys(store.own(files)))
    return (continuity, _unsaved_learners(blueprint, files)) if files else None


def start_from(agent: Agent, files: Sequence[CheckpointFile]) -> list[Event]:
    blueprint = agent.blueprint
    wanted, loader = wanted_by(blueprint), Loader(agent)
    found = copy_weights(files, wanted, loader.demons)
    loader.states(saved_learners(agent, files))
    events = loader.finish(newest_extras(files, agent.states.by_prefix))
    return events + tell(continuity_of(blueprint, wanted.keys, files, found, None), 0)


def _unsaved_learners(blueprint: Blueprint, files: Sequence[CheckpointFile]) -> list[str]:
    saved = {one.meaning for file in files for one in file.header.learners if file.part_with(one.state)}
    learners = zip(blueprint.learners, blueprint.lasting_identity.learners, strict=True)
    return [spec.name for spec, meaning in learners if meaning not in saved]


def _last_keys(own: Sequence[CheckpointFile]) -> Keys | None:
    return next((file.keys for file in own if not file.header.unused), None)


def continuity_of(
    blueprint: Blueprint,
    keys: Keys,
    files: Sequence[CheckpointFile],
    found: Match,
    last_keys: Keys | None,
) -> Continuity:
    is_fresh = (found.source == FRESH)[blueprint.slot_of]
    names: list[str] = []
    for family in blueprint.catalog.families.values():
        members = np.flatnonzero(is_fresh[family.first : family.first + family.size]) + family.first
        if len(members) == family.size:
            names.append(family.name)
        elif len(names) < MAX_NAMES:
            names += map(family.member_name, members[:MAX_NAMES].tolist())
    unused = 0 if last_keys is None else len(left_behind(Saved(last_keys), [Saved(keys)]))
    used = [files[number] for number in np.unique(found.source).tolist() if number >= 0]
    fresh = int(is_fresh.sum())
    return Continuity(len(keys) - fresh, fresh, names[:MAX_NAMES], unused, used)


def tell(continuity: Continuity, keep_unused_hours: float) -> list[Event]:
    events = []
    if continuity.files:
        files = [str(file.path) for file in continuity.files]
        fields = {"message": "Loaded saved weights.", "demons": continuity.kept, "files": files}
        events.append(Event("weights_loaded", "info", fields))
    if continuity.fresh:
        message = "No saved weights answer these demons' questions, so they start fresh."
        fields = {"message": message, "demons": continuity.fresh, "names": continuity.fresh_names}
        events.append(Event("fresh_start", "info", fields))
    if continuity.unused:
        message = (
            f"Weights that this config does not use are kept for {keep_unused_hours:g} hours of running."
        )
        events.append(Event("unused_weights", "info", {"message": message, "demons": continuity.unused}))
    return events


DEFAULT_EVERY_S = 300.0
DEFAULT_BYTES_PER_DAY = 10e9
# A large horde's interval is hours or days, which is too long to go with nothing saved.
FIRST_SAVE_NS = 900_000_000_000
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
    file_bytes += sum(array.nbytes for array in agent.states.arrays(transient=False).values())
    every_s = config.every_s or max(DEFAULT_EVERY_S, _DAY_S * file_bytes / DEFAULT_BYTES_PER_DAY)
    if not config.enabled:
        return Cost(0, every_s, 0, 0)
    # Matching holds about a dozen arrays the size of the keys, and loading three copies of a block.
    peak_bytes = 12 * _KEY_BYTES * blueprint.n_demons + 3 * max(
        min(READ_BLOCK_BYTES, file_bytes), demon_bytes
    )
    return Cost(file_bytes, every_s, file_bytes * _DAY_S / every_s, peak_bytes)


def save_now(agent: Agent, path: Path, lineage: Lineage) -> None:
    agent.horde.catch_up()
    keys, slots = demon_keys(agent.blueprint), np.arange(agent.blueprint.n_demons)
    header = _header(agent, lineage, running_s=0, unused=False)
    header = header.model_copy(update=dict(describe(agent.blueprint)))
    with writing(
        path, header, keys, {**agent.states.arrays(transient=False), VISITS: row_visits(agent)}
    ) as add:
        for some in slices(len(slots), agent.blueprint.shape):
            add(*read_demons(agent, slots[some]))


def require_saved(last_events: Iterable[Event]) -> None:
    """Takes the writer's events from the end of a run, which has failed if its last save did."""
    results = [event for event in last_events if isinstance(event, SaveResult) and not event.aside]
    if results and not results[-1].saved:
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
        self._description = b""
        self.reloaded(demon_keys(core.blueprint), describe(core.blueprint).model_dump_json().encode())
        self._edited = False
        if not (resumed.checkpoint_ids or core.blueprint.config.value.checkpoints.every_s):
            self._paid_until_ns = min(0, FIRST_SAVE_NS - self._every_ns)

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

    def reloaded(self, keys: Keys, description: bytes) -> None:
        """The core has a new agent. These two take a while for a large horde: make them beforehand."""
        self._old_description, self._description = self._description, description
        self._keys, self._edited = keys, True
        agent = self._core.agent
        has_knowledge = len(keys) > 0 or bool(agent.states.by_prefix)
        self._enabled = agent.blueprint.config.value.checkpoints.enabled and has_knowledge
        self._every_ns = round(checkpoint_cost(agent).every_s * 1e9)
        self._abandon()

    def keep_aside(self, agent: Agent, keys: Keys, slots: Slots, extras: Extras, *, replaced: bool) -> None:
        """Saves what a reload removed or replaced, from the old agent. `fetch` finds it again."""
        if agent.blueprint.config.value.checkpoints.enabled and (len(slots) or extras):
            self._abandon()
            self._aside = partial(self._messages, agent, self._old_description, keys, slots, extras, replaced)
            self._save = self._aside()

    def hear(self, events: Iterable[Event]) -> None:
        """Takes the writer's answers from among these."""
        for result in (event for event in events if isinstance(event, SaveResult)):
            if result.aside:
                self._aside = self._save = None
            elif not result.saved:  # Even a robot that learns no more must try again.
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
            self._core.agent.horde.catch_up()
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
        self._save = self._messages(
            agent, self._description, self._keys, None, agent.states.arrays(transient=False)
        )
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
        self,
        agent: Agent,
        description: bytes,
        keys: Keys,
        unused: Slots | None,
        extras: Extras,
        replaced: bool = False,
    ) -> Iterator[bytes]:
        """Of all the agent's demons, or else of those in the `unused` slots."""
        per_slice = SLICE_BYTES // _KEY_BYTES
        for start in range(0, max(len(keys), 1), per_slice):
            yield keys_message(keys[start : start + per_slice], first=start == 0)
        running_s = self._running_before_s + self._elapsed_ns / 1e9
        header = _header(agent, self._lineage, running_s=running_s, unused=unused is not None)
        header.replaced = replaced
        yield begin_message(header, {**extras, VISITS: row_visits(agent)}, description)
        for some in slices(len(keys), agent.blueprint.shape):
            slots = np.arange(*some.indices(len(keys))) if unused is None else unused[some]
            yield weights_message(*read_demons(agent, slots))
        yield END_MESSAGE
