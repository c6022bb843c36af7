"""A robot in a world, on a clock that its caller turns: bytes in, bytes out, and what is really so."""

import copy
import math
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, Self

from robotd.config.emulator import Fault, Furnishing, SimConfig, WorldConfig
from robotd.config.lines import DeviceConfig
from robotd.config.loader import ConfigFile
from robotd.config.schema import ImuConfig
from robotd.errors import InputError, suggest
from robotd.protocol.profile import BaseProfile, LineProfile
from robotd.sim.create.faults import FaultAgenda, parse_fault
from robotd.sim.create.firmware import NEVER, Firmware
from robotd.sim.create.opcodes import interpret
from robotd.sim.create.wire import Cable, flip_a_bit
from robotd.sim.lines import EmulatedBoard, LineFirmware
from robotd.sim.mechanics import kernel
from robotd.sim.mechanics import slots as slot
from robotd.sim.mechanics.body import STEP_NS
from robotd.sim.mechanics.chance import Chance, stream_seed
from robotd.sim.mechanics.sensors import SAMPLE_BYTES
from robotd.sim.mechanics.slots import FLAG
from robotd.sim.mechanics.world import Scene, assemble, furnish, load_world, scenes_of, set_down


class TruePose(NamedTuple):
    x_mm: float
    y_mm: float
    heading_deg: float


class Truth:
    """A live view: each property is read when it is asked for."""

    def __init__(self, firmware: Firmware, faults: FaultAgenda) -> None:
        self._firmware = firmware
        self._faults = faults

    def as_dict(self) -> dict[str, Any]:
        """Every property, ready for JSON."""
        names = (name for name, member in vars(Truth).items() if isinstance(member, property))
        return {name: getattr(self, name) for name in names if not name.startswith("_")}

    @property
    def _record(self) -> Any:
        return self._firmware.body.record

    @property
    def time_ns(self) -> int:
        return self._firmware.now_ns

    @property
    def mode(self) -> str:
        """off, passive, safe or full."""
        return self._firmware.mode.name.lower()

    @property
    def asleep(self) -> bool:
        return self._firmware.asleep

    @property
    def cleaning(self) -> bool:
        return self._firmware.cleaning is not None

    @property
    def streaming(self) -> bool:
        return bool(self._record.frame_length)

    @property
    def mid_command(self) -> bool:
        return bool(self._firmware.unread)

    @property
    def baud(self) -> int:
        return self._firmware.line.baud

    @property
    def commanded(self) -> tuple[float, float]:
        """What the firmware is asking of the left and right wheel, in mm/s."""
        return self._firmware.commanded

    @property
    def wheels(self) -> tuple[float, float]:
        """How fast they really turn, in mm/s."""
        left, right = self._record.wheel_mm_s
        return left, right

    @property
    def pose(self) -> TruePose:
        record = self._record
        return TruePose(record.x_mm, record.y_mm, math.degrees(record.heading_rad))

    @property
    def metres(self) -> float:
        """The length of the path that its middle has taken."""
        return float(self._record.travelled_mm) / 1000

    @property
    def bumped(self) -> bool:
        return bool(self._record.bumper)

    @property
    def bumps(self) -> int:
        return int(self._record.bumps)

    @property
    def cliff(self) -> bool:
        return bool(self._record.cliffs)

    @property
    def virtual_wall(self) -> bool:
        return bool(self._firmware.body.slots[slot.VIRTUAL_WALL])

    @property
    def wheel_drop(self) -> bool:
        return any(self._record.dropped)

    @property
    def fallen(self) -> bool:
        """Its middle, or both wheels, have passed a ledge."""
        return bool(self._record.fallen)

    @property
    def ball(self) -> tuple[float, float] | None:
        record = self._record
        return (record.ball_x_mm, record.ball_y_mm) if record.ball_radius_mm else None

    @property
    def ball_gap_mm(self) -> float | None:
        """From the robot's rim to the ball's."""
        if (ball := self.ball) is None:
            return None
        return math.dist(ball, self.pose[:2]) - float(self._record.radius_mm + self._record.ball_radius_mm)

    @property
    def ball_bearing_deg(self) -> float | None:
        """Positive to the robot's left."""
        if (ball := self.ball) is None:
            return None
        x_mm, y_mm, heading_deg = self.pose
        return math.remainder(math.degrees(math.atan2(ball[1] - y_mm, ball[0] - x_mm)) - heading_deg, 360)

    @property
    def ball_pushes(self) -> int:
        return int(self._record.ball_pushes)

    @property
    def in_stall_spot(self) -> bool:
        return bool(self._record.in_stall_spot)

    @property
    def stalled(self) -> bool:
        return bool(self._record.stalled)

    @property
    def overcurrent(self) -> bool:
        return bool(self._firmware.body.slots[slot.OVERCURRENTS])

    @property
    def rattling(self) -> bool:
        return bool(self._record.ringing_s > 0)

    @property
    def rattles(self) -> int:
        return int(self._record.rattles)

    @property
    def in_noise(self) -> bool:
        return bool(self._record.noise_source >= 0)

    @property
    def charge_mah(self) -> float:
        return float(self._record.charge_mah)

    @property
    def charging(self) -> bool:
        return bool(self._record.charging)

    @property
    def faults(self) -> tuple[str, ...]:
        """The names of those that are active."""
        return tuple(self._faults.active)

    @property
    def fault_count(self) -> int:
        return self._faults.count

    @property
    def last_fault_end_ns(self) -> int:
        return self._faults.last_end_ns


