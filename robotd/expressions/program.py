"""A config's compiled expressions, and the register machine that runs them.

Its interpreter is the same code for every config, and so is compiled only once.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from hashlib import blake2b
from typing import NamedTuple

import numpy as np

from robotd.arrays import Floats, Indices
from robotd.binding import bind
from robotd.expressions.syntax import COMMUTATIVE, Op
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
def execute(code: Indices, values: Floats, memory: Floats) -> None:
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


STAGES = 3

_CELLS = {Op.AVERAGE: 2, Op.TICKS_TRUE: 1, Op.TICKS_SINCE: 2}
_STORES = {Op.DELAY: Op.REMEMBER, Op.FEEDBACK: Op.REMEMBER_FINITE}


class Register(NamedTuple):
    op: Op
    operands: tuple[int, ...] = ()  # earlier registers, but for the first operand of a FEEDBACK
    stage: int = 0
    number: float = 0.0  # of a CONSTANT


def padded(operands: Sequence[int]) -> list[int]:
    """Three operands. The first is repeated, so that an unused one is NaN only if the result is anyway."""
    return [*operands, operands[0], operands[0]][:3]


def reach(registers: Sequence[Register], roots: Iterable[int]) -> set[int]:
    """The roots, and all that they depend on."""
    reached = {int(index) for index in roots}
    waiting = list(reached)
    while waiting:
        found = set(registers[waiting.pop()].operands) - reached
        reached |= found
        waiting += found
    return reached


class Program:
    def __init__(self, registers: Sequence[Register]) -> None:
        self.registers = tuple(registers)
        self.initial_values = np.array([register.number for register in registers], dtype=np.float64)
        self.memory_size = 0
        steps: list[list[list[int]]] = [[] for _ in range(STAGES)]
        stores: list[list[list[int]]] = [[] for _ in range(STAGES)]
        for index, (op, operands, stage, _) in enumerate(registers):
            if not operands:
                continue
            row = [index, *padded(operands), self.memory_size]
            steps[stage].append([op, *row])
            self.memory_size += _CELLS.get(op, 0)
            if op in _STORES:
                stores[registers[operands[0]].stage].append([_STORES[op], *row])
                self.memory_size += 1 + int(registers[operands[1]].number)
        self.code = tuple(
            np.array(first + last, dtype=np.int32).reshape(-1, 6)
            for first, last in zip(steps, stores, strict=True)
        )

    def has_stage(self, stage: int) -> bool:
        return len(self.code[stage]) > 0

    def inputs_of(self, registers: Iterable[int]) -> set[int]:
        """The inputs that these registers depend on, now or through memory."""
        return {index for index in reach(self.registers, registers) if self.registers[index].op == Op.INPUT}

    def digests(self, inputs: Mapping[int, bytes]) -> list[bytes]:
        """Per register, a hash of its meaning, given that of each input and of any other registers."""
        unrolled = cache(lambda reached: self._unroll(reached, inputs))
        loops = {
            index: unrolled(tuple(sorted(reach(self.registers, [index]))))[index]
            for index, register in enumerate(self.registers)
            if register.op == Op.FEEDBACK
        }
        return list(self._digests(range(len(self.registers)), inputs, loops).values())

    def _unroll(self, reached: Sequence[int], inputs: Mapping[int, bytes]) -> dict[int, bytes]:
        """Unrolls a recursion as often as it takes to tell it from any other with as many loops."""
        loops = {index: b"" for index in reached if self.registers[index].op == Op.FEEDBACK}
        for _ in range(2 * len(loops)):
            digests = self._digests(reached, inputs, loops)
            loops = {index: b"".join(digests[x] for x in self.registers[index].operands) for index in loops}
        return loops

    def _digests(
        self, indices: Iterable[int], inputs: Mapping[int, bytes], loops: Mapping[int, bytes]
    ) -> dict[int, bytes]:
        digests: dict[int, bytes] = {}
        for index in indices:
            op, operands, _, number = self.registers[index]
            if op == Op.CONSTANT:
                meaning = number.hex().encode()
            elif index in inputs:
                meaning = inputs[index]
            elif op == Op.FEEDBACK:
                meaning = loops[index]
            else:
                parts = [digests[operand] for operand in operands]
                meaning = b"".join(sorted(parts) if op in COMMUTATIVE else parts)
            digests[index] = blake2b(op.name.encode() + b":" + meaning, digest_size=16).digest()
        return digests


class Machine:
    """The caller fills a stage's input registers in `values`, then runs that stage, once a tick."""

    __slots__ = ("_code", "memory", "stages", "values")

    def __init__(self, program: Program) -> None:
        self._code = program.code
        self.memory = np.zeros(program.memory_size)
        self.values = program.initial_values.copy()
        self.stages = [bind(execute, code, self.values, self.memory) for code in self._code]

    def run(self, stage: int) -> None:
        self.stages[stage]()

    def restart(self) -> None:
        """Forgets the past: the next tick is a first one."""
        self.memory.fill(0)

    def memory_snapshot(self) -> list[float | str]:
        # JSON has no NaN or infinity.
        return [cell if math.isfinite(cell) else str(cell) for cell in self.memory.tolist()]

    def restore_memory(self, snapshot: Sequence[float | str]) -> None:
        """Raises ValueError if the snapshot is not of this program."""
        memory = np.array([float(cell) for cell in snapshot]).reshape(self.memory.shape)
        for op, _, _, ticks, _, cell in self._code[0].tolist():
            # The kernel indexes by this cell without a bounds check.
            if op in _STORES and not 0 <= memory[cell] <= self.values[ticks]:
                raise ValueError("the snapshot does not fit the program's delays")
        self.memory[:] = memory
