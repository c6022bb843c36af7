"""What an expression is made of, and the parser that makes one from text."""

import math
import re
from collections.abc import Callable
from enum import IntEnum, auto
from functools import partial, reduce
from typing import Literal, NamedTuple

from robotd.errors import InputError, suggest


class ExpressionError(InputError):
    signal: str | None = None  # the named signal whose definition is at fault


class Op(IntEnum):
    """Checkpoints know a question by the names of its operations: never rename one."""

    CONSTANT = auto()
    INPUT = auto()
    ADD = auto()
    SUB = auto()
    MUL = auto()
    DIV = auto()
    MOD = auto()
    POW = auto()
    NEG = auto()
    ABS = auto()
    SQRT = auto()
    EXP = auto()
    LOG = auto()
    SIN = auto()
    COS = auto()
    TANH = auto()
    ATAN2 = auto()
    SIGN = auto()
    FLOOR = auto()
    CEIL = auto()
    ROUND = auto()
    MIN = auto()
    MAX = auto()
    LT = auto()
    LE = auto()
    EQ = auto()
    NE = auto()
    AND = auto()
    OR = auto()
    NOT = auto()
    SELECT = auto()  # condition, if true, if false
    # From here on, operations have memory.
    AVERAGE = auto()  # value, share of the way that it moves in a tick
    TICKS_TRUE = auto()
    TICKS_SINCE = auto()  # condition, count to start from
    DELAY = auto()  # value, ticks, what stands in for the time before the first tick
    FEEDBACK = auto()  # a DELAY of something that depends on it
    REMEMBER = auto()  # the half of a DELAY or FEEDBACK that stores
    REMEMBER_FINITE = auto()


COMMUTATIVE = frozenset({Op.ADD, Op.MUL, Op.MIN, Op.MAX, Op.EQ, Op.NE, Op.AND, Op.OR})


class Term(NamedTuple):
    op: Op
    operands: tuple[int, ...] = ()  # positions of earlier terms
    number: float = 0.0  # of a CONSTANT
    name: str = ""  # of an INPUT
    argument: str | None = None  # the action in `name(action)`


# Flat, with the result last, so that no length of formula needs recursion to walk.
Expression = list[Term]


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


MAX_LENGTH = 20_000
MAX_DEPTH = 40

_ONE_ARGUMENT = {
    op.name.lower(): op
    for op in (Op.ABS, Op.SQRT, Op.EXP, Op.LOG, Op.SIN, Op.COS, Op.TANH, Op.SIGN, Op.FLOOR, Op.CEIL, Op.ROUND)
}
# Each function's usage, with its fewest and most arguments.
FUNCTIONS: dict[str, tuple[str, int, float]] = {
    "min": ("min(a, b, ...)", 2, math.inf),
    "max": ("max(a, b, ...)", 2, math.inf),
    "mean": ("mean(a, b, ...)", 2, math.inf),
    "norm": ("norm(a, ...)", 1, math.inf),
    "clip": ("clip(x, low, high)", 3, 3),
    "prev": ("prev(x) or prev(x, ticks)", 1, 2),
    "average": ("average(x, seconds)", 2, 2),
    "duration": ("duration(condition)", 1, 1),
    "since": ("since(condition)", 1, 1),
    "atan2": ("atan2(y, x)", 2, 2),
} | {name: (f"{name}(x)", 1, 1) for name in _ONE_ARGUMENT}

_DIRECT = _ONE_ARGUMENT | {
    "atan2": Op.ATAN2,
    "prev": Op.DELAY,
    "average": Op.AVERAGE,
    "duration": Op.TICKS_TRUE,
    "since": Op.TICKS_SINCE,
}
_COMPARISONS = {"<": Op.LT, "<=": Op.LE, ">": Op.LT, ">=": Op.LE, "==": Op.EQ, "!=": Op.NE}
_DECIMAL_POINT = "Write decimals with a point, and put a space after a comma between arguments."


def parse(source: str) -> Expression:
    if len(source) > MAX_LENGTH:
        cause = f"the expression is longer than the limit of {MAX_LENGTH:,} characters"
        raise ExpressionError(cause, "Split it into named signals.")
    if not source.strip():
        raise ExpressionError("the expression is empty", "Give a number, a name or a formula.")
    return _Parser(source).parse()


