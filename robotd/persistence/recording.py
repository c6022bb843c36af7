"""The half of recording that runs in the loop: it describes the core as records, and never waits."""

import json
import time
import uuid
import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from robotd import __version__
from robotd.compiler.blueprint import Blueprint
from robotd.core.core import Core
from robotd.events import Event
from robotd.horde import excerpt
from robotd.persistence.build_id import build_id, cpu_id
from robotd.persistence.checkpoints import Resumed
from robotd.persistence.state import read_demons
from robotd.robot.devices import BASE, IMU, SECOND, Control, Received
from robotd.store.pieces import Outbox, Send
from robotd.store.recording.format import (
    DEVICES,
    FORMAT_VERSION,
    HOST_FAULTS,
    HordePart,
    Kind,
    Reason,
    Setup,
    Sync,
    Tick,
    boards_bytes,
    frame,
)
from robotd.store.state_dir import Lineage

MAX_PLANNER_BYTES = 4_000_000
EXACT, KEPT = "exact/", "kept/"

# All that a tick's record is made of, copied out of the core but not yet encoded.
TickValues = tuple[Any, ...]


def included_slots(blueprint: Blueprint) -> NDArray[np.intp]:
    """The demons whose state a recording holds."""
    sample = blueprint.slot_of[blueprint.recorded]
    planned = planner_slots(blueprint) if planners_fit(blueprint) else sample
    return np.unique(np.concatenate([sample, planned, blueprint.read_demons.slots])).astype(np.intp)


def planner_slots(blueprint: Blueprint) -> NDArray[np.int32]:
    demons = [spec.demons.ravel() for spec in blueprint.learners]
    return blueprint.slot_of.take(np.concatenate([np.zeros(0, np.int32), *demons]))


def planners_fit(blueprint: Blueprint) -> bool:
    return blueprint.shape.demon_bytes * len(planner_slots(blueprint)) <= MAX_PLANNER_BYTES


def horde_layout(blueprint: Blueprint, version: int = excerpt.VERSION) -> str:
    banks = blueprint.banks
    return f"{version}-{zlib.crc32(banks.key.tobytes() + banks.size.astype(np.int64).tobytes()):08x}"


def input_crc(base: bytes, imu: bytes, notes: dict[str, Any]) -> int:
    return zlib.crc32(b"".join([base, imu, *boards_bytes(notes).values()]))


def encode_tick(values: TickValues) -> bytes:
    number, base, imu, controls, sent, learning, action, behavior, limit, work_us, *rest = values
    readings, predictions, notes = rest
    return Tick(
        number, 0, base, imu, controls, sent, learning, action, behavior, limit, work_us,
        input_crc(base, imu, notes), zlib.crc32(readings), predictions, notes,
    ).encode()  # fmt: skip


