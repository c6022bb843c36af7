"""Runs a config over the rows of a table."""

import math
from array import array
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
from pydantic import BaseModel

from robotd.behavior.choice import Choice
from robotd.compiler.build import build_for_table
from robotd.config.loader import ConfigFile
from robotd.config.schema import Config
from robotd.core.agent import Agent
from robotd.events import Event
from robotd.expressions.syntax import ExpressionError, parse
from robotd.features.groups import feature_expressions
from robotd.footprint import require_memory
from robotd.store.table.cells import Decimal, Row
from robotd.store.table.rows import (
    ACTION,
    MAX_GAP_S,
    ActionReader,
    Table,
    TableTick,
    TimeUnit,
    action_names,
    resample,
)


class TablePlayback:
    def __init__(
        self,
        path: Path,
        config: ConfigFile,
        *,
        time_column: str | None = None,
        time_unit: TimeUnit = "s",
        decimal: Decimal | None = None,
    ) -> None:
        expected = _names_used(config.value)
        table = self._table = Table(path, expected, decimal)
        actions = action_names(table, expected)
        columns = {name: column for column, name in enumerate(table.names) if name}
        self.blueprint = build_for_table(config, list(columns), list(actions))
        self._actions = ActionReader(table, actions, self.blueprint.actions) if actions else None
        self._ticks: Iterator[TableTick] = map(TableTick, table)
        if time_column is not None:
            self._ticks = resample(table, table.column(time_column), time_unit, config.value.loop.rate_hz)

        self._used_columns = [columns[name] for name in self.blueprint.readings]
        self._readings = array("d", [0.0] * len(self._used_columns))
        require_memory(self.blueprint)
        self.agent = Agent(self.blueprint, list(self.blueprint.readings), self._readings, seed=0)
        self.events = self.agent.events

        hidden = {"", "tick", ACTION, *self.blueprint.signals}
        shown = [name for name in columns if name not in hidden and columns[name] not in table.text_columns]
        self.signal_names = (*shown, *self.blueprint.signals)
        self._shown_columns = [columns[name] for name in shown]
        self._signal_registers = np.array(list(self.blueprint.signals.values()), np.intp)
        self._row = Row(0, [])

        if not actions and ACTION in map(str.lower, columns):
            self._warn("table_actions_unused", "The action column goes unused without b_<action> columns.")
        if not len(self.blueprint.features.inputs):
            self._warn("no_features", "The config has no features, so each demon can only learn a constant.")

    @property
    def progress(self) -> float:
        return self._table.progress

    def signal_values(self) -> list[float]:
        cells = [self._table.number_unless_text(self._row, column) for column in self._shown_columns]
        return [*cells, *self.agent.machine.values[self._signal_registers].tolist()]

    def __iter__(self) -> Iterator[int]:
        agent, table, readings = self.agent, self._table, self._readings
        choice = Choice(0, behavior := np.ones(1))
        incomplete, gaps = _Occurrences(), _Occurrences()
        for tick, (row, is_new, after_gap) in enumerate(self._ticks):
            self._row = row
            if after_gap:
                gaps.add(row)
                agent.restart()
            if is_new:
                for place, column in enumerate(self._used_columns):
                    readings[place] = table.number(row, column)
                if any(map(math.isnan, readings)):
                    incomplete.add(row)
            if self._actions and is_new:
                action, shares = self._actions.read(row)
                choice = Choice(action, behavior := np.array(shares))
            elif self._actions:
                choice = Choice(choice.action)
            agent.act(choice)
            agent.revalue(behavior)
            agent.learn()
            yield tick
        if incomplete.count:
            message = "Some rows lack a value. The demons that depend on it did not learn from them."
            self._warn(
                "table_values_missing", message, rows=incomplete.count, first_line=incomplete.first_line
            )
        if gaps.count:
            message = f"Time jumps by over {MAX_GAP_S} s, which counts as a break. Is --time-unit right?"
            self._warn("table_gaps", message, gaps=gaps.count, first_line=gaps.first_line)

    def _warn(self, name: str, message: str, **fields: int) -> None:
        self.events.append(Event(name, "warning", {"message": message, "file": self._table.file, **fields}))


class _Occurrences:
    count = 0
    first_line = 0

    def add(self, row: Row) -> None:
        self.count += 1
        self.first_line = self.first_line or row.line


def _names_used(config: Config) -> set[str]:
    """Every name that the config might want from a table. Its mistakes are left for the build to report."""
    names: set[str] = set()
    sections = (
        config.signals,
        config.policies,
        config.options,
        config.learners,
        config.models,
        config.demons,
    )
    for text in _texts([feature_expressions(config), *(list(section.values()) for section in sections)]):
        names.add(text)
        with suppress(ExpressionError):
            names.update(name for term in parse(text) for name in (term.name, term.argument) if name)
    return names - config.signals.keys() - config.demons.keys()


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, BaseModel):
        yield from _texts([getattr(value, field) for field in value.model_fields_set])
    elif isinstance(value, dict):
        yield from _texts([*value, *value.values()])
    elif isinstance(value, list):
        for item in value:
            yield from _texts(item)
