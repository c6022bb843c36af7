"""The `sim` section, and the world files that it names. Lengths are in mm, and y is to the left of x."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from robotd.config.section import Positive, Probability, Section

FaultName = Literal[
    "unplugged", "silence", "deaf", "bunching", "backlog", "line_noise", "drop_byte", "flip_byte",
    "slow_baud", "brc_disconnected", "flash_text", "flash_text_inside", "text_before_reply", "stray_bytes",
    "stalled_adapter", "rounded_echo",
    "imu_unplugged", "imu_silent", "imu_noise", "imu_reset",
    "asleep", "reboot", "passive", "cleaning", "left_streaming", "half_command",
    "long_frames", "mode_offset", "old_odometry", "encoders", "swapped_encoders", "checksum_without_header",
    "keep_awake_ignored", "dock_sleep", "dock_silence",
    "lifted", "pushed", "charger", "docked", "low_battery", "overcurrent", "false_cliff", "wheel_size",
    "frozen_sensor", "stuck_sensor", "noisy_sensor", "imu_frozen",
]  # fmt: skip
SENSOR_FAULTS = ("frozen_sensor", "stuck_sensor", "noisy_sensor")
# Those that safety reads. `wheels` is both encoders, with the distance and angle that come from them.
SensorName = Literal[
    "wheels", "encoder_left", "encoder_right", "distance", "angle", "requested_left", "requested_right",
    "bump_left", "bump_right", "wheel_drop_left", "wheel_drop_right", "wheel_drop_caster", "virtual_wall",
    "cliff_left", "cliff_front_left", "cliff_front_right", "cliff_right", "overcurrent_left",
    "overcurrent_right", "button_clean", "button_play", "charging_sources", "oi_mode", "voltage",
    "battery_charge", "battery_capacity",
]  # fmt: skip

Coordinate = Annotated[float, Field(ge=-1e6, le=1e6)]
Seconds = Annotated[float, Field(ge=0, le=1e9)]
Duration = Annotated[float, Field(ge=0.01, le=1e9)]
Point = Annotated[list[Coordinate], Field(min_length=2, max_length=2)]
Reflectance = Annotated[float, Field(ge=0, le=3, description="To infrared; a pale wall is 1")]
MAX_ITEMS = 1000


class Patch(Section):
    box: list[Coordinate] | None = Field(None, min_length=4, max_length=4, description="x1, y1, x2, y2")
    circle: list[Coordinate] | None = Field(None, min_length=3, max_length=3, description="x, y, radius")
    polygon: list[Point] | None = Field(None, min_length=3, max_length=MAX_ITEMS)

    @model_validator(mode="after")
    def _is_one_shape(self) -> Self:
        if [self.box, self.circle, self.polygon].count(None) != 2:
            raise ValueError("give exactly one of box, circle and polygon")
        if self.circle and self.circle[2] <= 0:
            raise ValueError("a circle is [x, y, radius], with a radius above 0")
        if self.box and (self.box[0] == self.box[2] or self.box[1] == self.box[3]):
            raise ValueError("a box is [x1, y1, x2, y2], two opposite corners, and this one has no area")
        return self


class Pose(Section):
    at: Point
    heading_deg: float = Field(0, ge=-360, le=360)


class Wall(Section):
    points: list[Point] = Field(min_length=2, max_length=MAX_ITEMS)
    closed: bool = Field(False, description="Join the last point to the first")
    reflectance: Reflectance = 1


class Obstacle(Patch):
    reflectance: Reflectance = 1


class DarkFloor(Patch):
    reflectance: Probability = Field(
        0.03, description="An ordinary floor is 1; under about 0.06 reads as a cliff"
    )


class VirtualWall(Section):
    points: list[Point] = Field(min_length=2, max_length=2)
    width_mm: Positive = 150


class Ball(Section):
    at: Point
    radius_mm: float = Field(110, ge=20, le=1000)
    mass_kg: float = Field(0.4, gt=0, le=3)
    drag_mm_s2: Positive = 120
    reflectance: Reflectance = 1
    return_after_s: Duration | None = Field(None, description="Put it back once it has lain still this long")


class StallSpot(Patch):
    overcurrent_after_s: Duration = 2


class Rattle(Section):
    turn_deg_s: Positive = Field(35, description="The least rate that counts as turning")
    hold_s: Duration = Field(0.3, description="How long each of the two opposite turns must last")
    gap_s: Duration = Field(0.25, description="The longest pause between them")
    ring_s: Duration = 0.3
    within: Patch | None = Field(None, description="Where it can sound; anywhere if unset")


class NoiseSource(Patch):
    sensor: Literal["ir", "wall", "dirt", "accel"] = "ir"
    amplitude: float = Field(gt=0, le=4095, description="In the sensor's counts; m/s² for accel")
    hold_s: Seconds = Field(0, description="The mean time for which a value is held; 0 is white noise")


class Furnishing(Section):
    walls: list[Wall] = Field([], max_length=MAX_ITEMS)
    obstacles: list[Obstacle] = Field([], max_length=MAX_ITEMS)
    ledges: list[Patch] = Field([], max_length=MAX_ITEMS, description="Where there is no floor")
    dark_floor: list[DarkFloor] = Field([], max_length=MAX_ITEMS)
    virtual_walls: list[VirtualWall] = Field([], max_length=MAX_ITEMS)
    stall_spots: list[StallSpot] = Field([], max_length=MAX_ITEMS)
    noise: list[NoiseSource] = Field([], max_length=MAX_ITEMS)
    charger: Pose | None = Field(None, description="Where a docked robot stands, and the way it faces")
    ball: Ball | None = None
    rattle: Rattle | None = None


class WorldChange(Furnishing):
    """From this time on, each key that is given replaces the world's."""

    at_s: Seconds


