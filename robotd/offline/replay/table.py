"""Runs a config over the rows of a table."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
from pydantic import BaseModel

from robotd.arrays import Floats
from robotd.behavior.choice import Choice
from robotd.config.loader import ConfigFile
from robotd.config.schema import Config
from robotd.core.agent import Agent
from robotd.events import Event
from robotd.expressions.syntax import ExpressionError, parse
from robotd.features.defaults import feature_expressions
from robotd.footprint import require_memory
from robotd.offline.replay.blocks import Gatherer, Source
from robotd.offline.replay.survey import build_for_log
from robotd.store.table.actions import ACTION
from robotd.store.table.log import Log, TableOptions, Ticks


class TablePlayback:
    def __init__(self, path: Path, config: ConfigFile, options: TableOptions | None = None) -> None:
        log = self._log = Log(path, _names_used(config.value), options)
        self.blueprint = build_for_log(config, log)
        # A word in a column that no question reads must not end the run.
        log.optional = self.blueprint.readings.keys() - _names_used(self.blueprint.config.value)
        self._rate_hz = config.value.loop.rate_hz
        require_memory(self.blueprint)
        needed = list(self.blueprint.readings)
        self.agent = Agent(self.blueprint, needed, np.zeros(len(needed)), seed=0)
        self.events: list[Event] = log.events
        self.elapsed_ns = 0

        hidden = {"tick", ACTION, *self.blueprint.signals}
        self._shown = [name for name in log.numeric if name not in hidden]
        self.signal_names = (*self._shown, *self.blueprint.signals)
        if not len(self.blueprint.features.inputs):
            log.warn("no_features", "The config has no features, so each demon can only learn a constant.")

    @property
    def progress(self) -> float:
        return self._log.progress

    def play(self, gatherer: Gatherer) -> None:
        agent, blueprint, tick = self.agent, self.blueprint, 0
        shown = [name for name in self._shown if gatherer.signals is None or name in gatherer.signals]
        needed, others = list(blueprint.readings), [name for name in shown if name not in blueprint.readings]
        source = Source(agent, needed + others, np.zeros(len(needed + others)), shown, blueprint.signals)
        agent.listen(source.reading_names, source.readings)
        for ticks in self._log.ticks(needed, others, blueprint.actions, self._rate_hz):
            readings = np.hstack([ticks.readings, ticks.shown()]) if others else ticks.readings
            behavior = np.where(ticks.decides[:, None], ticks.shares, np.nan)
            row = 0
            for end in [*np.flatnonzero(ticks.after_gap).tolist(), len(readings)]:
                while row < end:
                    gatherer.open(source, tick + row)
                    if ticks.after_gap[row]:
                        gatherer.catch_up()
                        agent.restart()
                    if gatherer.can_defer:
                        row += gatherer.defer_ticks(
                            readings[row:end], ticks.actions[row:end], behavior[row:end]
                        )
                    else:
                        self._step(source, readings[row], ticks, row)
                        gatherer.add_tick()
                        row += 1
                    if gatherer.done:
                        return
            tick += row

    def _step(self, source: Source, readings: Floats, ticks: Ticks, row: int) -> None:
        source.readings[:], shares = readings, ticks.shares[row]
        self.agent.act(Choice(int(ticks.actions[row]), shares if ticks.decides[row] else None))
        self.agent.revalue(shares)
        self.agent.learn()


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
