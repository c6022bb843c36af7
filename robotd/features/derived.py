"""What expressions themselves tell of the features that they need: their ranges, timers and memories."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from typing import NamedTuple

from robotd.expressions.program import Register, reach
from robotd.expressions.syntax import Op

Interval = tuple[float, float]

FLAG = (0.0, 1.0)
TIMER_S = (0.0, 3.0)

_COMPARISONS = (Op.LT, Op.LE, Op.EQ, Op.NE)
_TIMERS = {Op.TICKS_TRUE: "duration", Op.TICKS_SINCE: "since"}
_MEMORIES = {Op.AVERAGE: "average", Op.DELAY: "prev", Op.FEEDBACK: "prev"}
_FIXED = {
    **dict.fromkeys((*_COMPARISONS, Op.AND, Op.OR, Op.NOT), FLAG),
    **dict.fromkeys((Op.SIN, Op.COS, Op.TANH, Op.SIGN), (-1.0, 1.0)),
    Op.ATAN2: (-math.pi, math.pi),
}
# These are at their extremes where their operands are, or at 0.
_AT_CORNERS = {
    Op.ADD: lambda a, b: a + b,
    Op.SUB: lambda a, b: a - b,
    Op.MUL: lambda a, b: a * b,
    Op.DIV: lambda a, b: a / b,
    Op.MIN: min,
    Op.MAX: max,
    Op.NEG: lambda a: -a,
    Op.ABS: abs,
    Op.SQRT: lambda a: math.sqrt(max(a, 0)),
    Op.EXP: math.exp,
    Op.LOG: math.log,
}


def timer_name(registers: Sequence[Register], index: int) -> str | None:
    """A timer is a count of ticks over the tick rate."""
    op, operands, *_ = registers[index]
    return _TIMERS.get(registers[operands[0]].op) if op == Op.DIV else None


def interval_of(registers: Sequence[Register], index: int, known: Mapping[int, Interval]) -> Interval | None:
    """Where a register's values usually lie, given where those of some inputs do."""
    found: dict[int, Interval | None] = {}
    for at in sorted(reach(registers, [index])):
        op, operands, _, number = registers[at]
        parts = [found.get(operand) for operand in operands]
        if op == Op.CONSTANT:
            found[at] = number, number
        elif op == Op.INPUT:
            found[at] = known.get(at)
        elif timer_name(registers, at):
            found[at] = TIMER_S
        elif op in (Op.AVERAGE, Op.DELAY):
            found[at] = parts[0]
        else:
            found[at] = _FIXED.get(op) or _combined(op, parts[1:] if op == Op.SELECT else parts)
    interval = found[index]
    return interval if interval and 0 < interval[1] - interval[0] < math.inf else None


def _combined(op: Op, parts: Sequence[Interval | None]) -> Interval | None:
    corners = [(low, high, min(max(0.0, low), high)) for low, high in filter(None, parts)]
    if len(corners) < len(parts) or (op != Op.SELECT and op not in _AT_CORNERS):
        return None
    try:
        if op == Op.SELECT:
            values = [value for corner in corners for value in corner]
        else:
            values = [_AT_CORNERS[op](*corner) for corner in product(*corners)]  # type: ignore[operator]
    except (ArithmeticError, ValueError):
        return None
    return min(values), max(values)


class Memory(NamedTuple):
    register: int
    function: str
    levels: list[float]  # the constants that it is compared with

    @property
    def is_timer(self) -> bool:
        return self.function in _TIMERS.values()

    def range_within(self, interval: Interval | None) -> Interval | None:
        """A timer matters until its last level, and anything else on both sides of its levels."""
        if self.is_timer:
            return (0.0, last) if (last := max(self.levels, default=0)) > 0 else TIMER_S
        if not (margin := max(map(abs, self.levels), default=0)):
            return interval
        low, high = min(self.levels) - margin, max(self.levels) + margin
        if interval and max(low, interval[0]) < min(high, interval[1]):
            return max(low, interval[0]), min(high, interval[1])
        return low, high


def memories_behind(registers: Sequence[Register], roots: Sequence[int]) -> Iterator[Memory]:
    """The timers and memories that these registers read, each once."""
    reached = sorted(reach(registers, roots))
    levels: dict[int, list[float]] = defaultdict(list)
    for op, operands, *_ in (registers[at] for at in reached):
        for value, level in (operands, operands[::-1]) if op in _COMPARISONS else ():
            if registers[level].op == Op.CONSTANT and math.isfinite(registers[level].number):
                levels[value].append(registers[level].number)
    for at in reached:
        op, operands, *_ = registers[at]
        if function := timer_name(registers, at) or _MEMORIES.get(op):
            # A recursive signal is its own memory.
            index = operands[0] if op == Op.FEEDBACK else at
            yield Memory(index, function, levels[at] + levels[index])
