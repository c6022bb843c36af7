"""The Python API. Everything else in the package is internal, and may change."""

from robotd.api.horde import Demons, Horde
from robotd.api.knowledge import Checkpoint, TileCoder, load_checkpoint, true_returns
from robotd.api.runs import Run, load_recording, run_config, verify
from robotd.daemon.control.connection import Connection, Stream, Tick, connect
from robotd.errors import InputError, RobotdError
from robotd.offline.replay.substitute import DifferenceError

__all__ = [
    "Checkpoint",
    "Connection",
    "Demons",
    "DifferenceError",
    "Horde",
    "InputError",
    "RobotdError",
    "Run",
    "Stream",
    "Tick",
    "TileCoder",
    "connect",
    "load_checkpoint",
    "load_recording",
    "run_config",
    "true_returns",
    "verify",
]
