"""Ranks a sweep's settings by their error against true returns."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field

from robotd.offline.sweep.grid import Setting
from robotd.offline.sweep.job import Outcome

# Beyond these, a demon is simply right or simply wrong, and does not outvote the others.
LEAST_ERROR, MOST_ERROR = 1e-4, 1e4


@dataclass
class Row:
    """An error is a mean squared error over the return's variance: 1 is as good as the best constant."""

    setting: Setting
    group: int  # from 1; the settings of a group ask the same questions
    outcomes: Sequence[Outcome]  # by source
    rank: int | None = None  # within the group
    error: float | None = None
    by_source: dict[int, float] = field(default_factory=dict)
    by_demon: dict[str, float] = field(default_factory=dict)

    @property
    def failure(self) -> str:
        return next((outcome.failure for outcome in self.outcomes if outcome.failure), "")


def ranked(rows: Sequence[Row]) -> list[Row]:
    """Fills in the errors and ranks, and sorts by group and rank. Ties keep the order of the grid."""
    for group in {row.group for row in rows}:
        _rank([row for row in rows if row.group == group])
    return sorted(rows, key=lambda row: (row.group, row.rank or math.inf))


def has_no_effect(axis: int, rows: Sequence[Row]) -> bool:
    """True if ranked settings differ in this axis alone, and all that do have the same error."""
    errors: dict[tuple[str, ...], list[float]] = {}
    for row in rows:
        if row.error:
            values = row.setting.values
            errors.setdefault(values[:axis] + values[axis + 1 :], []).append(row.error)
    compared = [each for each in errors.values() if len(each) > 1]
    return bool(compared) and all(len(set(each)) == 1 for each in compared)


def _rank(rows: Sequence[Row]) -> None:
    # Every setting is judged on the same sources and demons, or failing a hard one would pay.
    sources = [s for s in range(len(rows[0].outcomes)) if not all(row.outcomes[s].failure for row in rows)]
    rows = [row for row in rows if not any(row.outcomes[source].failure for source in sources)]
    if not rows:
        return
    judged = [
        (source, demon)
        for source in sources
        for demon in rows[0].outcomes[source].scores
        if all(row.outcomes[source].scores.get(demon, (0, 0))[1] > 0 for row in rows)
    ]
    if not judged:
        return
    for row in rows:
        by_source: dict[int, list[float]] = {}
        by_demon: dict[str, list[float]] = {}
        for source, demon in judged:
            mse, variance = row.outcomes[source].scores[demon]
            error = min(max(mse / variance, LEAST_ERROR), MOST_ERROR) if math.isfinite(mse) else MOST_ERROR
            by_source.setdefault(source, []).append(error)
            by_demon.setdefault(demon, []).append(error)
        # In a geometric mean, halving any demon's error counts the same, whatever its units and difficulty.
        row.by_source = {source: statistics.geometric_mean(errors) for source, errors in by_source.items()}
        row.by_demon = {demon: statistics.geometric_mean(errors) for demon, errors in by_demon.items()}
        row.error = statistics.geometric_mean(row.by_demon.values())
    for rank, row in enumerate(sorted(rows, key=lambda row: row.error or 0), 1):
        row.rank = rank
