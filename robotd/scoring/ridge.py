"""The best that a demon's features allow: least squares on true returns, with the whole data at hand.

As in the horde, each action has a block of weights, and one more block is shared by all.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from robotd.arrays import Floats, Indices, Singles
from robotd.horde.banks import Shape
from robotd.jit import njit

SHARED = 2.0  # the value of the features in the shared block
# For each active feature. Neighbouring ticks say much the same, so the best is often large.
_PENALTIES = (0.1, 3.0, 100.0)
# For all the fits of one input: floating-point operations, and the cells of the matrices that one holds.
MOST_WORK, MOST_CELLS = 3e11, 20_000_000
FEWEST_ROWS = 40
# Demons share a fit if that leaves each this share of the rows on which its return is known.
_LEAST_OWN_ROWS = 0.8
TOO_LARGE, TOO_SHORT = "too large to fit", "too little to fit to"


class Examples(NamedTuple):
    """A row for each tick."""

    active: Indices
    actions: Indices
    returns: Floats  # a column for each demon

    def rows(self, which: slice) -> "Examples":
        return Examples(self.active[which], self.actions[which], self.returns[which])


@njit(cache=True)
def _count_pairs(active: Indices, actions: Indices, counts: Singles) -> None:
    """Each pair of features is counted on one side of the diagonal only."""
    for k in range(active.shape[1]):  # Outermost, so that the counts in use stay in the cache.
        for row in range(len(active)):
            own = counts[actions[row], active[row, k]]
            for other in range(k, active.shape[1]):
                own[active[row, other]] += 1


@njit(cache=True)
def _count_common(active: Indices, counts: Floats) -> None:
    for row in range(len(active)):
        for other in range(row + 1):
            common = np.int32(0)
            for k in range(active.shape[1]):
                common = np.int32(common + (active[row, k] == active[other, k]))
            counts[row, other] = counts[other, row] = common


@njit(cache=True)
def _add_to_tables(active: Indices, actions: Indices, values: Floats, tables: Floats) -> None:
    for row in range(len(active)):
        for k in range(active.shape[1]):
            own = tables[actions[row], active[row, k]]
            for demon in range(len(own)):
                own[demon] += values[row, demon]


@njit(cache=True)
def _add_from_tables(active: Indices, actions: Indices, tables: Floats, values: Floats) -> None:
    for row in range(len(active)):
        for k in range(active.shape[1]):
            own = tables[actions[row], active[row, k]]
            for demon in range(len(own)):
                values[row, demon] += own[demon]


def predictions_of(tables: Floats, active: Indices, actions: Indices) -> Floats:
    values = np.zeros((len(active), tables.shape[2]))
    _add_from_tables(np.ascontiguousarray(active), np.ascontiguousarray(actions), tables, values)
    return values


def squared_errors(tables: Floats, examples: Examples) -> Floats:
    """The mean, for each demon."""
    errors: Floats = np.mean((predictions_of(tables, *examples[:2]) - examples.returns) ** 2, axis=0)
    return errors


def fit(runs: Sequence[Examples], shape: Shape, penalties: Sequence[float]) -> list[Floats]:
    """[action, feature, demon] for each penalty. It solves by features or by rows, if that is cheaper."""
    examples = Examples(*(np.ascontiguousarray(np.concatenate(part)) for part in zip(*runs, strict=True)))
    by_rows = _cost_by_rows(len(examples.active)) < _cost_by_features(shape)
    return (_fit_by_rows if by_rows else _fit_by_features)(examples, shape, penalties)


def _cost_by_rows(rows: int) -> tuple[float, int]:
    """The work for each penalty, and the cells."""
    return 2 / 3 * rows**3, rows**2


def _cost_by_features(shape: Shape) -> tuple[float, int]:
    inverses = shape.n_actions if shape.n_actions > 1 else 0
    return (2 + 8 * inverses) / 3 * shape.n_features**3, shape.n_actions * shape.n_features**2


def _sums(examples: Examples, values: NDArray[np.floating], shape: Shape) -> Floats:
    tables = np.zeros((shape.n_actions, shape.n_features, values.shape[1]))
    _add_to_tables(examples.active, examples.actions, np.ascontiguousarray(values), tables)
    return tables


def _penalized(matrix: Floats, penalty: float) -> Floats:
    matrix = matrix.astype(np.float64)
    matrix[np.diag_indices_from(matrix)] += penalty
    return matrix


def _fit_by_rows(examples: Examples, shape: Shape, penalties: Sequence[float]) -> list[Floats]:
    likeness = np.zeros((len(examples.active),) * 2)
    _count_common(examples.active, likeness)
    likeness *= SHARED**2 + (examples.actions[:, None] == examples.actions)
    owns = (
        _sums(examples, np.linalg.solve(_penalized(likeness, penalty), examples.returns), shape)
        for penalty in penalties
    )
    return [own + SHARED**2 * own.sum(axis=0) for own in owns]


def _fit_by_features(examples: Examples, shape: Shape, penalties: Sequence[float]) -> list[Floats]:
    grams = np.zeros((shape.n_actions, shape.n_features, shape.n_features), np.float32)
    _count_pairs(examples.active, examples.actions, grams)
    for gram in grams:
        gram += gram.T
        gram[np.diag_indices_from(gram)] /= 2
    moments = _sums(examples, examples.returns, shape)
    if shape.n_actions == 1:  # Its two blocks act as one.
        systems = (_penalized(grams[0], penalty / (1 + SHARED**2)) for penalty in penalties)
        return [np.linalg.solve(system, moments[0])[None] for system in systems]
    return [_solve_blocks(grams, moments, penalty) for penalty in penalties]


def _solve_blocks(grams: Singles, moments: Floats, penalty: float) -> Floats:
    """Each action's block is eliminated by itself, on the features that were met with it."""
    system, right = np.eye(grams.shape[1]) / SHARED**2, np.zeros(moments.shape[1:])
    blocks = []
    for gram, moment in zip(grams, moments, strict=True):
        met = np.flatnonzero(gram.diagonal())
        inverse = np.linalg.inv(_penalized(gram[np.ix_(met, met)], penalty))
        system[np.ix_(met, met)] += np.eye(len(met)) - penalty * inverse
        right[met] += inverse @ moment[met]
        blocks.append((met, inverse))
    common = np.linalg.solve(system, right)
    tables = np.repeat(common[None], len(grams), axis=0)
    for table, moment, (met, inverse) in zip(tables, moments, blocks, strict=True):
        table[met] = inverse @ (moment[met] + penalty * common[met])
    return tables