PRESS_NS = 200_000_000
# Bits of the value of `stalled_adapter`, which each new stall resets.
_CURED = {"base": 1, "imu": 2}
_IMU_MUTED_BY = frozenset({"imu_unplugged", "imu_silent", "imu_reset"})


class Emulator:
    """Deterministic for a seed, and cheap to copy with copy.deepcopy. It starts awake, in Off mode."""

    def __init__(
        self,
        profile: BaseProfile,
        imu: ImuConfig | None,
        world: WorldConfig,
        *,
        seed: int,
        faults: Iterable[Fault | str] = (),
        settings: SimConfig = SimConfig(),  # noqa: B008 (it is frozen)
        boards: Mapping[str, DeviceConfig] = {},
    ) -> None:
        self.profile = profile
        self.imu = imu
        self._settings = settings
        self._frame_ns = self._cycle_ns = profile.frame_ns
        self._active: dict[str, float] = {}
        self._last_imu_bytes = b""
        self._body = assemble(profile, imu, settings, seed)
        parts = self._body, self._active, Chance(seed, "firmware")
        self._firmware = (
            LineFirmware(profile, *parts) if isinstance(profile, LineProfile) else Firmware(profile, *parts)
        )
        self.boards = {name: EmulatedBoard(board, self._body) for name, board in boards.items()}
        self._cable = Cable(profile.baud, self._active, Chance(seed, "cable"))
        self._faults = FaultAgenda(
            self._firmware, self._cable, settings.random_faults, Chance(seed, "faults")
        )
        self._printers = [board.printer for board in self.boards.values()]
        if isinstance(self._firmware, LineFirmware):
            self._firmware.spoil = self._faults.sensors.spoil_values
            self._printers.append(self._firmware.printer)
        self.truth = Truth(self._firmware, self._faults)
        self._body.record.random = stream_seed(seed, "sensors")
        self._scenes = scenes_of(world)
        set_down(self._body.record, world.start.at[0], world.start.at[1], world.start.heading_deg)
        self._change_scene(Furnishing())
        self._run_body(0, self._frame_ns)
        for printer in self._printers:
            printer.warm_up()
        for fault in (*settings.faults, *faults):
            self.inject(fault)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        for frozen in (
            self.profile,
            self.imu,
            self._settings,
            self._settings.random_faults,
            self._firmware.dock,
        ):
            if frozen is not None:
                memo.setdefault(id(frozen), frozen)
        clone = memo[id(self)] = object.__new__(type(self))
        clone.__dict__ = copy.deepcopy(self.__dict__, memo)
        return clone

    def reseed(self, seed: int) -> None:
        """Gives a copy a future of its own. The robot keeps its biases and gains."""
        self._body.record.random = stream_seed(seed, "sensors")
        self._firmware.chance = Chance(seed, "firmware")
        self._cable.chance = Chance(seed, "cable")
        self._faults.chance = Chance(seed, "faults")

    # The host's side.

    def advance(self, time_ns: int) -> tuple[bytes, bytes]:
        """Runs to this time, and returns what the base and the IMU sent meanwhile."""
        firmware, body, cable = self._firmware, self._body, self._cable
        record, line = body.record, firmware.line
        base = imu = b""
        while True:
            now_ns = time_ns if time_ns < self._cycle_ns else self._cycle_ns
            if self._faults.due_ns < now_ns:
                now_ns = self._faults.due_ns
            cycles = now_ns == self._cycle_ns
            if cycles or now_ns >= record.time_ns + STEP_NS:
                self._run_body(now_ns, self._frame_ns if cycles else 0)
                if length := record.imu_length:
                    record.imu_length = 0
                    sent = body.imu_bytes[:length].tobytes()
                    if "imu_frozen" in self._active:
                        size = SAMPLE_BYTES[record.imu_model]
                        sent = (self._last_imu_bytes or sent)[-size:] * (length // size)
                    self._last_imu_bytes = sent
                    imu += self._through_imu_cable(sent) if self._active else sent
            firmware.now_ns = now_ns
            sent = line.take(now_ns)
            if self._active or cable.held or line.baud != cable.host_baud:
                sent = cable.to_host(sent, line.baud, now_ns)
            base += sent
            if cycles:
                self._cycle_ns += self._frame_ns
                if self._faults.sensors.failures:
                    self._faults.sensors.spoil_frame(self._faults.chance)
                firmware.cycle()
                if now_ns >= self._change_ns:
                    self._change_scene(self.scene.things)
            if now_ns >= self._faults.due_ns:
                self._faults.run(now_ns)
            if now_ns == time_ns:
                return self._through_adapters(base, imu) if self._active else (base, imu)

    def receive(self, data: bytes) -> None:
        if data:
            firmware = self._firmware
            data = self._cable.to_robot(data, firmware.line.baud)
            if isinstance(firmware, LineFirmware):
                firmware.receive(data)
            else:
                interpret(firmware, data)

    def read_boards(self) -> dict[str, bytes]:
        """What each has sent by now. They share the IMU's faults."""
        now_ns, share, chance = self._firmware.now_ns, self._active.get("imu_noise"), self._cable.chance
        sent = {name: board.take(now_ns) for name, board in self.boards.items()}
        if not _IMU_MUTED_BY.isdisjoint(self._active):
            return dict.fromkeys(sent, b"")
        for name, data in sent.items():
            if data and share and chance.uniform() < share:
                sent[name] = flip_a_bit(data, chance)
        return sent

    def set_baud(self, baud: int) -> None:
        """The rate of the host's port, which starts at the profile's."""
        self._cable.host_baud = baud

    def open_port(self, name: str) -> None:
        """The host opens "base" or "imu", which nothing else has open. That cures a stalled adapter."""
        if name == "base" and self.truth.asleep:  # It asserts RTS, which is how most clients wake the robot.
            self.set_brc(True)
            self.set_brc(False)
        if "stalled_adapter" in self._active and name in _CURED:
            self._active["stalled_adapter"] = int(self._active["stalled_adapter"]) | _CURED[name]

    def set_brc(self, low: bool) -> None:
        if self.plugged and "brc_disconnected" not in self._active:
            self._firmware.set_brc(low)

    @property
    def plugged(self) -> bool:
        return "unplugged" not in self._active

    @property
    def imu_plugged(self) -> bool:
        return self.imu is not None and "imu_unplugged" not in self._active

    # The experimenter's side.

    def inject(self, fault: Fault | str) -> None:
        """Its `at_s` counts from now. Text is read as on the command line: "unplugged,for_s=2"."""
        self._faults.schedule(parse_fault(fault) if isinstance(fault, str) else fault, self._firmware.now_ns)
        self._faults.run(self._firmware.now_ns)

    def clear(self, name: str) -> None:
        self._faults.clear(parse_fault(name).name, self._firmware.now_ns)

    def press(self, button: str) -> None:
        """A short press of a button of this base, such as "clean" or "play"."""
        flags = (flag for packet in self.profile.packets.values() for flag in packet.bits if flag in FLAG)
        buttons = [flag.removeprefix("button_") for flag in flags if flag.startswith("button_")]
        button = button.lower().removeprefix("button_")
        if button not in buttons:
            raise InputError(f"this base has no button '{button}'", suggest(button, buttons))
        self._firmware.press(button, PRESS_NS)

    def has_room(self, x_mm: float, y_mm: float) -> bool:
        return self.scene.has_room(x_mm, y_mm, self.profile.body_radius_mm)

    def place(self, x_mm: float, y_mm: float, heading_deg: float) -> None:
        """Puts the robot somewhere else, also after a fall, without its feeling it."""
        if not self.has_room(x_mm, y_mm):
            raise InputError(f"the robot does not fit at ({x_mm:g}, {y_mm:g})", "Choose open floor.")
        set_down(self._body.record, x_mm, y_mm, heading_deg)

    def _run_body(self, until_ns: int, frame_ns: int) -> None:
        scene, moves = self.scene, self._firmware.stream.moves
        kernel.run(self._body.array, scene.solids, scene.regions, scene.corners, moves, until_ns, frame_ns)

    def _change_scene(self, before: Furnishing) -> None:
        self.scene: Scene = self._scenes[0]
        self._scenes = self._scenes[1:]
        self._change_ns = self._scenes[0].from_ns if self._scenes else NEVER
        self._firmware.dock = self.scene.things.charger
        furnish(self._body.record, self.scene, before)
        for printer in self._printers:
            printer.solids = self.scene.solids

    def _through_adapters(self, base: bytes, imu: bytes) -> tuple[bytes, bytes]:
        if "stalled_adapter" not in self._active:
            return base, imu
        cured = int(self._active["stalled_adapter"])
        return base if cured & _CURED["base"] else b"", imu if cured & _CURED["imu"] else b""

    def _through_imu_cable(self, data: bytes) -> bytes:
        if not _IMU_MUTED_BY.isdisjoint(self._active):
            return b""
        if "imu_noise" not in self._active:
            return data
        chance, size = self._cable.chance, SAMPLE_BYTES[self._body.record.imu_model]
        samples = (data[at : at + size] for at in range(0, len(data), size))
        share = self._active["imu_noise"]
        return b"".join(
            flip_a_bit(sample, chance) if chance.uniform() < share else sample for sample in samples
        )


def build_emulator(config: ConfigFile, profile: BaseProfile, seed: int) -> Emulator:
    """From a config's `sim` and `robot` sections."""
    world = load_world(config)
    x_mm, y_mm = world.value.start.at
    if not Scene(world.value, 0).has_room(x_mm, y_mm, profile.body_radius_mm):
        raise world.error(
            ("start",),
            f"the robot does not fit at ({x_mm:g}, {y_mm:g})",
            f"Start it on the floor, at least {profile.body_radius_mm:g} mm from any wall or obstacle.",
        )
    value = config.value
    return Emulator(
        profile, value.robot.imu, world.value, seed=seed, settings=value.sim, boards=value.devices
    )
