"""Options that several verbs share."""

from pathlib import Path
from typing import Annotated

import typer

StateDir = Annotated[
    Path | None,
    typer.Option(
        envvar=["ROBOTD_STATE_DIR", "STATE_DIRECTORY"],
        help="The folder for recordings, checkpoints and the daemon's socket.",
    ),
]
Seed = Annotated[int, typer.Option(min=0, max=2**63 - 1, help="Seeds the behavior and the emulator.")]
ConfigOrDefault = Annotated[Path | None, typer.Argument(help="A YAML config; the packaged default if unset.")]
