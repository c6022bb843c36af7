"""The frames of the two UART accelerometers, to values. Both are little-endian, unlike the base."""

import struct
from abc import ABC, abstractmethod
from typing import Any, ClassVar, NamedTuple

GRAVITY_M_S2 = 9.80665


class ImuSample(NamedTuple):
    """In the sensor's own axes, gravity included."""

    x_m_s2: float
    y_m_s2: float
    z_m_s2: float
    roll_deg: float
    pitch_deg: float
    yaw_deg: float


class ImuParser(ABC):
    """Finds fixed-size frames in bytes that arrive in any chunks, among any garbage."""

    OPENING: ClassVar[bytes]
    SIZE: ClassVar[int]
    SUMMED_FROM: ClassVar[int]

    def __init__(self) -> None:
        self.pending = b""
        self.bad_frames = 0
        self.angles_deg = (0.0, 0.0, 0.0)  # the latest roll, pitch and yaw

    def feed(self, data: bytes) -> list[ImuSample]:
        data, opening, size = self.pending + data, self.OPENING, self.SIZE
        samples = []
        search = 0
        while (start := data.find(opening, search)) >= 0 and (end := start + size) <= len(data):
            search = start + 1
            if not self._opens_frame(data, start):
                continue
            if sum(data[start + self.SUMMED_FROM : end - 1]) & 0xFF != data[end - 1]:
                self.bad_frames += 1
                continue
            search = end
            if sample := self._decode(data, start):
                samples.append(sample)
        self.pending = data[start if start >= 0 else max(search, len(data) - len(opening) + 1) :]
        return samples

    def snapshot(self) -> dict[str, Any]:
        return {
            "pending": self.pending.hex(),
            "bad_frames": self.bad_frames,
            "angles_deg": [*self.angles_deg],
        }

    def restore(self, snapshot: dict[str, Any]) -> None:
        self.pending = bytes.fromhex(snapshot["pending"])
        self.bad_frames = snapshot["bad_frames"]
        self.angles_deg = tuple(snapshot["angles_deg"])

    def _opens_frame(self, data: bytes, start: int) -> bool:
        return True

    @abstractmethod
    def _decode(self, data: bytes, start: int) -> ImuSample | None: ...


class RvcParser(ImuParser):
    """A BNO08x in UART-RVC mode."""

    OPENING = b"\xaa\xaa"
    SIZE = 19
    SUMMED_FROM = 2
    _FIELDS = struct.Struct("<3x6h")
    _SCALE_M_S2 = GRAVITY_M_S2 / 1000

    def _decode(self, data: bytes, start: int) -> ImuSample:
        yaw, pitch, roll, x, y, z = self._FIELDS.unpack_from(data, start)
        scale = self._SCALE_M_S2
        return ImuSample(x * scale, y * scale, z * scale, roll / 100, pitch / 100, yaw / 100)


class WitParser(ImuParser):
    """A WitMotion module. Angles come after acceleration, so a sample has those of the cycle before."""

    OPENING = b"\x55"
    SIZE = 11
    SUMMED_FROM = 0
    _ACCELERATION = 0x51
    _ANGLES = 0x53
    _FIELDS = struct.Struct("<xB3h")
    _SCALE_M_S2 = 16 * GRAVITY_M_S2 / 32768
    _SCALE_DEG = 180 / 32768

    def _opens_frame(self, data: bytes, start: int) -> bool:
        return 0x50 <= data[start + 1] <= 0x5F

    def _decode(self, data: bytes, start: int) -> ImuSample | None:
        kind, x, y, z = self._FIELDS.unpack_from(data, start)
        if kind == self._ACCELERATION:
            scale = self._SCALE_M_S2
            return ImuSample(x * scale, y * scale, z * scale, *self.angles_deg)
        if kind == self._ANGLES:
            self.angles_deg = (x * self._SCALE_DEG, y * self._SCALE_DEG, z * self._SCALE_DEG)
        return None


IMU_PARSERS: dict[str, type[ImuParser]] = {"bno08x-rvc": RvcParser, "witmotion": WitParser}
