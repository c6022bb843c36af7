"""A bare Open Interface client for the emulator. It uses the manuals' numbers, not robotd's tables."""

import struct

from robotd.config.emulator import SimConfig, WorldConfig
from robotd.config.schema import ImuConfig
from robotd.protocol.profile import load_profile
from robotd.sim.emulator import Emulator

START, SAFE, FULL, STOP, RESET = 128, 131, 132, 173, 7
WALL_AHEAD = {"walls": [{"points": [[500, -5000], [500, 5000]]}]}


class Bench:
    def __init__(self, world=None, *, model="create2", imu=None, seed=0, faults=(), mode=SAFE, **settings):
        self.emulator = Emulator(
            load_profile(model),
            None if imu is None else ImuConfig(**imu),
            WorldConfig.model_validate(world or {}),
            seed=seed,
            faults=faults,
            settings=SimConfig.model_validate(settings),
        )
        self.truth = self.emulator.truth
        self.inject = self.emulator.inject
        self.imu = b""
        if mode:
            self.send(START, mode)

    def send(self, *values):
        self.emulator.receive(bytes(values))

    def drive(self, left, right, seconds=0):
        self.emulator.receive(struct.pack(">Bhh", 145, right, left))
        return self.run(seconds)

    def run(self, seconds):
        """Returns the base's bytes, and keeps the IMU's in `imu`."""
        base, self.imu = self.emulator.advance(self.truth.time_ns + round(seconds * 1e9))
        return base

    def poll(self, packet, form="B"):
        self.send(142, packet)
        values = struct.unpack(f">{form}", self.run(0.015)[-struct.calcsize(f">{form}") :])
        return values[0] if len(values) == 1 else values

    def stream(self, *packets):
        self.send(148, len(packets), *packets)


def frames(data, length):
    """The frames of this whole length whose bytes sum to zero."""
    windows = (data[at : at + length] for at in range(len(data) - length + 1))
    return [frame for frame in windows if frame[:2] == bytes([19, length - 3]) and sum(frame) % 256 == 0]
