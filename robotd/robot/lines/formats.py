"""From one line of text to its numbers. None stands for a value that the board does not know."""

import json
import math
import re
from collections.abc import Callable
from typing import Any

from robotd.config.lines import PLACEHOLDER, SKIPPED, Line

Numbers = list[float | None]
# None if the line is not of its kind, and no numbers if it is a sound JSON line of another.
Matcher = Callable[[bytes], Numbers | None]

# Arduino prints nan, inf and ovf. The group is atomic, so that no line takes long to refuse.
_NUMBER = rb"((?>[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?|(?i:[-+]?(?:nan|inf)|ovf|true|false)))"
_WORDS = {b"true": 1.0, b"false": 0.0, b"ovf": None}
_SHOWN_BYTES = 80


def matcher_for(line: Line) -> Matcher:
    return PatternMatcher(line.pattern) if line.pattern else JsonMatcher(line)


class PatternMatcher:
    def __init__(self, pattern: str) -> None:
        pieces = PLACEHOLDER.split(pattern)
        source = _literal(pieces[0])
        for name, following in zip(pieces[1::2], pieces[2::2], strict=True):
            ends_at = rb"\s" + re.escape(following.encode()[:1])
            source += (b"[^%s]*+" % ends_at if name == SKIPPED else _NUMBER) + _literal(following)
        self._fullmatch = re.compile(source).fullmatch

    def __call__(self, text: bytes) -> Numbers | None:
        match = self._fullmatch(text)
        return [_number(word) for word in match.groups()] if match else None


def _literal(text: str) -> bytes:
    """Blanks may pad any number, and one blank in a pattern stands for any run of them."""
    if text.isspace():
        return rb"\s++"
    words = [re.escape(word.encode()) for word in text.split()]
    return rb"\s*+" + rb"\s*+".join(words) + rb"\s*+"


def _number(word: bytes) -> float | None:
    try:
        return _finite(float(word))
    except ValueError:
        return _WORDS[word.lower()]


def _finite(number: float) -> float | None:
    return number if math.isfinite(number) else None


class JsonMatcher:
    def __init__(self, line: Line) -> None:
        self._keys = [key for key, name in line.fields.items() if name != SKIPPED]
        self._when = line.when

    def __call__(self, text: bytes) -> Numbers | None:
        try:
            message = json.loads(text.decode(), parse_int=float)
        except (ValueError, RecursionError):
            return None
        if not isinstance(message, dict | list):
            return None
        try:
            if not all(_is_label(_look_up(message, key), label) for key, label in self._when.items()):
                return []
            values = [_look_up(message, key) for key in self._keys]
        except (LookupError, TypeError, ValueError):
            return None
        if not all(value is None or isinstance(value, float | bool) for value in values):
            return None
        return [None if value is None else _finite(float(value)) for value in values]


def _is_label(value: Any, label: float | str) -> bool:
    """YAML reads "1" as a number where it may."""
    return bool(value == label or (isinstance(label, float) and value == f"{label:g}"))


def _look_up(message: Any, key: str) -> Any:
    """Dots lead into objects and arrays, as in `imu.accel.0`."""
    if isinstance(message, dict) and key in message:
        return message[key]
    for part in key.split("."):
        message = message[int(part) if isinstance(message, list) else part]
    return message


def is_text(line: bytes) -> bool:
    return line.isascii() and line.decode().replace("\t", " ").isprintable()


def shown(line: bytes) -> str:
    """In quotes, short, and with nothing that a terminal would act on."""
    return repr(line[:_SHOWN_BYTES]).removeprefix("b") + "..." * (len(line) > _SHOWN_BYTES)
