"""Talks to a board or a base on a port that no loop drives. Any of this can block."""

import math
import time
from collections.abc import Generator, Iterator

import serial

from robotd.config.lines import GRAVITY_M_S2, RAW_ACCEL, LineProtocol
from robotd.robot.bare_port import Finding
from robotd.robot.devices import SECOND
from robotd.robot.lines.reader import LineReader, Report
from robotd.robot.state import is_noisy

# Opening the port restarts most Arduinos, which are then deaf for a second or two.
BOOT_S = 4.0
_LISTEN_S = 1.0
_LOOK_EVERY_S = 0.005


def converse(line: serial.Serial, reader: LineReader, seconds: float) -> Iterator[tuple[int, list[Report]]]:
    """Every few milliseconds, the time and what has come."""
    end_ns = time.monotonic_ns() + seconds * SECOND
    while (now_ns := time.monotonic_ns()) < end_ns:
        yield now_ns, reader.feed(now_ns, line.read(4096))
        line.write(reader.to_send(now_ns))
        time.sleep(_LOOK_EVERY_S)


def probe_lines(
    line: serial.Serial, protocol: LineProtocol, who: str
) -> Generator[Finding, None, LineReader]:
    reader, latest, heard = LineReader(protocol), {}, set()

    def note(reports: list[Report]) -> None:
        for kind, values in reports:
            heard.add(kind)
            latest.update({name: values[protocol.names.index(name)] for name in protocol.kinds[kind].names})

    for _, reports in converse(line, reader, BOOT_S + (protocol.every_ms or 0) / 1000):
        note(reports)
        if len(heard) == len(protocol.kinds):
            break
    if missing := [name for name in protocol.names if name not in latest]:
        cause = f"nothing on {line.port}. Check the cable, the port and its sketch."
        if heard:
            cause = f"no line with {', '.join(missing)}."
        yield Finding("fail", f"{who} sends {reader.complaint() if reader.garbled_lines else cause}")
        return reader

    good, garbled = reader.good_lines, reader.garbled_lines
    for _, reports in converse(line, reader, _LISTEN_S):
        note(reports)
    good, garbled = reader.good_lines - good, reader.garbled_lines - garbled
    count = f"{who} sent {good} good and {garbled} garbled lines in a second"
    if is_noisy(good, garbled):
        yield Finding("fail", f"{count}: {reader.complaint()}")
    else:
        yield Finding("ok", f"{count}.")
    yield Finding("ok", ", ".join(_reading(protocol, *pair) for pair in latest.items()))
    if protocol.has_accelerometer:
        gravity = math.hypot(*(latest[name] or 0 for name in RAW_ACCEL))
        if abs(gravity - GRAVITY_M_S2) > 1.5:
            advice = "Give accel_x, accel_y and accel_z a scale or a unit under `signals`."
            yield Finding("fail", f"It feels {gravity:.3g} m/s²; at rest that should be 9.8. {advice}")
    return reader


def _reading(protocol: LineProtocol, name: str, value: float | None) -> str:
    return f"{name} is unknown" if value is None else f"{name} = {value:g} {protocol.unit_of(name)}".rstrip()
