"""`robotd sim`."""

from pathlib import Path
from typing import Annotated

import typer

from robotd.cli.options import Seed


def command(
    config: Annotated[
        Path | None, typer.Argument(help="Its `robot` and `sim` sections are used.", show_default=False)
    ] = None,
    folder: Annotated[
        Path | None,
        typer.Option("--dir", help="Where the ports `base` and `imu` appear; a temporary folder if unset."),
    ] = None,
    model: Annotated[
        str | None, typer.Option(help="create1, create2, create-accel, or a profile's path.")
    ] = None,
    world: Annotated[str | None, typer.Option(help="A packaged world's name, or a file's path.")] = None,
    fault: Annotated[
        list[str] | None, typer.Option(help="A fault, such as unplugged,at_s=10,for_s=2. May be repeated.")
    ] = None,
    seconds: Annotated[float | None, typer.Option(min=0, help="Stop after this long.")] = None,
    seed: Seed = 0,
) -> None:
    """Run the emulator alone, on a pseudo-terminal that any Create client can open."""
    from robotd.config.loader import load_config
    from robotd.sim.terminals import run_alone

    run_alone(
        load_config(config),
        folder=folder,
        model=model,
        world=world,
        faults=fault or [],
        seed=seed,
        seconds=seconds,
    )
