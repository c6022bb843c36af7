"""The register machine's compiled interpreter. It is the same code for every config, so it compiles once."""

import numpy as np
from numpy.typing import NDArray

from robotd.expressions.syntax import Op
from robotd.jit import njit

# A decaying value is cut to zero well before it, or its square as a float32, becomes denormal and slow.
NEGLIGIBLE = 1e-18


@njit(cache=True, error_model="numpy")
def calculate(op: int, a: float, b: float, c: float) -> float:
    """One operation without memory. NaN means unknown: it spreads unless the result cannot depend on it."""
    if op == Op.SELECT:
        return a if np.isnan(a) else b if a != 0 else c
    if op == Op.AND and (a == 0 or b == 0):
        return 0.0
    if op == Op.OR and (abs(a) > 0 or abs(b) > 0):
        return 1.0
    if np.isnan(a) or np.isnan(b):
        return np.nan
    if op == Op.ADD:
        return a + b
    if op == Op.SUB:
        return a - b
    if op == Op.MUL:
        return a * b
    if op == Op.DIV:
        return a / b
    if op == Op.MIN:
        return min(a, b)
    if op == Op.MAX:
        return max(a, b)
    if op == Op.LT:
        return 1.0 if a < b else 0.0
    if op == Op.LE:
        return 1.0 if a <= b else 0.0
    if op == Op.EQ:
        return 1.0 if a == b else 0.0
    if op == Op.NE:
        return 1.0 if a != b else 0.0
    if op == Op.AND:
        return 1.0
    if op == Op.OR:
        return 0.0
    if op == Op.NOT:
        return 1.0 if a == 0 else 0.0
    if op == Op.NEG:
        return -a
    if op == Op.ABS:
        return abs(a)
    if op == Op.MOD:
        return a % b
    if op == Op.POW:
        return float(np.power(a, b))
    if op == Op.SQRT:
        return float(np.sqrt(a))
    if op == Op.EXP:
        return float(np.exp(a))
    if op == Op.LOG:
        return float(np.log(a))
    if op == Op.SIN:
        return float(np.sin(a))
    if op == Op.COS:
        return float(np.cos(a))
    if op == Op.TANH:
        return float(np.tanh(a))
    if op == Op.ATAN2:
        return float(np.arctan2(a, b))
    if op == Op.SIGN:
        return float(np.sign(a))
    if op == Op.FLOOR:
        return float(np.floor(a))
    if op == Op.CEIL:
        return float(np.ceil(a))
    return float(np.rint(a))


@njit(cache=True, error_model="numpy")
def execute(code: NDArray[np.int32], values: NDArray[np.float64], memory: NDArray[np.float64]) -> None:
    """Runs rows of (operation, result register, three operand registers, first memory cell).

    An operation's first cell is zero until it has run. A delay keeps its place in its ring there, counted
    from one, and the ring follows.
    """
    for row in range(len(code)):
        op, result, cell = code[row, 0], code[row, 1], code[row, 5]
        a, b, c = values[code[row, 2]], values[code[row, 3]], values[code[row, 4]]
        if op < Op.AVERAGE:
            values[result] = calculate(op, a, b, c)
        elif op == Op.AVERAGE:
            average = memory[cell + 1] + b * (a - memory[cell + 1]) if memory[cell] else a
            if np.isfinite(average):
                memory[cell] = 1
                values[result] = memory[cell + 1] = 0.0 if abs(average) < NEGLIGIBLE else average
            else:
                values[result] = np.nan
        elif op == Op.TICKS_TRUE:
            if not np.isnan(a):
                memory[cell] = memory[cell] + 1 if a != 0 else 0.0
            values[result] = a if np.isnan(a) else memory[cell]
        elif op == Op.TICKS_SINCE:
            memory[cell + 1] = 0.0 if abs(a) > 0 else memory[cell + 1] + 1 if memory[cell] else b
            memory[cell] = 1
            values[result] = a if np.isnan(a) else memory[cell + 1]
        elif op < Op.REMEMBER:
            if not memory[cell]:
                for place in range(1, int(b) + 1):
                    memory[cell + place] = c
                memory[cell] = 1
            values[result] = memory[cell + int(memory[cell])]
        elif memory[cell]:
            place = int(memory[cell])
            if op == Op.REMEMBER:
                memory[cell + place] = a
            elif np.isfinite(a):
                memory[cell + place] = 0.0 if abs(a) < NEGLIGIBLE else a
            memory[cell] = place % int(b) + 1
