"""Where the emulator keeps each value that a packet can carry, and how packets are laid out from them.

A profile's packets are matched by name, so a base may number and group them as it likes. A packet or a bit
whose name is not here reads zero.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from robotd.protocol.profile import BaseProfile, Packet

_NAMES = """
    all_ones bumps_and_drops wall_seen cliff_left cliff_front_left cliff_front_right cliff_right virtual_wall
    overcurrents dirt ir_character ir_character_left ir_character_right buttons distance angle charging_state
    voltage current temperature battery_charge battery_capacity wall cliff_left_signal cliff_front_left_signal
    cliff_front_right_signal cliff_right_signal charging_sources oi_mode song_number song_playing
    stream_packets requested_speed requested_radius requested_right requested_left encoder_left encoder_right
    light_bumper ir_left ir_front_left ir_center_left ir_center_right ir_front_right ir_right
    motor_current_left motor_current_right main_brush_current side_brush_current stasis
    raw_accel_x raw_accel_y raw_accel_z
"""
SLOT = {name: slot for slot, name in enumerate(_NAMES.split())}

# Where a row of like values follows, only the first is named.
ALL_ONES = SLOT["all_ones"]
BUMPS_AND_DROPS = SLOT["bumps_and_drops"]
WALL_SEEN = SLOT["wall_seen"]
CLIFFS = SLOT["cliff_left"]
VIRTUAL_WALL = SLOT["virtual_wall"]
OVERCURRENTS = SLOT["overcurrents"]
DIRT = SLOT["dirt"]
IR_CHARACTERS = SLOT["ir_character"]
BUTTONS = SLOT["buttons"]
DISTANCE = SLOT["distance"]
ANGLE = SLOT["angle"]
CHARGING_STATE = SLOT["charging_state"]
VOLTAGE = SLOT["voltage"]
CURRENT = SLOT["current"]
TEMPERATURE = SLOT["temperature"]
CHARGE = SLOT["battery_charge"]
CAPACITY = SLOT["battery_capacity"]
WALL = SLOT["wall"]
CLIFF_SIGNALS = SLOT["cliff_left_signal"]
CHARGING_SOURCES = SLOT["charging_sources"]
OI_MODE = SLOT["oi_mode"]
SONG_NUMBER = SLOT["song_number"]
SONG_PLAYING = SLOT["song_playing"]
STREAM_PACKETS = SLOT["stream_packets"]
REQUESTED_SPEED = SLOT["requested_speed"]
REQUESTED_RADIUS = SLOT["requested_radius"]
REQUESTED_RIGHT = SLOT["requested_right"]
REQUESTED_LEFT = SLOT["requested_left"]
ENCODERS = SLOT["encoder_left"]
LIGHT_BUMPER = SLOT["light_bumper"]
IR = SLOT["ir_left"]
MOTOR_CURRENTS = SLOT["motor_current_left"]
BRUSH_CURRENTS = SLOT["main_brush_current"]
STASIS = SLOT["stasis"]
RAW_ACCEL = SLOT["raw_accel_x"]

_FLAGS = {
    BUMPS_AND_DROPS: "bump_right bump_left wheel_drop_right wheel_drop_left wheel_drop_caster",
    OVERCURRENTS: "overcurrent_left overcurrent_right",
    BUTTONS: """button_clean button_spot button_dock button_minute button_hour button_day button_schedule
        button_clock button_play button_advance""",
    CHARGING_SOURCES: "plugged_in docked",
    LIGHT_BUMPER: """light_left light_front_left light_center_left light_center_right light_front_right
        light_right""",
    STASIS: "caster_moving",
}
FLAG = {name: (slot, bit) for slot, names in _FLAGS.items() for bit, name in enumerate(names.split())}
FLAG |= {name: (SLOT[name], 0) for name in SLOT if name.startswith("cliff") and "signal" not in name}

STREAM_HEADER = 19
Move = tuple[int, int, int, int, int]


class PacketLayout:
    """Bytes as a table of moves: byte `at` gets ((slots[slot] >> down) & mask) << up."""

    def __init__(self, profile: BaseProfile, ids: Iterable[int], *, framed: bool) -> None:
        moves: list[Move] = []
        self.length = 2 if framed else 0
        self.ids = [packet_id for packet_id in ids if packet_id in profile.contents]
        for packet_id in self.ids:
            if framed:
                moves.append((self.length, ALL_ONES, 0, packet_id, 0))
                self.length += 1
            for name in profile.contents[packet_id]:
                moves += _packet_moves(name, profile.packets[name], self.length)
                self.length += profile.packets[name].size
        if framed:
            moves += [(0, ALL_ONES, 0, STREAM_HEADER, 0), (1, ALL_ONES, 0, (self.length - 2) & 0xFF, 0)]
            self.length += 1
        self.moves: NDArray[np.int64] = np.array(moves, np.int64).reshape(-1, 5)
        self.cleared = [slot for slot in (DISTANCE, ANGLE) if slot in self.moves[:, 1]]

    def __deepcopy__(self, _memo: Any) -> "PacketLayout":
        return self


def _packet_moves(name: str, packet: Packet, at: int) -> list[Move]:
    last = at + packet.size - 1
    if packet.bits:
        known = ((FLAG[flag], bit) for flag, bit in packet.bits.items() if flag in FLAG)
        return [(last - bit // 8, *source, 1, bit % 8) for source, bit in known if bit < 8 * packet.size]
    if name in SLOT:
        return [(last - byte, SLOT[name], 8 * byte, 0xFF, 0) for byte in range(packet.size)]
    return [(last, *FLAG[name], 1, 0)] if name in FLAG else []


def lay_out(slots: Any, moves: Any, length: int, out: Any) -> None:
    """Fills `out`, leaving a checksum's byte zero. Compiled for the stream, run as it is for a poll."""
    for at in range(length):
        out[at] = 0
    for move in range(len(moves)):
        at = moves[move, 0]
        if at < length:
            out[at] |= (slots[moves[move, 1]] >> moves[move, 2] & moves[move, 3]) << moves[move, 4]
