"""What a kind of base must provide: its `Hardware`, which makes a `Driver`, which fills in `Senses`."""

from abc import ABC, abstractmethod
from array import array
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import serial

from robotd.config.lines import RAW_ACCEL, DeviceConfig, LineProtocol, LineSignal
from robotd.config.schema import RobotConfig, SafetyConfig
from robotd.protocol import OPEN_INTERFACE
from robotd.protocol.profile import BaseProfile
from robotd.robot.bare_port import Finding
from robotd.robot.devices import BASE, BOARD_PATIENCE_NS, IMU, LONG_AGO, MS, SECOND, Device, LineRequest
from robotd.robot.odometry import Odometry
from robotd.robot.state import Faults, Snapshotted

Speeds = tuple[int, int]  # left and right, in mm/s

# A robot gives these unless its profile lacks them. The driver fills in the first three.
COMMON_SIGNALS = ("bump", "wheel_drop", "cliff", "reflex", "odometer")
WHEEL_SIGNALS = ("wheel_left", "wheel_right")
ACCEL_SIGNALS = (*RAW_ACCEL, "accel_norm")

_USUAL_MM_S, _USUAL_M_S2 = 300, 3.0
_BYTE_RANGES = {"u8": [0.0, 255.0], "s8": [-128.0, 127.0]}

_STALE_NS = 65 * MS
# Above the 80 ms for which an adapter may hold frames back. Only one that has lately done so gets this long.
STALE_IF_BUNCHED_NS = 85 * MS
_BUNCH_FRAMES = 4
_BUNCH_MEMORY_NS = 30 * SECOND


class Senses(Snapshotted):
    """What the safety layer knows of the base's sensors. A frame is one report of them all."""

    def __init__(self) -> None:
        self.heard_ns = self.bunched_ns = LONG_AGO
        self.frames = 0
        self.bumper = False
        self.bump = False  # the bumper, or anything else that forbids driving forward
        self.lifted = self.cliff = self.overcurrent = self.button = self.charger = False

    def count_frames(self, now_ns: int, frames: int) -> None:
        self.heard_ns = now_ns
        if frames >= _BUNCH_FRAMES:
            self.bunched_ns = now_ns
        self.frames += frames

    def is_current(self, now_ns: int) -> bool:
        bunches = now_ns - self.bunched_ns < _BUNCH_MEMORY_NS
        return now_ns - self.heard_ns < (STALE_IF_BUNCHED_NS if bunches else _STALE_NS)

    def cliff_is_on_the_right(self) -> bool:
        return False

    def battery_mv(self) -> int | None:
        return None

    def battery_percent(self) -> float | None:
        return None


class Driver(Snapshotted, ABC):
    """One base's protocol, with no clock or port. Each tick: `decode`, `keep_link`, then `command`.

    It decides nothing about safety: it reports, and sends the speeds that it is given.
    """

    NOT_STATE = ("signal_names", "line_requests")

    def __init__(self, senses: Senses, signal_names: Sequence[str], faults: Faults) -> None:
        self.senses, self.signal_names, self._faults = senses, tuple(signal_names), faults
        self.line_requests: list[LineRequest] = []
        # "absent", then any steps of its own, "entering" if frames come before it may drive, and "online".
        self.state = "absent"
        self.left_mm_s = self.right_mm_s = 0  # as last sent
        self.resting = False  # The base may sleep. The safety layer sets this.

    @abstractmethod
    def decode(self, now_ns: int, data: bytes, readings: "array[float]") -> bool:
        """Updates the senses, the odometry and the first readings (NaN once stale). True if a frame came."""

    @abstractmethod
    def keep_link(self, now_ns: int, heard: bool, data: bytes) -> None:
        """Moves `state` on, and tells the event `connected` on going online."""

    @abstractmethod
    def command(self, now_ns: int, left_mm_s: int, right_mm_s: int, release: bool) -> bytes:
        """The bytes to send. With `release`, a base that can look after itself is left to."""

    @abstractmethod
    def reconnect(self, now_ns: int, fault: str | None = None, message: str = "") -> None:
        """Stops the wheels and connects afresh, unless the port is absent."""

    @abstractmethod
    def open(self, now_ns: int) -> None:
        """The port is there. This ends the fault `port_absent`."""

    def close(self, now_ns: int) -> None:
        self.state = "absent"
        self.left_mm_s = self.right_mm_s = 0
        self._faults.begin(now_ns, "port_absent", "The base's serial port is not there. Check the USB cable.")

    def wake_again(self) -> None:
        """A person has just started the robot."""
        return

    def obeys(self) -> bool:
        """Whether the base follows speeds. One that protects itself stops doing so at a ledge."""
        return True

    def is_released(self) -> bool:
        """Whether the base looks after itself, so that it may sleep, or drive off at its button."""
        return False

    def can_drive(self) -> bool:
        return self.state == "online" and self.obeys()

    def running_mm_s(self) -> Speeds | None:
        """The speeds that the base is following, as far as is known."""
        return self.left_mm_s, self.right_mm_s

    def sendable(self, left_mm_s: int, right_mm_s: int) -> Speeds:
        """The nearest speeds, no faster, that the protocol can carry. A turn in place stays in place."""
        return left_mm_s, right_mm_s

    def accel_samples(self) -> Sequence[Sequence[float]] | None:
        """This tick's x, y and z in m/s². Always None if the frames carry no acceleration."""
        return None

    def has_acceleration(self, now_ns: int) -> bool:
        """Whether the last of those samples still holds."""
        return self.senses.is_current(now_ns)

    def mode_name(self) -> str | None:
        return None

    def bad_frames(self) -> int:
        return 0

    def noise_advice(self) -> str:
        """For when many frames are bad."""
        return "Check the cable."

    def foreign_bytes(self) -> int:
        return 0

    def parts(self) -> dict[str, Snapshotted]:
        """Its state besides its own public attributes and its senses."""
        return {}


