"""Stops a base that speaks in lines and that no loop is driving. Any of this can block."""

import termios
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import serial

from robotd.robot.bare_port import NoReplyError, Stop, UnseenStopError
from robotd.robot.devices import LONG_AGO, MS

_REPEAT_NS = 100 * MS
_BRAKING_NS = 200 * MS
# Long enough for the coarsest counts to show a creeping wheel.
_WATCH_NS, _WATCH_NS_PER_MM = 120 * MS, 25 * MS
_LONGEST_GAP_NS = 300 * MS


def stop_for(settings: Mapping[str, Any]) -> Stop:
    """The bytes are among the settings, so that they are sent before the code for the rest is loaded."""
    command = bytes.fromhex(settings["stop"])
    halt = partial(_halt, command, settings["profile"])
    return Stop(command, command, (settings["profile"]["baud"],), halt, settings["senses_wheels"])


def _halt(command: bytes, described: Mapping[str, Any], line: serial.Serial, rates: Sequence[int]) -> None:
    try:
        line.baudrate = rates[0]
        line.write(command)
        _watch_wheels(command, described, line)
    except (OSError, termios.error):
        raise UnseenStopError(f"the port {line.port} did not take the stop") from None


def _watch_wheels(command: bytes, described: Mapping[str, Any], line: serial.Serial) -> None:
    """A base without encoders can only show that it is there."""
    from robotd.protocol.profile import LineProfile
    from robotd.robot.lines.probe import BOOT_S, converse
    from robotd.robot.lines.reader import LineReader
    from robotd.robot.lines.wheels import WheelMeter

    profile = LineProfile.model_validate(described)
    reader, meter = LineReader(profile), WheelMeter(profile)
    places = [profile.names.index(name) for name in profile.gives("encoders")]
    kinds = profile.kinds_with(profile.gives("encoders"))
    watch_ns = max(_WATCH_NS, _WATCH_NS_PER_MM * meter.resolution_mm) if places else _BRAKING_NS
    sent_ns = still_since_ns = heard_ns = LONG_AGO
    line.reset_input_buffer()
    for now_ns, reports in converse(line, reader, BOOT_S):
        if now_ns - sent_ns >= _REPEAT_NS:
            line.write(command)
            sent_ns = now_ns
        if not any(report.kind in kinds or not kinds for report in reports):
            continue
        known = all(reader.values[place] is not None for place in places)
        still = known and meter.measure(now_ns, reader.values) and not meter.turned_mm
        if not still or now_ns - heard_ns > _LONGEST_GAP_NS:
            still_since_ns = now_ns
        heard_ns = now_ns
        if now_ns - still_since_ns >= watch_ns:
            return
    if reader.good_lines:
        raise UnseenStopError(
            "their sensors do not show them at rest" if places else "the base hardly answers"
        )
    if reader.garbled_lines:
        raise UnseenStopError(f"the base sends {reader.complaint()}".rstrip("."))
    raise NoReplyError(f"no base answered on {line.port}")
