"""The half of recording that runs in the loop: it decides what is recorded, and never waits."""

from collections.abc import Sequence

from robotd.compiler.blueprint import Blueprint
from robotd.core.core import Core
from robotd.events import Event
from robotd.persistence.checkpoint_resume import Resumed
from robotd.persistence.recording_records import Draft, Scribe, encode_tick
from robotd.robot.controls import SECOND, Control
from robotd.store.pieces import Outbox, Send
from robotd.store.trace_format import Kind, frame

BATCH_NS = SECOND // 10
LONG_PAUSE_NS = 10 * SECOND
# About ten minutes of ticks, for a disk that stalls.
MAX_BACKLOG_BYTES = 16_000_000
_PIECES_PER_TICK = 4
_MOST_HOST_FAULTS = 16
_MAX_WORK_US = 2**32 - 1


class Recorder:
    def __init__(self, core: Core, send: Send, resumed: Resumed) -> None:
        self._core = core
        self._outbox = Outbox(send)
        self._resumed = resumed
        self._config = core.blueprint.config.value.record
        self._enabled = self._config.enabled
        # Ticks are encoded a batch at a time: the code for it would be cold on every single one.
        self._batch: list[tuple[int, Draft]] = []
        self._pause_sync = b""  # which opens the batch
        self._time_ns = self._batch_at_ns = 0
        self._active_at_ns: int | None = None
        self._file_bytes = 0
        self._idle = self._in_gap = False
        self._scribe = Scribe(core, core.blueprint, resumed.lineage, resumed.checkpoint_ids)
        if self._enabled:
            # The first tick's time is not known yet.
            self._opening = self._scribe.sync("start", "included" if resumed.checkpoint_ids else "fresh")

    def tick(
        self,
        time_ns: int,
        base: bytes,
        imu: bytes,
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
        if self._core.learning or (controls and any(control.kind == "drive" for control in controls)):
            self._active_at_ns, self._idle = time_ns, False
        if not self._in_gap:
            work_us = min(work_ns // 1000, _MAX_WORK_US)
            self._batch.append((time_ns, self._scribe.draft(base, imu, controls, sent, limit, work_us)))
        if time_ns - self._batch_at_ns >= (SECOND if self._idle else BATCH_NS):
            self._end_batch(idle=time_ns - self._active_at_ns >= LONG_PAUSE_NS)
        if self._outbox.waiting_bytes:
            self._outbox.pump(_PIECES_PER_TICK)

    def note_faults(self, events: Sequence[Event]) -> None:
        """Those that no replay would meet. Their messages stay out, since they name this machine's files."""
        for event in events:
            if event.level in ("warning", "error") and len(self._scribe.host_faults) < _MOST_HOST_FAULTS:
                self._scribe.host_faults.append((event.name, event.level))

    def scribe_for(self, blueprint: Blueprint, checkpoint_ids: Sequence[str]) -> Scribe:
        """For a coming agent, some of whose demons will start from these checkpoints."""
        return Scribe(self._core, blueprint, self._resumed.lineage, checkpoint_ids, self._scribe.run)

    def reloaded(self, scribe: Scribe) -> None:
        """The core has a new agent."""
        self._scribe = scribe
        if self._enabled and not self._in_gap:
            self._send_batch()
            self._put(self._frame(Kind.SETUP, self._scribe.setup()))
            self._put(self._frame(Kind.SYNC, self._scribe.sync("reload", "included")))
            self._resume_idling()

    def restart(self) -> None:
        """The writer was replaced, and what it had not written is lost."""
        self._outbox.clear()
        self._batch, self._pause_sync = [], b""
        self._in_gap = True

    def close(self) -> None:
        self._send_batch()
        if self._in_gap:
            self._put(self._frame(Kind.SYNC, self._scribe.sync("gap", "unchanged")))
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
                self._new_file(self._scribe.sync("gap", "included"))
                fields = {"message": "Ticks are recorded again.", "tick": self._core.tick}
                self._core.events.append(Event("recording_gap_ended", "info", fields))
        elif self._file_bytes >= self._config.file_bytes:
            self._new_file(self._scribe.sync("rotation", "included"))
        elif self._outbox.waiting_bytes > MAX_BACKLOG_BYTES + self._opening_bytes:
            self._in_gap = True
            fields = {"message": "The disk cannot keep up, so ticks go unrecorded.", "tick": self._core.tick}
            self._core.events.append(Event("recording_gap", "warning", fields))
        self._resume_idling()

    def _resume_idling(self) -> None:
        # The tick that ends a pause shows only once it has run, so the last idle second is held ready.
        if self._idle and not self._in_gap:
            self._pause_sync = self._frame(Kind.SYNC, self._scribe.sync("pause", "unchanged"))

    def _send_batch(self) -> None:
        if self._batch and not self._idle:
            ticks = [frame(Kind.TICK, time_ns, encode_tick(draft)) for time_ns, draft in self._batch]
            self._put(b"".join([self._pause_sync, *ticks]))
        self._batch, self._pause_sync = [], b""

    def _new_file(self, sync: bytes) -> None:
        self._put(self._frame(Kind.NEW_FILE, self._resumed.lineage.encode()))
        self._put(self._frame(Kind.SETUP, self._scribe.setup()))
        self._put(self._frame(Kind.SYNC, sync))
        self._file_bytes, self._opening_bytes = 0, len(sync)

    def _frame(self, kind: Kind, payload: bytes) -> bytes:
        return frame(kind, self._time_ns, payload)

    def _put(self, message: bytes) -> None:
        self._outbox.put(message)
        self._file_bytes += len(message)
