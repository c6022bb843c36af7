"""The checkpoints that a run started from, kept beside its first recording for as long as that is.

A file holds only a sample of a large horde, and the state directory's own checkpoints soon rotate away.
"""

import contextlib
import shutil
from collections.abc import Sequence
from pathlib import Path

from robotd.errors import InputError
from robotd.events import Event
from robotd.store.checkpoint.file import CheckpointFile
from robotd.store.checkpoint.folder import find_by_id
from robotd.store.checkpoint.matching import IMPORT
from robotd.store.files import written_aside
from robotd.store.recording.format import Setup
from robotd.store.recording.reader import RecordingReader
from robotd.store.state_dir import CHECKPOINTS

SUFFIX = ".start"
# Of the recordings' cap. More would let a few restarts push out every recording.
MOST_SHARE = 0.1


def keep(recording: Path, ids: Sequence[str], cap_bytes: float, floor_bytes: float) -> list[Event]:
    folder = recording.with_suffix(SUFFIX)
    try:
        files = find_by_id([recording.parent.parent / CHECKPOINTS], ids)
        if files is None:
            raise OSError("their checkpoint has gone")
        size = sum(file.path.stat().st_size for file in files)
        if size > MOST_SHARE * cap_bytes:
            raise OSError(f"they need a record.max_total_mb of {size / MOST_SHARE / 1e6 + 1:,.0f}")
        for file in files:
            # Which file a demon takes its weights from depends on the names of their folders.
            _duplicate(file.path, folder / file.path.parent.name / file.path.name, floor_bytes)
    except OSError as error:
        shutil.rmtree(folder, ignore_errors=True)
        message = (
            f"The starting weights are not kept with the recording: {error}. "
            "In a replay, demons outside its sample will learn without them."
        )
        return [Event("starting_weights_not_kept", "warning", {"message": message})]
    return []


def _duplicate(source: Path, path: Path, floor_bytes: float) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    if source.parent.name != IMPORT:  # The user may write over an import, and so over every link to it.
        with contextlib.suppress(OSError):
            path.hardlink_to(source)
            return
    if shutil.disk_usage(path.parent).free - source.stat().st_size < floor_bytes:
        raise OSError("the disk is nearly full")
    with source.open("rb") as original, written_aside(path) as copy:
        shutil.copyfileobj(original, copy)


def find(recording: Path, setup: Setup) -> list[CheckpointFile] | None:
    """The recording may have been renamed. Version 1 kept none, and has only the state directory's."""
    recording = recording.resolve()
    folders = [recording.with_suffix(SUFFIX), *recording.parent.glob(f"*{SUFFIX}")]
    if setup.format == 1:
        folders.append(recording.parent.parent / CHECKPOINTS)
    return find_by_id(folders, setup.resumed_from)


def size_bytes(recording: Path) -> int:
    return sum(path.stat().st_size for path in recording.with_suffix(SUFFIX).glob("*/*.npz"))


def delete(recording: Path) -> None:
    """Only what `keep` put there."""
    folder = recording.with_suffix(SUFFIX)
    for path in folder.glob("*/*.npz"):
        path.unlink()
    for path in [*folder.glob("*"), folder]:
        with contextlib.suppress(OSError):
            path.rmdir()


def delete_unused(traces: Path, lineage: str) -> None:
    """Those whose recording the user has removed, and not just renamed."""
    named = (folder.with_suffix(".mcap") for folder in traces.glob(f"{'[0-9]' * 8}-{lineage}{SUFFIX}"))
    if not (missing := [recording for recording in named if not recording.exists()]):
        return
    needed: set[Path] = set()
    for path in traces.glob("*.mcap"):
        if not path.with_suffix(SUFFIX).exists() and not path.match(f"{'[0-9]' * 8}-{lineage}.mcap"):
            with contextlib.suppress(InputError):
                if isinstance(setup := next(iter(RecordingReader(path)), None), Setup):
                    needed |= {file.path.parent.parent for file in find(path, setup) or ()}
    for recording in missing:
        if recording.resolve().with_suffix(SUFFIX) not in needed:
            delete(recording)
