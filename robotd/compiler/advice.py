"""What can be seen to be wrong with a valid config before it runs."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from robotd.arrays import Floats, Indices, Mask
from robotd.compiler.blueprint import Blueprint
from robotd.compiler.horde_inputs import UNUSED
from robotd.compiler.layout import BEHAVIOR_ROW
from robotd.compiler.method import rates_of
from robotd.compiler.waiting import waiting_actions, waits_for_free
from robotd.errors import Location
from robotd.events import Event
from robotd.expressions.program import STAGES, Machine
from robotd.expressions.syntax import Op
from robotd.horde.banks import GREEDY

# On features that change slowly a trace adds up to 1 / (1 - γλ). Past this, one update overshoots.
MAX_TRACE_STEP = 1.0


class Advice(NamedTuple):
    location: Location
    message: str

    def __str__(self) -> str:
        return f"{self.location}: {self.message}"


class AtRest:
    """Each bank's β and λ with every reading at zero, which is all that is known before a run."""

    def __init__(self, blueprint: Blueprint) -> None:
        machine = Machine(blueprint.program)
        for stage in range(STAGES):
            machine.run(stage)
        self.constant = np.array([register.op == Op.CONSTANT for register in blueprint.program.registers])
        self.values = machine.values
        sources = blueprint.sources
        # The generated rows are reversed, so that the negative source ~row indexes them.
        self.beta = _probabilities(
            np.append(self.values, blueprint.policies.rules["beta"][::-1]), sources.beta
        )
        self.lam = _probabilities(self.values, sources.lam)
        self.beta_varies = (sources.beta < 0) | ~self.constant[np.maximum(sources.beta, 0)]


def _probabilities(values: Floats, sources: Indices) -> Floats:
    return np.clip(np.nan_to_num(values[sources]), 0, 1)


def advice_events(blueprint: Blueprint) -> list[Event]:
    return [Event("config_warning", "warning", {"message": str(advice)}) for advice in advise(blueprint)]


def advise(blueprint: Blueprint) -> list[Advice]:
    rest = AtRest(blueprint)
    checks = (_large_steps, _uncovered, _free_waits, _idle_learners)
    found = [advice for check in checks for advice in check(blueprint, rest)]
    return [*found, *_capped_speeds(blueprint), *_lost_protections(blueprint)]


def _large_steps(blueprint: Blueprint, rest: AtRest) -> Iterator[Advice]:
    rate = rates_of(blueprint.banks, blueprint.shape)
    leak = 1 - (1 - rest.beta) * rest.lam
    for bank, name, location in _by_family(blueprint, rate > MAX_TRACE_STEP * leak):
        cure = f"Use a rate under {MAX_TRACE_STEP * leak[bank]:.2g}, or" if leak[bank] else "Use"
        cause = (
            f"the step size of '{name}' (rate {rate[bank]:.3g}) is too large for its trace, and may diverge"
        )
        yield Advice(location, f"{cause}. {cure} a lower lambda.")


def _surely_positive(blueprint: Blueprint, rest: AtRest) -> Mask:
    """By register, for those that hold an action's probability: above 0 whichever rule decides."""
    positive: Mask = rest.constant & (rest.values > 0)
    for index, (op, operands, *_) in enumerate(blueprint.program.registers):
        if op == Op.ADD:
            positive[index] = any(positive[operand] for operand in operands)
        elif op in (Op.MUL, Op.SELECT):
            positive[index] = all(positive[operand] for operand in operands[-2:])
    return positive


def _uncovered(blueprint: Blueprint, rest: AtRest) -> Iterator[Advice]:
    if not blueprint.environment.is_robot:
        return
    fresh, registers = blueprint.fresh_behavior, blueprint.policies.registers
    asked = (registers == UNUSED) | ~rest.constant[registers] | (rest.values[registers] > 0)
    asked[BEHAVIOR_ROW] = False
    asked[(registers == fresh).all(axis=1)] = False
    by_bank = np.where(blueprint.sources.policy[:, None] == GREEDY, True, asked[blueprint.sources.policy])
    by_bank &= blueprint.banks.excluded[:, None] >> np.minimum(np.arange(len(fresh)), 63) & 1 == 0
    never = rest.constant[fresh] & (rest.values[fresh] == 0)
    at_times = ~never & ~_surely_positive(blueprint, rest)[fresh]
    for missing, when in ((never, "never takes"), (at_times, "has a rule or an option that leaves out")):
        for bank, name, location in _by_family(blueprint, (by_bank & missing).any(axis=1)):
            actions = ", ".join(np.array(blueprint.actions)[by_bank[bank] & missing])
            cause = f"the behavior does not cover the policy of '{name}': it {when} {actions}"
            yield Advice(location, f"{cause}. Set behavior.explore, to 0.05 say.")


def _idle_learners(blueprint: Blueprint, rest: AtRest) -> Iterator[Advice]:
    for spec in blueprint.learners:
        silent = rest.constant[spec.registers.influence] and not rest.values[spec.registers.influence]
        if silent and spec.config.kind not in ("critic", "planner"):
            cause = f"the behavior never follows '{spec.name}', so its choices will not improve"
            yield Advice(
                blueprint.config.locate("learners", spec.name), f"{cause}. Name it in behavior.policy."
            )


def _free_waits(blueprint: Blueprint, rest: AtRest) -> Iterator[Advice]:
    waits = [blueprint.actions[action] for action in waiting_actions(blueprint)]
    for _, name, location in _by_family(blueprint, waits_for_free(blueprint) & ~_leaves_out(blueprint)):
        cause = f"the greedy demon '{name}' may learn to wait for ever, since its beta is 0 at rest"
        yield Advice(location, f"{cause}. Leave out the actions that can stand still: {', '.join(waits)}.")


def _leaves_out(blueprint: Blueprint) -> Mask:
    return np.asarray(blueprint.banks.excluded != 0)


def exclusion_notes(blueprint: Blueprint) -> Iterator[str]:
    waits = " or ".join(blueprint.actions[action] for action in waiting_actions(blueprint))
    for _, name, _ in _by_family(blueprint, _leaves_out(blueprint)):
        yield f"'{name}' never chooses {waits}: its beta is 0 at rest, so it could wait for ever"


def _capped_speeds(blueprint: Blueprint) -> Iterator[Advice]:
    config = blueprint.config
    cap = config.value.safety.max_speed_mm_s
    for name, speeds in zip(blueprint.actions, blueprint.wheel_speeds, strict=True):
        if max(map(abs, speeds)) > cap:
            message = f"the action '{name}' is slowed to {cap} mm/s. Raise safety.max_speed_mm_s to allow it."
            yield Advice(config.locate("actions", name), message)


def _lost_protections(blueprint: Blueprint) -> Iterator[Advice]:
    for lost in blueprint.hardware.lost_protections() if blueprint.environment.is_robot else ():
        yield Advice(blueprint.config.locate("robot", "model"), lost)


def _by_family(blueprint: Blueprint, banks: Mask) -> Iterator[tuple[int, str, Location]]:
    """The first demon of each declaration that has one in these banks."""
    affected = np.sort(blueprint.demon_at[np.repeat(banks, blueprint.banks.size)])
    for family in blueprint.catalog.families.values():
        for demon in affected[np.searchsorted(affected, family.first) :][:1].tolist():
            if demon < family.first + family.size:
                location = blueprint.config.locate("demons", family.name)
                yield blueprint.bank_of(demon), family.member_name(demon), location