class RecordMaker:
    """Demons learn independently of each other, but for the predictions that the agent reads.

    So the state of those and of a small sample lets a recording of any horde be verified by itself.
    """

    def __init__(
        self,
        core: Core,
        blueprint: Blueprint,
        lineage: Lineage,
        resumed_from: Sequence[str],
        run: str = "",
        version: int = FORMAT_VERSION,
    ) -> None:
        """The core must be running `blueprint` by the first sync or tick."""
        self._core = core
        sample = blueprint.recorded
        self._sample_slots = blueprint.slot_of[sample].astype(np.intp)
        self._included_slots = included_slots(blueprint)
        self._included_names = [blueprint.slot_name(slot) for slot in self._included_slots]
        self._layout = horde_layout(blueprint)
        self.host_faults: list[tuple[str, str]] = []  # for the next tick
        self.run = run or uuid.uuid4().hex
        self._setup = Setup(
            format=version,
            robotd=__version__,
            build=build_id(),
            cpu=cpu_id(),
            run=self.run,
            unix_time=0,
            lineage=lineage,
            seed=core.agent.seed,
            config_file=blueprint.config.file,
            config=blueprint.config.text,
            hardware=blueprint.hardware.to_json(),
            streamed=list(core.robot.signal_names),
            sample=[blueprint.catalog.name(demon) for demon in sample.tolist()],
            resumed_from=list(resumed_from),
        )

    def setup(self) -> bytes:
        self._setup.unix_time = time.time()
        return self._setup.model_dump_json().encode()

    def sync(self, reason: Reason, horde_part: HordePart) -> bytes:
        core, slots = self._core, self._included_slots
        sync = Sync(reason, core.tick, core.snapshot(), horde_part)
        if horde_part != "unchanged":
            sync.arrays = {KEPT + name: a for name, a in core.agent.states.arrays(transient=True).items()}
        if horde_part == "included":
            sync.names, sync.slots, sync.layout = self._included_names, slots.tolist(), self._layout
            sync.arrays["weights"], sync.arrays["traits"] = read_demons(core.agent, slots)
            sync.arrays |= {EXACT + name: a for name, a in excerpt.take(core.agent.horde, slots).items()}
        return sync.encode()

    def tick_values(
        self, received: Received, controls: Sequence[Control], sent: bytes, limit: int, work_us: int
    ) -> TickValues:
        """The tick that the core has just learned from."""
        core = self._core
        agent = core.agent
        action, behavior = agent.choice if core.learning else (-1, None)
        notes = agent.notes.copy() if core.learning else {}
        if self.host_faults:
            notes[HOST_FAULTS], self.host_faults = self.host_faults, []
        for name in core.robot.for_boards:
            if data := received.get(name):
                notes.setdefault(DEVICES, {})[name] = data.decode("latin-1")
        return (
            core.tick - 1, received.get(BASE, b""), received.get(IMU, b""), tuple(controls), sent,
            core.learning, action, b"" if behavior is None else behavior.tobytes(), limit, work_us,
            core.robot.readings.tobytes(), agent.horde.predictions.take(self._sample_slots).tobytes(), notes,
        )  # fmt: skip


BATCH_NS = SECOND // 10
LONG_PAUSE_NS = 10 * SECOND
# About ten minutes of ticks, for a disk that stalls.
MAX_BACKLOG_BYTES = 16_000_000
_PIECES_PER_TICK = 4
_MOST_HOST_FAULTS = 16
_MAX_WORK_US = 2**32 - 1


