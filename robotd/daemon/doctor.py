"""Checks of a first hook-up. The base is stopped, and left in Passive mode, where it cannot be driven."""

import os
import resource
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, NamedTuple

import serial
from serial.tools import list_ports

from robotd.config.hardware import ImuConfig, RobotConfig
from robotd.daemon.realtime import GUARD_PRIORITY
from robotd.protocol.profile import BaseProfile
from robotd.robot.hardware import CLIFF_PACKETS
from robotd.robot.imu import GRAVITY_M_S2, IMU_PARSERS
from robotd.robot.open_interface import commands
from robotd.robot.open_interface.link import HOW_TO_WAKE
from robotd.robot.open_interface.stream import StreamParser
from robotd.robot.serial_line import USUAL_BAUD_RATES, answers_as_passive, listen, open_line

_LISTEN_S = 1.0
_WAKE_PULSE_S = 1.0
_PACKETS = ("bumps_and_drops", *CLIFF_PACKETS, "voltage", "charging_sources")
_IMU_BAUD_RATES = (115200, 9600)


class Finding(NamedTuple):
    verdict: Literal["ok", "note", "fail"]
    text: str


def check_computer() -> Iterator[Finding]:
    stable_names = [*Path("/dev").glob("robotd-*"), *Path("/dev/serial/by-id").glob("*")]
    ports = sorted(list_ports.comports())
    for port in ports:
        aliases = [str(name) for name in stable_names if str(name.resolve()) == port.device]
        about = "" if port.description == "n/a" else f": {port.description}"
        yield Finding("ok", f"port {', also '.join([port.device, *aliases])}{about}")
    if not ports:
        yield Finding("note", "There is no serial port. Plug in the cable.")
    if os.geteuid() != 0 and 0 <= resource.getrlimit(resource.RLIMIT_RTPRIO)[0] < GUARD_PRIORITY:
        yield Finding("note", "This user may not take real-time priority. The systemd service may.")


def check_base(path: str, profile: BaseProfile, robot: RobotConfig) -> Iterator[Finding]:
    expected_baud = robot.baud or profile.baud
    with open_line(path, expected_baud) as line:
        yield from _check_latency(path)
        time.sleep(_WAKE_PULSE_S)  # Opening the port pulled BRC low.
        for baud in dict.fromkeys((expected_baud, profile.baud, *USUAL_BAUD_RATES)):
            line.baudrate = baud
            # A bare Start could complete a half-sent speed.
            line.write(commands.EMERGENCY_STOP)
            listen(line, 0.2 + 10 * len(commands.EMERGENCY_STOP) / baud)
            if answers_as_passive(line) or answers_as_passive(line):  # Stray text can spoil one reply.
                break
        else:
            yield Finding("fail", f"No base answers on {path}. Check the cable. {HOW_TO_WAKE}")
            return
        if baud in (expected_baud, profile.baud, commands.FALLBACK_BAUD):
            yield Finding("ok", f"The base answers at {baud} baud.")
        else:
            yield Finding(
                "fail",
                f"The base answers at {baud} baud, but a {profile.name} runs at {profile.baud}. "
                "Set robot.model (a Create 1 runs at 57600), or robot.baud.",
            )
        yield from _check_stream(line, profile)


def _check_stream(line: serial.Serial, profile: BaseProfile) -> Iterator[Finding]:
    packet_ids = [profile.packets[name].id for name in _PACKETS if name in profile.packets]
    parser = StreamParser(profile, packet_ids)
    line.write(commands.stream(packet_ids))
    try:
        frames = parser.feed(listen(line, _LISTEN_S))
    finally:
        line.write(commands.PAUSE_STREAM)
    due = round(_LISTEN_S * 1000 / profile.frame_ms)
    count = f"{len(frames)} good and {parser.bad_frames} bad frames came in a second, of about {due}"
    if len(frames) < due / 2 or parser.bad_frames > due / 10:
        yield Finding("fail", f"{count}. Check the cable and its ground.")
        return
    yield Finding("ok", f"{count}.")
    values = dict(zip(parser.names, frames[-1], strict=True))
    if "voltage" in values:
        yield Finding("ok", f"The battery is at {values['voltage'] / 1000:.1f} V.")
    contacts = values.get("bumps_and_drops", 0)
    hindrances = {
        "The bumper is pressed.": contacts & 0b11,
        "A wheel has dropped: the robot is lifted.": contacts & 0b11100,
        "A cliff sensor sees no floor. A dark rug does that too.": any(map(values.get, CLIFF_PACKETS)),
        "A charger is connected. The robot will not drive until it is taken off.": values.get(
            "charging_sources"
        ),
    }
    found = [Finding("note", text) for text, present in hindrances.items() if present]
    yield from found or [Finding("ok", "No bump, cliff, wheel drop or charger.")]


def check_imu(path: str, configured: ImuConfig | None) -> Iterator[Finding]:
    """Only listens. If the configured sensor is not there, it says which one is."""
    rates = dict.fromkeys(((configured or ImuConfig()).baud, *_IMU_BAUD_RATES))
    with open_line(path, next(iter(rates))) as line:
        yield from _check_latency(path)
        for tried_baud in rates:
            line.baudrate = tried_baud
            line.reset_input_buffer()
            data = listen(line, _LISTEN_S)
            heard, samples = max(
                ((name, parser().feed(data)) for name, parser in IMU_PARSERS.items()),
                key=lambda candidate: len(candidate[1]),
            )
            if len(samples) > 2:
                break
        else:
            yield Finding("fail", f"No IMU sends on {path}. Check its power, its mode pins and its TX wire.")
            return
    about = f"A {heard} sends {len(samples)} samples a second at {tried_baud} baud."
    if configured and (heard, tried_baud) == (configured.model, configured.baud):
        yield Finding("ok", about)
    else:
        setting = f"Set robot.imu to {{model: {heard}, port: {path}, baud: {tried_baud}}}."
        yield Finding("fail" if configured else "ok", f"{about} {setting}")
    if len(samples) < 50:
        yield Finding("note", "That misses short bumps: set it to 100 a second with its own tool.")
    gravity = sum(sum(axis**2 for axis in sample[:3]) ** 0.5 for sample in samples) / len(samples)
    at_rest = abs(gravity - GRAVITY_M_S2) < 1.5
    yield Finding("ok" if at_rest else "note", f"It feels {gravity:.1f} m/s²; at rest that should be 9.8.")


def _check_latency(path: str) -> Iterator[Finding]:
    timer = Path("/sys/bus/usb-serial/devices") / Path(path).resolve().name / "latency_timer"
    if timer.exists() and (delay_ms := int(timer.read_text())) > 1:
        yield Finding("note", f"The adapter holds bytes for {delay_ms} ms. robotd's udev rule makes that 1.")
