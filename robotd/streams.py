"""A command's standard output and error. One that is closed or full leaves no work half done."""

import io
import os
import sys
from typing import Any

from robotd.errors import RobotdError


class _Stream(io.FileIO):
    """Keeps its first failure instead of raising it, and drops all that follows."""

    failure: OSError | None = None

    def write(self, data: Any) -> int:
        if not self.failure:
            try:
                return super().write(data)
            except OSError as error:
                self.failure = error
        return len(data)


_streams: dict[str, _Stream] = {}


def guard_streams() -> None:
    for name, descriptor in (("stdout", 1), ("stderr", 2)):
        given = getattr(sys, name)
        if given is not getattr(sys, f"__{name}__"):
            continue
        if given is None:  # Left free, its number would go to the next file that is opened.
            os.dup2(os.open(os.devnull, os.O_RDWR), descriptor)
            os.set_inheritable(descriptor, True)
        _streams[name] = _Stream(descriptor, "w", closefd=False)
        text = io.TextIOWrapper(io.BufferedWriter(_streams[name]), errors="backslashreplace")
        if given:
            text.reconfigure(
                encoding=given.encoding, line_buffering=given.line_buffering or given.write_through
            )
        setattr(sys, name, text)


def stdout_failure() -> OSError | None:
    return _streams["stdout"].failure if "stdout" in _streams else None


def require_stdout(*, reader_may_leave: bool = False) -> None:
    """A reader that has left, as `| head` does, needs no message."""
    sys.stdout.flush()
    failure = stdout_failure()
    if isinstance(failure, BrokenPipeError):
        if not reader_may_leave:
            sys.exit(1)
    elif failure:
        cause = f"standard output could not be written: {failure.strerror}"
        raise RobotdError(cause, "What was printed there is incomplete.")
