"""`robotd check`."""

from pathlib import Path
from typing import Annotated

import typer

from robotd.cli.options import StateDir


def command(
    config: Annotated[Path, typer.Argument(help="The YAML file to check.")], state_dir: StateDir = None
) -> None:
    """Validate a config without touching a robot, and show its demons, their cost and what they keep."""
    from rich.console import Console

    from robotd.config.loader import load_config

    document = load_config(config)  # A typo is told before numba has loaded.

    from robotd.offline.check.summary import build_for_check, print_check

    console = Console(markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = 200
    print_check(build_for_check(document), state_dir, console)
