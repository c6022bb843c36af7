"""The robot driving itself, after its button or a cleaning opcode."""

import math
from typing import Literal

from robotd.config.emulator import Pose
from robotd.sim import slots as slot
from robotd.sim.body import Body
from robotd.sim.chance import Chance

Errand = Literal["clean", "spot", "dock"]
CRUISE_MM_S = 280.0
BACK_OFF_NS = 250_000_000
SPOT_NS = 60 * 10**9


class CleaningRun:
    def __init__(self, errand: Errand, now_ns: int) -> None:
        self.errand = errand
        self._began_ns = now_ns
        self._back_until_ns = self._turn_until_ns = 0

    def wheels(
        self, body: Body, dock: Pose | None, chance: Chance, now_ns: int
    ) -> tuple[float, float] | None:
        """The wheel speeds for this frame, or None once the run is over."""
        record, age_ns = body.record, now_ns - self._began_ns
        if any(record.dropped) or body.slots[slot.OVERCURRENTS]:
            return None
        if (self.errand == "dock" and record.on_dock) or (self.errand == "spot" and age_ns > SPOT_NS):
            return None
        if now_ns < self._back_until_ns:
            return -100.0, -100.0
        if now_ns < self._turn_until_ns:
            return -150.0, 150.0
        if record.bumper or record.cliffs or body.slots[slot.VIRTUAL_WALL]:
            self._back_until_ns = now_ns + BACK_OFF_NS
            self._turn_until_ns = self._back_until_ns + round(chance.uniform(1.2, 2.6) * 1e9)
            return 0.0, 0.0
        if self.errand == "spot":
            return CRUISE_MM_S * 0.7 * age_ns / SPOT_NS, CRUISE_MM_S
        if self.errand == "dock" and dock and body.slots[slot.IR_CHARACTERS] != record.no_ir_character:
            return _home_in(record.x_mm, record.y_mm, record.heading_rad, dock)
        return CRUISE_MM_S, CRUISE_MM_S


def _home_in(x_mm: float, y_mm: float, heading_rad: float, dock: Pose) -> tuple[float, float]:
    """Steers onto the line that leads into the dock."""
    facing = math.radians(dock.heading_deg)
    aside_mm = (y_mm - dock.at[1]) * math.cos(facing) - (x_mm - dock.at[0]) * math.sin(facing)
    error = math.remainder(facing - math.atan2(aside_mm, 100) - heading_rad, math.tau)
    turn = max(-120.0, min(120.0, 300 * error))
    ahead = 120 * max(0.0, 1 - 2 * abs(error))
    return ahead - turn, ahead + turn
