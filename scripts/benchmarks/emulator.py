"""The emulator's cost per tick and per copy, with a full stream, an IMU and a robot that drives at random."""

import copy
import json
import random
import struct
import time

from robotd.config.loader import parse_config
from robotd.protocol.profile import load_profile
from robotd.sim.emulator import build_emulator

TICK_NS = 10_000_000
TICKS = 360_000
COPIES = 1000
PACKETS = (7, 9, 10, 11, 12, 13, 14, 18, 22, 23, 27, 34, 35, 41, 42, 43, 44, 106, 54, 55)
SPEEDS = ((0, 0), (200, 200), (200, 200), (-100, -100), (120, -120), (-120, 120))


def main() -> None:
    emulator = build_emulator(parse_config("sim: {world: playroom}", "benchmark"), load_profile("create2"), 0)
    emulator.receive(bytes([128, 131, 148, len(PACKETS), *PACKETS]))
    chance = random.Random(0)
    began_ns = time.thread_time_ns()
    for tick in range(TICKS):
        emulator.advance(tick * TICK_NS)
        if tick % 50 == 0:
            emulator.receive(struct.pack(">Bhh", 145, *chance.choice(SPEEDS)))
    tick_ns = (time.thread_time_ns() - began_ns) / TICKS
    began_ns = time.thread_time_ns()
    for _ in range(COPIES):
        copy.deepcopy(emulator)
    copy_ns = (time.thread_time_ns() - began_ns) / COPIES
    figures = {"tick_us": tick_ns / 1e3, "times_real_time": TICK_NS / tick_ns, "copy_us": copy_ns / 1e3}
    print(json.dumps({name: round(value, 1) for name, value in figures.items()}))


if __name__ == "__main__":
    main()
