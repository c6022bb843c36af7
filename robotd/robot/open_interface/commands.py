"""The bytes that robotd sends to a base."""

import struct
from collections.abc import Container, Sequence

from robotd.protocol import BAUD_RATES

START = bytes([128])
SAFE = bytes([131])
PAUSE_STREAM = bytes([150, 0])
ASK_MODE = bytes([142, 35])

# What three short pulses on BRC, or a button held at power-on, switch a base to.
FALLBACK_BAUD = 19200

_DRIVE_DIRECT = struct.Struct(">Bhh")


def drive_direct(left_mm_s: int, right_mm_s: int) -> bytes:
    return _DRIVE_DIRECT.pack(145, right_mm_s, left_mm_s)


def stream(packet_ids: Sequence[int]) -> bytes:
    return bytes([148, len(packet_ids), *packet_ids])


def set_baud(baud: int) -> bytes:
    return bytes([129, BAUD_RATES.index(baud)])


def harmless_speed(speed_mm_s: int, hazards: Container[int]) -> int:
    """The nearest speed, no faster, whose low byte does no harm if the base takes it for an opcode.

    Commands have no framing, so one lost byte does that: -120 mm/s ends in 136, which starts a cleaning run.
    """
    while speed_mm_s & 0xFF in hazards:
        speed_mm_s += 1 if speed_mm_s < 0 else -1
    return speed_mm_s


def harmless_speeds(left_mm_s: int, right_mm_s: int, hazards: frozenset[int]) -> tuple[int, int]:
    """A turn in place stays in place."""
    if left_mm_s != -right_mm_s:
        return harmless_speed(left_mm_s, hazards), harmless_speed(right_mm_s, hazards)
    speed = harmless_speed(left_mm_s, hazards | {-code & 0xFF for code in hazards})
    return speed, -speed


STOP_WHEELS = drive_direct(0, 0)

# A base at another baud rate reads other bytes than were sent, and some of those start a cleaning run. What
# follows was chosen, padding included, so that none is harmful. Each must go out whole, in one write.

# Padding completes a half-sent command. It opens with 16, which is no opcode and no baud code: a zero would
# complete a half-sent Baud as 300 baud, and the base would never hear the rest.
SHORT_PADDING = bytes([16, 0, 0, 0])
# It leaves the line high. A slow base would read a run of zeros as one byte among the opcodes.
_LONG_PADDING = bytes([255]) * 255
# Without the padding around it, a slower base reads Power or Baud. The zeros also stand in for a lost one.
_HALT = bytes([16]) + STOP_WHEELS + bytes(2)
# Start opens a closed interface, and Safe ends a cleaning run. A long command may swallow any leading part
# of this, and what remains is still whole commands.
_TAKE_OVER = _HALT + START + SAFE + _HALT

# Stops the wheels from any state: its first 20 bytes do, unless a long command was half sent. It ends in
# Passive, where the base can sleep and charge, and ignores whatever speeds a sick loop may still write.
EMERGENCY_STOP = SHORT_PADDING + _TAKE_OVER + _LONG_PADDING + _TAKE_OVER + START
# Also ends the stream.
STOP_AND_PAUSE = EMERGENCY_STOP + PAUSE_STREAM
# Follows that after a while. A base may miss what comes just after a change of mode, and so be left in Safe.
SETTLE_IN_PASSIVE = _HALT + PAUSE_STREAM + START
SETTLE_AFTER_NS = 100_000_000

# For a rate that is only being tried. Neither gets past a half-sent song, script or packet list.
_BRIEF_STOP = SHORT_PADDING + START + SAFE + _HALT
BRIEF_STOP_AND_PAUSE = _BRIEF_STOP + START + PAUSE_STREAM
# For 300 and 600 baud, where an answer would wait for seconds behind the last frame. With one more zero,
# a base at 300 reads Wait Distance.
BRIEF_STOP_AND_FALL_BACK = _BRIEF_STOP[:-1] + set_baud(FALLBACK_BAUD)

SAFE_AT_ANY_RATE = (
    EMERGENCY_STOP, STOP_AND_PAUSE, SETTLE_IN_PASSIVE, BRIEF_STOP_AND_PAUSE, PAUSE_STREAM, ASK_MODE,
)  # fmt: skip
