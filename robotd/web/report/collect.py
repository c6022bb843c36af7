"""What a report keeps of a replay: tracks of demons and signals, scores, timing, faults and pauses."""

import contextlib
import tempfile
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import ArrayLike

from robotd.arrays import Floats
from robotd.compiler.catalog import spread
from robotd.compiler.questions import Question, question_of
from robotd.core.agent import Agent
from robotd.events import Event
from robotd.offline.replay.blocks import Block
from robotd.offline.replay.recordings import RecordingPlayback
from robotd.offline.replay.sample import Sample
from robotd.robot.devices import SECOND
from robotd.scoring.returns import TRACKS
from robotd.scoring.tap import demons_named
from robotd.store.recording.format import Tick

MOST_PLOTTED = 12


class TrackFiles:
    """Tracks of any length, kept on the disk and read one at a time. One is NaN where it was not given."""

    def __init__(self, folder: Path, cleanup: contextlib.ExitStack) -> None:
        self.ticks = 0
        self._folder, self._cleanup = folder, cleanup
        self._files: dict[str, IO[bytes]] = {}

    def append(self, ticks: int, tracks: Mapping[str, ArrayLike]) -> None:
        for key in tracks.keys() - self._files.keys():
            self._files[key] = self._cleanup.enter_context(tempfile.TemporaryFile(dir=self._folder))  # noqa: SIM115
            self._files[key].write(np.full(self.ticks, np.nan, np.float32).tobytes())
        with np.errstate(over="ignore"):
            for key, file in self._files.items():
                file.write(np.full(ticks, tracks.get(key, np.nan), np.float32).tobytes())
        self.ticks += ticks

    def read(self, key: str) -> Floats:
        self._files[key].seek(0)
        return np.frombuffer(self._files[key].read(), np.float32).astype(np.float64)


