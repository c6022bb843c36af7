"""Turns a table's rows into ticks: when each happened, and which action it took with what probability."""

import math
import re
from collections.abc import Collection, Iterator, Sequence
from datetime import UTC, datetime
from itertools import chain
from typing import Literal, NamedTuple

from robotd.errors import suggest
from robotd.store.table.cells import Row, fold, is_value
from robotd.store.table.rows import Table, respell

TimeUnit = Literal["s", "ms", "us", "ns"]

# A longer silence is a break in the log. This also bounds the ticks that one row can make.
MAX_GAP_S = 5

_SECONDS = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}
# Seconds since 1970 are rounded to about this in a float.
_ROUNDING_S = 1e-6
# Spreadsheets shorten a time to 12:00.5, which is minutes and seconds. 12:00 could as well be hours.
_CLOCK = re.compile(r"(?:(\d{1,6}):(?=\d\d:)|(?=\d\d?:\d\d[.,]))(\d\d?):(\d\d(?:[.,]\d+)?)")


class TableTick(NamedTuple):
    row: Row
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


def _timed_rows(table: Table, column: int, unit: TimeUnit) -> Iterator[tuple[Row, float]]:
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


ACTION = "action"
PREFIX = "b_"

# Admits probabilities that were rounded to two decimals.
_ROUNDING_PER_ACTION = 0.005


def action_names(table: Table, expected: Collection[str]) -> dict[str, int]:
    """Each action's column of probabilities. Without an `action` column, `b_x` is a signal like any other."""
    if ACTION not in map(str.lower, table.names):
        return {}
    columns = [column for column, name in enumerate(table.names) if name.lower().startswith(PREFIX)]
    # A header in words has `B Forward`. Beside columns with the underscore, that is some other signal.
    columns = columns or [column for column, name in enumerate(table.names) if name.lower().startswith("b ")]
    names = respell([table.names[column][len(PREFIX) :] for column in columns], expected)
    if len(set(names)) < len(names):
        raise table.error(table.header_line, "an action has two b_ columns", "Remove one of them.")
    return dict(zip(names, columns, strict=True))


class ActionReader:
    def __init__(self, table: Table, columns: dict[str, int], order: Sequence[str]) -> None:
        self._table = table
        self._action_column = table.column(ACTION)
        self._columns = [columns[name] for name in order]
        self._names = order
        # pandas writes numbered actions as 1.0.
        self._numbers = {f"{name}.0": number for number, name in enumerate(order) if name.isdigit()}
        self._numbers |= {fold(name): number for number, name in enumerate(order)}
        self._numbers |= {name: number for number, name in enumerate(order)}

    def read(self, row: Row) -> tuple[int, list[float]]:
        """The action's place in `order`, and the probability of each action."""
        table = self._table
        name = " ".join(row.cells[self._action_column].split())
        action = self._numbers.get(name, self._numbers.get(fold(name)))
        if action is None:
            cause = (
                f"the action {name[:40]!r} has no column {PREFIX}<action>"
                if name
                else "the action is missing"
            )
            raise table.error(row.line, cause, suggest(name, self._names))
        shares = [table.number(row, column) for column in self._columns]
        for share, column in zip(shares, self._columns, strict=True):
            if not 0 <= share <= 1:
                cause = f"column '{table.names[column]}': {row.cells[column].strip()!r} is no probability"
                raise table.error(row.line, cause, "Give a number from 0 to 1.")
        if shares[action] == 0:
            cause = f"the action '{name}' was taken, yet its probability is 0"
            raise table.error(
                row.line, cause, "Give the probabilities with which this row's action was chosen."
            )
        total = sum(shares)
        if abs(total - 1) > _ROUNDING_PER_ACTION * len(shares):
            cause = f"the probabilities of {', '.join(self._names)} sum to {total:g}, and must sum to 1"
            raise table.error(row.line, cause, f"Give every action, and nothing else, a {PREFIX} column.")
        return action, [share / total for share in shares]
