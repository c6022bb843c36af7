"""The robot's serial devices as their host sees them, and what passes between the two besides bytes."""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

MS = 1_000_000
SECOND = 1000 * MS
LONG_AGO = -(10**18)


BASE, IMU = "base", "imu"
# What each device sent since the last tick, by its name. One that sent nothing may be left out.
Received = Mapping[str, bytes]

# Longer than the quiet spell of a healthy connection.
_FIRST_PATIENCE_NS = SECOND
_LONGEST_PATIENCE_NS = 8 * SECOND
# Opening its port may restart a board, which must then have the time to start.
BOARD_PATIENCE_NS = 5 * SECOND


class Device(NamedTuple):
    name: str
    port: str | None
    baud: int
    wake_line: Literal["rts", "dtr"] | None = None  # the modem line that is wired to its BRC pin
    patience_ns: int = _FIRST_PATIENCE_NS  # of silence, before its port is reopened


class Control(NamedTuple):
    """An input from outside, which a recording keeps.

    Kinds: port_opened, port_lost, imu_opened, imu_lost (and so for each device), guard_stopped, resume,
    pause (reason), drive (left, right in mm/s; it expires unless repeated), set (an input's name, and its
    value or None).
    """

    kind: str
    values: tuple[Any, ...] = ()


def port_change(device: str, *, opened: bool) -> Control:
    return Control(f"{'port' if device == BASE else device}_{'opened' if opened else 'lost'}")


class LineRequest(NamedTuple):
    """For the base's port, before the same tick's bytes are written. For `brc`, 1 holds the pin low."""

    kind: Literal["baud", "brc"]
    value: int


class SilenceTimer:
    """A USB adapter can stop delivering without a hang-up, and Linux reads it again only once reopened."""

    def __init__(self, patience_ns: int = _FIRST_PATIENCE_NS) -> None:
        self._since_ns: int | None = None
        self._patience_ns = self._first_ns = patience_ns
        self._longest_ns = max(_LONGEST_PATIENCE_NS, 3 * patience_ns)

    def calls_for_reopening(self, now_ns: int, data: bytes, *, expected: bool = False) -> bool:
        """Call it once a tick. Silence is `expected` of a base that may sleep: an open would wake it."""
        if data or expected or self._since_ns is None:
            self._since_ns, self._patience_ns = now_ns, self._first_ns
            return False
        if now_ns - self._since_ns < self._patience_ns:
            return False
        self._since_ns, self._patience_ns = now_ns, min(2 * self._patience_ns, self._longest_ns)
        return True
