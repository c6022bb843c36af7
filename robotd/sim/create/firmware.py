"""The base's firmware: modes, power, cleaning runs, the sensor stream and its own safety rules."""

import math
from enum import IntEnum
from typing import ClassVar, Literal

from robotd.config.emulator import Pose
from robotd.protocol.profile import BaseProfile
from robotd.sim.create import wire
from robotd.sim.create.wire import Transmitter, flip_a_bit
from robotd.sim.mechanics import slots as slot
from robotd.sim.mechanics.body import LEFT, MAX_FRAME_BYTES, RIGHT, Body
from robotd.sim.mechanics.chance import Chance
from robotd.sim.mechanics.slots import PacketLayout

CleaningKind = Literal["clean", "spot", "dock"]
CRUISE_MM_S = 280.0
BACK_OFF_NS = 250_000_000
SPOT_NS = 60 * 10**9


class CleaningRun:
    def __init__(self, kind: CleaningKind, now_ns: int) -> None:
        self.kind = kind
        self._began_ns = now_ns
        self._back_until_ns = self._turn_until_ns = 0

    def wheels(
        self, body: Body, dock: Pose | None, chance: Chance, now_ns: int
    ) -> tuple[float, float] | None:
        """The wheel speeds for this frame, or None once the run is over."""
        record, age_ns = body.record, now_ns - self._began_ns
        if any(record.dropped) or body.slots[slot.OVERCURRENTS]:
            return None
        if (self.kind == "dock" and record.on_dock) or (self.kind == "spot" and age_ns > SPOT_NS):
            return None
        if now_ns < self._back_until_ns:
            return -100.0, -100.0
        if now_ns < self._turn_until_ns:
            return -150.0, 150.0
        if record.bumper or record.cliffs or body.slots[slot.VIRTUAL_WALL]:
            self._back_until_ns = now_ns + BACK_OFF_NS
            self._turn_until_ns = self._back_until_ns + round(chance.uniform(1.2, 2.6) * 1e9)
            return 0.0, 0.0
        if self.kind == "spot":
            return CRUISE_MM_S * 0.7 * age_ns / SPOT_NS, CRUISE_MM_S
        if self.kind == "dock" and dock and body.slots[slot.IR_CHARACTERS] != record.no_ir_character:
            return _home_in(record.x_mm, record.y_mm, record.heading_rad, dock)
        return CRUISE_MM_S, CRUISE_MM_S


def _home_in(x_mm: float, y_mm: float, heading_rad: float, dock: Pose) -> tuple[float, float]:
    """Steers onto the line that leads into the dock."""
    facing = math.radians(dock.heading_deg)
    aside_mm = (y_mm - dock.at[1]) * math.cos(facing) - (x_mm - dock.at[0]) * math.sin(facing)
    error = math.remainder(facing - math.atan2(aside_mm, 100) - heading_rad, math.tau)
    turn = max(-120.0, min(120.0, 300 * error))
    ahead = 120 * max(0.0, 1 - 2 * abs(error))
    return ahead - turn, ahead + turn


SECOND_NS = 10**9
NEVER = 2**62
BOOT_NS = 3 * SECOND_NS
SLEEP_AFTER_NS = 300 * SECOND_NS
DOCK_SLEEP_AFTER_NS = 60 * SECOND_NS
DOCK_WAKE_NS = 300_000_000
DOCK_SILENCE_NS = 180 * SECOND_NS
SHORT_PULSE_NS = range(50_000_000, 500_000_001)
PULSE_TRAIN_GAP_NS = 2 * SECOND_NS
SLOW_BAUD = 19200
RELIABLE_FRAME_BYTES = 70
SLOWEST_ASKED_MM_S, SLOWEST_MM_S = 11, 39.0
_CLEANING_KINDS: dict[str, CleaningKind] = {"clean": "clean", "play": "clean", "spot": "spot", "dock": "dock"}


class Mode(IntEnum):
    OFF = 0
    PASSIVE = 1
    SAFE = 2
    FULL = 3


# Reading an enum's member costs more than the comparison that it is read for.
OFF, PASSIVE, SAFE, FULL = Mode


