"""A demon's prediction over one or two signals.

A prediction rests on all the features and on the present reading, so made-up states would show values that
the robot never predicts. A map averages over states that it met.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from robotd.arrays import Floats, Integers
from robotd.compiler.layout import BEHAVIOR_ROW
from robotd.compiler.questions import question_of
from robotd.errors import InputError, suggest
from robotd.expressions.program import reach
from robotd.offline.knowledge.answers import Answers
from robotd.offline.replay.blocks import Block

BINS = 24
MOST_STATES, _MOST_CELLS = 16_000, 4_000_000
_COARSE_BINS = 6  # for comparing signals: finer cells would fit anything


class Map(NamedTuple):
    demon: str
    question: str
    signals: tuple[str, ...]  # x, and perhaps y
    edges: tuple[Floats, ...]  # of each signal's bins
    values: Floats  # [y, x], with one row if there is no y. NaN where the robot never was
    counts: Integers  # of the states in each cell
    method: str


class Visits:
    """Reads blocks, and keeps every n-th state since the agent's expressions last changed."""

    def __init__(self) -> None:
        self._meaning: object = None
        self._states: list[Floats] = []

    def follow(self, block: Block) -> None:
        if not block.in_span:
            return
        self._agent, self._names, blueprint = block.agent, block.signal_names, block.agent.blueprint
        self._n_registers = len(block.agent.machine.values)
        self._columns = block.keep_registers(range(self._n_registers))
        if (meaning := (blueprint.identity.registers.tobytes(), self._names)) != self._meaning:
            self._meaning, self._states, self._seen, self._stride = meaning, [], 0, 1
        self._most = max(2, min(MOST_STATES, _MOST_CELLS // (self._n_registers + len(self._names))))

    def add(self, block: Block) -> None:
        if not block.in_span:
            return
        stepped = np.flatnonzero(block.stepped[: block.count])
        rows, self._seen = stepped[-self._seen % self._stride :: self._stride], self._seen + len(stepped)
        parts = [block.rows.values[rows, self._columns], block.signals[rows], block.rows.actions[rows]]
        self._states.append(np.column_stack(parts))
        while -(-self._seen // self._stride) > self._most:
            self._states, self._stride = [np.concatenate(self._states)[::2].copy()], 2 * self._stride

    def map_of(self, demon: int, x: str, y: str | None = None) -> Map:
        """With the weights as they stand, so call it before the horde is closed."""
        if not self._states or not self._seen:
            raise InputError(
                "the agent never ran in this input", "Give a recording in which the robot drives."
            )
        return self._map(demon, self._predictions(demon), (x,) if y is None else (x, y))

    def best_map(self, demon: int) -> Map | None:
        """Over the two signals, of those that the features read, that tell most about the prediction."""
        if not self._states or not self._seen:
            return None
        blueprint, predictions = self._agent.blueprint, self._predictions(demon)
        read = reach(blueprint.program.registers, blueprint.features.inputs)
        registers = blueprint.readings | blueprint.signals
        known = {name: self._signal(name) for name in self._names if registers.get(name) in read}
        cells = {
            name: _cells(values, _edges(values, _COARSE_BINS)) + 1
            for name, values in known.items()
            if len(np.unique(values[np.isfinite(values) & np.isfinite(predictions)])) > 1
        }
        chosen: list[str] = []
        so_far = np.zeros(len(predictions), np.int64)
        while cells and len(chosen) < 2:
            spreads = {name: _spread(so_far + own, predictions) for name, own in cells.items()}
            chosen.append(max(spreads, key=spreads.__getitem__))
            so_far = (_COARSE_BINS + 1) * cells.pop(chosen[-1])
        try:
            return self._map(demon, predictions, chosen) if chosen else None
        except InputError:  # The two never had a value together.
            return None

    def _table(self) -> Floats:
        if len(self._states) > 1:
            self._states = [np.concatenate(self._states)]
        return self._states[0]

    def _signal(self, name: str) -> Floats:
        if name not in self._names:
            raise InputError(f"no signal is named '{name}'", suggest(name, self._names))
        return self._table()[:, self._n_registers + self._names.index(name)]

    def _predictions(self, demon: int) -> Floats:
        answers = Answers(self._agent, [demon])
        on_policy = answers.policies[0] == BEHAVIOR_ROW
        return np.array(
            [
                answers.of(row[: self._n_registers])[0, int(row[-1]) if on_policy else -1]
                for row in self._table()
            ]
        )

    def _map(self, demon: int, predictions: Floats, signals: Sequence[str]) -> Map:
        blueprint, columns = self._agent.blueprint, [self._signal(name) for name in signals]
        known = np.isfinite([predictions, *columns]).all(axis=0)
        if not known.any():
            raise InputError(f"no state has both a prediction and {' and '.join(signals)}", "Choose others.")
        edges = tuple(_edges(column[known], BINS) for column in columns)
        places = [_cells(column[known], own) for column, own in zip(columns, edges, strict=True)]
        shape = (len(edges[1]) - 1 if len(edges) > 1 else 1, len(edges[0]) - 1)
        cells = places[0] + (places[1] * shape[1] if len(places) > 1 else 0)
        counts = np.bincount(cells, minlength=shape[0] * shape[1]).reshape(shape)
        sums = np.bincount(cells, predictions[known], counts.size).reshape(shape)
        question = question_of(blueprint, demon)
        method = (
            f"Each cell averages what the latest weights predict, "
            f"{'for the action taken' if question.on_policy else 'under the policy of the question'}, "
            f"in the states that fell in it: {known.sum():,} in all, from "
            f"{self._seen * blueprint.period_ns / 1e9:,.0f} s. A blank cell holds none."
        )
        values = np.where(counts > 0, sums / np.maximum(counts, 1), np.nan)
        return Map(
            blueprint.catalog.name(demon), question.caption, tuple(signals), edges, values, counts, method
        )


def _edges(values: Floats, bins: int) -> Floats:
    """A flag, a small count or a constant gets a bin for each value."""
    values = values[np.isfinite(values)]
    low, high = values.min(), values.max()
    if low == high or (high - low < bins and (values == np.round(values)).all()):
        return np.linspace(low - 0.5, high + 0.5, round(high - low) + 2)
    return np.linspace(low, high, bins + 1)


def _cells(values: Floats, edges: Floats) -> Integers:
    """-1 for no value."""
    return np.where(np.isfinite(values), np.searchsorted(edges[1:-1], values, side="right"), -1)


def _spread(cells: Integers, predictions: Floats) -> float:
    """The sum of squares that the cells' means account for."""
    known = np.isfinite(predictions)
    sums = np.bincount(cells[known], predictions[known] - predictions[known].mean())
    return float((sums**2 / np.maximum(np.bincount(cells[known]), 1)).sum())
