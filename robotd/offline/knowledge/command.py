"""`robotd map`: a checkpoint's weights, in the states that recordings or a table hold."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, get_args

from robotd.compiler.blueprint import Blueprint
from robotd.config.schema import CheckpointConfig
from robotd.console import log
from robotd.errors import InputError, Location, RobotdError, suggest
from robotd.events import Event
from robotd.offline.knowledge.answers import saved_config
from robotd.offline.knowledge.drawing import MARK, as_csv, as_html, as_svg
from robotd.offline.knowledge.maps import Map, Visits
from robotd.offline.replay.files import Kinds, Output, find_inputs, logs_beside
from robotd.offline.replay.playback import open_playback, play, require_signals
from robotd.offline.replay.recordings import RecordingPlayback
from robotd.persistence.checkpoints import start_from
from robotd.persistence.description import wanted_by
from robotd.store.checkpoint.file import CheckpointFile
from robotd.store.checkpoint.folder import CheckpointStore, is_aside, match_files
from robotd.store.checkpoint.matching import FRESH
from robotd.store.files import has_receipt
from robotd.store.recording.format import Setup
from robotd.store.recording.reader import RecordingReader
from robotd.store.state_dir import TRACES, Lineage, known_state_dirs
from robotd.store.table.log import TableOptions

ENOUGH_BYTES = 10**7  # of recordings: very roughly half an hour


def _is_a_map(path: Path) -> bool:
    with path.open("rb") as file:
        return any(file.readline(10**5) == MARK.encode() for _ in range(2))


_KINDS: Kinds = {".svg": _is_a_map, ".html": _is_a_map, ".csv": has_receipt}


class MapRequest(NamedTuple):
    demon: str
    x: str
    y: str | None
    output: Path
    inputs: Sequence[Path] = ()
    checkpoint: Path | None = None
    state_dir: Path | None = None
    table: TableOptions | None = None


def draw_map(request: MapRequest) -> Map:
    file = CheckpointFile(request.checkpoint) if request.checkpoint else newest_checkpoint(request.state_dir)
    paths = find_inputs(request.inputs or _latest_recordings(file, request.state_dir))
    output = Output(request.output, _KINDS)
    output.check([file.path, *paths])
    drawn = _map(request, file, paths)
    text = {".csv": as_csv, ".html": as_html}.get(request.output.suffix.lower(), as_svg)(drawn)
    with logs_beside([output]):
        try:
            with output.opened() as opened:
                opened.write(text.encode())
        except OSError as error:
            raise RobotdError(f"the map could not be written: {error}", "Check the disk.") from error
        fields = {"file": str(request.output), "checkpoint": str(file.path), "inputs": [*map(str, paths)]}
        log(Event("map", "info", {"message": f"{drawn.question} {drawn.method}", **fields}))
    return drawn


def newest_checkpoint(state_dir: Path | None) -> CheckpointFile:
    """Of whichever ran last: the robot or the emulator."""
    folders = known_state_dirs(state_dir)
    stores = [
        CheckpointStore(folder, lineage, CheckpointConfig(), read_only=True)
        for folder in folders
        for lineage in get_args(Lineage)
    ]
    whole = [
        [file for file in store.own(store.sources()) if not (file.header.unused or is_aside(file))]
        for store in stores
    ]
    if not (newest := [files[0] for files in whole if files]):
        next_step = "Run the robot first, or name another state directory or a checkpoint."
        raise InputError("no checkpoint is saved here", next_step, Location(str(folders[0])))
    return max(newest, key=lambda file: file.path.stat().st_mtime)


def _latest_recordings(file: CheckpointFile, state_dir: Path | None) -> list[Path]:
    """The newest of its lineage, and those before it that had the same config."""
    folders = [file.path.resolve().parent.parent.parent, *known_state_dirs(state_dir)]
    found = (sorted((folder / TRACES).glob(f"*-{file.header.lineage}.mcap")) for folder in folders)
    paths: list[Path] = []
    for path in reversed(next(filter(None, found), [])):
        setup = next(iter(RecordingReader(path)), None)
        if isinstance(setup, Setup):
            enough = sum(each.stat().st_size for each in paths) >= ENOUGH_BYTES
            if paths and (enough or setup.config != file.header.config):
                break
            paths.insert(0, path)
    if not paths:
        cause = "a map shows states that were met, and no recording goes with this checkpoint"
        raise InputError(cause, "Name recordings or a table after the demon.", Location(str(file.path)))
    return paths


def _map(request: MapRequest, file: CheckpointFile, paths: Sequence[Path]) -> Map:
    playback, visits = open_playback(paths, saved_config(file), request.table), Visits()
    signals = [name for name in (request.x, request.y) if name is not None]
    try:
        _saved_demon(playback.blueprint, file, request.demon)
        require_signals(playback, signals)
        if isinstance(playback, RecordingPlayback):
            playback.learns = False
        if (
            len(playback.blueprint.read_demons.slots) or playback.blueprint.learners
        ):  # The states may hold them.
            start_from(playback.agent, [file])
        play(playback, [visits], signals=signals)
        start_from(playback.agent, [file])
        return visits.map_of(_saved_demon(playback.blueprint, file, request.demon), request.x, request.y)
    finally:
        playback.agent.horde.close()


def _saved_demon(blueprint: Blueprint, file: CheckpointFile, name: str) -> int:
    catalog, location = blueprint.catalog, Location(str(file.path))
    if (demon := catalog.find(name)) is None:
        if family := catalog.families.get(name):
            raise InputError(
                f"'{name}' is a family", f"Name a member, such as '{catalog.name(family.first)}'."
            )
        raise InputError(f"no demon is named '{name}'", suggest(name, catalog.some_names()), location)
    if match_files([file], wanted_by(blueprint)).source[blueprint.slot_of[demon]] == FRESH:
        cause = f"this holds no weights for '{name}' as the input would ask it"
        raise InputError(cause, "Give the kind of input that it learned from.", location)
    return demon
