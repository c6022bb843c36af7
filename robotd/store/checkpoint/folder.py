"""The checkpoints of a state directory: which may be used, in what order, and how long each is kept."""

import contextlib
import errno
import re
import shutil
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from robotd.arrays import Slots
from robotd.config.schema import CheckpointConfig
from robotd.errors import InputError
from robotd.events import Event
from robotd.store.checkpoint.file import (
    SCALE,
    TRAINED,
    VISITS_PART,
    CheckpointFile,
    DamagedCheckpointError,
    Extras,
    Header,
    MissingCheckpointError,
    Traits,
    Weights,
    trait,
    writing,
)
from robotd.store.checkpoint.layout import Conversion, Layout
from robotd.store.checkpoint.matching import IMPORT, RUNNING, Live, Match, Saved, Wanted, choose, left_behind
from robotd.store.files import next_sequence_number
from robotd.store.state_dir import CHECKPOINTS, Lineage

UNUSED_SUFFIX, REPLACED_SUFFIX = ".unused.npz", ".replaced.npz"
OWN_NAME = re.compile(r"\d{8}(\.unused|\.replaced)?\.npz")
_SLACK_BYTES = 2**20  # for an archive's own records, and what others write meanwhile
LEAST_DEFAULT_CAP_BYTES = 10**9

PutWeights = Callable[[Slots, Weights, Traits], None]


class Fetched(NamedTuple):
    files: list[CheckpointFile]
    found: Match
    extras: Extras
    replaced_slots: Slots  # of the running demons that give way to imported ones


def match_files(files: Sequence[CheckpointFile], wanted: Wanted) -> Match:
    return choose(files, wanted).found


def copy_weights(files: Sequence[CheckpointFile], wanted: Wanted, put: PutWeights) -> Match:
    """Hands `put` the saved weights of the wanted demons. Takes them back if a file proves damaged."""
    _copy(files, found := match_files(files, wanted), wanted.layout, put)
    return found


