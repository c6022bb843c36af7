"""Greedy demons for which waiting is free, and the actions that they must leave out.

Where β and r are 0, standing still ties with the best action. Any error can make it win, and no experience
corrects that, since its δ is 0.
"""

from collections.abc import Iterator

import numpy as np

from robotd.arrays import Floats, Integers, Mask
from robotd.compiler.blueprint import Blueprint
from robotd.expressions.program import STAGES, Machine
from robotd.horde.banks import GREEDY

# A question may be about standing still for a while, so one tick of it does not tell.
SUPPOSED_NS = 10 * 10**9
_EXCLUDABLE = 63  # the bits of Banks.excluded


def waiting_actions(blueprint: Blueprint) -> list[int]:
    """Reversing stands still too, once the safety layer vetoes it."""
    speeds = blueprint.wheel_speeds if blueprint.environment.is_robot else ()
    return [action for action, wheels in enumerate(speeds) if wheels == (0, 0) or sum(wheels) < 0]


def waits_for_free(blueprint: Blueprint) -> Mask:
    """By bank: it is greedy, and its β and r stay 0 while some action stands still."""
    beta, r = blueprint.sources.beta, blueprint.sources.r[blueprint.banks.first_target]
    found = np.zeros(len(blueprint.banks), np.bool_)
    for action in waiting_actions(blueprint):
        free = np.flatnonzero((blueprint.sources.policy == GREEDY) & (r >= 0) & ~found)
        ticks = _suppose(blueprint, action, 0, 0)
        while len(free) and (values := next(ticks, None)) is not None:
            free = free[~(values[beta[free]] > 0) & (values[r[free]] == 0)]
        found[free] = True
    return found


def excluded_actions(blueprint: Blueprint) -> Integers:
    """Banks.excluded. A fixed step asks for the rule as the talk gives it."""
    excluded = np.zeros(len(blueprint.banks), np.int64)
    waits = waiting_actions(blueprint)
    banks = np.flatnonzero(waits_for_free(blueprint) & (blueprint.banks.alpha == 0))
    if not len(banks) or waits[-1] >= _EXCLUDABLE:
        return excluded
    beta, bits = blueprint.sources.beta[banks], sum(1 << action for action in waits)
    for action, speeds in enumerate(blueprint.wheel_speeds):
        for values in () if action in waits else _suppose(blueprint, action, *speeds):
            excluded[banks[values[beta] > 0]] = bits
            if excluded[banks].all():
                return excluded
    return excluded


def _suppose(blueprint: Blueprint, action: int, left: int, right: int) -> Iterator[Floats]:
    """The registers on each tick of holding an action with these wheel speeds. Other readings are 0."""
    machine = Machine(blueprint.program)
    sensed = {"wheel_left": left, "wheel_right": right, "last_action": action}
    sensed["requested_left"], sensed["requested_right"] = left, right
    for name, register in (blueprint.readings | blueprint.agent_inputs).items():
        machine.values[register] = sensed.get(name, 0)
    for _ in range(SUPPOSED_NS // blueprint.period_ns):
        for stage in range(STAGES):
            machine.run(stage)
        yield machine.values