@dataclass(frozen=True)
class Hardware(ABC):
    """The configured base and its other devices: all that is known of them before a port is opened."""

    profile: BaseProfile
    robot: RobotConfig
    safety: SafetyConfig
    boards: Mapping[str, DeviceConfig] = field(default_factory=dict)

    @property
    @abstractmethod
    def base_signals(self) -> tuple[str, ...]:
        """Those that the robot has without its boards."""

    @abstractmethod
    def driver(self, wanted: Collection[str], odometry: Odometry, faults: Faults, period_ns: int) -> Driver:
        """Its readings include the `wanted` signals that are the base's."""

    @abstractmethod
    def probe(self, line: serial.Serial) -> Iterator[Finding]:
        """For `robotd doctor`. The base is stopped, and never driven."""

    @cached_property
    def signals(self) -> tuple[str, ...]:
        """All that a config may read."""
        accel = ACCEL_SIGNALS if self.robot.imu or self.accelerometer_board else ()
        return tuple(dict.fromkeys((*self.base_signals, *accel, *self.line_signals)))

    @property
    def line_signals(self) -> dict[str, LineSignal]:
        """Those that are taken from lines of text as they stand."""
        return {
            name: protocol.signal(name)
            for protocol in self.line_protocols
            for name in protocol.names
            if name not in RAW_ACCEL
        }

    @property
    def line_protocols(self) -> list[LineProtocol]:
        return list(self.boards.values())

    @property
    def accelerometer_board(self) -> str | None:
        return next((name for name, board in self.boards.items() if board.has_accelerometer), None)

    @property
    def accelerometer_axes(self) -> Sequence[str]:
        mounted = [self.robot.imu, *(each for each in self.line_protocols if each.has_accelerometer)]
        return next((each.axes for each in mounted if each), "xyz")

    @property
    def tiled_signals(self) -> list[str]:
        """Those that the default features cover besides a Create's."""
        return [name for name, signal in self.line_signals.items() if signal.feature]

    @property
    def baud(self) -> int:
        return self.robot.baud or self.profile.baud

    @property
    def has_encoders(self) -> bool:
        return self.profile.mm_per_count is not None

    @property
    def senses_wheels(self) -> bool:
        """Whether anything shows if its wheels turn."""
        return True

    @property
    def stop_settings(self) -> dict[str, Any]:
        """What its protocol needs to stop it, as JSON."""
        return {}

    def lost_protections(self) -> list[str]:
        """A sentence for each rule that it has no sensor for."""
        return []

    @property
    def usual_signals(self) -> Collection[str]:
        """Those of its signals that a base sends whether or not a config reads them."""
        built_in = (*COMMON_SIGNALS, *WHEEL_SIGNALS, *ACCEL_SIGNALS, *self.profile.usual_packets)
        return {*built_in, *self.line_signals}.intersection(self.signals)

    @property
    def ranges(self) -> dict[str, tuple[float, float]]:
        """Where its signals usually lie, for automatic features."""
        fastest = float(max(_USUAL_MM_S, self.safety.max_speed_mm_s))
        ranges = dict.fromkeys(("bump", "wheel_drop", "cliff", "reflex"), (0.0, 1.0))
        ranges |= dict.fromkeys(WHEEL_SIGNALS, (-fastest, fastest))
        ranges |= dict.fromkeys(ACCEL_SIGNALS, (-_USUAL_M_S2, _USUAL_M_S2)) | {
            "accel_norm": (0.0, _USUAL_M_S2)
        }
        for name, packet in self.profile.packets.items():
            ranges |= dict.fromkeys(packet.bits, (0.0, 1.0))
            if usual := packet.range or _BYTE_RANGES.get(packet.type):
                ranges[name] = float(usual[0]), float(usual[1])
        for name, signal in self.line_signals.items():
            if signal.range:
                ranges[name] = float(signal.range[0]), float(signal.range[1])
        return ranges

    @property
    def devices(self) -> list[Device]:
        """The base comes first."""
        robot, imu = self.robot, self.robot.imu
        base = Device(BASE, robot.port, self.baud, None if robot.brc == "none" else robot.brc)
        devices = [base, Device(IMU, imu.port, imu.baud)] if imu else [base]
        for name, board in self.boards.items():
            quiet_ns = round(max(2 * (board.stale_s or 0) * SECOND, 3 * (board.every_ms or 0) * MS))
            devices.append(Device(name, board.port, board.baud, None, max(BOARD_PATIENCE_NS, quiet_ns)))
        return devices

    def require(self, wanted: Collection[str]) -> None:
        """Raises InputError if the base cannot send all these signals at once."""
        return

    def flaw(self) -> str | None:
        """What keeps a user's profile from being driven safely."""
        return None

    def missing(self, name: str) -> str | None:
        """Why this hardware lacks a signal that other hardware has."""
        if name in self.signals:
            return None
        if name in ACCEL_SIGNALS:
            return f"a {self.profile.name} has no accelerometer, and neither robot.imu nor devices names one"
        if name in WHEEL_SIGNALS:
            return f"a {self.profile.name} reports no wheel encoders"
        return None

    def to_json(self) -> dict[str, Any]:
        data = {part: getattr(self, part).model_dump(mode="json") for part in ("profile", "robot", "safety")}
        if self.profile.protocol == OPEN_INTERFACE:  # The recording format implies it.
            del data["profile"]["protocol"]
        if self.boards:
            data["devices"] = {name: board.model_dump(mode="json") for name, board in self.boards.items()}
        return data
