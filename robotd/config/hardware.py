"""The `robot` and `safety` sections."""

from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from robotd.config.section import Section

Axis = Literal["x", "y", "z", "-x", "-y", "-z"]


def _each_axis_once(axes: list[Axis]) -> list[Axis]:
    if sorted(axis[-1] for axis in axes) != ["x", "y", "z"]:
        raise ValueError("name each of the sensor's axes once, as in [y, -x, z]")
    return axes


class ImuConfig(Section):
    model: Literal["bno08x-rvc", "witmotion"] = "bno08x-rvc"
    port: str | None = None
    baud: int = Field(115200, ge=4800, le=921600, description="A new WitMotion WT901 runs at 9600")
    axes: Annotated[list[Axis], AfterValidator(_each_axis_once)] = Field(
        ["x", "y", "z"], description="The sensor's axes that point forward, left and up on the robot"
    )


class RobotConfig(Section):
    model: str = Field("create2", description="create1, create2, create-accel, or the path of a base profile")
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
