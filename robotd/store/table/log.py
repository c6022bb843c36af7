"""Another robot's log as blocks of ticks, with their actions and breaks."""

from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from robotd.errors import InputError, Location
from robotd.events import Event
from robotd.store.table.actions import ACTION, ActionReader, action_columns
from robotd.store.table.bag import Bag, is_bag
from robotd.store.table.rows import Table, TableOptions
from robotd.store.table.ticks import EMPTY, MAX_GAP_S, Rows, finite, resample

__all__ = ["Log", "TableOptions", "Ticks"]


class Ticks(NamedTuple):
    """Every array has an entry a tick, and there is at least one. Unknown values are NaN."""

    readings: NDArray[np.float64]
    after_gap: NDArray[np.bool_]  # it does not follow from the tick before
    actions: NDArray[np.intp]
    shares: NDArray[np.float64]  # the probability of each action
    decides: NDArray[np.bool_]  # the action is not merely held
    others: NDArray[np.float64]
    doubt: InputError | None

    def shown(self) -> NDArray[np.float64]:
        """An ambiguous number in one of these columns matters only to whoever looks at them."""
        if self.doubt:
            raise self.doubt
        return self.others


class Log:
    def __init__(
        self, path: Path, expected: Collection[str] = (), options: TableOptions | None = None
    ) -> None:
        """`expected` holds the names that the caller may look for."""
        options = options or TableOptions()
        if (bag := is_bag(path)) and options != TableOptions():
            cause = "--time-column, --time-unit, --decimal and --columns are for tables"
            raise InputError(cause, "Leave them out for a ROS bag.")
        source = self._source = Bag(path) if bag else Table(path, expected, options)
        self.file = source.file
        self.time_column = source.time_column
        self.events: list[Event] = []
        self.optional: Collection[str] = ()  # even if they are needed, text in these is only unknown
        self._columns = {name: column for column, name in enumerate(source.names) if name}
        self.names = list(self._columns)
        self.numeric = [name for name in self.names if self._columns[name] not in source.text_columns]
        self._share_columns = action_columns(source.names, expected, source.header)
        self.actions = list(self._share_columns)
        if not self.actions and ACTION in map(str.lower, self.names):
            self.warn("table_actions_unused", "The action column goes unused without b_<action> columns.")
        if source.unread:
            what = (
                "The bag does not define these topics' types"
                if bag
                else "These columns hold more than numbers"
            )
            self.warn("table_columns_unread", f"{what}, so they give no signals.", names=source.unread)

    @property
    def progress(self) -> float:
        return self._source.progress

    def warn(self, name: str, message: str, **fields: object) -> None:
        self.events.append(Event(name, "warning", {"message": message, "file": self.file, **fields}))

    def ticks(
        self, needed: Sequence[str], shown: Sequence[str], actions: Sequence[str], rate_hz: float
    ) -> Iterator[Ticks]:
        """From the top. Text in a `needed` column is an error, raised after the ticks before it.

        `actions` gives their order. A pass that needs neither columns nor actions warns of nothing.
        """
        source, reader = self._source, None
        strict = [name for name in needed if name not in self.optional]
        columns = [self._columns[name] for name in strict]
        if self.actions and actions:
            share_columns = [self._share_columns[name] for name in actions]
            reader = ActionReader(actions, [source.names[column] for column in share_columns])
            columns += [source.column(ACTION), *share_columns]
        at_action, at_shown = len(strict), len(columns)
        columns += [self._columns[name] for name in shown]
        end_shown, places = len(columns), {name: place for place, name in enumerate(strict)}
        for name in (name for name in needed if name not in places):
            places[name] = len(columns)
            columns.append(self._columns[name])
        order = [places[name] for name in needed]
        blocks = source.blocks(columns, at_shown, {at_action: reader.number} if reader else {})
        if reader:
            blocks = (_with_decision_lines(rows, at_action) for rows in blocks)
        if source.timed:
            blocks = resample(blocks, rate_hz, self.file)
        incomplete, gaps = _Occurrences(), _Occurrences()
        last_line, last_decision = 0, 0.0
        for rows in blocks:
            values, count, fault = finite(rows.values), len(rows.lines), None
            after_gap = (rows.times_s == 0) & source.timed
            after_gap[0] &= last_line > 0
            taken, shares, decides = np.zeros(count), np.ones((count, 1)), np.ones(count, bool)
            if reader:
                taken, shares = values[:, at_action], values[:, at_action + 1 : at_shown]
                decides = np.diff(values[:, -1], prepend=last_decision) != 0
                last_decision = values[-1, -1]
                if fault := reader.first_fault(taken, shares):
                    count = fault[0]
                shares = shares[:count] / shares[:count].sum(axis=1, keepdims=True)
            readings = np.ascontiguousarray(values[:count, order])
            if count:
                others = values[:count, at_shown:end_shown]
                taken_numbers = taken[:count].astype(np.intp)
                yield Ticks(
                    readings, after_gap[:count], taken_numbers, shares, decides[:count], others, rows.doubt
                )
            if fault:
                raise InputError(*fault[1:], Location(self.file, int(rows.lines[count])))
            is_new = np.diff(rows.lines, prepend=last_line) != 0
            incomplete.add(rows.lines[is_new & np.isnan(values[:, :at_action]).any(axis=1)])
            gaps.add(rows.lines[after_gap])
            last_line = rows.lines[-1]
        if needed or actions:
            self._warn_of(incomplete, gaps)

    def _warn_of(self, incomplete: "_Occurrences", gaps: "_Occurrences") -> None:
        if incomplete.count:
            message = "Some rows lack a value. The demons that depend on it did not learn from them."
            self.warn(
                "table_values_missing", message, rows=incomplete.count, first_line=incomplete.first_line
            )
        if gaps.count:
            message = (
                f"Time starts again, or jumps by over {MAX_GAP_S} s. Nothing is learned across such a break."
            )
            self.warn("table_gaps", message, gaps=gaps.count, first_line=gaps.first_line)
        if lines := self._source.skipped_lines:
            message = (
                "Skipped: words between the rows, numbers above the header, or a last row that is cut short."
            )
            self.warn("table_lines_skipped", message, lines=lines, first_line=self._source.first_skipped_line)


def _with_decision_lines(rows: Rows, at_action: int) -> Rows:
    """As a last column, so that it is held with the action, and tells a new decision from a held one."""
    lines = np.where(rows.values[:, at_action] == EMPTY, EMPTY, rows.lines)
    return rows._replace(values=np.column_stack([rows.values, lines]))


class _Occurrences:
    count = 0
    first_line = 0

    def add(self, lines: NDArray[np.int64]) -> None:
        if len(lines):
            self.count += len(lines)
            self.first_line = self.first_line or int(lines[0])
