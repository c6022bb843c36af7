"""Turns named signals and formulas into registers. The same computation always gets the same register."""

import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager

import numpy as np

from robotd.errors import suggest
from robotd.expressions.program import Program, Register, calculate, padded
from robotd.expressions.syntax import COMMUTATIVE, FUNCTIONS, Expression, ExpressionError, Op, Term, parse

MAX_DELAY_TICKS = 10_000
MAX_TOTAL_DELAY_TICKS = 1_000_000
MAX_RECURSIONS = 100
# since() starts here, so that what has never happened does not look recent.
LONG_AGO_S = 3600

_MERE_WORDS = re.compile(r"(?!.*\b(and|or|not|if|else)\b)[^\W\d]\w*( \w+){1,20}", re.IGNORECASE)

Lookup = Callable[[str, str | None], int]


class Compiler:
    def __init__(
        self,
        rate_hz: float,
        signals: Mapping[str, float | str],
        lookup: Lookup,
        knows: Callable[[str], bool],
    ) -> None:
        """`lookup(name, action)` gives the register of a name that is not in `signals`, or raises.

        `knows(text)` tells whether `lookup` has this name, without the cost of wording an error.
        """
        self._knows = knows
        self._rate_hz = rate_hz
        self._definitions = signals
        self._lookup = lookup
        self._registers: list[Register] = []
        self._known: dict[object, int] = {}
        self._parsed: dict[str, Expression] = {}
        self._signals: dict[str, int] = {}
        # Recursive prev() calls whose operand is yet to be compiled: register, signal, position of the call.
        self._open_loops: list[tuple[int, str, int]] = []
        self._recursions = 0
        self._delay_ticks = 0

    def signal(self, name: str) -> int:
        if name not in self._definitions:
            return self._lookup(name, None)
        self._define(name)
        while self._open_loops:
            self._close_loop(*self._open_loops.pop())
        return self._signals[name]

    def formula(self, source: float | str) -> int:
        expression = self._parse(source, None)
        for name in self._signals_in(expression, range(len(expression))):
            self.signal(name)
        return self._emit(expression, len(expression) - 1, None)

    def private_formula(self, source: str, names: Mapping[str, int]) -> int:
        """One of robotd's own. It sees only these registers, so no name in a config can change it."""
        registers: list[int] = []
        for term in parse(source):
            operands = [registers[operand] for operand in term.operands]
            registers.append(names[term.name] if term.op == Op.INPUT else self._term(term, operands))
        return registers[-1]

    def constant(self, number: float) -> int:
        number = float(number) + 0.0  # makes -0.0 the same as 0.0
        return self._shared(number.hex(), Register(Op.CONSTANT, number=number))

    def input(self, stage: int) -> int:
        return self._new(Register(Op.INPUT, stage=stage))

    def apply(self, op: Op, *registers: int) -> int:
        if op == Op.SELECT and not math.isnan(condition := self._number_or_nan(registers[0])):
            return registers[1] if condition else registers[2]
        if op < Op.AVERAGE and all(self._registers[index].op == Op.CONSTANT for index in registers):
            numbers = [np.float64(self._registers[index].number) for index in padded(registers)]
            with np.errstate(all="ignore"):
                return self.constant(calculate.py_func(op, *numbers))
        operands = tuple(sorted(registers)) if op in COMMUTATIVE else registers
        # The past is known from the start of a tick, however late in its own tick it was computed.
        stage = 0 if op == Op.DELAY else max(map(self.stage, operands))
        return self._shared((op, operands), Register(op, operands, stage))

    def constant_value(self, register: int) -> float | None:
        return self._registers[register].number if self._registers[register].op == Op.CONSTANT else None

    def stage(self, register: int) -> int:
        return self._registers[register].stage

    @property
    def registers(self) -> Sequence[Register]:
        """It grows as more is compiled."""
        return self._registers

    def finish(self) -> Program:
        return Program(self._registers)

    def _number_or_nan(self, register: int) -> float:
        number = self.constant_value(register)
        return math.nan if number is None else number

    def _new(self, register: Register) -> int:
        self._registers.append(register)
        return len(self._registers) - 1

    def _shared(self, key: object, register: Register) -> int:
        if key not in self._known:
            self._known[key] = self._new(register)
        return self._known[key]

    def _parse(self, source: float | str, owner: str | None) -> Expression:
        if not isinstance(source, str):
            return [Term(Op.CONSTANT, number=source)]
        is_signal = source != owner and source in self._definitions
        # Mere words are a misspelt name sooner than a formula.
        if is_signal or self._knows(source) or _MERE_WORDS.fullmatch(source):
            return [Term(Op.INPUT, name=source)]
        return parse(source)

    def _expression(self, signal: str) -> Expression:
        if signal not in self._parsed:
            with _blaming(signal):
                self._parsed[signal] = self._parse(self._definitions[signal], signal)
        return self._parsed[signal]

    def _signals_in(self, expression: Expression, positions: range | list[int]) -> list[str]:
        terms = (expression[position] for position in positions)
        return [term.name for term in terms if term.op == Op.INPUT and term.name in self._definitions]

    def _define(self, name: str) -> None:
        """Compiles a signal after those that it needs. Not recursive, so chains may be of any length."""
        chain: dict[str, Iterator[str]] = {} if name in self._signals else {name: self._needs(name)}
        while chain:
            signal = next(reversed(chain))
            needed = next((other for other in chain[signal] if other not in self._signals), None)
            if needed is None:
                expression = self._expression(signal)
                with _blaming(signal):
                    self._signals[signal] = self._emit(expression, len(expression) - 1, signal)
                del chain[signal]
            elif needed in chain:
                cycle = " -> ".join([*list(chain)[list(chain).index(needed) :], needed])
                next_step = f"Use prev({needed}) for its value on the tick before."
                with _blaming(needed):
                    raise ExpressionError(f"the signal depends on itself: {cycle}", next_step)
            else:
                chain[needed] = self._needs(needed)

    def _needs(self, signal: str) -> Iterator[str]:
        expression = self._expression(signal)
        return iter(self._signals_in(expression, self._terms_under(expression, len(expression) - 1, signal)))

    def _terms_under(self, expression: Expression, root: int, owner: str | None) -> list[int]:
        """The terms that give `root`, in order, without those inside the owner's recursive prev() calls."""
        needed = {root}
        for position in range(root, -1, -1):
            if position in needed:
                skipped = 1 if self._is_recursive(expression, position, owner) else 0
                needed.update(expression[position].operands[skipped:])
        return sorted(needed)

    def _is_recursive(self, expression: Expression, position: int, owner: str | None) -> bool:
        if owner is None or expression[position].op != Op.DELAY:
            return False
        operand = self._terms_under(expression, expression[position].operands[0], None)
        waiting = self._signals_in(expression, operand)
        reached = set(waiting)
        while waiting and owner not in reached:
            other = self._expression(waiting.pop())
            found = [name for name in self._signals_in(other, range(len(other))) if name not in reached]
            reached.update(found)
            waiting += found
        return owner in reached

    def _close_loop(self, register: int, signal: str, position: int) -> None:
        expression = self._expression(signal)
        root = expression[position].operands[0]
        for name in self._signals_in(expression, self._terms_under(expression, root, signal)):
            self._define(name)
        with _blaming(signal):
            source = self._emit(expression, root, signal)
        self._registers[register] = Register(Op.FEEDBACK, (source, *self._registers[register].operands[1:]))

    def _emit(self, expression: Expression, root: int, owner: str | None) -> int:
        registers: dict[int, int] = {}
        for position in self._terms_under(expression, root, owner):
            term = expression[position]
            if owner is not None and self._is_recursive(expression, position, owner):
                registers[position] = self._feedback(*(registers[ticks] for ticks in term.operands[1:]))
                self._open_loops.append((registers[position], owner, position))
            else:
                registers[position] = self._term(term, [registers[operand] for operand in term.operands])
        return registers[root]

    def _term(self, term: Term, operands: list[int]) -> int:
        if term.op == Op.CONSTANT:
            return self.constant(term.number)
        if term.op == Op.INPUT:
            return self._name(term.name, term.argument)
        if term.op == Op.DELAY:
            before_start = operands[0] if self.stage(operands[0]) == 0 else self.constant(0)
            return self.apply(Op.DELAY, operands[0], self._delay(*operands[1:]), before_start)
        if term.op == Op.AVERAGE:
            seconds = self._number_or_nan(operands[1])
            if not seconds > 0:
                raise ExpressionError("average() needs a fixed time above 0 s", "Write average(x, 0.5), say.")
            return self.apply(
                Op.AVERAGE, operands[0], self.constant(-math.expm1(-1 / seconds / self._rate_hz))
            )
        if term.op == Op.TICKS_SINCE:
            operands.append(self.constant(round(LONG_AGO_S * self._rate_hz)))
        result = self.apply(term.op, *operands)
        # Ticks are counted and then divided, since a sum of 0.01s misses 0.5.
        in_ticks = term.op in (Op.TICKS_TRUE, Op.TICKS_SINCE)
        return self.apply(Op.DIV, result, self.constant(self._rate_hz)) if in_ticks else result

    def _name(self, name: str, action: str | None) -> int:
        if name in self._definitions:
            if action is not None:
                raise ExpressionError(
                    f"'{name}' is a signal, and only a demon takes an action", f"Write {name}."
                )
            return self._signals[name]
        try:
            return self._lookup(name, action)
        except ExpressionError as error:
            function = suggest(name, FUNCTIONS)
            if action is not None and function.startswith("Did") and not error.next_step.startswith("Did"):
                raise ExpressionError(f"'{name}' is neither a function nor a demon", function) from None
            raise

    def _delay(self, register: int | None = None) -> int:
        ticks = 1.0 if register is None else self._number_or_nan(register)
        if not (1 <= ticks <= MAX_DELAY_TICKS and ticks.is_integer()):
            cause = f"prev() needs a fixed, whole number of ticks from 1 to {MAX_DELAY_TICKS:,}"
            raise ExpressionError(cause, "Write prev(x, 10), say.")
        self._delay_ticks += int(ticks) - 1
        if self._delay_ticks > MAX_TOTAL_DELAY_TICKS:
            cause = f"the delays add up to more than the limit of {MAX_TOTAL_DELAY_TICKS:,} ticks"
            raise ExpressionError(cause, "Use average() to look far back.")
        return self.constant(ticks)

    def _feedback(self, ticks: int | None = None) -> int:
        self._recursions += 1
        if self._recursions > MAX_RECURSIONS:
            cause = f"signals refer to their own past more often than the limit of {MAX_RECURSIONS} times"
            raise ExpressionError(cause, "Use average(), duration() or since() where they fit.")
        zero = self.constant(0)
        return self._new(Register(Op.FEEDBACK, (zero, self._delay(ticks), zero)))


@contextmanager
def _blaming(signal: str) -> Iterator[None]:
    try:
        yield
    except ExpressionError as error:
        error.signal = error.signal or signal
        raise