def stepped(speed_mm_s: float, step_mm_s: float) -> float:
    """The speed that a wheel really runs at, on a base whose controller has steps."""
    if not step_mm_s:
        return speed_mm_s
    if abs(speed_mm_s) < SLOWEST_ASKED_MM_S:
        return 0.0
    steps = (abs(speed_mm_s) - SLOWEST_ASKED_MM_S) // step_mm_s + 1
    return math.copysign(min(max(steps * step_mm_s, SLOWEST_MM_S), 500.0), speed_mm_s)


class Firmware:
    UNKNOWN_FAULTS: ClassVar[frozenset[str]] = frozenset()

    def __init__(self, profile: BaseProfile, body: Body, faults: dict[str, float], chance: Chance) -> None:
        self.profile = profile
        self.body = body
        self.faults = faults
        self.chance = chance
        self.line = Transmitter(profile.baud)
        self.dock: Pose | None = None
        self.now_ns = 0
        self.mode = OFF
        self.asleep = False
        self.booted_ns = 0
        self.commanded = (0.0, 0.0)
        self.cleaning: CleaningRun | None = None
        self.unread = b""  # the start of a command whose data has not all come
        self.stream = PacketLayout(profile, (), framed=True)
        self.text_inside_frame = self.text_before_reply = b""
        self.songs_ns: dict[int, int] = {}
        self._wheels_are_set = True
        self._drive_expires_ns = self._song_ends_ns = self._buttons_end_ns = self._timers_due_ns = NEVER
        self._sleep_ns = SLEEP_AFTER_NS if profile.sleeps else NEVER
        self._slept_ns = self._charger_ns = self._silent_until_ns = 0
        self._sources = self._short_pulses = self._brc_edge_ns = 0
        self._brc_low = False
        # Only a Create 1 has a switch on its caster.
        self._drop_bits = 0b11100 if body.record.first_generation else 0b01100

    @property
    def listening(self) -> bool:
        return not self.asleep and self.now_ns >= self.booted_ns

    def say(self, data: bytes) -> None:
        if self.now_ns >= self._silent_until_ns:
            self.line.send(data, self.now_ns)

    # Modes and wheels.

    def enter(self, mode: Mode) -> None:
        if mode is SAFE and (self._sources or self.body.slots[slot.BUMPS_AND_DROPS] & self._drop_bits):
            if self.mode is not FULL:
                return
            mode = PASSIVE
        if self.mode is FULL and mode is PASSIVE and self._sources and "dock_silence" in self.faults:
            self._silent_until_ns = self.now_ns + DOCK_SILENCE_NS
        # Start does not end a cleaning run: that is already in Passive.
        if (self.mode >= SAFE) != (mode >= SAFE) or mode is OFF:
            self.halt()
        if mode is OFF:
            self.set_stream(PacketLayout(self.profile, (), framed=True))
        self.mode = mode
        self.show_mode()
        self._stay_awake()
        self._update_charging()

    def show_mode(self) -> None:
        self.body.slots[slot.OI_MODE] = self.mode + ("mode_offset" in self.faults)

    def drive(self, left_mm_s: float, right_mm_s: float) -> None:
        """The motors take it up with the next frame."""
        if self.commanded != (left_mm_s, right_mm_s):
            self.commanded, self._wheels_are_set = (left_mm_s, right_mm_s), False
        if timeout_ms := self.profile.command_timeout_ms:
            self._drive_expires_ns = self.now_ns + round(timeout_ms * 1e6)

    def halt(self) -> None:
        self.cleaning = None
        self.drive(0.0, 0.0)
        self._drive_expires_ns = NEVER
        self.body.slots[slot.REQUESTED_SPEED : slot.REQUESTED_LEFT + 1] = [0, 0, 0, 0]
        self.body.slots[slot.BRUSH_CURRENTS : slot.BRUSH_CURRENTS + 2] = [0, 0]

    def clean(self, kind: CleaningKind) -> None:
        self.enter(PASSIVE if self.mode else OFF)
        self.cleaning = CleaningRun(kind, self.now_ns)
        self.body.slots[slot.BRUSH_CURRENTS : slot.BRUSH_CURRENTS + 2] = [240, 60]

    def play(self, song: int) -> None:
        if song in self.songs_ns and self._song_ends_ns == NEVER:
            self.body.slots[slot.SONG_NUMBER], self.body.slots[slot.SONG_PLAYING] = song, 1
            self._song_ends_ns = self.now_ns + self.songs_ns[song]
            self._timers_due_ns = 0

    def press(self, button: str, for_ns: int) -> None:
        if self.asleep:
            self.wake()
            return
        self.body.slots[slot.BUTTONS] |= 1 << slot.FLAG[f"button_{button}"][1]
        self._buttons_end_ns, self._timers_due_ns = self.now_ns + for_ns, 0
        self._stay_awake()
        if self.cleaning:
            self.halt()
        elif self.mode < SAFE and button in _CLEANING_KINDS and self.listening:
            self.clean(_CLEANING_KINDS[button])

    # Sensor packets.

    def set_stream(self, layout: PacketLayout) -> None:
        self.stream = layout
        self.body.slots[slot.STREAM_PACKETS] = len(layout.ids)
        self.run_stream(True)

    def run_stream(self, running: bool) -> None:
        length = min(self.stream.length, MAX_FRAME_BYTES)
        self.body.record.frame_length = length if running and self.stream.ids else 0

    def reply(self, ids: bytes) -> None:
        layout = PacketLayout(self.profile, ids, framed=False)
        data = bytearray(layout.length)
        slot.lay_out(self.body.slots, layout.moves, layout.length, data)
        self._clear_odometry(layout)
        self.say(self.text_before_reply + data)
        self.text_before_reply = b""

    def _clear_odometry(self, layout: PacketLayout) -> None:
        """A Create 1 throws away the fraction that did not fit the packet."""
        record, slots = self.body.record, self.body.slots
        kept = not record.first_generation
        if slot.DISTANCE in layout.cleared:
            left_mm = record.distance_mm - slots[slot.DISTANCE] / record.odometry_distance_scale
            record.distance_mm = left_mm if kept and abs(slots[slot.DISTANCE]) < 32767 else 0.0
            slots[slot.DISTANCE] = 0
        if slot.ANGLE in layout.cleared:
            left_deg = record.angle_deg - slots[slot.ANGLE] / record.odometry_angle_scale
            record.angle_deg = left_deg if kept and abs(slots[slot.ANGLE]) < 32767 else 0.0
            slots[slot.ANGLE] = 0

    # Power.

    def _power_down(self) -> None:
        self.enter(OFF)
        self.unread = b""
        record = self.body.record
        record.counts[:] = [1 + self.chance.below(4), 1 + self.chance.below(4)]
        record.distance_mm = record.angle_deg = 0.0

    def reboot(self) -> None:
        self._power_down()
        self.asleep = False
        self.songs_ns = {}
        self.booted_ns = self.now_ns + BOOT_NS
        self.line.set_baud(self.profile.baud, self.now_ns)
        self.say(wire.boot(self.body.record.first_generation))

    def fall_asleep(self) -> None:
        if not self.asleep:
            self._power_down()
            self.say(wire.FALLING_ASLEEP)
            self.asleep, self._slept_ns, self._sleep_ns = True, self.now_ns, NEVER

    def wake(self) -> None:
        self.asleep = False
        self.say(wire.waking((self.now_ns - self._slept_ns) // SECOND_NS))
        self._stay_awake()

    def _stay_awake(self) -> None:
        self._sleep_ns = NEVER
        if self.profile.sleeps and self.mode < SAFE and not self.asleep:
            self._sleep_ns = self.now_ns + SLEEP_AFTER_NS
            if self._dozes_on_dock():
                self._sleep_ns = max(self._charger_ns + DOCK_SLEEP_AFTER_NS, self.now_ns + DOCK_WAKE_NS)

    def _dozes_on_dock(self) -> bool:
        return "dock_sleep" in self.faults and self._sources & 2 != 0

    def set_brc(self, low: bool) -> None:
        if low == self._brc_low:
            return
        lasted_ns = self.now_ns - self._brc_edge_ns
        self._brc_low, self._brc_edge_ns = low, self.now_ns
        if low:
            if lasted_ns > PULSE_TRAIN_GAP_NS:
                self._short_pulses = 0
            if self.asleep:
                self.wake()
            elif "keep_awake_ignored" not in self.faults and not self._dozes_on_dock():
                self._stay_awake()
        else:
            self._short_pulses = self._short_pulses + 1 if lasted_ns in SHORT_PULSE_NS else 0
            if self._short_pulses == 3:
                self.line.set_baud(SLOW_BAUD, self.now_ns)

    def _update_charging(self) -> None:
        record = self.body.record
        record.charging = self._sources != 0 and self.mode < SAFE
        full = record.charge_mah >= record.capacity_mah
        state = (3 if full else 2) if record.charging else 4 if self._sources else 0
        self.body.slots[slot.CHARGING_STATE] = state
        if record.charging:
            self._timers_due_ns = min(self._timers_due_ns, self.now_ns + SECOND_NS)

    def _connect_charger(self, sources: int) -> None:
        self._sources = self.body.slots[slot.CHARGING_SOURCES] = sources
        self._charger_ns = self.now_ns
        if sources and self.mode is SAFE:
            self.enter(PASSIVE)
        self._stay_awake()
        self._update_charging()

    # The frame clock.

    def cycle(self) -> None:
        """Runs once a frame, just after the sensors were sampled."""
        body, now_ns, faults = self.body, self.now_ns, self.faults
        record = body.record
        if length := record.frame_length:
            frame = body.frame[:length].tobytes()
            if faults or self.text_inside_frame:
                frame = self._spoil(frame)
            if self.stream.cleared:
                self._clear_odometry(self.stream)
            if now_ns >= self._silent_until_ns:
                self.line.send_frame(frame, now_ns)
        sources = 2 * record.on_dock
        if faults:
            sources |= ("charger" in faults) | 2 * ("docked" in faults)
        if sources != self._sources:
            self._connect_charger(sources)
        if self.mode is SAFE:
            if body.slots[slot.BUMPS_AND_DROPS] & self._drop_bits or (
                record.cliffs and self._heads_for_cliff()
            ):
                self.enter(PASSIVE)
        elif self.cleaning:
            self._keep_cleaning(self.cleaning)
        elif now_ns >= self._sleep_ns:
            self.fall_asleep()
        if now_ns >= self._drive_expires_ns:
            self.halt()
        if now_ns >= self._timers_due_ns:
            self._run_timers()
        if record.charge_mah <= 0 and not self._sources:
            self.fall_asleep()
        if not self._wheels_are_set:
            self._wheels_are_set = True
            step_mm_s, targets = self.profile.speed_step_mm_s, record.target_mm_s
            targets[LEFT] = stepped(self.commanded[LEFT], step_mm_s)
            targets[RIGHT] = stepped(self.commanded[RIGHT], step_mm_s)

    def _heads_for_cliff(self) -> bool:
        """Going forward, or reversing on a radius under the robot's own."""
        left, right = self.commanded
        tight = (
            abs(left + right) * self.profile.wheel_base_mm / 2
            < abs(right - left) * self.profile.body_radius_mm
        )
        return left + right > 0 or (left + right < 0 and tight)

    def _keep_cleaning(self, run: CleaningRun) -> None:
        self._stay_awake()
        if wheels := run.wheels(self.body, self.dock, self.chance, self.now_ns):
            self.drive(*wheels)
        else:
            self.halt()

    def _spoil(self, frame: bytes) -> bytes:
        too_long = len(frame) > RELIABLE_FRAME_BYTES and self.mode is SAFE
        if too_long and "long_frames" in self.faults and self.chance.uniform() < 0.1:
            frame = flip_a_bit(frame, self.chance)
        if self.text_inside_frame:
            at = 1 + self.chance.below(len(frame) - 1)
            frame, self.text_inside_frame = frame[:at] + self.text_inside_frame + frame[at:], b""
        if "stray_bytes" in self.faults and self.chance.uniform() < self.profile.frame_ms / 1000:
            frame += bytes([0xB0 + self.chance.below(2)])
        return frame

    def _run_timers(self) -> None:
        slots, now_ns = self.body.slots, self.now_ns
        if now_ns >= self._song_ends_ns:
            slots[slot.SONG_PLAYING], self._song_ends_ns = 0, NEVER
        if now_ns >= self._buttons_end_ns:
            slots[slot.BUTTONS], self._buttons_end_ns = 0, NEVER
        if self._timers_due_ns and self.body.record.charging and self.listening:
            charged_s = (now_ns - self._charger_ns) // SECOND_NS
            self.say(
                wire.charging(charged_s, slots[slot.VOLTAGE], slots[slot.CURRENT], slots[slot.TEMPERATURE])
            )
        self._timers_due_ns = min(self._song_ends_ns, self._buttons_end_ns)
        self._update_charging()
