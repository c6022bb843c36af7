"""The small files that outlive a run: why the robot must stay still, and which port it is on."""

import contextlib
import fcntl
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from robotd.errors import InputError
from robotd.events import Event
from robotd.protocol import OPEN_INTERFACE
from robotd.robot.bare_port import Stop
from robotd.robot.protocols import PROTOCOLS
from robotd.store.files import sync_folder

if TYPE_CHECKING:
    from robotd.robot.driver import Hardware


class SavedPort(NamedTuple):
    path: str
    baud: int
    protocol: str = OPEN_INTERFACE
    settings: dict[str, Any] = {}

    @classmethod
    def of(cls, path: str, hardware: "Hardware") -> "SavedPort":
        absolute = str(Path(path).absolute())  # `robotd stop` runs in another folder.
        return cls(absolute, hardware.baud, hardware.profile.protocol, hardware.stop_settings)

    @property
    def stop(self) -> Stop:
        return PROTOCOLS[self.protocol].stop(self.settings)

    def to_text(self) -> str:
        return json.dumps({key: value for key, value in self._asdict().items() if value})


def read_port(file: Path) -> SavedPort | None:
    try:
        return SavedPort(**json.loads(file.read_bytes()))
    except (OSError, ValueError, TypeError):
        return None


def read_hold(file: Path) -> str | None:
    """The file's presence is the hold, so that neither a full disk nor a power cut can lift it."""
    try:
        return file.read_text(errors="replace").strip()[:200] or "user"
    except FileNotFoundError:
        return None
    except OSError:
        return "user"


def is_saved(file: Path) -> bool:
    return os.access(file, os.F_OK)  # Unlike Path.exists, this never raises.


def _says(file: Path, text: str) -> bool:
    try:
        return file.read_bytes() == f"{text}\n".encode()
    except OSError:
        return False


def write_state_file(file: Path, text: str | None) -> list[Event]:
    """None removes the file."""
    try:
        if text is None:
            file.unlink(missing_ok=True)
        elif not _says(file, text):  # Another user may have made it, with `robotd stop`.
            # Overwritten in place, which needs no free space once the file exists.
            with os.fdopen(os.open(file, os.O_WRONLY | os.O_CREAT, 0o644), "wb", buffering=0) as opened:
                opened.truncate(opened.write(f"{text}\n".encode()))
                os.fsync(opened.fileno())
        sync_folder(file.parent)
    except OSError as error:
        message = f"Cannot write {file}: {error.strerror}."
        return [Event("state_not_saved", "warning", {"message": message})]
    return []


@contextlib.contextmanager
def claim_state_dir(state_dir: Path) -> Iterator[None]:
    """Makes the folder, and keeps any other run out of it."""
    try:
        state_dir.mkdir(parents=True, exist_ok=True)
        folder = os.open(state_dir, os.O_RDONLY | os.O_DIRECTORY)
    except OSError as error:
        raise InputError(
            f"cannot use {state_dir} as the state directory: {error.strerror}",
            "Name a folder that you may write to with --state-dir.",
        ) from None
    try:
        try:
            fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(
                f"another robotd is running in {state_dir}", "End it, or give this one its own --state-dir."
            ) from None
        yield
    finally:
        os.close(folder)
