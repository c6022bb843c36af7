"""The `robot` and `safety` sections."""

from typing import Literal

from pydantic import Field

from robotd.config.model import Section


class ImuConfig(Section):
    model: Literal["bno08x-rvc", "witmotion"] = "bno08x-rvc"
    port: str | None = None


class RobotConfig(Section):
    model: str = Field("create2", description="create1, create2, create-accel, or the path of a base profile")
    port: str | None = None
    imu: ImuConfig | None = None
    autostart: bool = Field(False, description="Drive once connected, without waiting for the button")


class SafetyConfig(Section):
    max_speed_mm_s: int = Field(300, gt=0, le=500)
