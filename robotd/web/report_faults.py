"""A recording's faults and pauses: when each began, and how long it lasted."""

from collections import Counter
from typing import Any

from robotd.events import Event
from robotd.offline.trace_playback import TracePlayback
from robotd.robot.controls import SECOND
from robotd.store.trace_format import Tick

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
        self._playback: TracePlayback | None = None
        self._run = ""

    def watch(self, playback: TracePlayback) -> None:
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
