"""What the step function has to tell. Its driver decides where that goes."""

from typing import Any, Literal, NamedTuple

Level = Literal["debug", "info", "warning", "error"]


class Event(NamedTuple):
    name: str
    level: Level
    fields: dict[str, Any]
