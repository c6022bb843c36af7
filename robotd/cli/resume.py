"""`robotd resume`."""

from robotd.cli.options import StateDir
from robotd.daemon.control_client import connect
from robotd.errors import RobotdError
from robotd.logs import printable


def command(state_dir: StateDir = None) -> None:
    """Start the robot: at first, after a pause, or after a protective stop."""
    with connect(state_dir) as daemon:
        status = daemon.ask("resume")
    if status["hold"]:
        raise RobotdError("the robot cannot start yet", status["why"])
    print(printable(f"Resumed the daemon in {daemon.state_dir}. {status['why'] or ''}".rstrip()))
