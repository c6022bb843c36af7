"""`robotd report`."""

from pathlib import Path
from typing import Annotated

import typer

from robotd.cli.table_options import DecimalMark, TimeColumn, TimeColumnUnit


def command(
    inputs: Annotated[
        list[Path], typer.Argument(metavar="INPUT...", help="Recordings, a folder of them, or one table.")
    ],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE.html", help="The page to write; - is stdout.")
    ] = Path("report.html"),
    config: Annotated[Path | None, typer.Option(help="Ask this config's questions of the old data.")] = None,
    demon: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Plot this demon or family. Repeatable.")
    ] = None,
    event: Annotated[
        list[str] | None,
        typer.Option(metavar="SIGNAL", help="Average around where this leaves zero. Repeatable."),
    ] = None,
    from_s: Annotated[
        float, typer.Option("--from", metavar="SECONDS", help="Where the report begins.")
    ] = 0.0,
    to_s: Annotated[float | None, typer.Option("--to", metavar="SECONDS", help="Where it ends.")] = None,
    time_column: TimeColumn = None,
    time_unit: TimeColumnUnit = "s",
    decimal: DecimalMark = None,
) -> None:
    """Draw what a recording taught as one self-contained HTML file."""
    # Imported late, so that --help does not wait for numba.
    from robotd.offline.replay.playback import TableOptions
    from robotd.web.report.command import Report, report

    table = TableOptions(time_column, time_unit, decimal)
    report(Report(inputs, output, config, demon or (), event or (), from_s, to_s, table))
