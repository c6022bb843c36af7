"""Cuts the bytes that reach the base into commands, and carries them out."""

import struct
from collections.abc import Callable

from robotd.protocol import BAUD_RATES
from robotd.sim.create.firmware import FULL, OFF, PASSIVE, SAFE, SECOND_NS, CleaningKind, Firmware, Mode
from robotd.sim.mechanics import slots as slot
from robotd.sim.mechanics.slots import PacketLayout

TOP_SPEED_MM_S = 500
STRAIGHT_RADII = (-32768, 32767, 0)
LEAST_MOVING_PWM = 21
BUTTON_BITS = ("clean", "spot", "dock", "minute", "hour", "day", "schedule", "clock")
_two_words = struct.Struct(">hh").unpack


def interpret(firmware: Firmware, data: bytes) -> None:
    """There is no framing and no timeout: whatever follows half a command completes it."""
    data, firmware.unread = firmware.unread + data, b""
    names, opcodes = firmware.profile.opcode_names, firmware.profile.opcodes
    at = 0
    while at < len(data) and firmware.listening:
        name = names.get(data[at])
        if name is None or (firmware.mode is OFF and name not in ("start", "reset")):
            at += 1
            continue
        opcode = opcodes[name]
        end = at + 1 + opcode.data
        if opcode.per_item and end <= len(data):
            end += opcode.per_item * data[end - 1]
        if end > len(data):
            firmware.unread = data[at:]
            return
        if name in _COMMANDS:
            least_mode, data_bytes, carry_out = _COMMANDS[name]
            if firmware.mode >= least_mode and opcode.data == data_bytes:
                carry_out(firmware, data[at + 1 : end])
        at = end


def _limited(speed: float) -> float:
    return -TOP_SPEED_MM_S if speed < -TOP_SPEED_MM_S else TOP_SPEED_MM_S if speed > TOP_SPEED_MM_S else speed


def _rounded(speed_mm_s: int, step_mm_s: float) -> int:
    return round(round(_limited(speed_mm_s) / step_mm_s) * step_mm_s)


def _drive_direct(firmware: Firmware, data: bytes) -> None:
    right, left = _two_words(data)
    slots = firmware.body.slots
    echo = right, left
    if step_mm_s := firmware.faults.get("rounded_echo"):
        echo = _rounded(right, step_mm_s), _rounded(left, step_mm_s)
    slots[slot.REQUESTED_RIGHT], slots[slot.REQUESTED_LEFT] = echo
    firmware.drive(_limited(left), _limited(right))


def _drive(firmware: Firmware, data: bytes) -> None:
    speed, radius = _two_words(data)
    slots = firmware.body.slots
    slots[slot.REQUESTED_SPEED], slots[slot.REQUESTED_RADIUS] = speed, radius
    speed = _limited(speed)
    if radius in (-1, 1):
        firmware.drive(-speed * radius, speed * radius)
    else:
        spread = 0 if radius in STRAIGHT_RADII else speed * firmware.profile.wheel_base_mm / 2 / radius
        firmware.drive(_limited(speed - spread), _limited(speed + spread))


def _drive_pwm(firmware: Firmware, data: bytes) -> None:
    right, left = (
        _limited(pwm * TOP_SPEED_MM_S / 255) * (abs(pwm) >= LEAST_MOVING_PWM) for pwm in _two_words(data)
    )
    firmware.drive(left, right)


def _set_baud(firmware: Firmware, data: bytes) -> None:
    if data[0] < len(BAUD_RATES):
        firmware.line.set_baud(BAUD_RATES[data[0]], firmware.now_ns)


def _power(firmware: Firmware, _data: bytes) -> None:
    firmware.enter(PASSIVE)
    firmware.halt()
    if firmware.profile.sleeps:
        firmware.fall_asleep()


def _demo(firmware: Firmware, data: bytes) -> None:
    firmware.clean("clean")
    if data[0] == 255:
        firmware.halt()


def _store_song(firmware: Firmware, data: bytes) -> None:
    if data[0] < 16:
        firmware.songs_ns[data[0]] = sum(data[3::2]) * SECOND_NS // 64


def _push_buttons(firmware: Firmware, data: bytes) -> None:
    for bit, button in enumerate(BUTTON_BITS):
        if data[0] >> bit & 1:
            firmware.press(button, SECOND_NS // 6)


Command = Callable[[Firmware, bytes], None]


def _entering(mode: Mode) -> Command:
    return lambda firmware, _data: firmware.enter(mode)


def _running(kind: CleaningKind) -> Command:
    return lambda firmware, _data: firmware.clean(kind)


# The lowest mode that accepts each command, and its data bytes. Any other is read in full and has no effect.
_COMMANDS: dict[str, tuple[Mode, int, Command]] = {
    "start": (OFF, 0, _entering(PASSIVE)),
    "reset": (OFF, 0, lambda firmware, _data: firmware.reboot()),
    "stop": (PASSIVE, 0, _entering(OFF)),
    "safe": (PASSIVE, 0, _entering(SAFE)),
    "control": (PASSIVE, 0, _entering(SAFE)),
    "full": (PASSIVE, 0, _entering(FULL)),
    "power": (PASSIVE, 0, _power),
    "baud": (PASSIVE, 1, _set_baud),
    "clean": (PASSIVE, 0, _running("clean")),
    "max": (PASSIVE, 0, _running("clean")),
    "spot": (PASSIVE, 0, _running("spot")),
    "seek_dock": (PASSIVE, 0, _running("dock")),
    "demo": (PASSIVE, 1, _demo),
    "buttons": (PASSIVE, 1, _push_buttons),
    "song": (PASSIVE, 2, _store_song),
    "play": (SAFE, 1, lambda firmware, data: firmware.play(data[0])),
    "drive": (SAFE, 4, _drive),
    "drive_direct": (SAFE, 4, _drive_direct),
    "drive_pwm": (SAFE, 4, _drive_pwm),
    "sensors": (PASSIVE, 1, Firmware.reply),
    "query_list": (PASSIVE, 1, lambda firmware, data: firmware.reply(data[1:])),
    "stream": (
        PASSIVE,
        1,
        lambda firmware, data: firmware.set_stream(PacketLayout(firmware.profile, data[1:], framed=True)),
    ),
    "pause_stream": (PASSIVE, 1, lambda firmware, data: firmware.run_stream(data[0] != 0)),
}
