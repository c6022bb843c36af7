"""Stops a base that no loop is driving, and watches its wheels come to rest. Any of this can block."""

import termios
import time
from collections.abc import Sequence

import serial

from robotd.robot.bare_port import NoReplyError, Stop, UnseenStopError, listen
from robotd.robot.open_interface.commands import (
    ASK_MODE,
    EMERGENCY_STOP,
    FALLBACK_BAUD,
    PAUSE_STREAM,
    SETTLE_AFTER_NS,
    SETTLE_IN_PASSIVE,
    STOP_AND_PAUSE,
)

# A Create 2's, a Create 1's, and the one that either may have been switched to.
_USUAL_BAUDS = (115200, 57600, FALLBACK_BAUD)
_PASSIVE_REPLIES = (b"\x01", b"\x02")  # Some bases report the mode one too high.
# Opening the port wakes a sleeping base, which needs about a second before it listens.
_PATIENCE_S = 1.5
_REPLY_PATIENCE_S = 0.12
_BETWEEN_POLLS_S = 0.02  # A base may ignore polls that come within one frame.
_WATCH_S = 0.12  # The slowest wheel gives several counts in this time.
_SENSORS = 142
_DISTANCE, _ANGLE, _LEFT_ENCODER, _RIGHT_ENCODER = 19, 20, 43, 44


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


STOP = Stop(urgent=EMERGENCY_STOP, final=STOP_AND_PAUSE, usual_bauds=_USUAL_BAUDS, halt=halt)


def answers_as_passive(line: serial.Serial) -> bool:
    """Whether a base that was just sent Start hears this baud rate. It pauses any stream."""
    line.write(PAUSE_STREAM)
    listen(line, 0.1)
    line.write(ASK_MODE)
    return listen(line, 0.15) in _PASSIVE_REPLIES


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
