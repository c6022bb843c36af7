"""The files that a replay reads and writes, checked before any work is done."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from robotd.errors import InputError, Location
from robotd.offline.export import is_csv_export
from robotd.offline.export_mcap import is_mcap_export
from robotd.store import checkpoint_store, trace_writer
from robotd.store.state_dir import TRACES


def find_inputs(given: Sequence[Path]) -> list[Path]:
    """A folder, or a state directory, stands for its recordings in the order of their names."""
    paths = []
    for path in given:
        with _reporting_refusals(path):
            for found in _recordings_in(path) if path.is_dir() else [path]:
                if not (found.is_file() and os.access(found, os.R_OK)):
                    cause = (
                        "this is not a file that you may read" if found.exists() else "there is no such file"
                    )
                    next_step = "Name a recording, a folder of them, or a table."
                    raise InputError(cause, next_step, Location(str(found)))
                paths.append(found)
    return paths


def _recordings_in(path: Path) -> list[Path]:
    folder = path / TRACES if (path / TRACES).is_dir() else path
    # macOS leaves a hidden twin beside each file that it copies to a stick.
    found = sorted(file for file in folder.iterdir() if file.suffix == ".mcap" and file.name[0] != ".")
    if not found:
        raise InputError("this folder holds no .mcap recording", "", Location(str(folder)))
    return found


def check_output(path: Path, suffix: str, others: Sequence[Path]) -> None:
    """Only an earlier export is ever replaced: logs, recordings and checkpoints cannot be made again."""
    cause = None
    with _reporting_refusals(path):
        if not (path.parent.is_dir() and os.access(path.parent, os.W_OK)):
            cause = "its folder does not exist, or you may not write there"
        elif any(os.path.realpath(path) == os.path.realpath(other) for other in others):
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
    return path.is_file() and (not path.stat().st_size or is_csv_export(path) or is_mcap_export(path))


@contextlib.contextmanager
def _reporting_refusals(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        cause = f"cannot use this path: {error.strerror}"
        raise InputError(cause, "Check its name and permissions.", Location(str(path))) from None
