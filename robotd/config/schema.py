"""The whole config file."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from robotd.config.agent import (
    DEFAULT_ACTIONS,
    BehaviorConfig,
    Formula,
    Policy,
    TileGroup,
    WheelSpeeds,
)
from robotd.config.curiosity import CuriosityConfig, WeedingConfig
from robotd.config.demons import DemonConfig, LearningConfig
from robotd.config.emulator import SimConfig
from robotd.config.hardware import ImuConfig, RobotConfig, SafetyConfig
from robotd.config.learners import LearnerConfig, ModelConfig, OptionConfig
from robotd.config.model import Positive, Section
from robotd.config.storage import CheckpointConfig, RecordConfig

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
