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

from robotd.config.loader import load_config, parse_config
from robotd.errors import InputError
from robotd.events import Event
from robotd.offline.replay.export import Columns
from robotd.offline.replay.files import find_inputs
from robotd.offline.replay.playback import Playback, open_playback
from robotd.offline.replay.recordings import RecordingPlayback
from robotd.store.table.cells import Decimal
from robotd.store.table.log import TableOptions
from robotd.store.table.times import TimeUnit

File = str | os.PathLike[str]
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
    inputs: File | Iterable[File], *, demons: str | Sequence[str] = (), to_s: float = math.inf
) -> Run:
    """Replays recordings, or a folder of them, as they were made. `demons` picks demons or families."""
    return _collect(open_playback(_paths(inputs), None), demons, to_s)


def run_config(
    config: File | Mapping[str, Any],
    inputs: File | Iterable[File],
    *,
    demons: str | Sequence[str] = (),
    to_s: float = math.inf,
    time_column: str | None = None,
    time_unit: TimeUnit = "s",
    decimal: Decimal | None = None,
    columns: str | Sequence[str] | None = None,
) -> Run:
    """Asks the questions of a config, a file or its contents as a mapping, of recordings or of one table."""
    if isinstance(config, Mapping):
        document = parse_config(json.dumps(config, ensure_ascii=False, default=_for_json), "the config")
    else:
        document = load_config(Path(config).expanduser())
    table = TableOptions(time_column, time_unit, decimal, columns)
    playback = open_playback(_paths(inputs), document, table)
    return _collect(playback, demons, to_s)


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


class _Rows:
    """Rows of numbers whose names may change on the way."""

    def __init__(self) -> None:
        self._stretches: list[tuple[int, Sequence[str], array[float]]] = []

    def rename(self, row: int, names: Sequence[str]) -> None:
        self.numbers = array("d")
        self._stretches.append((row, names, self.numbers))

    def series(self, length: int) -> Series:
        series: Series = {}
        for first, names, numbers in self._stretches:
            for place, name in enumerate(names):
                column = np.frombuffer(numbers)[place :: len(names)]
                if name not in series:
                    series[name] = np.full(length, np.nan)
                series[name][first : first + len(column)] = column
        return series


def _collect(playback: Playback, demons: str | Sequence[str], to_s: float) -> Run:
    if not to_s > 0:
        raise InputError("to_s must be above 0", "Leave it out to read to the end.")
    columns = Columns([demons] if isinstance(demons, str) else demons)
    behavior, signals, predictions = _Rows(), _Rows(), _Rows()
    ticks, times_ns, actions = array("q"), array("q"), []
    elapsed_ns = 0
    try:
        for row, tick in enumerate(playback):
            blueprint, (action, shares) = playback.blueprint, playback.agent.choice
            learning = not isinstance(playback, RecordingPlayback) or playback.core.learning
            if columns.follow(playback):
                behavior.rename(row, blueprint.actions)
                signals.rename(row, columns.signal_names)
                predictions.rename(row, columns.demon_names)
            ticks.append(tick)
            times_ns.append(elapsed_ns)
            actions.append(blueprint.actions[action] if learning else "")
            undecided = [math.nan] * len(blueprint.actions)
            behavior.numbers.extend(shares if learning and shares is not None else undecided)
            signals.numbers.extend(playback.signal_values())
            predictions.numbers.extend(columns.predictions(playback))
            elapsed_ns += blueprint.period_ns
            if elapsed_ns >= to_s * 1e9 - 0.5:
                break
    finally:
        playback.agent.horde.close()
    return Run(
        tick=np.array(ticks),
        time_s=np.array(times_ns) / 1e9,
        action=np.array(actions, np.str_),
        behavior=behavior.series(len(ticks)),
        signals=signals.series(len(ticks)),
        predictions=predictions.series(len(ticks)),
        events=playback.events,
    )
