"""The files that a replay reads and writes, checked before any work is done."""

import os
from collections.abc import Sequence
from pathlib import Path

from robotd.errors import InputError, Location
from robotd.offline.export_mcap import is_mcap_export
from robotd.store import checkpoint_store, trace_writer
from robotd.store.state_dir import TRACES


def find_inputs(given: Sequence[Path]) -> list[Path]:
    """A folder, or a state directory, stands for its recordings in the order of their names."""
    paths = []
    for path in given:
        if path.is_dir():
            folder = path / TRACES if (path / TRACES).is_dir() else path
            if not (found := sorted(folder.glob("*.mcap"))):
                raise InputError("this folder holds no .mcap recording", "", Location(str(folder)))
            paths += found
        else:
            paths.append(path)
    for path in paths:
        if not (path.is_file() and os.access(path, os.R_OK)):
            cause = "this is not a file that you may read" if path.exists() else "there is no such file"
            raise InputError(cause, "Name a recording, a folder of them, or a table.", Location(str(path)))
    return paths


def check_output(path: Path, suffix: str, others: Sequence[Path]) -> None:
    """Only an earlier export is ever replaced: recordings and checkpoints cannot be made again."""
    cause = None
    if not (path.parent.is_dir() and os.access(path.parent, os.W_OK)):
        cause = "its folder does not exist, or you may not write there"
    elif any(path.resolve() == other.resolve() for other in others):
        cause = "the replay already uses this file"
    elif path.exists() and not (suffix == ".csv" and _is_export(path)):
        cause = "this exists already"
    elif trace_writer.OWN_NAME.fullmatch(path.name) or checkpoint_store.OWN_NAME.fullmatch(path.name):
        cause = "robotd names its own files like this, and may delete them"
    elif suffix != ".csv" and path.suffix != suffix:
        cause = f"the name must end in {suffix}"
    if cause:
        raise InputError(cause, "Choose another name.", Location(str(path)))


def _is_export(path: Path) -> bool:
    return path.is_file() and (path.suffix.lower() == ".csv" or is_mcap_export(path))
