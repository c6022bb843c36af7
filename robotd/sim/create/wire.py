"""The base's serial line: bytes paced at the baud rate, a cable that can fail, and unasked text."""

from robotd.sim.mechanics.chance import Chance

# 37 bytes, ending in LF CR, the wrong way round.
FLASH_CHECK = b"    Flash CRC successful: 0x0 (0x0)\n\r"
FALLING_ASLEEP = b"processor-sleep\r\n"


def _lines(*lines: str) -> bytes:
    return "".join(f"{line}\r\n" for line in lines).encode("latin-1")


IMU_BOOT = _lines("%Hillcrest Labs 10003608", "%emulated sensor hub", "%UART-RVC")


def boot(first_generation: bool) -> bytes:
    built = "2020-01-01-0000-L   "
    if first_generation:
        return _lines("bl-start", built, "RDK by iRobot!", "emulated", built, "battery-current-zero 512")
    return _lines(
        "Soft reset!",
        "\xfeRoomba by iRobot!",
        "emulated",
        built,
        "battery-current-zero 256",
        "",
        "r3-robot/tags/release-emulated-3.8.0:0 CLEAN",
        "flash info crc passed: 1",
    )


def waking(slept_s: int) -> bytes:
    return _lines("key-wakeup", f"slept for {slept_s // 60} minutes {slept_s % 60} seconds")


def charging(charged_s: int, voltage_mv: int, current_ma: int, temperature_c: int) -> bytes:
    minutes, seconds = divmod(charged_s, 60)
    return _lines(
        f"bat:   min {minutes}  sec {seconds}  mV {voltage_mv}  mA {current_ma}  deg-C {temperature_c}  "
    )


NS_PER_BYTE_AT_1_BAUD = 10 * 10**9
TRANSMIT_BUFFER_BYTES = 1024
HOST_BUFFER_BYTES = 65536


class Transmitter:
    """The robot's UART. A byte can be taken once its stop bit has gone out."""

    def __init__(self, baud: int) -> None:
        self._queued = b""
        self._idle_ns = self._frame_end_ns = self._frame_bytes = 0
        self.set_baud(baud, 0)

    def set_baud(self, baud: int, now_ns: int) -> None:
        """What is still queued goes out at the new rate."""
        self.baud = baud
        self._byte_ns = NS_PER_BYTE_AT_1_BAUD // baud
        self._idle_ns = now_ns + len(self._queued) * self._byte_ns
        self._frame_end_ns = 0

    def send(self, data: bytes, now_ns: int) -> None:
        if len(self._queued) < TRANSMIT_BUFFER_BYTES:
            self._queued += data
            self._idle_ns = max(self._idle_ns, now_ns) + len(data) * self._byte_ns

    def send_frame(self, frame: bytes, now_ns: int) -> None:
        """Cuts the previous frame short, if it has not all gone out."""
        if self._frame_end_ns > now_ns:
            unsent = min((self._frame_end_ns - now_ns) // self._byte_ns, self._frame_bytes)
            end = len(self._queued) - (self._idle_ns - self._frame_end_ns) // self._byte_ns
            self._queued = self._queued[: end - unsent] + self._queued[end:]
            self._idle_ns -= unsent * self._byte_ns
        self._queued += frame
        self._frame_bytes = len(frame)
        begins_ns = self._idle_ns if self._idle_ns > now_ns else now_ns
        self._frame_end_ns = self._idle_ns = begins_ns + len(frame) * self._byte_ns

    def take(self, now_ns: int) -> bytes:
        queued = self._queued
        if now_ns >= self._idle_ns:
            self._queued = b""
            return queued
        unsent = (now_ns - self._idle_ns) // self._byte_ns
        self._queued = queued[unsent:]
        return queued[:unsent]


def misread(data: bytes, sent_baud: float, read_baud: float) -> bytes:
    """What a UART at the wrong rate makes of these bytes, sent back to back.

    It waits for a falling edge, and samples the middle of each of its own bits. Like most, it also passes on
    a byte whose stop bit is missing.
    """
    if sent_baud == read_baud:
        return data
    levels = [level for byte in data for level in (0, *(byte >> bit & 1 for bit in range(8)), 1)]
    bit_length = sent_baud / read_baud
    read = bytearray()
    ready_at = 0.0
    for edge, level in enumerate(levels):
        if level == 0 and edge >= ready_at and (edge == 0 or levels[edge - 1] == 1):
            times = [int(edge + (bit + 0.5) * bit_length) for bit in range(9)]
            start, *bits = (levels[time] if time < len(levels) else 1 for time in times)
            ready_at = edge + (0.5 if start else 9.5) * bit_length
            if not start:
                read.append(sum(bit << place for place, bit in enumerate(bits)))
    return bytes(read)


def flip_a_bit(data: bytes, chance: Chance) -> bytes:
    damaged = bytearray(data)
    damaged[chance.below(len(data))] ^= 1 << chance.below(8)
    return bytes(damaged)


class Cable:
    """All that lies between the robot's UART and the host's program. `faults` holds the active ones."""

    def __init__(self, baud: int, faults: dict[str, float], chance: Chance) -> None:
        self.host_baud = baud
        self.chance = chance
        self.damage: list[str] = []  # for the next commands, one each
        self._faults = faults
        self.held = b""
        self._release_ns = 0

    def to_host(self, data: bytes, robot_baud: int, now_ns: int) -> bytes:
        faults = self._faults
        if "unplugged" in faults or "silence" in faults:
            self.held = b""
            return b""
        data = misread(data, robot_baud, self.host_baud)
        # The value is the chance of damage for about a frame's worth of bytes.
        if "line_noise" in faults and self.chance.uniform() < faults["line_noise"] * len(data) / 64:
            data = flip_a_bit(data, self.chance)
        data = (self.held + data)[:HOST_BUFFER_BYTES]
        if "backlog" in faults or ("bunching" in faults and now_ns < self._release_ns):
            self.held = data
            return b""
        if "bunching" in faults:
            period_ns = round(faults["bunching"] * 1e6)
            self._release_ns = now_ns - now_ns % period_ns + period_ns
        self.held = b""
        return data

    def to_robot(self, data: bytes, robot_baud: int) -> bytes:
        if "unplugged" in self._faults or "deaf" in self._faults:
            return b""
        data = misread(data, self.host_baud, robot_baud)
        if self.damage and data:
            if self.damage.pop(0) == "flip_byte":
                return flip_a_bit(data, self.chance)
            lost = self.chance.below(len(data))
            return data[:lost] + data[lost + 1 :]
        return data
