"""What each protocol offers for a port that no loop drives: a stop, and findings. Any of it can block."""

import time
from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

import serial

from robotd.errors import RobotdError


class UnseenStopError(RobotdError):
    """The wheels may still be turning."""

    def __init__(self, why: str) -> None:
        super().__init__(f"the wheels were not seen to stop: {why}", "If it moves, lift the robot.")
        self.why = why


class NoReplyError(UnseenStopError):
    """The port took the stop, and nothing answered."""


class Stop(NamedTuple):
    """How to stop a base without its driver. Both byte strings work in any state, even in mid-command."""

    urgent: bytes  # for the guard, which repeats it
    final: bytes  # from a host that lets go of the base
    usual_bauds: tuple[int, ...]
    # Tries each rate, and returns once it has seen the wheels at rest. Or else it raises UnseenStopError.
    halt: Callable[[serial.Serial, Sequence[int]], None]
    sees_wheels: bool = True  # Without encoders, `halt` returns once the base has had the time, and answers.


class Finding(NamedTuple):
    """One line of `robotd doctor`."""

    verdict: Literal["ok", "note", "fail"]
    text: str


def listen(line: serial.Serial, seconds: float) -> bytes:
    data = b""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        time.sleep(0.01)
        data += line.read(4096)
    return data
