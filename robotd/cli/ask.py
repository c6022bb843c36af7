"""`robotd ask`."""

from pathlib import Path
from typing import Annotated

import typer

from robotd.cli.options import StateDir


def command(
    config: Annotated[Path, typer.Argument(help="The YAML config.")],
    demons: Annotated[list[str], typer.Argument(help="Demons, or whole families.")],
    brief: Annotated[bool, typer.Option("--brief", help="Leave out the rest of the config.")] = False,
    checkpoint: Annotated[
        Path | None, typer.Option(metavar="FILE.npz", help="Its weeded pool, in place of the newest one.")
    ] = None,
    state_dir: StateDir = None,
) -> None:
    """Print what demons ask, generated and weeded ones too, as a config that declares each of them."""
    from robotd.config.loader import load_config

    document = load_config(config)  # A typo is told before numba has loaded.

    from robotd.offline.check.ask import ask

    print(ask(document, demons, checkpoint, state_dir, brief=brief), end="")
