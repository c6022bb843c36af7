"""What passes between the robot and its driver, besides serial bytes."""

from typing import Literal, NamedTuple

MS = 1_000_000
SECOND = 1000 * MS
LONG_AGO = -(10**18)


class Control(NamedTuple):
    """An input from outside, which the trace records.

    Kinds: port_opened, port_lost, imu_opened, imu_lost, guard_stopped, resume, pause (reason),
    drive (left, right in mm/s; it expires unless repeated).
    """

    kind: str
    values: tuple[float | str, ...] = ()


class LineRequest(NamedTuple):
    """To be applied before the same tick's bytes are written. For `brc`, 1 holds the pin low."""

    kind: Literal["baud", "brc"]
    value: int
