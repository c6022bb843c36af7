"""The checkpoints of a state directory: which may be used, in what order, and how long each is kept."""

import contextlib
import re
from collections.abc import Callable, Collection, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from robotd.config.storage import CheckpointConfig
from robotd.errors import InputError
from robotd.events import Event
from robotd.store.checkpoint_file import (
    SCALE,
    CheckpointFile,
    DamagedCheckpointError,
    Extras,
    Keys,
    MissingCheckpointError,
    Traits,
    Weights,
    writing,
)
from robotd.store.files import next_sequence_number
from robotd.store.lineage import Lineage
from robotd.store.matching import FRESH, RUNNING, Indices, Match, Saved, left_behind, match
from robotd.store.state_dir import CHECKPOINTS

IMPORT = "import"
UNUSED_SUFFIX = ".unused.npz"
OWN_NAME = re.compile(r"\d{8}(\.unused)?\.npz")

PutWeights = Callable[[Indices, Weights, Traits], None]


class Fetched(NamedTuple):
    files: list[CheckpointFile]
    found: Match
    extras: Extras


def copy_weights(
    files: Sequence[CheckpointFile], keys: Keys, rows: int, put: PutWeights, running: Keys | None = None
) -> Match:
    """Hands `put` the saved weights of the wanted demons. Takes them back if a file proves damaged."""
    found = match_files(files, keys, rows, running)
    per_put = max(1, 2**20 // rows)
    try:
        for number, file in enumerate(files):
            wanted = np.flatnonzero(found.source == number)
            wanted = wanted[np.argsort(found.place[wanted], kind="stable")]
            places = found.place[wanted]
            for first, block, traits in file.blocks() if len(wanted) else ():
                low, high = np.searchsorted(places, [first, first + len(block)])
                for start in range(low, high, per_put):
                    part = slice(start, min(start + per_put, high))
                    put(wanted[part], block[places[part] - first], traits[places[part] - first])
    except DamagedCheckpointError:
        touched = np.flatnonzero(found.source >= 0)
        for start in range(0, len(touched), per_put):
            batch = touched[start : start + per_put]
            put(batch, np.zeros((len(batch), 2, rows), np.float32), np.zeros(len(batch), [(SCALE, "<f4")]))
        raise
    return found


def match_files(files: Sequence[CheckpointFile], keys: Keys, rows: int, running: Keys | None = None) -> Match:
    """The `running` demons are newer than any file's."""
    saved = [_saved(file) if file.header.rows == rows else Saved(keys[:0]) for file in files]
    found = match(keys, [Saved(keys[:0] if running is None else running), *saved])
    return Match(
        np.select([found.source > 0, found.source == 0], [found.source - 1, RUNNING], FRESH), found.place
    )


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
        """Every file that demons may start from. Own knowledge comes first, so an import replaces none."""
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
        self, keys: Keys, rows: int, put: PutWeights, parts: Collection[str] = (), running: Keys | None = None
    ) -> Fetched:
        """Loads the newest sound weights of these demons and parts, be they in a checkpoint or kept aside."""
        files = self.sources()
        while True:
            try:
                extras = newest_extras(files, parts)
                return Fetched(files, copy_weights(files, keys, rows, put, running), extras)
            except DamagedCheckpointError as error:
                self._set_aside(error)
                files = [file for file in files if file.path not in self._damaged]
            except MissingCheckpointError:  # A running daemon has just tidied it away.
                files = self.sources()

    def next_path(self, *, unused: bool) -> Path:
        self.folder.mkdir(parents=True, exist_ok=True)
        return self.folder / f"{next_sequence_number(self.folder):08d}{UNUSED_SUFFIX if unused else '.npz'}"

    def tidy(self) -> None:
        """Of an old checkpoint, keeps only what no later one carries on, and that only for a time."""
        files = self._open(_numbered(self.folder))
        kept = [file for file in files if not file.header.unused][: self._config.keep]
        # The newest does not count as a successor: it may yet be found damaged.
        successors: list[Saved] = []
        later_parts: set[str] = set()
        for file in files:
            if file not in kept:
                places, parts = left_behind(_saved(file), successors), file.parts - later_parts
                age_s = files[0].header.running_s - file.header.running_s
                if not (len(places) or parts):
                    file.path.unlink()
                    continue
                if file.header.unused and age_s > self._config.keep_unused_hours * 3600:
                    file.path.unlink()
                    message = "Deleted weights that no config had used for checkpoints.keep_unused_hours."
                    fields = {"message": message, "file": str(file.path), "demons": len(places)}
                    self.events.append(Event("unused_weights_deleted", "info", fields))
                    continue
                if file.header.unused or self._keep_aside(file, places, parts, files[0].header.running_s):
                    successors.append(Saved(file.keys[places], unused=True))
                    later_parts |= parts
            elif file is not kept[0]:
                successors.append(_saved(file))
                later_parts |= file.parts

    def _keep_aside(self, file: CheckpointFile, places: Indices, parts: set[str], running_s: float) -> bool:
        path = file.path.with_suffix(UNUSED_SUFFIX)
        changes = {"id": f"{file.header.id}-unused", "running_s": running_s, "unused": True}
        header = file.header.model_copy(update=changes)
        try:
            with writing(path, header, file.keys[places], file.extras(parts)) as add:
                for first, block, traits in file.blocks():
                    low, high = np.searchsorted(places, [first, first + len(block)])
                    add(block[places[low:high] - first], traits[places[low:high] - first])
        except DamagedCheckpointError as error:
            self._set_aside(error)
            return False
        file.path.unlink()
        hours = self._config.keep_unused_hours
        message = f"Weights that the config no longer uses are kept for {hours:g} hours of running."
        fields = {"message": message, "file": str(path), "demons": len(places), "hours": hours}
        self.events.append(Event("unused_weights_kept", "info", fields))
        return True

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


def find_by_id(state_dir: Path, ids: Sequence[str]) -> list[CheckpointFile] | None:
    """The very files that a run started from, or None if one is gone."""
    by_id = {}
    for path in (state_dir / CHECKPOINTS).glob("*/*.npz"):
        with contextlib.suppress(InputError):
            file = CheckpointFile(path)
            by_id[file.header.id] = file
    return [by_id[name] for name in ids] if by_id.keys() >= set(ids) else None


def _numbered(folder: Path) -> list[Path]:
    return sorted((path for path in folder.glob("*.npz") if OWN_NAME.fullmatch(path.name)), reverse=True)


def _saved(file: CheckpointFile) -> Saved:
    return Saved(file.keys, file.header.unused)
