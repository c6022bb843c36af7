"""The whole config file, and its sections on the loop and on storage."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from robotd.config.agent import (
    DEFAULT_ACTIONS,
    BehaviorConfig,
    CuriosityConfig,
    DemonConfig,
    Formula,
    LearnerConfig,
    LearningConfig,
    ModelConfig,
    OptionConfig,
    Policy,
    TileGroup,
    WeedingConfig,
    WheelSpeeds,
)
from robotd.config.emulator import SimConfig
from robotd.config.hardware import ImuConfig, RobotConfig, SafetyConfig
from robotd.config.section import Positive, Section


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
    safety: SafetyConfig = SafetyConfig()
    loop: LoopConfig = LoopConfig()
    sim: SimConfig = SimConfig()
    record: RecordConfig = RecordConfig()
    checkpoints: CheckpointConfig = CheckpointConfig()
    columns: list[str] | None = Field(
        None, description="Marks a config for table logs, and names the columns that `check` may assume"
    )
    actions: dict[str, WheelSpeeds] = Field(DEFAULT_ACTIONS, min_length=1, max_length=64)
    signals: dict[str, Formula] = {}
    features: list[TileGroup] | None = None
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
