"""Replays a recording whose link and safety layer were not today's, by following what it says they did.

The readings depend on those two only through the speeds sent, the moments of connecting, and `reflex`.
"""

import struct
import zlib
from collections.abc import Collection, Sequence

import numpy as np

from robotd.robot.driver import WHEEL_SIGNALS
from robotd.robot.odometry import Odometry
from robotd.robot.open_interface import commands
from robotd.robot.open_interface.driver import PASSIVE, SAFE, OpenInterfaceDriver
from robotd.robot.open_interface.hardware import OpenInterfaceHardware
from robotd.robot.robot import Robot
from robotd.robot.state import Faults

_DRIVE_DIRECT = commands.STOP_WHEELS[:1]
_STREAM_REQUEST = commands.START + commands.stream(())[:1]
_NEVER = 2**62


class RecordedDriver(OpenInterfaceDriver):
    """Decides nothing. It takes its state from the bytes that were sent."""

    def follow(self, sent: bytes) -> None:
        """Before each tick."""
        self._sent = sent
        self._stop_is_due = sent.startswith(commands.SHORT_PADDING)

    @property
    def measured_mm_s(self) -> tuple[float, float]:
        return self._odometry.left_mm_s, self._odometry.right_mm_s

    def reconnect(self, now_ns: int, fault: str | None = None, message: str = "") -> None:
        if self._stop_is_due:
            super().reconnect(now_ns, fault, message)

    def keep_link(self, now_ns: int, heard: bool, data: bytes) -> None:
        sent = self._sent
        if heard and self.state == "listening":
            self._identify(now_ns)
        elif heard and self.state in ("entering", "online"):
            self._check_obedience(now_ns)
        elif self.state in ("probing", "listening") and now_ns >= self.until_ns:
            self.until_ns = _NEVER
            self._report_silence(now_ns)
        if sent.startswith(_STREAM_REQUEST):
            self._rate_confirmed(now_ns)
        elif sent == commands.ASK_MODE:
            self._probe(now_ns)
        elif sent == commands.STOP_WHEELS and self.state in ("stopping", "draining"):
            self._odometry.interrupt()
            self._ignored(now_ns)
        elif sent.startswith(_DRIVE_DIRECT) and self.state == "entering" and self._base.mode == SAFE:
            self._go_online(now_ns)
        self._connect(now_ns)

    def command(self, now_ns: int, left_mm_s: int, right_mm_s: int, release: bool) -> bytes:
        mode = PASSIVE if release else SAFE
        if mode != self.wanted_mode:
            self._want_mode(now_ns, mode)
        self.outbox = []
        drive = self._sent.removeprefix(commands.SAFE)[: len(commands.STOP_WHEELS)]
        if drive.startswith(_DRIVE_DIRECT) and len(drive) == len(commands.STOP_WHEELS):
            right_mm_s, left_mm_s = struct.unpack(">xhh", drive)
            self._note_speeds(now_ns, left_mm_s, right_mm_s)
        return self._sent

    def restore(self, snapshot: dict[str, object]) -> None:
        super().restore(snapshot)
        self.line_baud = self._baud

    def _connect(self, now_ns: int) -> None:
        if self._stop_is_due:
            self._stop_is_due = False
            super()._connect(now_ns)

    def _ignored(self, now_ns: int) -> None:
        if self._stop_is_due or self._sent == commands.STOP_WHEELS:
            super()._ignored(now_ns)


class RecordedHardware(OpenInterfaceHardware):
    def driver(
        self, wanted: Collection[str], odometry: Odometry, faults: Faults, period_ns: int
    ) -> RecordedDriver:
        return RecordedDriver(self, self.plan_stream(wanted), odometry, faults, period_ns)


class RecordedReadings:
    """Finds, by a tick's checksum of its readings, what the decoding of its bytes leaves open."""

    def __init__(self, robot: Robot, streamed: Sequence[str], read_by_agent: Collection[str]) -> None:
        names = robot.signal_names
        self._readings = np.frombuffer(robot.readings)
        self._recorded_places = np.array([names.index(name) for name in streamed if name in names], np.intp)
        self._is_read = np.array([name in read_by_agent for name in names])
        self._reflex = names.index("reflex")
        self._wheels = [names.index(name) for name in WHEEL_SIGNALS if name in names]
        # Version 1 gave these in place of NaN.
        self._last_known = np.nan_to_num(self._readings)

    def mend(self, driver: RecordedDriver, crc: int, stepped: bool) -> None:
        """If nothing fits the checksum, today's readings stand."""
        readings, last_known = self._readings, self._last_known
        np.copyto(last_known, readings, where=~np.isnan(readings))
        if self._wheels:  # Today's safety layer may distrust encoders that were believed then.
            last_known[self._wheels] = driver.measured_mm_s
        for candidate in (readings.copy(), last_known):
            for reflex in (0.0, 1.0):
                candidate[self._reflex] = reflex
                if zlib.crc32(candidate[self._recorded_places].tobytes()) == crc:
                    readings[self._reflex] = reflex
                    if stepped:
                        np.copyto(readings, candidate, where=self._is_read)
                    return
