"""When faults begin and end, and what each does to the robot and its sensors."""

import re
from bisect import insort
from typing import Any, NamedTuple, get_args

from pydantic import ValidationError

from robotd.config.emulator import FAULT_VALUES, SENSOR_FAULTS, Fault, FaultName, RandomFaults
from robotd.errors import InputError, suggest
from robotd.sim.create import wire
from robotd.sim.create.firmware import BOOT_NS, NEVER, PASSIVE, SAFE, SECOND_NS, SLOW_BAUD, Firmware
from robotd.sim.create.opcodes import interpret
from robotd.sim.create.wire import Cable
from robotd.sim.mechanics.chance import Chance
from robotd.sim.mechanics.sensors import BNO08X
from robotd.sim.mechanics.slots import ANGLE, DISTANCE, ENCODERS, FLAG, SLOT


class _Failure(NamedTuple):
    slot: int
    bit: int | None  # None: the whole packet
    held: int | None
    noise: int


def _places(sensor: str) -> list[tuple[int, int | None]]:
    if sensor == "wheels":
        return [(slot, None) for slot in (ENCODERS, ENCODERS + 1, DISTANCE, ANGLE)]
    return [FLAG[sensor] if sensor in FLAG else (SLOT[sensor], None)]


class FailedSensors:
    def __init__(self, firmware: Firmware) -> None:
        self._firmware = firmware
        self.failures: dict[tuple[str, str], list[_Failure]] = {}

    def fail(self, name: FaultName, sensor: str, value: int) -> None:
        failures = self.failures[name, sensor] = []
        for slot, bit in _places(sensor):
            if name == "noisy_sensor":
                failures.append(_Failure(slot, bit, None, value))
            elif name == "stuck_sensor":
                failures.append(_Failure(slot, bit, value, 0))
            else:  # Distance and angle are differences of the counters.
                last = 0 if slot in (DISTANCE, ANGLE) else self._firmware.body.slots[slot] >> (bit or 0)
                failures.append(_Failure(slot, bit, last, 0))

    def mend(self, name: str, sensor: str | None = None) -> None:
        """One sensor, or all that have this fault."""
        for key in [key for key in self.failures if key[0] == name and sensor in (None, key[1])]:
            del self.failures[key]

    def spoil_values(self, values: list[int]) -> list[int]:
        """Of all slots, for a base that sends no frames."""
        chance = self._firmware.chance
        for slot, bit, held, noise in (each for failures in self.failures.values() for each in failures):
            value = (
                (values[slot] >> (bit or 0) if held is None else held) + chance.below(2 * noise + 1) - noise
            )
            values[slot] = value if bit is None else values[slot] & ~(1 << bit) | (value & 1) << bit
        return values

    def spoil_frame(self, chance: Chance) -> None:
        body, moves = self._firmware.body, self._firmware.stream.moves
        frame, length = body.frame, body.record.frame_length
        for slot, bit, held, noise in (each for failures in self.failures.values() for each in failures):
            value = body.slots[slot] >> (bit or 0) if held is None else held
            value = (value + chance.below(2 * noise + 1) - noise) << (bit or 0)
            for at, _, down, mask, up in moves[moves[:, 1] == slot].tolist():
                if at < length - 1 and bit in (None, down):
                    byte = frame[at] & ~(mask << up) | (value >> down & mask) << up
                    frame[length - 1] = (frame[length - 1] + frame[at] - byte) & 0xFF
                    frame[at] = byte


FAULT_NAMES: tuple[FaultName, ...] = get_args(FaultName)
MOMENT_NS = 100_000_000
IMU_BOOT_NS = 500_000_000

# These happen once, whatever `for_s` says, and count as active for this long. All others last.
MOMENTARY: dict[FaultName, int] = {
    "reboot": BOOT_NS,
    "imu_reset": IMU_BOOT_NS,
    "drop_byte": MOMENT_NS,
    "flip_byte": MOMENT_NS,
    "slow_baud": MOMENT_NS,
    "flash_text": MOMENT_NS,
    "flash_text_inside": MOMENT_NS,
    "text_before_reply": MOMENT_NS,
    "asleep": MOMENT_NS,
    "passive": MOMENT_NS,
    "cleaning": MOMENT_NS,
    "left_streaming": MOMENT_NS,
    "half_command": MOMENT_NS,
    "encoders": MOMENT_NS,
}