def held_out(
    past: Examples, active: Indices, actions: Indices, readings: Floats, shape: Shape
) -> tuple[Floats, list[str]]:
    """Predictions [row, demon] for later rows, and for each demon why it has none, or "".

    The past's returns are NaN where unknown. `readings` are the demons' present ones, on the past rows and
    then the later. The past's last quarter chooses the share of its reading that each builds on, and its
    penalty.
    """
    past_readings, later_readings = np.split(readings, [len(past.active)])
    known, work = np.isfinite(past.returns + past_readings), 0.0
    counts = known.sum(axis=0)
    predictions, reasons = np.full((len(active), len(counts)), np.nan), [TOO_SHORT] * len(counts)
    waiting = [demon for demon in np.argsort(-counts, kind="stable").tolist() if counts[demon] >= FEWEST_ROWS]
    while waiting:
        rows = known[:, waiting[0]]
        group: list[int] = []
        least = max(FEWEST_ROWS, _LEAST_OWN_ROWS * counts[waiting[0]])
        for demon in waiting:
            if (common := rows & known[:, demon]).sum() >= least:
                rows, group = common, [*group, demon]
        waiting = [demon for demon in waiting if demon not in group]
        met = np.unique(past.active[rows])
        smaller = replace(shape, n_features=len(met) + 1)  # The last stands for all that were never met.
        each, cells = min(_cost_by_rows(int(rows.sum())), _cost_by_features(smaller))
        # Passes over the rows are slower, step for step, than a solver.
        needed = 2 * len(_PENALTIES) * each + 10 * rows.sum() * shape.n_active**2
        cells = max(cells, 2 * len(_PENALTIES) * shape.n_actions * len(met) * len(group))
        if fits := work + needed <= MOST_WORK and cells <= MOST_CELLS:
            work += needed
            places = np.full(shape.n_features, len(met), np.int32)
            places[met] = np.arange(len(met))
            examples = Examples(places[past.active[rows]], past.actions[rows], past.returns[rows][:, group])
            tables, shares, mean = _tuned(examples, past_readings[rows][:, group], smaller)
            predictions[:, group] = (
                mean + shares * later_readings[:, group] + predictions_of(tables, places[active], actions)
            )
        for demon in group:
            reasons[demon] = "" if fits else TOO_LARGE
    return predictions, reasons


def _tuned(past: Examples, readings: Floats, shape: Shape) -> tuple[Floats, Floats, Floats]:
    """The weights, the share of the reading and the constant of each demon."""
    penalties, split = shape.n_active * np.array(_PENALTIES), len(past.active) * 3 // 4
    # A fit is linear in its targets, so those to the returns and the readings give that for any share.
    targets = np.hstack([past.returns, readings])
    both = past._replace(returns=targets - targets[:split].mean(axis=0))
    check, shares, errors = both.rows(slice(split, None)), [], []
    for tables in fit([both.rows(slice(split))], shape, penalties.tolist()):
        missed, offered = np.hsplit(check.returns - predictions_of(tables, *check[:2]), 2)
        size = np.maximum((offered**2).sum(axis=0), np.finfo(float).tiny)
        shares.append(np.clip((missed * offered).sum(axis=0), 0, size) / size)
        errors.append(((missed - shares[-1] * offered) ** 2).sum(axis=0))
    best = np.argmin(errors, axis=0)
    share = np.choose(best, shares)
    rest = past.returns - share * readings
    wanted, choices = np.unique(best, return_inverse=True)
    fits = fit([past._replace(returns=rest - rest.mean(axis=0))], shape, penalties[wanted].tolist())
    return np.ascontiguousarray(np.choose(choices, fits)), share, rest.mean(axis=0)
