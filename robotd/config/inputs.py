"""The section on signals that other programs set."""

from typing import Self

from pydantic import Field, model_validator

from robotd.config.agent import Range
from robotd.config.section import Positive, Section

MOST_INPUTS = 256
LARGEST_INPUT = 1e30  # A demon's targets are float32.


class InputConfig(Section):
    default: float | None = Field(
        None,
        ge=-LARGEST_INPUT,
        le=LARGEST_INPUT,
        description="Its value until it is first set; if unset 0, or unknown where it can go stale",
    )
    stale_s: Positive | None = Field(None, description="It is unknown after so long without a value")
    pulse: bool = Field(False, description="It holds a value for one tick, and is otherwise 0")
    range: Range | None = Field(None, description="Where it usually lies, for automatic features")

    @model_validator(mode="after")
    def _a_pulse_rests_at_zero(self) -> Self:
        if self.pulse and (self.default or self.stale_s):
            raise ValueError("a pulse is 0 until it is set, so it takes no default or stale_s")
        return self
