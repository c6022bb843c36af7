"""`robotd status`."""

import json
from typing import Annotated

import typer

from robotd.cli.options import StateDir
from robotd.daemon.control_client import connect
from robotd.daemon.report import describe


def command(
    state_dir: StateDir = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Say whether the robot is safe, on time and learning, and if it stands still, why."""
    with connect(state_dir) as daemon:
        status = daemon.ask("status")
    print(json.dumps(status) if as_json else describe(status))
