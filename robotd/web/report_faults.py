"""What went wrong in a recording, and when."""

from collections import Counter
from typing import Any

from robotd.events import Event

MOST_LISTED = 500
_MOST_LETTERS = 400
_NOTABLE = ("paused", "resumed")


class FaultLog:
    """Counts every warning and error by kind, and lists the first ones."""

    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()
        self._rows: list[dict[str, Any]] = []
        self._lasting: dict[str, dict[str, Any]] = {}

    def add(self, event: Event, time_s: float) -> None:
        kind = event.fields.get("fault", event.name)
        if event.name == "fault_ended":
            self._lasting.pop(kind, {})["seconds"] = event.fields["seconds"]
            return
        if event.level in ("warning", "error"):
            self._counts[kind] += 1
        elif event.name not in _NOTABLE:
            return
        named = event.fields.get("demons")  # In some events it is a count.
        demons = ", ".join(named) if isinstance(named, list | dict) else ""
        message = f"{event.fields.get('message', '')}{f' ({demons})' if demons else ''}"[:_MOST_LETTERS]
        self._lasting[kind] = row = {"time": time_s, "kind": kind, "level": event.level, "message": message}
        # The first of a kind is never crowded out.
        if len(self._rows) < MOST_LISTED or self._counts[kind] == 1:
            self._rows.append(row)

    def summary(self) -> dict[str, Any]:
        return {
            "counts": self._counts.most_common(),
            "rows": self._rows,
            "cut": len(self._rows) >= MOST_LISTED,
        }
