"""Splits an expression into numbers, names and symbols."""

import re
from typing import Literal, NamedTuple

from robotd.expressions.syntax import ExpressionError

KEYWORDS = frozenset({"and", "or", "not", "if", "else", "true", "false"})

_TOKEN = re.compile(
    r"(?P<number>([0-9]+(_[0-9]+)*(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?)"
    r"|(?P<name>[^\W\d]\w*(\.\w+)*)"
    r"|`(?P<quoted>[^`]+)`"
    r"|(?P<symbol>\*\*|[<>=!]=|[-+*/%<>(),])"
)
_HINTS = {
    "&": "Write 'and'.",
    "|": "Write 'or'.",
    "!": "Write 'not'.",
    "^": "Write ** for a power.",
    "=": "Compare with ==, <= or >=.",
    "?": "Write 'a if condition else b'.",
    "`": "A name in backticks needs one at each end.",
    "[": "A name's brackets follow it without a space.",
    "'": "Names need no quotes; an unusual one goes in `backticks`.",
    '"': "Names need no quotes; an unusual one goes in `backticks`.",
}


class Token(NamedTuple):
    kind: Literal["number", "name", "quoted", "symbol", "end"]
    text: str
    start: int
    end: int


def syntax_error(source: str, position: int, cause: str, next_step: str) -> ExpressionError:
    first, last = max(position - 40, 0), position + 40
    excerpt = ("..." if first else "") + source[first:last] + ("..." if last < len(source) else "")
    where = f"at character {position + 1}" if position < len(source) else "at the end"
    return ExpressionError(f"{cause} {where} of {excerpt!r}", next_step)


def tokenize(source: str) -> list[Token]:
    tokens = []
    position = 0
    while position < len(source):
        if source[position].isspace():
            position += 1
        else:
            tokens.append(_token_at(source, position))
            position = tokens[-1].end
    return [*tokens, Token("end", "", position, position)]


def _token_at(source: str, start: int) -> Token:
    found = _TOKEN.match(source, start)
    if not found:
        hint = _HINTS.get(source[start], "Remove it, or put the name that holds it in `backticks`.")
        raise syntax_error(source, start, f"unexpected {source[start]!r}", hint)
    text, end = found[0], found.end()
    if found["number"]:
        return Token("number", text, start, end)
    if found["quoted"]:
        return Token("quoted", found["quoted"], start, end)
    if found["symbol"] or text.lower() in KEYWORDS:
        return Token("symbol", text.lower(), start, end)
    end = _after_brackets(source, end)
    return Token("name", source[start:end], start, end)


def _after_brackets(source: str, start: int) -> int:
    """Brackets belong to the name before them, as in `a[0]` or `soon[z=a[0]]`."""
    depth = 0
    for position in range(start, len(source)):
        if depth == 0 and source[position] != "[":
            return position
        depth += {"[": 1, "]": -1}.get(source[position], 0)
    if depth:
        raise syntax_error(source, start, "unclosed '['", "Add the ']'.")
    return len(source)
