"""Turns a table's rows into ticks: one each, or as its time column says."""

import math
import re
from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import chain
from typing import Literal, NamedTuple

from robotd.store.table import Table
from robotd.store.table_cells import is_value
from robotd.store.table_layout import Record

TimeUnit = Literal["s", "ms", "us", "ns"]

# A longer silence is a break in the log. This also bounds the ticks that one row can make.
MAX_GAP_S = 5

_SECONDS = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}
# Seconds since 1970 are rounded to about this in a float.
_ROUNDING_S = 1e-6
# Spreadsheets shorten a time to 12:00.5, which is minutes and seconds. 12:00 could as well be hours.
_CLOCK = re.compile(r"(?:(\d{1,6}):(?=\d\d:)|(?=\d\d?:\d\d[.,]))(\d\d?):(\d\d(?:[.,]\d+)?)")


class TableTick(NamedTuple):
    row: Record
    is_new: bool = True  # the tick before had another row
    after_gap: bool = False


def resample(table: Table, column: int, unit: TimeUnit, rate_hz: float) -> Iterator[TableTick]:
    """Each tick gets the latest row that is not later than it, as a robot holds its latest readings."""
    held: TableTick | None = None
    start_s = held_s = 0.0
    ticks = 0
    for row, time_s in chain(_timed_rows(table, column, unit), [(None, math.inf)]):
        is_gap = time_s - held_s > MAX_GAP_S
        # A stretch of rows ends with the first tick that shows its last row.
        until_s = held_s + 1 / rate_hz if is_gap else time_s
        while held and ticks / rate_hz < until_s - start_s - _ROUNDING_S:
            yield held
            held = TableTick(held.row, is_new=False)
            ticks += 1
        if row is None:
            return
        if held is None or is_gap:
            held, start_s, ticks = TableTick(row, after_gap=held is not None), time_s, 0
        else:
            held = TableTick(row, after_gap=held.after_gap)
        held_s = time_s


def _timed_rows(table: Table, column: int, unit: TimeUnit) -> Iterator[tuple[Record, float]]:
    latest_s = -math.inf
    for row in table:
        cell = row.cells[column].strip()
        time_s = table.number(row, column) * _SECONDS[unit] if is_value(cell) else _clock_seconds(cell)
        if not math.isfinite(time_s):
            next_step = "Give a number, or a time such as 2025-03-01T12:00:00.25 or 12:00:00.25."
            raise table.error(
                row.line, f"column '{table.names[column]}': {cell[:40]!r} is no time", next_step
            )
        if time_s < latest_s:
            raise table.error(row.line, f"time runs backward, to {cell}", "Sort the rows, or split the file.")
        latest_s = time_s
        yield row, time_s


def _clock_seconds(text: str) -> float:
    if clock := _CLOCK.fullmatch(text):
        return 3600 * int(clock[1] or 0) + 60 * int(clock[2]) + float(clock[3].replace(",", "."))
    try:
        moment = datetime.fromisoformat(f"1970-01-01T{text}" if text[2:6:3] == "::" else text)
    except ValueError:
        return math.nan
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
