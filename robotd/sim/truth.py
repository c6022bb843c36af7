"""What is really so, seen from the robot's side. Nothing here reaches the daemon."""

import math
from typing import Any, NamedTuple

from robotd.sim import slots as slot
from robotd.sim.faults import Faults
from robotd.sim.firmware import Firmware


class TruePose(NamedTuple):
    x_mm: float
    y_mm: float
    heading_deg: float


class Truth:
    """A live view: each property is read when it is asked for."""

    def __init__(self, firmware: Firmware, faults: Faults) -> None:
        self._firmware = firmware
        self._faults = faults

    def as_dict(self) -> dict[str, Any]:
        """Every property, ready for JSON."""
        names = (name for name, member in vars(Truth).items() if isinstance(member, property))
        return {name: getattr(self, name) for name in names if not name.startswith("_")}

    @property
    def _record(self) -> Any:
        return self._firmware.body.record

    @property
    def time_ns(self) -> int:
        return self._firmware.now_ns

    @property
    def mode(self) -> str:
        """off, passive, safe or full."""
        return self._firmware.mode.name.lower()

    @property
    def asleep(self) -> bool:
        return self._firmware.asleep

    @property
    def cleaning(self) -> bool:
        return self._firmware.cleaning is not None

    @property
    def streaming(self) -> bool:
        return bool(self._record.frame_length)

    @property
    def mid_command(self) -> bool:
        return bool(self._firmware.unread)

    @property
    def baud(self) -> int:
        return self._firmware.line.baud

    @property
    def commanded(self) -> tuple[float, float]:
        """What the firmware is asking of the left and right wheel, in mm/s."""
        return self._firmware.commanded

    @property
    def wheels(self) -> tuple[float, float]:
        """How fast they really turn, in mm/s."""
        left, right = self._record.wheel_mm_s
        return left, right

    @property
    def pose(self) -> TruePose:
        record = self._record
        return TruePose(record.x_mm, record.y_mm, math.degrees(record.heading_rad))

    @property
    def metres(self) -> float:
        """The length of the path that its middle has taken."""
        return float(self._record.travelled_mm) / 1000

    @property
    def bumped(self) -> bool:
        return bool(self._record.bumper)

    @property
    def bumps(self) -> int:
        return int(self._record.bumps)

    @property
    def cliff(self) -> bool:
        return bool(self._record.cliffs)

    @property
    def virtual_wall(self) -> bool:
        return bool(self._firmware.body.slots[slot.VIRTUAL_WALL])

    @property
    def wheel_drop(self) -> bool:
        return any(self._record.dropped)

    @property
    def fallen(self) -> bool:
        """Its middle, or both wheels, have passed a ledge."""
        return bool(self._record.fallen)

    @property
    def ball(self) -> tuple[float, float] | None:
        record = self._record
        return (record.ball_x_mm, record.ball_y_mm) if record.ball_radius_mm else None

    @property
    def ball_gap_mm(self) -> float | None:
        """From the robot's rim to the ball's."""
        if (ball := self.ball) is None:
            return None
        return math.dist(ball, self.pose[:2]) - float(self._record.radius_mm + self._record.ball_radius_mm)

    @property
    def ball_bearing_deg(self) -> float | None:
        """Positive to the robot's left."""
        if (ball := self.ball) is None:
            return None
        x_mm, y_mm, heading_deg = self.pose
        return math.remainder(math.degrees(math.atan2(ball[1] - y_mm, ball[0] - x_mm)) - heading_deg, 360)

    @property
    def ball_pushes(self) -> int:
        return int(self._record.ball_pushes)

    @property
    def in_stall_spot(self) -> bool:
        return bool(self._record.in_stall_spot)

    @property
    def stalled(self) -> bool:
        return bool(self._record.stalled)

    @property
    def overcurrent(self) -> bool:
        return bool(self._firmware.body.slots[slot.OVERCURRENTS])

    @property
    def rattling(self) -> bool:
        return bool(self._record.ringing_s > 0)

    @property
    def rattles(self) -> int:
        return int(self._record.rattles)

    @property
    def in_noise(self) -> bool:
        return bool(self._record.noise_source >= 0)

    @property
    def charge_mah(self) -> float:
        return float(self._record.charge_mah)

    @property
    def charging(self) -> bool:
        return bool(self._record.charging)

    @property
    def faults(self) -> tuple[str, ...]:
        """The names of those that are active."""
        return tuple(self._faults.active)

    @property
    def fault_count(self) -> int:
        return self._faults.count

    @property
    def last_fault_end_ns(self) -> int:
        return self._faults.last_end_ns