def _copy(files: Sequence[CheckpointFile], found: Match, layout: Layout, put: PutWeights) -> None:
    rows = layout.n_rows
    per_put = max(1, 2**20 // rows)
    try:
        for number, file in enumerate(files):
            wanted = np.flatnonzero(found.source == number)
            wanted = wanted[np.argsort(found.place[wanted], kind="stable")]
            places = found.place[wanted]
            if not (len(wanted) and file.header.layout):
                continue
            conversion = Conversion(file.header.layout, layout, file.visits())
            for first, block, traits in file.blocks():
                low, high = np.searchsorted(places, [first, first + len(block)])
                for start in range(low, high, per_put):
                    part = slice(start, min(start + per_put, high))
                    chosen = places[part] - first
                    put(wanted[part], *conversion.demons(block[chosen], traits[chosen]))
    except DamagedCheckpointError:
        touched = np.flatnonzero(found.source >= 0)
        for start in range(0, len(touched), per_put):
            batch = touched[start : start + per_put]
            untrained = np.zeros(len(batch), [(SCALE, "<f4"), (TRAINED, "<f8")])
            put(batch, np.zeros((len(batch), 2, rows), np.float32), untrained)
        raise


def newest_extras(files: Sequence[CheckpointFile], parts: Iterable[str]) -> Extras:
    extras: dict[str, NDArray[Any]] = {}
    missing = set(parts)
    for file in files:
        if file.parts & missing:
            extras |= file.extras(missing)
            missing -= file.parts
    return extras


class CheckpointStore:
    """One lineage's folder. What it has to tell is appended to `events`."""

    def __init__(
        self, state_dir: Path, lineage: Lineage, config: CheckpointConfig, *, read_only: bool = False
    ) -> None:
        self._root = state_dir / CHECKPOINTS
        self.folder = self._root / lineage
        self._lineage = lineage
        self._config = config
        self._read_only = read_only
        self._damaged: set[Path] = set()
        self.events: list[Event] = []

    def sources(self) -> list[CheckpointFile]:
        """Every file that demons may start from. Its own come first, the newest leading."""
        trusts_all = self._lineage != "robot" or self._config.use_emulator_weights
        paths = [*_numbered(self.folder), *sorted((self._root / IMPORT).glob("*.npz"), reverse=True)]
        if self._lineage == "robot" and trusts_all:
            paths += _numbered(self._root / "emulator")
        files = self._open(paths)
        for file in files:
            if not (trusts_all or file.header.lineage == "robot"):
                message = (
                    f"{file.path} learned from the {file.header.lineage}, so a real robot does not use it. "
                    "Set checkpoints.use_emulator_weights to allow that."
                )
                self.events.append(Event("checkpoint_ignored", "warning", {"message": message}))
        return [file for file in files if trusts_all or file.header.lineage == "robot"]

    def own(self, files: Sequence[CheckpointFile]) -> list[CheckpointFile]:
        """Without the imported ones, and those of another lineage."""
        return [file for file in files if file.path.parent == self.folder]

    def fetch(
        self, wanted: Wanted, put: PutWeights, parts: Collection[str] = (), live: Live | None = None
    ) -> Fetched:
        """Loads the best sound weights of these demons and parts, be they in a checkpoint or kept aside."""
        files = self.sources()
        while True:
            try:
                found, replaced, events = choose(files, wanted, live)
                extras = newest_extras(files, parts)
                _copy(files, found, wanted.layout, put)
                self.events += events
                for file in self.own([files[number] for number in np.unique(replaced.source) if number >= 0]):
                    self._keep_replaced(file)
                return Fetched(files, found, extras, replaced.place[replaced.source == RUNNING])
            except DamagedCheckpointError as error:
                self._set_aside(error)
                files = [file for file in files if file.path not in self._damaged]
            except MissingCheckpointError:  # A running daemon has just tidied it away.
                files = self.sources()

    def next_path(self, header: Header) -> Path:
        self.folder.mkdir(parents=True, exist_ok=True)
        suffix = REPLACED_SUFFIX if header.replaced else UNUSED_SUFFIX if header.unused else ".npz"
        return self.folder / f"{next_sequence_number(self.folder):08d}{suffix}"

    def tidy(self, floor_bytes: float) -> None:
        """Of an old checkpoint, keeps only what no later one carries on, and that within limits."""
        # Later checkpoints hold the demons of replaced weights, but do not carry those weights on.
        files = self._open([path for path in _numbered(self.folder) if not path.match(f"*{REPLACED_SUFFIX}")])
        kept = [file for file in files if not is_aside(file)][: self._config.keep]
        # The newest does not count as a successor: it may yet be found damaged.
        # Nor do converted weights, since undoing the edit must bring back the earlier ones.
        by_layout: dict[int | None, list[Saved]] = defaultdict(list)
        later_parts: set[str] = set()
        for file in files:
            successors = by_layout[file.states_key]
            if file not in kept:
                places, parts = left_behind(_saved(file), successors), file.parts - later_parts
                if not (len(places) or parts):
                    file.path.unlink()
                elif is_aside(file) or self._keep_aside(file, places, parts, files[0].header.running_s):
                    successors.append(Saved(file.keys[places], unused=True))
                    later_parts |= parts
            elif file is not kept[0]:
                successors.append(_saved(file))
                later_parts |= file.parts
        self.trim(floor_bytes)

    def trim(self, floor_bytes: float, spared: Collection[CheckpointFile] = ()) -> None:
        """Deletes kept-aside files that are too old, exceed the cap, or leave less than this much free."""
        files = self._open(_numbered(self.folder))
        now_s = max((file.header.running_s for file in files), default=0)
        sizes = {file: file.path.stat().st_size for file in files}
        # By default even the largest horde can take back two edits.
        default_cap = max([LEAST_DEFAULT_CAP_BYTES, *(2 * size for size in sizes.values())])
        cap = default_cap if self._config.max_unused_mb is None else self._config.max_unused_mb * 1e6
        aside, spared_paths = [], {file.path for file in spared}
        for file in reversed(files):
            if is_aside(file) and file.path not in spared_paths:
                if now_s - file.header.running_s >= self._config.keep_unused_hours * 3600:
                    self._delete(file, "no config had used them for checkpoints.keep_unused_hours")
                else:
                    aside.append(file)
        while aside:
            if sum(sizes[file] for file in aside) > cap:
                cause = "those kept aside exceeded checkpoints.max_unused_mb"
            elif self._free_bytes() < floor_bytes:
                cause = "the disk is nearly full"
            else:
                break
            aside.remove(least := min(aside, key=_training_rank))
            self._delete(least, f"{cause}, and these were the least trained")

    def make_room(self, file_bytes: int) -> None:
        """The current weights come before any that are kept aside, and before their own older copies."""
        if self._free_bytes() < file_bytes + _SLACK_BYTES:
            self.trim(file_bytes + _SLACK_BYTES)
        if self._free_bytes() >= file_bytes:
            return
        files = [file for file in self._open(_numbered(self.folder)) if not is_aside(file)]
        for older in reversed(files[1:]):
            if self._free_bytes() + older.path.stat().st_size >= file_bytes and _carries_on(files[0], older):
                older.path.unlink()
                return
        # A large file would fill the disk for minutes before it failed, and so cost the recordings too.
        raise OSError(errno.ENOSPC, f"it needs {file_bytes / 1e6:,.1f} MB, and the disk has less free")

    def _free_bytes(self) -> int:
        return shutil.disk_usage(self.folder).free

    def _delete(self, file: CheckpointFile, cause: str) -> None:
        file.path.unlink()
        fields = {"message": f"Deleted unused weights: {cause}.", "file": str(file.path)}
        self.events.append(Event("unused_weights_deleted", "info", {**fields, "demons": len(file.keys)}))

    def _keep_aside(self, file: CheckpointFile, places: Slots, parts: set[str], running_s: float) -> bool:
        path = file.path.with_suffix(UNUSED_SUFFIX)
        changes = {"id": f"{file.header.id}-unused", "running_s": running_s, "unused": True}
        header = file.header.model_copy(update=changes)
        try:
            with writing(path, header, file.keys[places], file.extras({*parts, VISITS_PART})) as add:
                for first, block, traits in file.blocks():
                    low, high = np.searchsorted(places, [first, first + len(block)])
                    add(block[places[low:high] - first], traits[places[low:high] - first])
            file.path.unlink()
        except DamagedCheckpointError as error:
            self._set_aside(error)
            return False
        except OSError:  # There is no room for a copy, so the whole file is kept.
            file.path.rename(path)
        hours = self._config.keep_unused_hours
        message = f"Weights that the config no longer uses are kept for up to {hours:g} hours of running."
        fields = {"message": message, "file": str(path), "demons": len(places), "hours": hours}
        self.events.append(Event("unused_weights_kept", "info", fields))
        return True

    def _keep_replaced(self, file: CheckpointFile) -> None:
        """A second name needs no room, and is safe to make beside a running daemon."""
        path = self.folder / f"{file.path.name.partition('.')[0]}{REPLACED_SUFFIX}"
        try:
            with contextlib.suppress(FileExistsError):
                path.hardlink_to(file.path)
        except OSError as error:
            message = f"The replaced weights cannot be kept aside: {error.strerror}. Copy {file.path} soon."
            self.events.append(Event("replaced_weights_not_kept", "warning", {"message": message}))
        else:
            fields = {"message": "The replaced weights are kept aside.", "file": str(path)}
            self.events.append(Event("replaced_weights_kept", "info", fields))

    def _open(self, paths: Sequence[Path]) -> list[CheckpointFile]:
        files = []
        for path in (path for path in paths if path not in self._damaged):
            try:
                with contextlib.suppress(MissingCheckpointError):
                    files.append(CheckpointFile(path))
            except DamagedCheckpointError as error:
                self._set_aside(error)
        return files

    def _set_aside(self, error: DamagedCheckpointError) -> None:
        assert error.location
        path = Path(error.location.file)
        self._damaged.add(path)
        message = f"{path} is damaged, so earlier weights are used"
        # A file in the import folder is the user's, and may be a copy that is still under way.
        if not self._read_only and path.parent == self.folder:
            message += f". It is now {path.rename(path.with_name(f'{path.name}.damaged')).name}"
        self.events.append(Event("checkpoint_damaged", "warning", {"message": f"{message}."}))


def find_by_id(folders: Iterable[Path], ids: Sequence[str]) -> list[CheckpointFile] | None:
    """The very files that a run started from, or None if one is gone."""
    by_id: dict[str, CheckpointFile] = {}
    for path in (path for folder in folders for path in sorted(folder.glob("*/*.npz"))):
        with contextlib.suppress(InputError):
            file = CheckpointFile(path)
            by_id.setdefault(file.header.id, file)
        if by_id.keys() >= set(ids):
            return [by_id[name] for name in ids]
    return None


def _numbered(folder: Path) -> list[Path]:
    return sorted((path for path in folder.glob("*.npz") if OWN_NAME.fullmatch(path.name)), reverse=True)


def _saved(file: CheckpointFile) -> Saved:
    return Saved(file.keys, file.header.unused)


def _carries_on(newer: CheckpointFile, older: CheckpointFile) -> bool:
    alike = newer.states_key == older.states_key and older.parts <= newer.parts
    return alike and not len(left_behind(_saved(older), [_saved(newer)]))


def is_aside(file: CheckpointFile) -> bool:
    return file.path.name.endswith((UNUSED_SUFFIX, REPLACED_SUFFIX))


def _training_rank(file: CheckpointFile) -> float:
    """That of its best-trained demon. An unknown time may be a long one."""
    seconds = trait(file.traits(), TRAINED)
    return float(np.nan_to_num(seconds, nan=np.inf).max()) if len(seconds) else np.inf
