"""Cuts a span out of a replay into a small recording that stands by itself."""

from typing import BinaryIO

from robotd.offline.trace_playback import TracePlayback
from robotd.persistence.recording_records import Scribe, encode_tick
from robotd.robot.controls import Control
from robotd.store.trace_format import Kind, Tick
from robotd.store.trace_writer import TraceFile


class Clipper:
    """Records the replay anew, so the clip holds the old sensor bytes and this build's answers to them."""

    def __init__(self, playback: TracePlayback, file: BinaryIO, from_ns: int) -> None:
        self._playback = playback
        self._trace = TraceFile(file)
        self._from_ns = from_ns
        self._scribe: Scribe | None = None
        playback.observers.append(self)

    def before(self, tick: Tick, synchronised: bool) -> None:
        playback = self._playback
        if playback.elapsed_ns >= self._from_ns and (synchronised or not self._scribe):
            run = self._scribe.run if self._scribe else ""
            # The bytes sent are those of the original's version.
            setup = playback.setup
            self._scribe = Scribe(playback.core, playback.blueprint, setup.lineage, (), run, setup.format)
            self._trace.add(Kind.SETUP, tick.time_ns, self._scribe.setup())
            self._trace.add(Kind.SYNC, tick.time_ns, self._scribe.sync("clip", "included"))

    def after(self, tick: Tick, sent: bytes) -> None:
        if self._scribe:
            controls = [Control(*control) for control in tick.controls]
            draft = self._scribe.draft(tick.base, tick.imu, controls, sent, tick.limit, tick.work_us)
            self._trace.add(Kind.TICK, tick.time_ns, encode_tick(draft))

    def finish(self) -> None:
        self._trace.finish()
