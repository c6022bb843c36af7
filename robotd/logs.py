"""Events as lines on stdout: one JSON object each, or readable columns on a terminal."""

import functools
import math
import os
import sys
import time
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from typing import Any

from robotd.events import Event

_SYSLOG_PRIORITIES = {"debug": 7, "info": 6, "warning": 4, "error": 3}
_COLORS = {"debug": "\x1b[2m", "info": "\x1b[32m", "warning": "\x1b[33m", "error": "\x1b[31m"}
# What a person who watches a terminal wants of a `status` event.
_STATUS_COLUMNS = ("safety", "action", "ticks", "missed_ticks", "tick_ms_p99", "demons", "skipped_share")


def log(event: Event, unix_time: float | None = None) -> None:
    """Writes one line. This can block, so the live loop leaves it to a side process."""
    print(render(event, time.time() if unix_time is None else unix_time), flush=True)


def render(event: Event, unix_time: float) -> str:
    timestamp = datetime.fromtimestamp(unix_time, UTC).isoformat(timespec="milliseconds")
    head = {"event": event.name, "level": event.level, "timestamp": timestamp.replace("+00:00", "Z")}
    # The head comes first in the line, and no field can replace it.
    entry = {**head, **plain(event.fields), **head}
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
    return lambda logger, level, entry: f"<{_SYSLOG_PRIORITIES[level]}>{as_json(logger, level, entry)!s}"


def _stdout_is_journal() -> bool:
    if "JOURNAL_STREAM" not in os.environ:
        return False
    stdout = os.fstat(1)
    return os.environ["JOURNAL_STREAM"] == f"{stdout.st_dev}:{stdout.st_ino}"


def _columns(_logger: None, level: str, entry: dict[str, Any]) -> str:
    clock = datetime.fromisoformat(entry.pop("timestamp")).astimezone().strftime("%H:%M:%S")
    name, label = entry.pop("event"), f"{entry.pop('level'):<7}"
    if not os.environ.get("NO_COLOR"):
        label = f"{_COLORS[level]}{label}\x1b[0m"
    message = entry.pop("message", None) or entry.pop("why", None)
    below = [
        f"{demon:<32} {_brief(report)}" for demon, report in (entry.pop("predictions", None) or {}).items()
    ]
    below += entry.pop("traceback", "").splitlines()
    if name == "status":
        entry = {key: entry[key] for key in _STATUS_COLUMNS if key in entry}
    details = "  ".join([*([str(message)] if message else []), *_pairs(entry)])
    first = f"{clock} {label} {printable(f'{name:<16} {details}')}".rstrip()
    return "\n".join([first, *(f"{'':<19}{printable(line)}" for line in below)])


def _pairs(fields: Mapping[str, Any]) -> list[str]:
    return [f"{key}={_brief(value)}" for key, value in fields.items() if value is not None]


def _brief(value: Any) -> str:
    if isinstance(value, dict):
        return f"{{{' '.join(_pairs(value))}}}"
    if isinstance(value, list):
        return f"[{', '.join(map(_brief, value))}]"
    if isinstance(value, float):
        return f"{value:.3g}" if abs(value) < 100 else f"{value:.0f}"
    return str(value)
