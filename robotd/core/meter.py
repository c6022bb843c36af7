"""Tick statistics in constant memory, for the `status` and `summary` events of every driver."""

import math
from bisect import bisect_left
from collections import Counter
from itertools import accumulate
from typing import Any

from robotd.arrays import Integers
from robotd.core.agent import Agent
from robotd.core.core import Core
from robotd.events import Event
from robotd.robot.robot import Robot

# Durations fall in bins 2% wide, from 1 µs to about 20 s.
BIN_RATIO = 1.02
BINS = 850
_BINS_PER_LOG = 1 / math.log(BIN_RATIO)
# An odometer that moves further in a tick was restored, as between two recordings.
_ODOMETER_JUMP_MM = 250


class Tally:
    """What a span of ticks came to."""

    __slots__ = ("bins", "due", "missed", "short_ticks", "ticks", "updates", "worst_ns")

    def __init__(self) -> None:
        self.bins = [0] * BINS
        self.ticks = self.missed = self.due = self.updates = self.short_ticks = self.worst_ns = 0

    def time(self, duration_ns: int, ticks: int) -> None:
        self.ticks += ticks
        self.bins[min(int(math.log(max(duration_ns / 1000, 1)) * _BINS_PER_LOG), BINS - 1)] += ticks
        if duration_ns > self.worst_ns:
            self.worst_ns = duration_ns

    def plus(self, other: "Tally") -> "Tally":
        total = Tally()
        total.bins = [mine + theirs for mine, theirs in zip(self.bins, other.bins, strict=True)]
        for field in ("ticks", "missed", "due", "updates", "short_ticks"):
            setattr(total, field, getattr(self, field) + getattr(other, field))
        total.worst_ns = max(self.worst_ns, other.worst_ns)
        return total

    def timing(self) -> dict[str, float]:
        counts = list(accumulate(self.bins))

        def quantile_ms(share: float) -> float:
            return round(min(BIN_RATIO ** (bisect_left(counts, share * self.ticks) + 0.5) / 1e3, worst_ms), 3)

        worst_ms = self.worst_ns / 1e6
        return {
            "tick_ms_p50": quantile_ms(0.5),
            "tick_ms_p99": quantile_ms(0.99),
            "tick_ms_max": round(worst_ms, 3),
            "skipped_share": round(1 - self.updates / self.due, 5) if self.due else 0.0,
        }


class Travel:
    """How a robot has spent its ticks, and how far it has driven, forward and back."""

    def __init__(self, robot: Robot) -> None:
        self._reflex, self._odometer = map(robot.signal_names.index, ("reflex", "odometer"))
        self._bumped = self._vetoed = self._paused = 0
        self._senses_wheels = robot.hardware.senses_wheels
        self._distance_mm, self._odometer_mm = 0.0, math.nan

    def tick(self, robot: Robot) -> None:
        if robot.fresh and robot.driver.senses.bumper:
            self._bumped += 1
        if robot.hold:
            self._paused += 1
        elif robot.fresh and robot.readings[self._reflex]:
            self._vetoed += 1
        odometer_mm = robot.readings[self._odometer]
        if (step_mm := abs(odometer_mm - self._odometer_mm)) < _ODOMETER_JUMP_MM:
            self._distance_mm += step_mm
        self._odometer_mm = odometer_mm

    def fields(self, ticks: int) -> dict[str, float | None]:
        counts = {"bumped_share": self._bumped, "vetoed_share": self._vetoed, "paused_share": self._paused}
        shares = {name: round(count / max(ticks, 1), 4) for name, count in counts.items()}
        return {"distance_m": round(self._distance_mm / 1000, 2) if self._senses_wheels else None, **shares}


class Meter:
    """Measures a Core, or a bare Agent that runs over a table."""

    def __init__(self, subject: Core | Agent) -> None:
        self._subject = subject
        self._earlier = Tally()
        self._recent = Tally()
        self._idle: Counter[str] = Counter()  # the ticks that taught nothing, by cause
        self._travel = Travel(subject.robot) if isinstance(subject, Core) else None

    def tick(self, duration_ns: int, missed: int = 0) -> None:
        recent, subject = self._recent, self._subject
        recent.missed += missed
        recent.time(duration_ns, 1)
        if isinstance(subject, Core):
            self.see_robot()
            if not subject.learning:
                return
            subject = subject.agent
        horde = subject.horde
        recent.updates += horde.updated
        recent.due += horde.updated + horde.skipped
        recent.short_ticks += horde.skipped > 0

    def see_robot(self) -> None:
        core = self._subject
        assert self._travel and isinstance(core, Core)
        self._travel.tick(robot := core.robot)
        if not core.learning:
            self._idle[robot.hold or ("driven_by_hand" if robot.fresh else "no_fresh_readings")] += 1

    def ticks(self, duration_ns: int, updated: Integers, skipped: Integers) -> None:
        """Many ticks that were timed together. Call `see_robot` after each of a Core's."""
        recent, updates = self._recent, int(updated.sum())
        recent.time(duration_ns // len(updated), len(updated))
        recent.updates += updates
        recent.due += updates + int(skipped.sum())
        recent.short_ticks += int((skipped > 0).sum())

    def status(self) -> Event:
        """Timing and skipping are of the span since the last status; the rest is of the whole run."""
        recent = self._recent
        self._earlier, self._recent = self._earlier.plus(recent), Tally()
        state = self._subject.status() if isinstance(self._subject, Core) else {}
        return Event("status", "info", {**state, **self._fields(self._earlier, recent)})

    def summary(self) -> Event:
        total = self._earlier.plus(self._recent)
        fields = {**self._fields(total, total), "ticks_with_skips": total.short_ticks}
        if isinstance(self._subject, Core):
            fields |= {"idle_ticks": dict(self._idle.most_common()), "hold": self._subject.robot.hold}
        return Event("summary", "warning" if self._idle.total() > total.ticks / 2 else "info", fields)

    def _fields(self, total: Tally, timed: Tally) -> dict[str, Any]:
        subject = self._subject
        agent = subject.agent if isinstance(subject, Core) else subject
        return {
            "ticks": total.ticks,
            "missed_ticks": total.missed,
            "demons": agent.blueprint.n_demons,
            "demon_updates": total.updates,
            "late_demons": agent.horde.late,
            "demon_resets": agent.health.resets,
            **timed.timing(),
            "bad_frames": subject.robot.bad_frames if isinstance(subject, Core) else 0,
            **(self._travel.fields(total.ticks) if self._travel else {}),
            "scores": agent.scoreboard.summary(),
            "predictions": agent.scoreboard.report(),
            **({"learners": agent.learners.status()} if agent.blueprint.learners else {}),
        }
