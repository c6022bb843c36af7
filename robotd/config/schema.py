"""The whole config file, and its sections on the robot, its safety, the loop and storage."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from robotd.config.agent import (
    DEFAULT_ACTIONS,
    BehaviorConfig,
    CuriosityConfig,
    DemonConfig,
    FeatureEntry,
    Formula,
    LearnerConfig,
    LearningConfig,
    ModelConfig,
    OptionConfig,
    Policy,
    WeedingConfig,
    WheelSpeeds,
)
from robotd.config.emulator import SimConfig
from robotd.config.inputs import MOST_INPUTS, InputConfig
from robotd.config.lines import Axes, DeviceConfig, DeviceName
from robotd.config.section import Positive, Section


class ImuConfig(Section):
    model: Literal["bno08x-rvc", "witmotion"] = "bno08x-rvc"
    port: str | None = None
    baud: int = Field(115200, ge=4800, le=921600, description="A new WitMotion WT901 runs at 9600")
    axes: Axes = Field(
        ["x", "y", "z"], description="The sensor's axes that point forward, left and up on the robot"
    )


class RobotConfig(Section):
    model: str = Field(
        "create2", description="create1, create2, create-accel, waveshare-ugv, or the path of a base profile"
    )
    port: str | None = None
    imu: ImuConfig | None = None
    autostart: bool = Field(False, description="Drive once connected, without waiting for the button")
    baud: Literal[19200, 28800, 38400, 57600, 115200] | None = Field(
        None, description="The rate to run the link at; the model's own if unset"
    )
    swap_encoders: bool = Field(False, description="For a base that reports the right wheel in packet 43")
    brc: Literal["rts", "dtr", "none"] = Field(
        "rts", description="The line wired to the pin that wakes the base"
    )


class SafetyConfig(Section):
    """Every bound keeps the promises of docs/safety.md. No rule can be switched off."""

    max_speed_mm_s: int = Field(300, ge=50, le=500, description="For each wheel")
    max_reverse_mm: int = Field(100, ge=0, le=100, description="The longest retreat over floor just crossed")
    low_battery_percent: int = Field(15, ge=5, le=90, description="Stop at this charge")
    low_battery_mv: int = Field(12000, ge=6000, le=30000, description="Stop at this voltage")


class RecordConfig(Section):
    enabled: bool = True
    max_total_mb: Positive = Field(
        2000, description="The oldest recordings are deleted beyond this; the emulator's are counted apart"
    )
    max_file_mb: Positive | None = Field(
        None, description="A new file starts after this much, before compression; 32 if unset"
    )
    min_free_mb: float = Field(200, ge=0, description="Recording stops while less of the disk is free")

    @property
    def file_bytes(self) -> int:
        return round(1e6 * (self.max_file_mb or min(32, self.max_total_mb / 4)))

    @model_validator(mode="after")
    def _room_for_two_files(self) -> Self:
        if self.max_file_mb and self.max_file_mb > self.max_total_mb / 2:
            raise ValueError("max_file_mb may be at most half of max_total_mb")
        return self


class CheckpointConfig(Section):
    enabled: bool = Field(True, description="If false, weights are neither loaded nor saved")
    every_s: Positive | None = Field(
        None, description="Seconds between saves; if unset 300, or more to stay under 10 GB a day"
    )
    keep: int = Field(2, ge=2, le=1000, description="How many checkpoints are kept")
    keep_unused_hours: float = Field(
        168, ge=0, description="Hours of running for which the weights of removed demons are kept"
    )
    max_unused_mb: float | None = Field(
        None, ge=0, description="Cap on weights kept aside; if unset 1000, or two checkpoints if that is more"
    )
    use_emulator_weights: bool = Field(
        False, description="Let a real robot start demons from what the emulator or a table taught"
    )


# Stock kernels throttle a real-time task that takes over 95% of a core.
MAX_BUDGET_SHARE = 0.85
DEFAULT_BUDGET_SHARE = 0.6


class LoopConfig(Section):
    rate_hz: float = Field(100, ge=10, le=200)
    budget_ms: Positive | None = Field(None, description="Time for learning per tick; 60% of a tick if unset")
    threads: Annotated[int, Field(ge=1, le=64)] | None = Field(
        None, description="Threads that learn; chosen from the horde's size if unset"
    )

    @property
    def period_ns(self) -> int:
        return round(1e9 / self.rate_hz)

    @property
    def budget_ns(self) -> int:
        return round(self.budget_ms * 1e6 if self.budget_ms else DEFAULT_BUDGET_SHARE * self.period_ns)

    @model_validator(mode="after")
    def _budget_leaves_slack(self) -> Self:
        most_ns = round(MAX_BUDGET_SHARE * self.period_ns)
        if self.budget_ns > most_ns:
            raise ValueError(f"budget_ms may be at most {most_ns / 1e6:g}, which is 85% of a tick")
        return self


class ExcursionConfig(Section):
    """Tests of the watched off-policy demons, on the robot itself."""

    every_s: float = Field(60, ge=1, le=86_400, description="Seconds of learning between two excursions")
    longest_s: float = Field(30, ge=0.1, le=600, description="An excursion is cut short after this long")


class Config(Section):
    # With no hardware named, the emulated robot has an IMU. A real one needs a port for it.
    robot: RobotConfig = RobotConfig(imu=ImuConfig())
    devices: dict[DeviceName, DeviceConfig] = Field({}, description="Boards that print lines of text")
    safety: SafetyConfig = SafetyConfig()
    loop: LoopConfig = LoopConfig()
    sim: SimConfig = SimConfig()
    record: RecordConfig = RecordConfig()
    checkpoints: CheckpointConfig = CheckpointConfig()
    columns: list[str] | None = Field(
        None, description="Marks a config for table logs, and names the columns that `check` may assume"
    )
    actions: dict[str, WheelSpeeds] = Field(DEFAULT_ACTIONS, min_length=1, max_length=64)
    inputs: dict[str, InputConfig] = Field({}, max_length=MOST_INPUTS, description="Set by other programs")
    signals: dict[str, Formula] = {}
    features: list[FeatureEntry] | None = None
    policies: dict[str, Policy] = {}
    options: dict[str, OptionConfig] = {}
    learners: dict[str, LearnerConfig] = Field({}, max_length=64)
    models: dict[str, ModelConfig] = {}
    behavior: BehaviorConfig = BehaviorConfig()
    learning: LearningConfig = LearningConfig()
    demons: dict[str, DemonConfig] = {}
    curiosity: CuriosityConfig = CuriosityConfig()
    weeding: WeedingConfig = WeedingConfig()
    watch: list[str] | None = Field(None, max_length=16, description="Demons that status lines report on")
    excursions: ExcursionConfig | None = None

    @model_validator(mode="after")
    def _board_replaces_default_imu(self) -> Self:
        if "robot" not in self.model_fields_set and any(b.has_accelerometer for b in self.devices.values()):
            return self.model_copy(update={"robot": RobotConfig()})
        return self
