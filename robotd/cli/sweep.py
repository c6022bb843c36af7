"""`robotd sweep`."""

from pathlib import Path
from typing import Annotated

import typer

from robotd.cli.table_options import DecimalMark, TimeColumn, TimeColumnUnit


def command(
    config: Annotated[Path, typer.Argument(help="The config to vary.")],
    inputs: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[INPUT]...", help="Recordings, folders or tables; the emulator if none."),
    ] = None,
    grid: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=A,B", help="Values to try. Repeatable.")
    ] = None,
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder for results.")] = Path("sweep"),
    seeds: Annotated[
        int | None, typer.Option(min=1, help="Emulator runs of each setting; 3 if unset.")
    ] = None,
    seconds: Annotated[float | None, typer.Option(help="Robot time of each; 300 if unset.")] = None,
    demon: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Score only this demon or family. Repeatable.")
    ] = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="A Dask scheduler, in place of a local cluster.")
    ] = None,
    workers: Annotated[int | None, typer.Option(min=1, help="Local workers; one a core if unset.")] = None,
    serial: Annotated[bool, typer.Option("--serial", help="Run the jobs one by one, without Dask.")] = False,
    time_column: TimeColumn = None,
    time_unit: TimeColumnUnit = "s",
    decimal: DecimalMark = None,
) -> None:
    """Try a grid of config values, and rank them by error against true returns."""
    # Imported late, so that --help does not wait for numba.
    from robotd.offline.replay.playback import TableOptions
    from robotd.offline.sweep.run import Sweep, sweep

    table = TableOptions(time_column, time_unit, decimal)
    sweep(
        Sweep(
            config,
            grid or (),
            output,
            inputs or (),
            seeds,
            seconds,
            demon or (),
            table,
            scheduler,
            workers,
            serial,
        )
    )
