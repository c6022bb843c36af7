"""The `record` and `checkpoints` sections."""

from typing import Self

from pydantic import Field, model_validator

from robotd.config.model import Positive, Section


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
