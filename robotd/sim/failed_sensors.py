"""Sensors that report wrongly. The stream carries their values, with a right checksum."""

from typing import NamedTuple

from robotd.config.emulator import FaultName
from robotd.sim.chance import Chance
from robotd.sim.firmware import Firmware
from robotd.sim.slots import ANGLE, DISTANCE, ENCODERS, FLAG, SLOT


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
