"""Runs a config over the rows of a table."""

from array import array
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
from pydantic import BaseModel

from robotd.behavior.choice import Choice
from robotd.config.loader import ConfigFile
from robotd.config.schema import Config
from robotd.core.agent import Agent
from robotd.expressions.syntax import ExpressionError, parse
from robotd.features.defaults import feature_expressions
from robotd.footprint import require_memory
from robotd.offline.replay.survey import build_for_log
from robotd.store.table.actions import ACTION
from robotd.store.table.log import Log, TableOptions


class TablePlayback:
    def __init__(self, path: Path, config: ConfigFile, options: TableOptions | None = None) -> None:
        log = self._log = Log(path, _names_used(config.value), options)
        self.blueprint = build_for_log(config, log)
        # A word in a column that no question reads must not end the run.
        log.optional = self.blueprint.readings.keys() - _names_used(self.blueprint.config.value)
        self._rate_hz = config.value.loop.rate_hz
        self._readings = array("d", [0.0] * len(self.blueprint.readings))
        require_memory(self.blueprint)
        self.agent = Agent(self.blueprint, list(self.blueprint.readings), self._readings, seed=0)
        self.events = self.agent.events

        self.events += log.events
        log.events = self.events

        hidden = {"tick", ACTION, *self.blueprint.signals}
        self._shown = [name for name in log.numeric if name not in hidden]
        self.signal_names = (*self._shown, *self.blueprint.signals)
        self._signal_registers = np.array(list(self.blueprint.signals.values()), np.intp)
        if not len(self.blueprint.features.inputs):
            log.warn("no_features", "The config has no features, so each demon can only learn a constant.")

    @property
    def progress(self) -> float:
        return self._log.progress

    def signal_values(self) -> list[float]:
        cells = self._block.shown()[self._row].tolist()
        return [*cells, *self.agent.machine.values[self._signal_registers].tolist()]

    def __iter__(self) -> Iterator[int]:
        agent, readings, tick = self.agent, np.frombuffer(self._readings), 0
        blueprint = self.blueprint
        for block in self._log.ticks(list(blueprint.readings), self._shown, blueprint.actions, self._rate_hz):
            self._block = block
            for row, action in enumerate(block.actions.tolist()):
                self._row = row
                if block.after_gap[row]:
                    agent.restart()
                readings[:] = block.readings[row]
                agent.act(Choice(action, block.shares[row] if block.decides[row] else None))
                agent.revalue(block.shares[row])
                agent.learn()
                yield tick
                tick += 1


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
