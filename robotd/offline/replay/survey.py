"""Reads a table once before it is learned from, to find its numeric columns and their ranges."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress

import numpy as np

from robotd.arrays import Floats, Indices
from robotd.compiler.blueprint import Blueprint
from robotd.compiler.build import build_for_table
from robotd.compiler.scope import SENSED
from robotd.config.agent import Each
from robotd.config.loader import ConfigFile
from robotd.errors import InputError
from robotd.expressions.program import execute
from robotd.features.groups import Origin
from robotd.jit import njit
from robotd.store.table.log import Log

# A range runs between these quantiles, so that a few wild values do not stretch it.
QUANTILES = (0.01, 0.99)
MOST_SAMPLE_ROWS, MOST_SAMPLE_CELLS = 20_000, 2_000_000

_CLOCK_NAME = re.compile(
    r"(?i)time|stamp|clock|^\W*(t|ts|s|ms|us|ns|n?secs?|seconds|millis|micros|index|frame|step)(\W|_|$)"
)


def is_named_like_a_clock(column: str) -> bool:
    return bool(_CLOCK_NAME.search(column))


@njit(cache=True)
def _compute(
    code: Indices, values: Floats, memory: Floats, inputs: Indices, rows: Floats, wanted: Indices
) -> Floats:
    found = np.empty((len(rows), len(wanted)))
    for row in range(len(rows)):
        for k in range(len(inputs)):
            values[inputs[k]] = rows[row, k]
        execute(code, values, memory)
        for k in range(len(wanted)):
            found[row, k] = values[wanted[k]] if np.isfinite(values[wanted[k]]) else np.nan
    return found


class _Survey:
    def __init__(self, blueprint: Blueprint, blocks: Iterable[Floats]) -> None:
        program, self._columns = blueprint.program, list(blueprint.readings)
        inputs = np.array([*blueprint.readings.values()], np.int32)
        surveyed = {a.signal.register for a in blueprint.features.axes if a.origin is Origin.SURVEYED}
        wanted = np.array(sorted(surveyed), np.int32)
        self._place = {key: k for k, key in enumerate(blueprint.identity.registers[wanted].tolist())}
        self._least, self._most = np.full((2, len(wanted)), np.nan)
        self._filled, self._rises, self._falls = np.zeros((3, len(inputs)), np.int64)
        self._sample = np.empty(
            (min(MOST_SAMPLE_ROWS, MOST_SAMPLE_CELLS // max(len(wanted), 1)), len(wanted))
        )
        self._rows, self._random = 0, np.random.default_rng(0)
        values, memory = program.initial_values.copy(), np.zeros(program.memory_size)
        for block in blocks:
            self._filled += (~np.isnan(block)).sum(axis=0)
            self._rises += (block[1:] > block[:-1]).sum(axis=0)
            self._falls += (block[1:] < block[:-1]).sum(axis=0)
            self._add(_compute(program.code[SENSED], values, memory, inputs, block, wanted))

    def unfit_columns(self) -> set[str]:
        """Those that are empty, and clocks. A clock may start over now and then, as in joined logs."""
        counts = zip(self._columns, self._filled, self._rises, self._falls, strict=True)
        return {
            name
            for name, filled, rises, falls in counts
            if (self._rows and not filled) or (is_named_like_a_clock(name) and 20 * falls < rises)
        }

    def set_ranges(self, blueprint: Blueprint) -> None:
        features = blueprint.features
        for row, axis in enumerate(features.axes):
            key = int(blueprint.identity.registers[axis.signal.register])
            if axis.origin is Origin.SURVEYED and key in self._place:
                low, high = self._range(self._place[key])
                features.scales[row] = low, high - low

    def _add(self, found: Floats) -> None:
        """Keeps a uniform sample of all rows so far, by reservoir sampling."""
        self._least = np.fmin(self._least, np.fmin.reduce(found))
        self._most = np.fmax(self._most, np.fmax.reduce(found))
        numbers = self._rows + np.arange(len(found))
        places = np.where(numbers < len(self._sample), numbers, self._random.integers(numbers + 1))
        kept = places < len(self._sample)
        self._sample[places[kept]] = found[kept]
        self._rows += len(found)

    def _range(self, place: int) -> tuple[float, float]:
        """A signal that never varies has a range of no width."""
        values = self._sample[: self._rows, place]
        values = values[~np.isnan(values)]
        low, high = np.quantile(values, QUANTILES).tolist() if len(values) else (0.0, 0.0)
        if low < high or np.isnan(self._least[place]):
            return low, high
        return float(self._least[place]), float(self._most[place])  # A rare flag, say.


def build_for_log(config: ConfigFile, log: Log) -> Blueprint:
    """The blueprint, with its patterns matched and its automatic ranges set from the log's data."""
    unfit = {*log.names} - {*log.numeric} | {log.time_column or ""}
    blueprint = build_for_table(config, log.names, log.actions, unfit)
    has_patterns = any(isinstance(v, Each) for declared in config.value.demons.values() for _, v in declared)
    if has_patterns or any(axis.origin is Origin.SURVEYED for axis in blueprint.features.axes):
        survey = _Survey(blueprint, _readings(log, blueprint))
        if found := survey.unfit_columns():
            blueprint = build_for_table(config, log.names, log.actions, unfit | found)
        survey.set_ranges(blueprint)
    return blueprint


def _readings(log: Log, blueprint: Blueprint) -> Iterator[Floats]:
    """A bad row ends them. The run reports it, if it gets that far."""
    with suppress(InputError):
        for block in log.ticks((), list(blueprint.readings), (), blueprint.config.value.loop.rate_hz):
            yield np.ascontiguousarray(block.others)
