"""The Python API. Everything else in the package is internal, and may change."""

from robotd.api.horde import Demons, Horde
from robotd.api.runs import Run, load_recording, run_config
from robotd.errors import InputError, RobotdError

__all__ = ["Demons", "Horde", "InputError", "RobotdError", "Run", "load_recording", "run_config"]