def parse_fault(typed: str) -> Fault:
    """From a name with optional settings, as in `unplugged,at_s=10,for_s=2`."""
    name, *settings = (part.strip() for part in typed.lower().split(","))
    if name not in FAULT_NAMES:
        raise InputError(f"there is no fault named '{name}'", suggest(name, FAULT_NAMES))
    fields: dict[str, Any] = {}
    keys = [key for key in Fault.model_fields if key != "name"]
    for setting in settings:
        if match := re.fullmatch(r"sensor\s*=\s*(\w+)", setting):
            fields["sensor"] = match[1]
            continue
        match = re.fullmatch(r"(\w+)\s*=\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)", setting)
        if not match:
            raise InputError(
                f"'{setting}' is not a key=number setting", f"Write it as {name},at_s=10,for_s=2."
            )
        if match[1] not in keys:
            raise InputError(f"a fault has no setting '{match[1]}'", suggest(match[1], keys))
        fields[match[1]] = float(match[2])
    try:
        return Fault(name=name, **fields)
    except ValidationError as error:
        first = error.errors()[0]
        cause = ": ".join([*map(str, first["loc"]), first["msg"].removeprefix("Value error, ")])
        raise InputError(f"bad fault '{typed}': {cause}") from None


class _Entry(NamedTuple):
    time_ns: int
    begins: bool  # at one time, ends come first
    name: FaultName
    value: float = 0
    for_ns: int = 0
    every_ns: int = 0
    sensor: str = ""

    def __deepcopy__(self, _memo: Any) -> "_Entry":
        return self


