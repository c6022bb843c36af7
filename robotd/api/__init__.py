"""The Python API. Everything else in the package is internal, and may change."""

from robotd.api.horde import Demons, Horde
from robotd.api.runs import Run, load_recording, run_config, verify
from robotd.errors import InputError, RobotdError
from robotd.offline.replay.substitute import DifferenceError

__all__ = [
    "Demons",
    "DifferenceError",
    "Horde",
    "InputError",
    "RobotdError",
    "Run",
    "load_recording",
    "run_config",
    "verify",
]
