"""What an expression is made of."""

from enum import IntEnum, auto
from typing import NamedTuple

from robotd.errors import InputError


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
