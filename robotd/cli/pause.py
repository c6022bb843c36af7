"""`robotd pause`."""

from robotd.cli.options import StateDir
from robotd.daemon.control_client import connect
from robotd.daemon.emergency import confirm_pause
from robotd.logs import printable


def command(state_dir: StateDir = None) -> None:
    """Stop the robot until it is resumed. The pause survives a restart."""
    with connect(state_dir) as daemon:
        print(printable(confirm_pause(daemon, daemon.ask("pause"))))
