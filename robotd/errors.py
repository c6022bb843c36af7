"""The errors that reach a user as one message, without a traceback."""

import difflib
from collections.abc import Iterable
from typing import NamedTuple


class Location(NamedTuple):
    file: str
    line: int | None = None

    def __str__(self) -> str:
        return self.file if self.line is None else f"{self.file}:{self.line}"


class RobotdError(Exception):
    """Something failed through no mistake of the user's."""

    exit_status = 1

    def __init__(self, cause: str, next_step: str = "", location: Location | None = None) -> None:
        super().__init__(cause, next_step, location)
        self.cause = cause
        self.next_step = next_step
        self.location = location

    def __str__(self) -> str:
        where = f"{self.location}: " if self.location else ""
        return f"{where}{self.cause}. {self.next_step}".rstrip()


class InputError(RobotdError):
    """A bad config, input file or usage."""

    exit_status = 2


def suggest(name: str, known: Iterable[str]) -> str:
    """A next step for an unknown name: the nearest known one, or else the first few."""
    names = list(known)
    by_lower_case = {candidate.lower(): candidate for candidate in names}
    if near := difflib.get_close_matches(name.lower(), by_lower_case, n=1):
        return f"Did you mean '{by_lower_case[near[0]]}'?"
    if not names:
        return "None is defined."
    return f"Choose from: {', '.join(names[:12])}{', ...' if len(names) > 12 else '.'}"
