"""Stops a base that no loop is driving, and watches its wheels come to rest. Any of this can block."""

import termios
import time
from collections.abc import Sequence

import serial

from robotd.errors import RobotdError
from robotd.robot.open_interface.commands import SETTLE_AFTER_NS, SETTLE_IN_PASSIVE, STOP_AND_PAUSE
from robotd.robot.serial_line import PortError, answers_as_passive, listen, open_line

# Opening the port wakes a sleeping base, which needs about a second before it listens.
_PATIENCE_S = 1.5
_REPLY_PATIENCE_S = 0.12
_BETWEEN_POLLS_S = 0.02  # A base may ignore polls that come within one frame.
_WATCH_S = 0.12  # The slowest wheel gives several counts in this time.
_SENSORS = 142
_DISTANCE, _ANGLE, _LEFT_ENCODER, _RIGHT_ENCODER = 19, 20, 43, 44


class UnseenStopError(RobotdError):
    """The wheels may still be turning."""

    def __init__(self, why: str) -> None:
        super().__init__(f"the wheels were not seen to stop: {why}", "If it moves, lift the robot.")
        self.why = why


class NoReplyError(UnseenStopError):
    """The port took the stop, and nothing answered."""


def halt_port(path: str, rates: Sequence[int]) -> None:
    """Leaves alone a port that another program drives."""
    try:
        with open_line(path, rates[0]) as line:
            halt(line, rates)
    except PortError as problem:
        raise UnseenStopError(problem.cause) from None


def halt(line: serial.Serial, rates: Sequence[int]) -> None:
    """Leaves the base still, silent and in Passive. It tries each rate, the likeliest first and last."""
    deadline = time.monotonic() + _PATIENCE_S
    ever_answered = False
    try:
        while True:
            answered = any(_stop_is_answered(line, rate) for rate in rates)
            if answered and _come_to_rest(line):
                return
            if answered:
                ever_answered, rates = True, (line.baudrate,)
            if time.monotonic() >= deadline:
                break
        line.baudrate = rates[0]
        line.write(STOP_AND_PAUSE)
    except (OSError, termios.error):
        raise UnseenStopError(f"the port {line.port} did not take the stop") from None
    if ever_answered:
        raise UnseenStopError("their sensors do not show them at rest")
    raise NoReplyError(f"no base answered on {line.port}")


def _stop_is_answered(line: serial.Serial, rate: int) -> bool:
    line.baudrate = rate
    line.write(STOP_AND_PAUSE)
    time.sleep(10 * len(STOP_AND_PAUSE) / rate + SETTLE_AFTER_NS / 1e9)
    line.write(SETTLE_IN_PASSIVE)
    return answers_as_passive(line)


def _come_to_rest(line: serial.Serial) -> bool:
    """Distance and angle are cleared by reading, and encoders count on. A base may lack either pair."""

    def travel() -> tuple[bytes, bytes]:
        return _ask(line, _DISTANCE) + _ask(line, _ANGLE), _ask(line, _LEFT_ENCODER) + _ask(
            line, _RIGHT_ENCODER
        )

    _, counts_before = travel()
    time.sleep(_WATCH_S)
    moved, counts = travel()
    return {len(moved), len(counts)} in ({4}, {0, 4}) and not any(moved) and counts == counts_before


def _ask(line: serial.Serial, packet_id: int) -> bytes:
    """A packet of two bytes, or nothing if the base does not know it."""
    line.write(bytes([_SENSORS, packet_id]))
    deadline = time.monotonic() + _REPLY_PATIENCE_S
    reply = b""
    while len(reply) < 2 and time.monotonic() < deadline:
        reply += listen(line, _BETWEEN_POLLS_S)
    return reply
