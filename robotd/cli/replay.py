"""`robotd replay`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from robotd.cli.table_options import DecimalMark, TimeColumn, TimeColumnUnit


def _option(description: str, metavar: str | None = None, *names: str) -> Any:
    return typer.Option(*names, help=description, metavar=metavar, show_default=False)


def command(
    inputs: Annotated[
        list[Path], typer.Argument(metavar="INPUT...", help="Recordings, a folder of them, or one table.")
    ],
    config: Annotated[Path | None, _option("Ask this config's questions of the old data.", "CONFIG")] = None,
    verify: Annotated[bool, _option("Compare with what was recorded.", None, "--verify")] = False,
    export: Annotated[
        Path | None, _option("Write signals and predictions, as .csv or .mcap; - is CSV on stdout.", "FILE")
    ] = None,
    demon: Annotated[
        list[str] | None, _option("Export only this demon or family. Repeatable.", "NAME")
    ] = None,
    cut: Annotated[Path | None, _option("Write the span as a recording of its own.", "FILE.mcap")] = None,
    from_s: Annotated[float, _option("Where the export or the cut begins.", "SECONDS", "--from")] = 0.0,
    to_s: Annotated[float | None, _option("Where the replay ends.", "SECONDS", "--to")] = None,
    start_from: Annotated[Path | None, _option("Start from this checkpoint's weights.", "FILE.npz")] = None,
    save_checkpoint: Annotated[Path | None, _option("Save the weights at the end.", "FILE.npz")] = None,
    time_column: TimeColumn = None,
    time_unit: TimeColumnUnit = "s",
    decimal: DecimalMark = None,
) -> None:
    """Run recordings or a table through the same pipeline, as fast as it goes."""
    # Imported late, so that --help does not wait for numba.
    from robotd.offline.replay.command import Replay, replay

    replay(
        Replay(
            inputs, config, verify, export, demon or (), cut, from_s, to_s, start_from, save_checkpoint,
            time_column, time_unit, decimal,
        )
    )  # fmt: skip
