"""Recordings and tables as arrays."""

import json
import math
import os
from array import array
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from robotd.config.loader import ConfigFile, load_config, parse_config
from robotd.errors import InputError
from robotd.events import Event
from robotd.offline.replay.blocks import Block, Span
from robotd.offline.replay.export import keep_predictions
from robotd.offline.replay.files import find_inputs
from robotd.offline.replay.playback import Playback, open_playback, play, require_demons, require_signals
from robotd.offline.replay.verify import verifying
from robotd.store.table.cells import Decimal
from robotd.store.table.log import TableOptions
from robotd.store.table.times import TimeUnit

File = str | os.PathLike[str]
Names = str | Sequence[str]
Series = dict[str, NDArray[np.float64]]


@dataclass(frozen=True, repr=False)
class Run:
    """Every array has an entry a tick. A value that did not exist on a tick is NaN."""

    tick: NDArray[np.int64]
    time_s: NDArray[np.float64]  # recorded seconds from the start of the input
    action: NDArray[np.str_]  # empty while the agent stood still, as when paused
    behavior: Series  # b(a|s) by action, on the ticks of decisions
    signals: Series
    predictions: Series
    events: list[Event]

    def __repr__(self) -> str:
        return f"<Run of {len(self.tick)} ticks: {len(self.signals)} signals, {len(self.predictions)} demons>"


def load_recording(
    inputs: File | Iterable[File],
    *,
    demons: Names = (),
    signals: Names | None = None,
    from_s: float = 0.0,
    to_s: float = math.inf,
) -> Run:
    """Replays recordings, or a folder of them, as they were made. `demons` picks demons or families."""
    span = _span(from_s, to_s)
    playback = open_playback(_paths(inputs), None, from_ns=span.from_ns, demons=listed(demons))
    return collect(playback, demons, signals, span)


def run_config(
    config: File | Mapping[str, Any],
    inputs: File | Iterable[File],
    *,
    demons: Names = (),
    signals: Names | None = None,
    from_s: float = 0.0,
    to_s: float = math.inf,
    time_column: str | None = None,
    time_unit: TimeUnit = "s",
    decimal: Decimal | None = None,
    columns: str | Sequence[str] | None = None,
) -> Run:
    """Asks the questions of a config, a file or its contents as a mapping, of recordings or of one table."""
    document = _document(config)
    table = TableOptions(time_column, time_unit, decimal, columns)
    playback = open_playback(_paths(inputs), document, table)
    return collect(playback, demons, signals, _span(from_s, to_s))


def verify(inputs: File | Iterable[File], config: File | Mapping[str, Any] | None = None) -> dict[str, Any]:
    """Raises DifferenceError if the config, or else the recorded one, would act or predict otherwise."""
    verifier = verifying(_paths(inputs), None if config is None else _document(config))
    try:
        play(verifier.playback, [])
    finally:
        verifier.playback.agent.horde.close()
    return verifier.result()


def _document(config: File | Mapping[str, Any]) -> ConfigFile:
    if isinstance(config, Mapping):
        return parse_config(json.dumps(config, ensure_ascii=False, default=_for_json), "the config")
    return load_config(Path(config).expanduser())


def _for_json(value: Any) -> Any:
    """A NaN stays one, for the config's reader to refuse."""
    if isinstance(value, Mapping):
        return dict(value)
    return value.tolist() if hasattr(value, "tolist") else str(value)


def _paths(inputs: File | Iterable[File]) -> list[Path]:
    given = [inputs] if isinstance(inputs, str | os.PathLike) else list(inputs)
    if not given:
        raise InputError("no input is named", "Name a recording, a folder of them, or a table.")
    return find_inputs([Path(path).expanduser() for path in given])


def listed(names: Names) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def _span(from_s: float, to_s: float) -> Span:
    if not to_s > 0:
        raise InputError("to_s must be above 0", "Leave it out to read to the end.")
    return Span.of(from_s, to_s, "from_s to to_s")


class _Columns:
    """They grow in place, and become the arrays without a copy. One is NaN where it was not given."""

    def __init__(self) -> None:
        self._numbers: dict[str, array[float]] = {}

    def extend(self, first_row: int, names: Sequence[str], rows: NDArray[np.float64]) -> None:
        for name, column in zip(names, rows.T, strict=True):
            self._padded(name, first_row).frombytes(column.tobytes())

    def series(self, length: int) -> Series:
        return {name: np.frombuffer(self._padded(name, length)) for name in self._numbers}

    def _padded(self, name: str, length: int) -> "array[float]":
        numbers = self._numbers.setdefault(name, array("d"))
        numbers.extend(array("d", [math.nan]) * (length - len(numbers)))
        return numbers


class _Collector:
    def __init__(self, playback: Playback, demons: Sequence[str]) -> None:
        self._playback, self._demons = playback, demons
        self._behavior, self._signals, self._predictions = _Columns(), _Columns(), _Columns()
        self._ticks, self._times_s, self._actions = array("q"), array("d"), array("i")
        self._action_numbers = {"": 0}
        self._events: list[Event] = []

    def follow(self, block: Block) -> None:
        if block.in_span:
            self._demon_names, numbers = keep_predictions(block, self._demons), self._action_numbers
            actions = block.agent.blueprint.actions
            self._numbers = np.array([numbers.setdefault(name, len(numbers)) for name in actions], np.intc)

    def add(self, block: Block) -> None:
        self._events += self._playback.events
        if not block.in_span:
            return
        first, count, rows = len(self._ticks), block.count, block.rows
        self._ticks.frombytes(block.ticks.tobytes())
        self._times_s.frombytes((block.times_ns / 1e9).tobytes())
        self._actions.frombytes((self._numbers[rows.actions[:count]] * block.stepped[:count]).tobytes())
        self._behavior.extend(first, block.agent.blueprint.actions, rows.behavior[:count])
        self._signals.extend(first, block.signal_names, block.signals)
        self._predictions.extend(first, self._demon_names, block.predictions)

    def run(self) -> Run:
        length = len(self._ticks)
        return Run(
            tick=np.frombuffer(self._ticks, np.int64),
            time_s=np.frombuffer(self._times_s),
            action=np.array(list(self._action_numbers), np.str_)[np.frombuffer(self._actions, np.intc)],
            behavior=self._behavior.series(length),
            signals=self._signals.series(length),
            predictions=self._predictions.series(length),
            events=self._events + self._playback.events,
        )


def collect(
    playback: Playback, demons: Names = (), signals: Names | None = None, span: Span | None = None
) -> Run:
    collector = _Collector(playback, listed(demons))
    kept = None if signals is None else listed(signals)
    try:
        require_demons(playback, listed(demons))
        require_signals(playback, kept or ())
        end_ns = play(playback, [collector], span, kept)
    finally:
        playback.agent.horde.close()
    run = collector.run()
    if span and span.from_ns and not len(run.tick):
        raise InputError(f"the input ends at {end_ns / 1e9:g} s, before from_s", "Give an earlier start.")
    return run
