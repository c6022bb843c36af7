"""The `record` and `checkpoints` sections."""

from robotd.config.model import Section


class RecordConfig(Section):
    enabled: bool = True


class CheckpointConfig(Section):
    enabled: bool = True