class _Parser:
    """Each rule appends terms, and returns the position of the one that holds its result."""

    def __init__(self, source: str) -> None:
        self._source = source
        self._tokens = tokenize(source)
        self._next = 0
        self._depth = 0
        self._terms: Expression = []

    def parse(self) -> Expression:
        self._conditional()
        if self._token.kind != "end":
            raise self._unexpected("an operator")
        return self._terms

    @property
    def _token(self) -> Token:
        return self._tokens[self._next]

    def _accept(self, *symbols: str) -> str | None:
        token = self._token
        if token.kind != "symbol" or token.text not in symbols:
            return None
        self._next += 1
        return token.text

    def _expect(self, symbol: str) -> None:
        if not self._accept(symbol):
            raise self._unexpected(f"'{symbol}'")

    def _add(self, term: Term) -> int:
        self._terms.append(term)
        return len(self._terms) - 1

    def _apply(self, op: Op, *operands: int) -> int:
        return self._add(Term(op, operands))

    def _nested(self, rule: Callable[[], int]) -> int:
        self._depth += 1
        if self._depth > MAX_DEPTH:
            cause = f"nesting deeper than the limit of {MAX_DEPTH} levels"
            raise self._error(self._token, cause, "Split it into named signals.")
        result = rule()
        self._depth -= 1
        return result

    def _left_to_right(self, operand: Callable[[], int], operators: dict[str, Op]) -> int:
        result = operand()
        while symbol := self._accept(*operators):
            result = self._apply(operators[symbol], result, operand())
        return result

    def _conditional(self) -> int:
        value = self._disjunction()
        if not self._accept("if"):
            return value
        condition = self._disjunction()
        self._expect("else")
        return self._apply(Op.SELECT, condition, value, self._nested(self._conditional))

    def _disjunction(self) -> int:
        return self._left_to_right(
            partial(self._left_to_right, self._negation, {"and": Op.AND}), {"or": Op.OR}
        )

    def _negation(self) -> int:
        return (
            self._apply(Op.NOT, self._nested(self._negation)) if self._accept("not") else self._comparison()
        )

    def _comparison(self) -> int:
        left = self._sum()
        links = []
        while symbol := self._accept(*_COMPARISONS):
            right = self._sum()
            links.append(
                self._apply(_COMPARISONS[symbol], *((right, left) if ">" in symbol else (left, right)))
            )
            left = right
        return self._fold(Op.AND, links) if links else left

    def _sum(self) -> int:
        product = partial(self._left_to_right, self._signed, {"*": Op.MUL, "/": Op.DIV, "%": Op.MOD})
        return self._left_to_right(product, {"+": Op.ADD, "-": Op.SUB})

    def _signed(self) -> int:
        if sign := self._accept("-", "+"):
            operand = self._nested(self._signed)
            return self._apply(Op.NEG, operand) if sign == "-" else operand
        base = self._atom()
        return self._apply(Op.POW, base, self._nested(self._signed)) if self._accept("**") else base

    def _atom(self) -> int:
        token = self._token
        if truth := self._accept("true", "false"):
            return self._add(Term(Op.CONSTANT, number=float(truth == "true")))
        if self._accept("("):
            inner = self._nested(self._conditional)
            self._expect(")")
            return inner
        if token.kind in ("symbol", "end"):
            raise self._unexpected("a number or a name")
        self._next += 1
        if token.kind == "number":
            if not math.isfinite(float(token.text)):
                raise self._error(token, "a number too large to hold", "Use a smaller one.")
            return self._add(Term(Op.CONSTANT, number=float(token.text)))
        if not self._accept("("):
            return self._add(Term(Op.INPUT, name=token.text))
        if token.kind == "name" and token.text in FUNCTIONS:
            return self._function(token.text, self._arguments(token))
        return self._action_value(token)

    def _action_value(self, name: Token) -> int:
        action = self._token
        if action.kind not in ("name", "quoted") or self._tokens[self._next + 1].text != ")":
            raise self._error(name, f"unknown function '{name.text}'", suggest(name.text, FUNCTIONS))
        self._next += 2
        return self._add(Term(Op.INPUT, name=name.text, argument=action.text))

    def _arguments(self, function: Token) -> list[int]:
        usage, fewest, most = FUNCTIONS[function.text]
        arguments = [self._nested(self._conditional)]
        doubtful = None
        while self._accept(","):
            if self._is_between_digits(self._next - 1):
                doubtful = self._tokens[self._next - 1]
            arguments.append(self._nested(self._conditional))
        self._expect(")")
        # `clip(x,0,1)` has one reading, and `max(x, 0,5)` has two.
        if doubtful and len(arguments) > fewest:
            raise self._error(doubtful, "a comma that may be a decimal comma", _DECIMAL_POINT)
        if not fewest <= len(arguments) <= most:
            raise self._error(
                function, f"the wrong number of arguments to {function.text}", f"Write {usage}."
            )
        return arguments

    def _function(self, name: str, arguments: list[int]) -> int:
        if name in _DIRECT:
            return self._apply(_DIRECT[name], *arguments)
        if name == "clip":
            return self._apply(Op.MIN, self._apply(Op.MAX, *arguments[:2]), arguments[2])
        if name == "norm":
            return self._apply(Op.SQRT, self._fold(Op.ADD, [self._apply(Op.MUL, x, x) for x in arguments]))
        if name == "mean":
            count = self._add(Term(Op.CONSTANT, number=len(arguments)))
            return self._apply(Op.DIV, self._fold(Op.ADD, arguments), count)
        return self._fold(Op.MIN if name == "min" else Op.MAX, arguments)

    def _fold(self, op: Op, operands: list[int]) -> int:
        return reduce(partial(self._apply, op), operands)

    def _is_between_digits(self, comma: int) -> bool:
        before, after = self._tokens[comma - 1], self._tokens[comma + 1]
        whole_numbers = before.kind == after.kind == "number" and (before.text + after.text).isdigit()
        return whole_numbers and after.start == before.end + 1

    def _unexpected(self, wanted: str) -> ExpressionError:
        token = self._token
        if token.text == "," and self._is_between_digits(self._next):
            return self._error(token, "a decimal comma", "Write decimals with a point.")
        if token.kind == "name":
            next_step = "A name with spaces or symbols goes in `backticks`."
        elif token.text == "if":
            next_step = "Write 'a if condition else b'."
        else:
            next_step = "Correct the expression."
        found = "" if token.kind == "end" else f", not '{token.text}',"
        return self._error(token, f"expected {wanted}{found}", next_step)

    def _error(self, token: Token, cause: str, next_step: str) -> ExpressionError:
        return syntax_error(self._source, token.start, cause, next_step)
