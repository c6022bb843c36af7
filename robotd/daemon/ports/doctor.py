"""Checks of a first hook-up. The base is stopped, and never driven."""

import os
import resource
from collections.abc import Iterator
from pathlib import Path

from serial.tools import list_ports

from robotd.config.lines import GRAVITY_M_S2, DeviceConfig
from robotd.config.schema import ImuConfig
from robotd.daemon.ports.serial_line import PortError, open_line
from robotd.daemon.realtime import GUARD_PRIORITY
from robotd.robot.bare_port import Finding, listen
from robotd.robot.driver import Hardware
from robotd.robot.imu import IMU_PARSERS
from robotd.robot.lines.probe import probe_lines

_LISTEN_S = 1.0
_IMU_BAUD_RATES = (115200, 9600)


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


def check_base(path: str, hardware: Hardware) -> Iterator[Finding]:
    with open_line(path, hardware.baud) as line:
        yield from _check_latency(path)
        yield from hardware.probe(line)


def check_board(name: str, board: DeviceConfig) -> Iterator[Finding]:
    if board.port is None:
        yield Finding("fail", f"The device '{name}' has no port. Add 'port: /dev/...' to it.")
        return
    try:
        with open_line(board.port, board.baud) as line:
            yield from probe_lines(line, board, f"The device '{name}'")
    except PortError as problem:
        yield Finding("fail", f"The device '{name}' cannot be checked: {problem}")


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
