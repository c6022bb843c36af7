"""Tells when the agent gets nowhere. No stop depends on it, so recordings do not hold its state."""

import math

from robotd.events import Event
from robotd.robot.robot import Robot
from robotd.robot.state import Faults

LOOK_EVERY_TICKS = 25
# Both are longer than the default behavior tries an action in vain, but for rare runs.
PRESSING_S, PINNED_S = 10, 20
# A free bumper counts against a pressed one, so that one which flickers is told only if mostly pressed.
_FREE_WEIGHT = 2
_MOVED_MM, _TURNED_DEG = 50, 20
_PRESSING = "The robot keeps pressing against something. Check the behavior, and that the bumper is free."
_PINNED = "The robot is pinned: it is asked to move, and does not. Free it, or check the behavior."


class StuckWatch:
    def __init__(self, events: list[Event]) -> None:
        self.faults = Faults(events)
        self._now_ns = 0
        self._pressed_s = self._in_vain_s = 0.0
        self._place = (0.0, 0.0, 0.0)  # where it last got to

    def look(self, robot: Robot, period_ns: int, *, asked_to_move: bool) -> None:
        """Call it every LOOK_EVERY_TICKS."""
        self._now_ns = now_ns = self._now_ns + LOOK_EVERY_TICKS * period_ns
        elapsed_s = LOOK_EVERY_TICKS * period_ns / 1e9
        pose = robot.status()["pose"]
        x_mm, y_mm, heading_deg = place = pose["x_mm"], pose["y_mm"], pose["heading_deg"]
        turned_deg = abs((heading_deg - self._place[2] + 180) % 360 - 180)
        moved = math.dist((x_mm, y_mm), self._place[:2]) > _MOVED_MM or turned_deg > _TURNED_DEG
        if moved or not robot.autonomous:
            self._place, self._in_vain_s = place, 0.0
        elif asked_to_move:
            self._in_vain_s += elapsed_s
        change_s = elapsed_s if robot.driver.senses.bumper else -_FREE_WEIGHT * elapsed_s
        self._pressed_s = min(max(self._pressed_s + change_s, 0), PRESSING_S) if robot.autonomous else 0.0

        if self._pressed_s == PRESSING_S:
            self.faults.begin(now_ns, "pressing", _PRESSING)
        elif not self._pressed_s:
            self.faults.end(now_ns, "pressing")
        if not self._in_vain_s:
            self.faults.end(now_ns, "pinned")
        elif self._in_vain_s >= PINNED_S and "pressing" not in self.faults.messages:
            self.faults.begin(now_ns, "pinned", _PINNED)
