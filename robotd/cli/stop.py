"""`robotd stop`."""

from typing import Annotated

import typer

from robotd.cli.options import StateDir
from robotd.daemon.emergency import stop_wheels
from robotd.logs import printable


def command(
    state_dir: StateDir = None,
    port: Annotated[str | None, typer.Option(help="The base's port; the last one used if unset.")] = None,
    baud: Annotated[int | None, typer.Option(min=300, max=115200, help="Found if unset.")] = None,
) -> None:
    """Stop the wheels: pause the daemon, or write to the port if it is hung or gone."""
    for line in stop_wheels(state_dir, port, baud):
        print(printable(line))
