"""`robotd drive`."""

import sys
from typing import Annotated

import typer

from robotd.cli.options import StateDir
from robotd.daemon.control_client import connect
from robotd.daemon.keyboard import drive
from robotd.errors import InputError


def command(
    state_dir: StateDir = None,
    speed: Annotated[int, typer.Option(min=30, max=500, help="Forward speed in mm/s.")] = 150,
) -> None:
    """Drive with the keyboard, behind the safety layer. The wheels stop when the keys do."""
    with connect(state_dir) as daemon:
        if not sys.stdin.isatty():
            raise InputError("drive reads keys from a terminal, and has none", "Over SSH, use `ssh -t`.")
        drive(daemon, sys.stdin.fileno(), speed)