class Recorder:
    def __init__(self, core: Core, send: Send, resumed: Resumed, batch_ns: int = BATCH_NS) -> None:
        self._core, self._batch_ns = core, batch_ns
        self._outbox = Outbox(send)
        self._resumed = resumed
        self._config = core.blueprint.config.value.record
        self._enabled = self._config.enabled
        # Ticks are encoded a batch at a time: the code for it would be cold on every single one.
        self._batch: list[tuple[int, TickValues]] = []
        self._pause_sync = b""  # which opens the batch
        self._time_ns = self._batch_at_ns = 0
        self._active_at_ns: int | None = None
        self._file_bytes = 0
        self._idle = self._in_gap = False
        self._maker = RecordMaker(core, core.blueprint, resumed.lineage, resumed.checkpoint_ids)
        holds_all = len(included_slots(core.blueprint)) == core.blueprint.n_demons
        self._needed_ids = [] if holds_all else list(resumed.checkpoint_ids)
        if self._enabled:
            # The first tick's time is not known yet.
            self._opening = self._maker.sync("start", "included" if resumed.checkpoint_ids else "fresh")

    def tick(
        self,
        time_ns: int,
        received: Received,
        controls: Sequence[Control],
        sent: bytes,
        limit: int,
        work_ns: int = 0,
    ) -> None:
        if not self._enabled:
            return
        self._time_ns = time_ns
        if self._active_at_ns is None:
            self._active_at_ns = time_ns
            self._new_file(self._opening)
            if self._needed_ids:
                self._put(self._frame(Kind.STARTS, json.dumps(self._needed_ids).encode()))
        if self._core.learning or (controls and any(control.kind == "drive" for control in controls)):
            self._active_at_ns, self._idle = time_ns, False
        if not self._in_gap:
            work_us = min(work_ns // 1000, _MAX_WORK_US)
            self._batch.append((time_ns, self._maker.tick_values(received, controls, sent, limit, work_us)))
        if time_ns - self._batch_at_ns >= (SECOND if self._idle else self._batch_ns):
            self._end_batch(idle=time_ns - self._active_at_ns >= LONG_PAUSE_NS)
        if self._outbox.waiting_bytes:
            self._outbox.pump(_PIECES_PER_TICK)

    def note_faults(self, events: Sequence[Event]) -> None:
        """Those that no replay would meet. Their messages stay out, since they name this machine's files."""
        for event in events:
            if event.level in ("warning", "error") and len(self._maker.host_faults) < _MOST_HOST_FAULTS:
                self._maker.host_faults.append((event.name, event.level))

    def maker_for(self, blueprint: Blueprint, checkpoint_ids: Sequence[str]) -> RecordMaker:
        """For a coming agent, some of whose demons will start from these checkpoints."""
        return RecordMaker(self._core, blueprint, self._resumed.lineage, checkpoint_ids, self._maker.run)

    def reloaded(self, maker: RecordMaker) -> None:
        """The core has a new agent."""
        self._maker = maker
        if self._enabled and not self._in_gap:
            self._send_batch()
            self._put(self._frame(Kind.SETUP, self._maker.setup()))
            self._put(self._frame(Kind.SYNC, self._maker.sync("reload", "included")))
            self._resume_idling()

    def restart(self) -> None:
        """The writer was replaced, and what it had not written is lost."""
        self._outbox.clear()
        self._batch, self._pause_sync = [], b""
        self._in_gap = True

    def close(self) -> None:
        self._send_batch()
        if self._in_gap:
            self._put(self._frame(Kind.SYNC, self._maker.sync("gap", "unchanged")))
        if self._enabled:
            self._put(self._frame(Kind.END, b""))
        self._outbox.drain()

    def _end_batch(self, *, idle: bool) -> None:
        self._batch_at_ns = self._time_ns
        self._send_batch()
        self._idle = idle
        if self._in_gap:
            if not self._outbox.waiting_bytes:
                self._in_gap = False
                self._new_file(self._maker.sync("gap", "included"))
                fields = {"message": "Ticks are recorded again.", "tick": self._core.tick}
                self._core.events.append(Event("recording_gap_ended", "info", fields))
        elif self._file_bytes >= self._config.file_bytes:
            self._new_file(self._maker.sync("rotation", "included"))
        elif self._outbox.waiting_bytes > MAX_BACKLOG_BYTES + self._opening_bytes:
            self._in_gap = True
            fields = {"message": "The disk cannot keep up, so ticks go unrecorded.", "tick": self._core.tick}
            self._core.events.append(Event("recording_gap", "warning", fields))
        self._resume_idling()

    def _resume_idling(self) -> None:
        # The tick that ends a pause shows only once it has run, so the last idle second is held ready.
        if self._idle and not self._in_gap:
            self._pause_sync = self._frame(Kind.SYNC, self._maker.sync("pause", "unchanged"))

    def _send_batch(self) -> None:
        if self._batch and not self._idle:
            ticks = [frame(Kind.TICK, time_ns, encode_tick(values)) for time_ns, values in self._batch]
            self._put(b"".join([self._pause_sync, *ticks]))
        self._batch, self._pause_sync = [], b""

    def _new_file(self, sync: bytes) -> None:
        self._put(self._frame(Kind.NEW_FILE, self._resumed.lineage.encode()))
        self._put(self._frame(Kind.SETUP, self._maker.setup()))
        self._put(self._frame(Kind.SYNC, sync))
        self._file_bytes, self._opening_bytes = 0, len(sync)

    def _frame(self, kind: Kind, payload: bytes) -> bytes:
        return frame(kind, self._time_ns, payload)

    def _put(self, message: bytes) -> None:
        self._outbox.put(message)
        self._file_bytes += len(message)
