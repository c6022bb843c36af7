"""The files that a replay reads and writes, checked before any work is done."""

import contextlib
import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO, TextIO

from robotd.errors import InputError, Location
from robotd.store.checkpoint import folder as checkpoint_folder
from robotd.store.files import PARTIAL_SUFFIX, has_receipt, sync_folder, write_receipt, written_aside
from robotd.store.recording import writer as recording_writer
from robotd.store.state_dir import TRACES
from robotd.store.table.bag import files_of_bag

STDOUT = Path("-")
# The extensions that work, each with the test for an earlier file of ours, if one may be replaced.
Kinds = Mapping[str, Callable[[Path], bool] | None]


def find_inputs(given: Sequence[Path]) -> list[Path]:
    """A folder, or a state directory, stands for its recordings in the order of their names.

    That of a ROS 2 bag stands for the bag's files.
    """
    paths = []
    for path in given:
        with _reporting_refusals(path):
            for found in (files_of_bag(path) or _recordings_in(path)) if path.is_dir() else [path]:
                if not (found.is_file() and os.access(found, os.R_OK)):
                    cause = (
                        "this is not a file that you may read" if found.exists() else "there is no such file"
                    )
                    next_step = "Name a recording, a folder of them, a table or a ROS bag."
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


@dataclass(frozen=True)
class Output:
    """A file that the user names. Only robotd's own is ever replaced: others cannot be made again."""

    path: Path
    kinds: Kinds
    stdout: TextIO = field(default_factory=lambda: sys.stdout)  # as it is before logs leave it

    def check(self, others: Sequence[Path] = ()) -> None:
        path, cause, next_step = self.path, None, "Choose another name."
        is_ours = self.kinds.get(path.suffix.lower())
        with _reporting_refusals(path):
            if any(os.path.realpath(path) == os.path.realpath(other) for other in others):
                cause = "the replay already uses this file"
            elif path == STDOUT:
                return
            elif not (path.parent.is_dir() and os.access(path.parent, os.W_OK)):
                cause = "its folder does not exist, or you may not write there"
            elif not is_ours and path.suffix not in self.kinds:
                cause = f"the name must end in {' or '.join(self.kinds)}"
                next_step = "Choose another name, or - for standard output."
            elif path.is_symlink() or (path.exists() and not (is_ours and _holds_only(is_ours, path))):
                cause = "this exists already" + (", and is not as robotd wrote it" if is_ours else "")
                next_step = "Choose another name, or delete it."
            elif recording_writer.OWN_NAME.fullmatch(path.name) or checkpoint_folder.OWN_NAME.fullmatch(
                path.name
            ):
                cause = "robotd names its own files like this, and may delete them"
        if cause:
            raise InputError(cause, next_step, Location(str(path)))

    @contextlib.contextmanager
    def drafted(self) -> Iterator[Path]:
        """Where to write. It is delivered once it is whole."""
        if self.path == STDOUT:
            with tempfile.TemporaryDirectory() as folder:
                yield (draft := Path(folder, "output"))
                with draft.open("rb") as file:
                    shutil.copyfileobj(file, self.stdout.buffer)
            return
        with tempfile.TemporaryDirectory(PARTIAL_SUFFIX, ".", self.path.parent) as folder:
            yield (draft := Path(folder, "output"))
            self.check()  # A long replay leaves time for a file to appear.
            draft.replace(self.path)
        if self.kinds.get(self.path.suffix.lower()) is has_receipt:
            write_receipt(self.path)
        sync_folder(self.path.parent)

    @contextlib.contextmanager
    def opened(self) -> Iterator[BinaryIO]:
        with self.drafted() as draft, written_aside(draft) as file:
            yield file


def _holds_only(is_ours: Callable[[Path], bool], path: Path) -> bool:
    """An empty file, as mktemp makes, has nothing to lose."""
    return path.is_file() and (not path.stat().st_size or is_ours(path))


def logs_beside(outputs: Iterable[Output]) -> contextlib.AbstractContextManager[object]:
    """Sends logs to standard error if an output takes their place."""
    taken = any(output.path == STDOUT for output in outputs)
    return contextlib.redirect_stdout(sys.stderr) if taken else contextlib.nullcontext()


@contextlib.contextmanager
def _reporting_refusals(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        cause = f"cannot use this path: {error.strerror}"
        raise InputError(cause, "Check its name and permissions.", Location(str(path))) from None
