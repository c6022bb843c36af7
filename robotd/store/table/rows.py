"""Streams a table's rows in constant memory, and turns them into ticks with their times and actions."""

import math
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from datetime import UTC, datetime
from itertools import chain, islice
from pathlib import Path
from typing import Literal, NamedTuple

from robotd.errors import InputError, Location, suggest
from robotd.store.table.cells import (
    Decimal,
    NumberReader,
    Row,
    find_format,
    fold,
    is_value,
    names_in,
    split_rows,
)

MAX_LINE_CHARACTERS = 2**20
MAX_COLUMNS = 10_000
SAMPLE_LINES = 200

_SUMMARIES = frozenset({"total", "totals", "subtotal", "grand total", "sum", "mean", "average"})
# Not a spreadsheet's #N/A or #DIV/0!.
_REMARK = re.compile(r"#(?![A-Z][A-Z/0]*[!?]?$)")


def respell(names: Sequence[str], expected: Collection[str]) -> list[str]:
    """A name that folds like an expected one takes its spelling, if no other does."""
    folded = Counter(map(fold, names))
    spellings = {fold(name): name for name in sorted(expected) if folded[fold(name)] == 1}
    return [name if name in expected else spellings.get(fold(name), name) for name in names]


class Table:
    def __init__(self, path: Path, expected: Collection[str] = (), decimal: Decimal | None = None) -> None:
        """`expected` holds the names that the caller may look for."""
        self.file = str(path)
        self._path = path
        self._read_characters = 0
        self._size = 0
        lines = self._lines()
        sample = list(islice(lines, SAMPLE_LINES))
        self._format = find_format(sample, set(map(fold, expected)), self.file)
        self.header_line = self._format.header.line
        self._written_names = names_in(self._format.header.cells)
        self.names = self._column_names(expected)
        records = split_rows(chain(sample, lines), self._format.separator, self.file)
        rows = (record for record in records if self._is_row(record))
        first_rows = list(islice(rows, SAMPLE_LINES))
        self._rows = chain(first_rows, rows)
        sample_cells = [row.cells[: len(self.names)] for row in first_rows]
        filled = {column for cells in sample_cells for column, cell in enumerate(cells) if cell.strip()}
        numeric = {column for cells in sample_cells for column, cell in enumerate(cells) if is_value(cell)}
        self.text_columns = filled - numeric
        # A first column of labels may hold any word. One of numbers or times cannot.
        labelled = 0 in self.text_columns
        self._labelled = labelled and not all(re.search(r"\d:\d", cells[0]) for cells in sample_cells[:2])
        self._fewest_cells = max(numeric, default=0) + 1
        # Semicolons come from spreadsheets in whose language 1.500 is a whole number.
        self._numbers = NumberReader(sample_cells, decimal, doubt_points=self._format.separator == ";")

    @property
    def progress(self) -> float:
        return min(self._read_characters / self._size, 1.0) if self._size else 0.0

    def __iter__(self) -> Iterator[Row]:
        """Each row, once, with a cell for every column."""
        width = len(self.names)
        for row in self._rows:
            if not self._labelled:
                if _REMARK.match(row.cells[0]):
                    continue
                if row.cells[0].strip(" :").lower() in _SUMMARIES:
                    raise self.error(row.line, "this row sums up the others, and is no tick", "Remove it.")
            if len(row.cells) != width:
                self._fit(row)
            yield row

    def column(self, name: str) -> int:
        if name in (names := respell(self.names, [name])):
            return names.index(name)
        raise self.error(self.header_line, f"no column is named '{name}'", suggest(name, self.names))

    def number(self, row: Row, column: int) -> float:
        """NaN if the cell is empty."""
        try:
            return self._numbers.read(row.cells[column], column)
        except InputError as error:
            raise self.error(
                row.line, f"column '{self.names[column]}': {error.cause}", error.next_step
            ) from None

    def number_unless_text(self, row: Row, column: int) -> float:
        try:
            return self._numbers.read(row.cells[column], column)
        except InputError:
            return self.number(row, column) if is_value(row.cells[column]) else math.nan

    def error(self, line: int | None, cause: str, next_step: str) -> InputError:
        return InputError(cause, next_step, Location(self.file, line))

    def _lines(self) -> Iterator[str]:
        try:
            with self._path.open(encoding="utf-8") as source:
                self._size = self._path.stat().st_size
                for number, line in enumerate(iter(lambda: source.readline(MAX_LINE_CHARACTERS + 1), ""), 1):
                    if len(line) > MAX_LINE_CHARACTERS:
                        cause = f"the line is longer than the limit of {MAX_LINE_CHARACTERS:,} characters"
                        raise self.error(number, cause, "Check that the file is a table.")
                    self._read_characters += len(line)
                    yield line.removeprefix("\ufeff")  # Logs that were joined each bring their own.
        except OSError as error:
            cause = f"cannot read the file: {error.strerror}"
            raise self.error(None, cause, "Check its path and permissions.") from None
        except UnicodeDecodeError:
            cause = "the file is neither a recording nor UTF-8 text"
            raise self.error(None, cause, "Save a table as CSV with the UTF-8 encoding.") from None

    def _column_names(self, expected: Collection[str]) -> list[str]:
        written = self._written_names
        if len(written) > MAX_COLUMNS:
            cause = f"the table has more than the limit of {MAX_COLUMNS:,} columns"
            raise self.error(self.header_line, cause, "Keep those that the config uses.")
        counts = Counter(written)
        if twice := next((name for name in written if name and counts[name] > 1), None):
            raise self.error(self.header_line, f"two columns are named '{twice}'", "Rename one of them.")
        return respell(written, expected)

    def _is_row(self, record: Row) -> bool:
        """Not so a title, or the header again, as in logs that were joined."""
        if record.line < self._format.first_data_line:
            return False
        first = record.cells[0].strip()
        return first != self._written_names[0] or names_in(record.cells) != self._written_names

    def _fit(self, row: Row) -> None:
        """Only blank cells may be added at the end of a row, and only text may be left off."""
        width, cells = len(self.names), row.cells
        if len(cells) > width and not any(map(str.strip, cells[width:])):
            del cells[width:]
        elif self._fewest_cells <= len(cells) < width and cells[-1].strip():
            cells += [""] * (width - len(cells))
        else:
            cause = f"the row has {len(cells)} cells, and the header on line {self.header_line} has {width}"
            next_step = "Complete the row, or remove it."
            if len(cells) > width:
                next_step = "Put quotes around any cell that holds the separator, such as a decimal comma."
            raise self.error(row.line, cause, next_step)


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
