"""Options of the verbs that take a table as input."""

from typing import Annotated

import typer

from robotd.store.table.cells import Decimal
from robotd.store.table.ticks import TimeUnit

TimeColumn = Annotated[
    str | None, typer.Option(metavar="NAME", help="Resample a table to the tick rate by this column.")
]
TimeColumnUnit = Annotated[TimeUnit, typer.Option(help="The unit of the time column.")]
DecimalMark = Annotated[Decimal | None, typer.Option(help="A table's decimal mark, where that is ambiguous.")]