class TickTimes:
    """Listens to a RecordingPlayback for how the recorded loop kept time."""

    def __init__(self, period_ns: int) -> None:
        self._ticks: list[tuple[int, int, bool]] = []
        self._period_ns, self._last_period = period_ns, 0

    def before(self, tick: Tick, synchronised: bool) -> None:
        self._ticks.append((tick.work_us, tick.time_ns // self._period_ns, synchronised))

    def take(self) -> dict[str, Floats]:
        """The tracks since the last call."""
        if not self._ticks:
            return {"tick_ms": np.array(np.nan), "missed": np.array(0.0)}
        work_us, periods, synchronised = np.array(self._ticks, np.int64).T
        missed = np.where(synchronised, 0.0, np.maximum(np.diff(periods, prepend=self._last_period) - 1, 0))
        self._ticks, self._last_period = [], periods[-1]
        return {
            "tick_ms": np.where(work_us, work_us / 1000, np.nan),
            "missed": missed,
        }  # 0 on a virtual clock


class Collector:
    """Reads the blocks of the span."""

    def __init__(
        self, stored: TrackFiles, tick_times: TickTimes, demons: Sequence[str], events: Sequence[str]
    ) -> None:
        self.stored = stored
        self.questions: dict[str, Question] = {}
        self.asked_from: dict[str, int] = {}  # the tick of a question's last change, by reload or weeding
        self.events: list[str] = []
        self.start_ns: int | None = None
        self._tick_times, self._wanted_demons, self._wanted_events = tick_times, demons, events
        self.sample = Sample()

    def follow(self, block: Block) -> None:
        if not block.in_span:
            return
        blueprint = block.agent.blueprint
        named = [
            demon
            for name in self._wanted_demons
            for demon in spread(demons_named(blueprint, name), MOST_PLOTTED)
        ]
        self._plotted: dict[str, int] = {}
        for demon in named if self._wanted_demons else _by_default(block.agent):
            name = blueprint.catalog.name(demon)
            if name in self.questions or len(self.questions) < MOST_PLOTTED:
                self._plotted[name] = demon
                question = question_of(blueprint, demon)
                if self.questions.get(name, question) != question:
                    self.asked_from[name] = self.stored.ticks
                self.questions[name] = question
        self.sample.wanted = self._plotted.values()
        self.sample.follow(block)
        self.events = list(dict.fromkeys([*self.events, *block.signal_names]))
        self._places = block.keep_tracks(self._plotted.values())

    def add(self, block: Block) -> None:
        tracks: dict[str, ArrayLike] = dict(self._tick_times.take())
        if not block.in_span:
            return
        self.start_ns = block.start_ns if self.start_ns is None else self.start_ns
        self.sample.add(block)
        for place in block.weeded(self._places):
            name = list(self._plotted)[place]
            self.asked_from[name] = self.stored.ticks + block.count - 1
            self.questions[name] = question_of(block.agent.blueprint, self._plotted[name])
        learning, skipped = block.stepped[: block.count], block.rows.skipped[: block.count]
        tracks["learning"] = learning
        tracks["skipped"] = np.where(learning, skipped / max(1, block.agent.blueprint.n_demons), np.nan)
        signals = zip(block.signal_names, block.signals.T, strict=True)
        tracks |= {f"signal/{name}": row for name, row in signals if name in self._wanted_events}
        for name, history in zip(self._plotted, block.tracks(self._places), strict=True):
            tracks |= {f"{track}/{name}": row for track, row in zip(TRACKS, history, strict=True)}
        self.stored.append(block.count, tracks)


def _by_default(agent: Agent) -> list[int]:
    blueprint = agent.blueprint
    if blueprint.config.value.watch is None and blueprint.n_demons <= MOST_PLOTTED:
        return list(range(blueprint.n_demons))
    return list(blueprint.watched.tolist())


MOST_LISTED = 500
_MOST_LETTERS = 400

Row = dict[str, Any]


class FaultLog:
    """Counts by kind all that touches the span from `from_s`, and lists the first ones.

    Lengths are on the robot's clock, which also runs through the long pauses that are not recorded.
    """

    def __init__(self, from_s: float = 0.0) -> None:
        self._from_s = from_s
        self._counts: Counter[str] = Counter()
        self._rows: list[Row] = []
        self._lasting: dict[str, tuple[Row, int]] = {}  # with the robot's time when it was first seen
        self._in_span = from_s == 0
        self._clock_ns = 0
        self._playback: RecordingPlayback | None = None
        self._run = ""

    def watch(self, playback: RecordingPlayback) -> None:
        self._playback = playback
        playback.listeners.append(self.before)

    def before(self, tick: Tick, synchronised: bool) -> None:
        """What began or ended in ticks that are not in the input shows only in the robot's state."""
        if not synchronised:
            self._clock_ns = tick.time_ns
            return
        assert self._playback
        time_s = self._playback.elapsed_ns / SECOND
        status, run = self._playback.core.robot.status(), self._playback.setup.run
        present = {kind: ("warning", message) for kind, message in status["faults"].items()}
        if status["hold"] and tick.number:  # The first tick tells of its own pause.
            present["paused"] = ("info", status["why"])
        for kind in [kind for kind in self._lasting if kind not in present or run != self._run]:
            self._end(kind, at_least=True)
        self._run, self._clock_ns = run, tick.time_ns
        for kind in sorted(present.keys() - self._lasting.keys()):
            self._begin(kind, *present[kind], time_s, lasts=True)["at_least"] = True

    def reach(self, time_s: float) -> None:
        """Call on every block, before its events are added."""
        if not self._in_span and time_s >= self._from_s:
            self._in_span = True
            for row, _ in self._lasting.values():
                self._list(row)

    def add(self, event: Event, time_s: float) -> None:
        kind = "paused" if event.name == "resumed" else event.fields.get("fault", event.name)
        if event.name == "fault_ended":
            self._end(kind).update(seconds=event.fields["seconds"], at_least=False)
        elif event.name == "resumed":
            self._end(kind)
        elif event.level in ("warning", "error") or kind == "paused":
            named = event.fields.get("demons")  # In some events it is a count.
            demons = ", ".join(named) if isinstance(named, list | dict) else ""
            message = f"{event.fields.get('message', '')}{f' ({demons})' if demons else ''}"
            self._end(kind)  # A pause may give way to one for a graver reason.
            self._begin(kind, event.level, message, time_s, lasts=event.name in ("fault_began", "paused"))

    def summary(self) -> dict[str, Any]:
        for kind in list(self._lasting):
            self._end(kind, at_least=True)
        return {
            "counts": self._counts.most_common(),
            "rows": self._rows,
            "cut": len(self._rows) < self._counts.total(),
        }

    def _begin(self, kind: str, level: str, message: str, time_s: float, *, lasts: bool) -> Row:
        row = {"time": time_s, "kind": kind, "level": level, "message": message[:_MOST_LETTERS]}
        if lasts:
            self._lasting[kind] = row, self._clock_ns
        if self._in_span:
            self._list(row)
        return row

    def _end(self, kind: str, *, at_least: bool = False) -> Row:
        row, began_ns = self._lasting.pop(kind, ({}, 0))
        row["seconds"] = round((self._clock_ns - began_ns) / SECOND, 2)
        row["at_least"] = at_least or row.get("at_least", False)
        return row

    def _list(self, row: Row) -> None:
        self._counts[row["kind"]] += 1
        # The first of a kind is never crowded out.
        if len(self._rows) < MOST_LISTED or self._counts[row["kind"]] == 1:
            self._rows.append(row)
