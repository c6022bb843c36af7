"""Odometry for a base that gives signed counts, its wheels' speeds, both, or neither."""

from robotd.protocol.lines import ENCODERS, WHEEL_SPEEDS, LineTable
from robotd.robot.devices import LONG_AGO, MS, SECOND
from robotd.robot.lines.formats import Numbers
from robotd.robot.state import Snapshotted

# Beyond any speed that is sent. A longer step is a reset or a garbled number.
_FASTEST_MM_S, _SLACK_MM = 1000, 20
_WINDOW_NS = 60 * MS
_WINDOW_COUNTS_AT_MM_S = 3, 100  # Coarse counts need a longer window to show a speed.
_MOST_KEPT = 40
_STILL_MM_S = 5
_WRAP = 65536  # of an Arduino's int


class WheelMeter(Snapshotted):
    """`travel_mm`, `speeds_mm_s` and `turned_mm` cover the time between the last two calls of `measure`."""

    def __init__(self, profile: LineTable, *, swapped: bool = False) -> None:
        def places(pair: tuple[str, str]) -> list[int]:
            return [
                profile.names.index(name) for name in pair[:: -1 if swapped else 1] if name in profile.names
            ]

        self._count_places, self._speed_places = places(ENCODERS), places(WHEEL_SPEEDS)
        self._mm_per_count = profile.mm_per_count or 0.0
        counts, speed_mm_s = _WINDOW_COUNTS_AT_MM_S
        self._window_ns = max(_WINDOW_NS, counts * self._mm_per_count / speed_mm_s * SECOND)
        self.interrupt()

    @property
    def resolution_mm(self) -> float:
        return self._mm_per_count if self._count_places else 0.0

    def interrupt(self) -> None:
        self.measured_ns = LONG_AGO
        self.elapsed_s = 0.0
        self.owed_mm = [0.0, 0.0]
        self.counts: list[float] = []
        self.play = [0.0, 0.0]  # from 0 to 1 count
        self.recent: list[list[float]] = []  # the time taken in ns, and each wheel's travel in it
        self.travel_mm, self.speeds_mm_s, self.turned_mm = [0.0, 0.0], [0.0, 0.0], 0.0

    def measure(self, now_ns: int, values: Numbers) -> bool:
        """False if the wheels have moved by an unknown amount."""
        first, before = self.measured_ns == LONG_AGO, self.counts
        elapsed_ns, self.measured_ns = 0 if first else now_ns - self.measured_ns, now_ns
        self.elapsed_s = elapsed_ns / SECOND
        self.counts = [values[place] or 0.0 for place in self._count_places]
        self.travel_mm, self.turned_mm = [0.0, 0.0], 0.0
        if self._speed_places:
            speeds = [values[place] or 0.0 for place in self._speed_places]
            if max(map(abs, speeds)) > 4 * _FASTEST_MM_S:
                return False
            self.speeds_mm_s = speeds
            self.travel_mm = [speed * self.elapsed_s * (abs(speed) >= _STILL_MM_S) for speed in speeds]
            self.turned_mm = max(map(abs, self.travel_mm))
        if not self._count_places or first:
            return True
        steps = [_unwrapped(now - then) for now, then in zip(self.counts, before, strict=True)]
        if (max(map(abs, steps)) - 1) * self._mm_per_count > _FASTEST_MM_S * self.elapsed_s + _SLACK_MM:
            self.travel_mm = [0.0, 0.0]
            self.turned_mm = max(self.turned_mm, self._mm_per_count)
            return False
        self.travel_mm = [step * self._mm_per_count for step in steps]
        counted_mm = max(self._beyond_play(*pair) for pair in enumerate(steps)) * self._mm_per_count
        self.turned_mm = self.turned_mm or counted_mm  # Either shows motion, in case the other is dead.
        if not self._speed_places:
            self._average(elapsed_ns)
        return True

    def owes_counts(self, side: int, counted: bool, commanded_mm_s: int) -> bool:
        """Whether a wheel should have counted by now. Coarse counts come seldom."""
        self.owed_mm[side] = 0.0 if counted else self.owed_mm[side] + abs(commanded_mm_s) * self.elapsed_s
        return self.owed_mm[side] > 2 * self.resolution_mm

    def _beyond_play(self, side: int, step: float) -> float:
        """A wheel that rests on the edge of a count flickers by one."""
        moved = self.play[side] + step
        self.play[side] = min(max(moved, 0.0), 1.0)
        return abs(moved - self.play[side])

    def _average(self, elapsed_ns: int) -> None:
        recent = self.recent = [*self.recent[-_MOST_KEPT:], [elapsed_ns, *self.travel_mm]]
        while sum(entry[0] for entry in recent[1:]) >= self._window_ns:
            del recent[0]
        span_ns, left_mm, right_mm = (sum(column) for column in zip(*recent, strict=True))
        if span_ns:
            self.speeds_mm_s = [left_mm * SECOND / span_ns, right_mm * SECOND / span_ns]


def _unwrapped(step: float) -> float:
    return step - _WRAP * (1 if step > 0 else -1) if _WRAP / 2 < abs(step) <= _WRAP else step
