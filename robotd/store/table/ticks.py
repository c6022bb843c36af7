"""Rows in blocks of arrays, whatever their source, and their resampling to ticks."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from robotd.errors import InputError, Location

# A longer silence is a break in the log. This also bounds the ticks that one row can make.
MAX_GAP_S = 5
MAX_COLUMNS = 10_000
CELLS_IN_A_BLOCK = 2**16

# Seconds since 1970 are rounded to about this in a float.
_ROUNDING_S = 1e-6
# Stands for a cell that says nothing, where NaN says "unknown". Sources turn true infinities into NaN.
EMPTY = np.inf


class Rows(NamedTuple):
    lines: NDArray[np.int64]  # in a bag, the numbers of its messages
    times_s: NDArray[np.float64]
    values: NDArray[np.float64]  # [row, column]
    doubt: InputError | None = None  # about a number in a column that is only shown


def finite(values: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.where(np.isfinite(values), values, np.nan)


def resample(blocks: Iterable[Rows], rate_hz: float, file: str) -> Iterator[Rows]:
    """Each tick gets each column's latest value that is not later than it, as a robot holds its readings.

    The times that come out start again from 0 after each break.
    """
    stretch: _Stretch | None = None
    for rows in blocks:
        steps_s = np.diff(rows.times_s, prepend=stretch.end_s if stretch else -np.inf)
        breaks = np.flatnonzero((steps_s > MAX_GAP_S) | (steps_s < 0)).tolist()
        if stretch:
            yield from stretch.extend(rows, slice(breaks[0] if breaks else None))
        for first, end in zip(breaks, [*breaks[1:], None], strict=False):
            time_s = rows.times_s[first]
            if stretch:
                yield stretch.last_tick()
                # A clock that restarts goes most of the way back. Rows that are out of order do not.
                back_s, length_s = stretch.end_s - time_s, stretch.end_s - stretch.start_s
                if back_s > 0 and (not length_s or back_s <= min(MAX_GAP_S, length_s / 2 + _ROUNDING_S)):
                    location = Location(file, int(rows.lines[first]))
                    next_step = "Sort the rows of each run by time."
                    raise InputError(f"time runs backward by {back_s:.6g} s", next_step, location)
            stretch = _Stretch(time_s, rows.values.shape[1], rate_hz)
            yield from stretch.extend(rows, slice(first, end))
    if stretch:
        yield stretch.last_tick()


class _Stretch:
    """Rows without a break. The latest is kept back, since another may follow within its tick."""

    def __init__(self, start_s: float, width: int, rate_hz: float) -> None:
        self.start_s = start_s
        self._rate_hz = rate_hz
        self._held = Rows(np.zeros(1, np.int64), np.array([start_s]), np.full((1, width), np.nan))

    @property
    def end_s(self) -> float:
        return float(self._held.times_s[0])

    def extend(self, rows: Rows, part: slice) -> Iterator[Rows]:
        lines = np.concatenate([self._held.lines, rows.lines[part]])
        times_s = np.concatenate([self._held.times_s, rows.times_s[part]])
        values = np.concatenate([self._held.values, rows.values[part]])
        if (empty := values == EMPTY).any():
            latest = np.maximum.accumulate(np.where(empty, 0, np.arange(len(values))[:, None]))
            values = np.take_along_axis(values, latest, axis=0)
        self._held = Rows(lines[-1:], times_s[-1:], values[-1:], rows.doubt or self._held.doubt)
        first_ticks = self._first_ticks(times_s)
        most = 1 + CELLS_IN_A_BLOCK // (values.shape[1] + 4)
        for first in range(first_ticks[0], first_ticks[-1], most):
            ticks = np.arange(first, min(first + most, first_ticks[-1]))
            picked = np.searchsorted(first_ticks, ticks, side="right") - 1
            yield Rows(lines[picked], ticks / self._rate_hz, values[picked], self._held.doubt)

    def last_tick(self) -> Rows:
        return self._held._replace(times_s=self._first_ticks(self._held.times_s) / self._rate_hz)

    def _first_ticks(self, times_s: NDArray[np.float64]) -> NDArray[np.int64]:
        return np.ceil((times_s - self.start_s - _ROUNDING_S) * self._rate_hz).astype(np.int64)
