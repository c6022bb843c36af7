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
from robotd.core.agent import Agent
from robotd.events import Event
from robotd.offline.replay.playback import Playback
from robotd.offline.replay.recordings import RecordingPlayback
from robotd.robot.devices import SECOND
from robotd.scoring.returns import TRACKS, Score
from robotd.scoring.scorers import Scorer
from robotd.scoring.tap import Tap, demons_named
from robotd.store.recording.format import Tick
from robotd.web.pages import Question, question_of

MOST_PLOTTED = 12
MOST_SCORED = 256
_BLOCK_TICKS = 8192
_ROBOT_TRACKS = ("tick_ms", "missed", "skipped", "learning")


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
    """Watches a RecordingPlayback for how the recorded loop kept time."""

    def __init__(self, period_ns: int) -> None:
        self.tick_ms, self.missed = np.nan, 0
        self._period_ns = period_ns
        self._last_period: int | None = None

    def before(self, tick: Tick, synchronised: bool) -> None:
        period, last = tick.time_ns // self._period_ns, self._last_period
        self.tick_ms = tick.work_us / 1000 or np.nan  # A virtual clock measures nothing.
        self.missed = 0 if last is None or synchronised else max(0, period - last - 1)
        self._last_period = period

    def after(self, tick: Tick, sent: bytes) -> None:
        pass


class Collector:
    """Call `add` after every tick that is reported on, and then `finish`."""

    def __init__(
        self, stored: TrackFiles, tick_times: TickTimes, demons: Sequence[str], events: Sequence[str]
    ) -> None:
        self.stored = stored
        self.questions: dict[str, Question] = {}
        self.asked_from: dict[str, int] = {}  # the tick of a question's last change, by reload or weeding
        self.events: list[str] = []
        self._tick_times = tick_times
        self._wanted_demons, self._wanted_events = demons, events
        self._agent: Agent | None = None
        self._rows = 0
        self._scorers = [Scorer(most=MOST_SCORED)]

    def add(self, playback: Playback) -> None:
        agent = playback.agent
        if agent is not self._agent:
            self._follow(playback)
        for scorer in self._scorers:
            scorer.add(agent)
        signals, tick_times = playback.signal_values(), self._tick_times
        learning = self._tap.note(agent, self._rows)
        for place in self._tap.weeded:
            self.asked_from[list(self._plotted)[place]] = self.stored.ticks + self._rows
        self._robot[self._rows] = (
            tick_times.tick_ms,
            tick_times.missed,
            agent.horde.skipped / max(1, agent.blueprint.n_demons) if learning else np.nan,
            learning,
            *[signals[place] for place in self._event_places.values()],
        )
        self._rows += 1
        if self._rows == _BLOCK_TICKS:
            self._flush()

    def finish(self) -> dict[str, Score]:
        self._flush()
        return {name: score for scorer in self._scorers for name, score in scorer.finish().items()}

    def _follow(self, playback: Playback) -> None:
        self._flush()
        first, self._agent, blueprint = self._agent is None, playback.agent, playback.blueprint
        named = [
            demon
            for name in self._wanted_demons
            for demon in spread(demons_named(blueprint, name), MOST_PLOTTED)
        ]
        self._plotted: dict[str, int] = {}
        for demon in named if self._wanted_demons else _by_default(playback.agent):
            name = blueprint.catalog.name(demon)
            if name in self.questions or len(self.questions) < MOST_PLOTTED:
                self._plotted[name] = demon
                question = question_of(
                    blueprint.config.value.demons, blueprint.catalog, demon, blueprint.period_ns / 1e9
                )
                if self.questions.get(name, question) != question:
                    self.asked_from[name] = self.stored.ticks
                self.questions[name] = question
        if first and blueprint.n_demons > MOST_SCORED and self._plotted:  # The sample may miss them.
            self._scorers.append(Scorer(list(self._plotted)))
        names = list(playback.signal_names)
        self._event_places = {name: names.index(name) for name in self._wanted_events if name in names}
        self.events = list(dict.fromkeys([*self.events, *self._event_places]))
        stepped = not isinstance(playback, RecordingPlayback) or playback.core.learning
        self._tap = Tap(playback.agent, list(self._plotted.values()), _BLOCK_TICKS, after_a_step=stepped)
        self._robot = np.empty((_BLOCK_TICKS, len(_ROBOT_TRACKS) + len(self._event_places)))

    def _flush(self) -> None:
        if not (rows := self._rows):
            return
        keys = [*_ROBOT_TRACKS, *(f"signal/{name}" for name in self._event_places)]
        tracks = dict(zip(keys, self._robot[:rows].T, strict=True))
        for name, history in zip(self._plotted, self._tap.tracks, strict=True):
            tracks |= {f"{track}/{name}": row[:rows] for track, row in zip(TRACKS, history, strict=True)}
        self.stored.append(rows, tracks)
        self._rows = 0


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
        playback.observers.append(self)

    def before(self, tick: Tick, synchronised: bool) -> None:
        """What began or ended in ticks that are not in the input shows only in the robot's state."""
        assert self._playback
        time_s = self._playback.elapsed_ns / SECOND
        if not synchronised:
            self._clock_ns = tick.time_ns
            return
        status, run = self._playback.core.robot.status(), self._playback.setup.run
        present = {kind: ("warning", message) for kind, message in status["faults"].items()}
        if status["hold"] and tick.number:  # The first tick tells of its own pause.
            present["paused"] = ("info", status["why"])
        for kind in [kind for kind in self._lasting if kind not in present or run != self._run]:
            self._end(kind, at_least=True)
        self._run, self._clock_ns = run, tick.time_ns
        for kind in sorted(present.keys() - self._lasting.keys()):
            self._begin(kind, *present[kind], time_s, lasts=True)["at_least"] = True

    def after(self, tick: Tick, sent: bytes) -> None:
        pass

    def reach(self, time_s: float) -> None:
        """Call on every tick, before its events are added."""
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