class WorldConfig(Furnishing):
    start: Pose = Pose(at=[0, 0])
    changes: list[WorldChange] = Field([], max_length=MAX_ITEMS)


# The faults that take a value: its default, least and greatest.
FAULT_VALUES: dict[FaultName, tuple[float, float, float]] = {
    "bunching": (80, 1, 10_000),
    "line_noise": (0.1, 0, 1),
    "rounded_echo": (28.5, 1, 100),
    "imu_noise": (0.1, 0, 1),
    "left_streaming": (0, -500, 500),
    "encoders": (65533, 0, 65535),
    "pushed": (-100, -500, 500),
    "low_battery": (0.04, 0, 1),
    "wheel_size": (0.94, 0.5, 2),
    "stuck_sensor": (0, -32768, 65535),
    "noisy_sensor": (1, 1, 32767),
}


class Fault(Section):
    name: FaultName
    at_s: Seconds = Field(0, description="After the start, or after being injected")
    for_s: Duration | None = Field(None, description="How long a lasting fault lasts; for ever if unset")
    every_s: Duration | None = Field(None, description="Repeat with this period")
    value: float | None = None
    sensor: SensorName = Field("wheels", description="The one that is frozen, stuck or noisy")

    @model_validator(mode="after")
    def _value_suits_the_fault(self) -> Self:
        if self.sensor != "wheels" and self.name not in SENSOR_FAULTS:
            raise ValueError(f"the fault '{self.name}' takes no sensor")
        if self.value is not None:
            if self.name not in FAULT_VALUES:
                raise ValueError(f"the fault '{self.name}' takes no value")
            _, least, greatest = FAULT_VALUES[self.name]
            if not least <= self.value <= greatest:
                raise ValueError(f"the value of '{self.name}' must be between {least:g} and {greatest:g}")
        return self


class RandomFaults(Section):
    mean_gap_s: Duration = Field(60, description="From the end of one to the start of the next")
    longest_s: float = Field(5, ge=0.2, le=1e9)
    names: list[FaultName] = Field(
        [
            "unplugged", "silence", "deaf", "bunching", "backlog", "line_noise", "drop_byte", "flip_byte",
            "slow_baud", "flash_text", "flash_text_inside", "stray_bytes", "imu_unplugged", "imu_silent",
            "imu_noise", "imu_reset", "asleep", "reboot", "passive",
        ],
        min_length=1,
    )  # fmt: skip


class SimConfig(Section):
    world: str = Field("room", description="A packaged world's name, or the path of a world file")
    faults: list[Fault] = Field([], max_length=MAX_ITEMS)
    random_faults: RandomFaults | None = None
    battery_drains: bool = Field(False, description="If false, the charge lasts for a run of any length")
    imu_mounting_deg: list[Annotated[float, Field(ge=-360, le=360)]] = Field(
        [2, -1.5, 0], min_length=3, max_length=3, description="The accelerometer's roll, pitch and yaw"
    )
