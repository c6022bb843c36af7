"""The `curiosity` and `weeding` sections."""

from pydantic import Field

from robotd.config.model import Section


class CuriosityConfig(Section):
    measure: bool = Field(True, description="Measure every demon's learning progress, and log surprises")


class WeedingConfig(Section):
    """How the families that have `weed: true` are weeded."""

    round_s: float = Field(200, ge=2, le=86_400, description="Seconds of evidence for each verdict")
    keep_above: float = Field(
        0.4, gt=0, lt=1, description="A demon is kept once it explains this share of its returns' variance"
    )
    paused: bool = Field(False, description="Keep the pool as it has become, and retire nothing")
