"""Standard output and error: events as JSON lines or readable columns, and streams that may fail."""

import functools
import io
import math
import os
import shutil
import sys
import textwrap
import time
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from typing import Any

from robotd.errors import RobotdError
from robotd.events import Event
from robotd.status_text import brief_number, prediction_table, status_headline, summary_headline

_SYSLOG_PRIORITIES = {"debug": 7, "info": 6, "warning": 4, "error": 3}
_COLORS = {"debug": "\x1b[2m", "info": "\x1b[32m", "warning": "\x1b[33m", "error": "\x1b[31m"}
_HEADLINES = {"status": status_headline, "summary": summary_headline}
_JOURNAL_STATUS = ("event", "message", "level", "timestamp", "ticks", "missed_ticks", "skipped_share")
_SUMMARISED = (
    "ticks", "missed_ticks", "demons", "demon_updates", "tick_ms_p50", "tick_ms_p99", "bad_frames",
    "skipped_share", "ticks_with_skips", "idle_ticks", "hold",
    "distance_m", "bumped_share", "vetoed_share", "paused_share",
)  # fmt: skip
# The fields that an event's message has already told a person, besides the paths that it quotes.
_TOLD = {
    "summary": _SUMMARISED,
    "starting": ("version", "demons", "emulated"),
    "started": ("pid", "real_time"),
    "stopping": ("reason",),
    "port_opened": ("device",),
    "paused": ("reason",),
    "resume_refused": ("reason",),
    "fault_ended": ("fault", "seconds"),
}
_INDENT = " " * len("00:00:00 warning ")
_NARROWEST_TEXT = 40


def log(event: Event, unix_time: float | None = None) -> None:
    """Writes one line. This can block, so the live loop leaves it to a side process."""
    print(render(event, time.time() if unix_time is None else unix_time), flush=True)


def render(event: Event, unix_time: float) -> str:
    timestamp = datetime.fromtimestamp(unix_time, UTC).isoformat(timespec="milliseconds")
    head = {"event": event.name, "level": event.level, "timestamp": timestamp.replace("+00:00", "Z")}
    fields = plain(event.fields)
    if event.name in _HEADLINES and "ticks" in fields and "message" not in fields:
        fields["message"] = _HEADLINES[event.name](fields)
    # The head and the message come first in the line, and no field can replace the head.
    entry = {**head, **{key: fields[key] for key in fields.keys() & {"message"}}, **fields, **head}
    return str(_renderer(sys.stdout.isatty())(None, event.level, entry))


def printable(text: str) -> str:
    """Spells out whatever a terminal would obey rather than show."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def plain(value: Any) -> Any:
    """The value in the types of strict JSON, which has no NaN."""
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return plain(value.tolist()) if hasattr(value, "tolist") else str(value)


@functools.cache
def _renderer(terminal: bool) -> Callable[[None, str, dict[str, Any]], str | bytes]:
    """A structlog renderer."""
    if terminal:
        return _columns
    # Imported here: it takes longer than all the rest of `robotd stop`, which needs only printable().
    from structlog.processors import JSONRenderer

    as_json = JSONRenderer()
    if not _stdout_is_journal():
        return as_json
    # journald takes the prefix off and keeps it as the priority, for `journalctl -p warning`.
    return lambda _, level, entry: f"<{_SYSLOG_PRIORITIES[level]}>{as_json(_, level, _for_journal(entry))!s}"


def _stdout_is_journal() -> bool:
    if "JOURNAL_STREAM" not in os.environ:
        return False
    stdout = os.fstat(1)
    return os.environ["JOURNAL_STREAM"] == f"{stdout.st_dev}:{stdout.st_ino}"


def _for_journal(entry: dict[str, Any]) -> dict[str, Any]:
    """The journal shows its own time and level, and a full status would fill a screen and wear an SD card."""
    if entry["event"] == "status":
        entry = {key: entry[key] for key in _JOURNAL_STATUS if key in entry}
    return {key: entry[key] for key in ("event", "message") if key in entry} | entry


def _columns(_logger: None, level: str, entry: dict[str, Any]) -> str:
    clock = datetime.fromisoformat(entry.pop("timestamp")).astimezone().strftime("%H:%M:%S")
    name, label, message = entry.pop("event"), entry.pop("level"), entry.pop("message", "")
    predictions = entry.pop("predictions", None)
    below = prediction_table(predictions) if predictions and entry.get("learning", True) else []
    below += entry.pop("traceback", "").splitlines()
    if message:
        told = entry if name == "status" else _TOLD.get(name, ())
        entry = {
            key: value
            for key, value in entry.items()
            if key not in told and not (isinstance(value, str) and "/" in value and value in str(message))
        }
    text = printable(f"{name:<12} {'  '.join(filter(None, [str(message), *_pairs(entry)]))}")
    width = max(shutil.get_terminal_size().columns - len(_INDENT), _NARROWEST_TEXT)
    first, *rest = textwrap.wrap(text, width, break_long_words=False, break_on_hyphens=False)
    label = f"{label:<7}" if os.environ.get("NO_COLOR") else f"{_COLORS[level]}{label:<7}\x1b[0m"
    return "\n".join([f"{clock} {label} {first}", *(_INDENT + printable(line) for line in rest + below)])


def _pairs(fields: Mapping[str, Any]) -> list[str]:
    return [f"{key}={_brief(value)}" for key, value in fields.items() if value is not None]


def _brief(value: Any) -> str:
    if isinstance(value, dict):
        return f"{{{' '.join(_pairs(value))}}}"
    if isinstance(value, list):
        return f"[{', '.join(map(_brief, value))}]"
    return brief_number(value) if isinstance(value, float) else str(value)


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
