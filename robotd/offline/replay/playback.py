"""Opens old data for playback, be it recordings or a table, and checks the names that a user asks of it."""

from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Protocol

from robotd.compiler.blueprint import Blueprint
from robotd.config.loader import ConfigFile
from robotd.core.agent import Agent
from robotd.errors import InputError, Location, suggest
from robotd.events import Event
from robotd.offline.replay.blocks import Gatherer, Reader, Span
from robotd.offline.replay.recordings import RecordingPlayback
from robotd.offline.replay.seeking import Start, find_start
from robotd.offline.replay.table import TablePlayback
from robotd.scoring.tap import demons_named
from robotd.store.recording.reader import is_recording
from robotd.store.table.bag import files_of_bag, is_bag
from robotd.store.table.log import TableOptions


class Playback(Protocol):
    """Runs an agent over the data, once. A reload changes its properties."""

    events: list[Event]
    elapsed_ns: int  # before it plays: the time of the files that it skips

    @property
    def blueprint(self) -> Blueprint: ...

    @property
    def agent(self) -> Agent: ...

    @property
    def progress(self) -> float:
        """The share of the input that has been read."""

    @property
    def signal_names(self) -> Sequence[str]: ...

    def play(self, gatherer: Gatherer) -> None: ...


def play(
    playback: Playback,
    readers: Sequence[Reader],
    span: Span | None = None,
    signals: Collection[str] | None = (),
) -> int:
    """Gives the time at which it ended. The blocks hold the `signals`, or with None all of them."""
    span = span or Span()
    gatherer = Gatherer(readers, playback.events, span, signals, playback.elapsed_ns)
    playback.play(gatherer)
    gatherer.end_block()
    return gatherer.elapsed_ns


def open_playback(
    paths: Sequence[Path],
    config: ConfigFile | None,
    table: TableOptions | None = None,
    *,
    as_recorded: bool = True,
    from_ns: int = 0,
    demons: Sequence[str] | None = (),
) -> Playback:
    """Files before `from_ns` are skipped, where that changes nothing for the `demons` (see `find_start`)."""
    table = table or TableOptions()
    tables = [path for path in paths if is_bag(path) or not is_recording(path)]
    if not tables:
        if table.time_column or table.decimal or table.columns:
            cause = "--time-column, --decimal and --columns are for tables"
            raise InputError(cause, "Leave them out for a recording.")
        start = find_start(paths, from_ns, demons) if from_ns and as_recorded and not config else Start()
        playback = RecordingPlayback(
            paths[start.file :], config, as_recorded=as_recorded, start_ns=start.elapsed_ns
        )
        playback.events += start.events
        return playback
    location = Location(str(tables[0]))
    if len(paths) > 1 and list(paths) != files_of_bag(paths[0].parent):
        next_step = "Replay them one by one, joined by --save-checkpoint and --start-from."
        raise InputError(
            "this is no recording, and a table or a bag must be the only input", next_step, location
        )
    if config is None and is_bag(paths[0]):
        raise InputError("this is a ROS bag", "Add --config with the questions to ask of it.", location)
    if config is None:
        next_step = "If it is a table, add --config with the questions to ask of it."
        raise InputError("this is not an MCAP recording", next_step, location)
    return TablePlayback(paths[0], config, table)


def require_demons(playback: Playback, names: Sequence[str]) -> None:
    for name in names:
        if not any(demons_named(blueprint, name) for blueprint in _blueprints(playback)):
            known = [each for blueprint in _blueprints(playback) for each in blueprint.catalog.some_names()]
            raise InputError(f"no demon is named '{name}'", suggest(name, dict.fromkeys(known)))


def require_signals(playback: Playback, names: Sequence[str]) -> None:
    for name in names:
        if name in playback.signal_names:
            continue
        later = [
            each
            for blueprint in _blueprints(playback)
            for each in (*blueprint.signals, *blueprint.readings, *blueprint.config.value.inputs)
        ]
        if name not in later:
            raise InputError(f"no signal is named '{name}'", suggest(name, playback.signal_names))


def _blueprints(playback: Playback) -> Iterator[Blueprint]:
    yield playback.blueprint
    if isinstance(playback, RecordingPlayback):
        yield from playback.other_blueprints