class FaultAgenda:
    def __init__(self, firmware: Firmware, cable: Cable, random: RandomFaults | None, chance: Chance) -> None:
        self.active = firmware.faults
        self.chance = chance
        self.sensors = FailedSensors(firmware)
        self.count = 0
        self.last_end_ns = 0
        self._firmware = firmware
        self._cable = cable
        self._agenda: list[_Entry] = []
        self._overlaps: dict[str, int] = {}
        self._charge_before_mah = 0.0
        self._random = random
        self._random_ns = round(chance.exponential(random.mean_gap_s) * 1e9) if random else NEVER
        self.due_ns = self._random_ns

    def schedule(self, fault: Fault, now_ns: int) -> int:
        """Returns when it will end."""
        value = FAULT_VALUES.get(fault.name, (0,))[0] if fault.value is None else fault.value
        for_ns = MOMENTARY.get(fault.name, round(fault.for_s * 1e9) if fault.for_s else NEVER)
        time_ns = now_ns + round(fault.at_s * 1e9)
        every_ns = round((fault.every_s or 0) * 1e9)
        self._add(_Entry(time_ns, True, fault.name, value, for_ns, every_ns, fault.sensor))
        return time_ns + for_ns

    def clear(self, name: str, now_ns: int) -> None:
        """Ends a fault now, and cancels whatever of it was still to come."""
        self._agenda = [entry for entry in self._agenda if entry.name != name]
        if name in self.active:
            self._overlaps[name] = 1
            self.sensors.mend(name)
            self._end(name, now_ns)

    def run(self, now_ns: int) -> None:
        if self._random and now_ns >= self._random_ns:
            name = self._random.names[self.chance.below(len(self._random.names))]
            end_ns = self.schedule(
                Fault(name=name, for_s=self.chance.uniform(0.2, self._random.longest_s)), now_ns
            )
            self._random_ns = end_ns + round(self.chance.exponential(self._random.mean_gap_s) * SECOND_NS)
        while self._agenda and self._agenda[0].time_ns <= now_ns:
            entry = self._agenda.pop(0)
            if entry.begins:
                self._begin(entry)
            else:
                self.sensors.mend(entry.name, entry.sensor)
                self._end(entry.name, now_ns)
        self.due_ns = min(self._agenda[0].time_ns if self._agenda else NEVER, self._random_ns)

    def _add(self, entry: _Entry) -> None:
        insort(self._agenda, entry, key=lambda entry: entry[:2])
        self.due_ns = min(self.due_ns, entry.time_ns)

    def _begin(self, entry: _Entry) -> None:
        name = entry.name
        if entry.for_ns != NEVER:
            self._add(_Entry(entry.time_ns + entry.for_ns, False, name, sensor=entry.sensor))
        if entry.every_ns:
            self._add(entry._replace(time_ns=entry.time_ns + entry.every_ns))
        record = self._firmware.body.record
        if name == "low_battery":
            if name not in self.active:
                self._charge_before_mah = record.charge_mah
            record.charge_mah = entry.value * record.capacity_mah
        elif name in SENSOR_FAULTS:
            self.sensors.fail(name, entry.sensor, round(entry.value))
        self.count += 1
        self._overlaps[name] = self._overlaps.get(name, 0) + 1
        self.active[name] = entry.value
        self._strike(name, entry.value)
        self._apply_lasting()

    def _end(self, name: str, now_ns: int) -> None:
        self._overlaps[name] -= 1
        if self._overlaps[name] == 0:
            del self.active[name]
            self.last_end_ns = now_ns
            record = self._firmware.body.record
            if name == "low_battery":
                record.charge_mah = self._charge_before_mah
            elif name in ("imu_reset", "imu_unplugged") and record.imu_model == BNO08X:
                record.imu_index, record.yaw_rad = 0, 0.0
                self._firmware.body.imu_bytes[: len(wire.IMU_BOOT)] = wire.IMU_BOOT
                record.imu_length = len(wire.IMU_BOOT)
            self._apply_lasting()

    def _strike(self, name: FaultName, value: float) -> None:
        firmware = self._firmware
        if name in firmware.UNKNOWN_FAULTS:
            return
        match name:
            case "asleep":
                firmware.fall_asleep()
            case "reboot":
                firmware.reboot()
            case "passive" if firmware.mode >= SAFE:
                firmware.enter(PASSIVE)
            case "cleaning" if firmware.listening:
                firmware.clean("clean")
            case "slow_baud":
                firmware.line.set_baud(SLOW_BAUD, firmware.now_ns)
            case "unplugged":
                firmware.set_brc(False)
            case "drop_byte" | "flip_byte" if name not in self._cable.damage:
                self._cable.damage.append(name)
            case "flash_text" if firmware.listening:
                firmware.say(wire.FLASH_CHECK)
            case "flash_text_inside":
                firmware.text_inside_frame = wire.FLASH_CHECK
            case "text_before_reply":
                firmware.text_before_reply = wire.FLASH_CHECK
            case "encoders":
                firmware.body.record.counts[:] = [value, value]
            case "left_streaming":
                speed = int(value).to_bytes(2, signed=True)
                interpret(firmware, bytes([128, 131, 148, 2, 3, 5, 145]) + 2 * speed)
            case "half_command":
                interpret(firmware, bytes([128] * (not firmware.mode) + [145, 0]))

    def _apply_lasting(self) -> None:
        """Those that the firmware and the cable do not look up for themselves."""
        active, firmware = self.active, self._firmware
        record = firmware.body.record
        record.lifted = "lifted" in active
        record.jammed = "overcurrent" in active
        record.blinded = "false_cliff" in active
        record.pushed_mm_s = active.get("pushed", 0.0)
        record.wheel_scale = active.get("wheel_size", 1.0)
        record.swaps_encoders = "swapped_encoders" in active
        record.header_in_checksum = (
            firmware.profile.checksum_includes_header and "checksum_without_header" not in active
        )
        old = "old_odometry" in active
        record.odometry_distance_scale, record.odometry_angle_scale = (
            (-1 / 8, 91 / 360) if old else (1.0, 1.0)
        )
        firmware.show_mode()
