"""Runs an agent through many ticks of old data in one compiled loop, with the results of `act` and `learn`.

The loop calls the same kernels in the same order. It returns to Python whenever a part has something to say.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from robotd.arrays import Floats, Indices, Integers, Singles
from robotd.behavior.choice import Choice
from robotd.compiler.horde_inputs import (
    count_non_finite,
    drop_undefined_policies,
    fill_policies,
    gather,
    load,
)
from robotd.compiler.scope import ACTION, CHOSEN, SENSED, VALUED
from robotd.core.agent import Agent
from robotd.core.health import Health, Training, add_uncovered
from robotd.core.ranges import SAMPLE_TICKS, Ranges, tally
from robotd.curiosity.progress import Curiosity
from robotd.expressions.program import execute
from robotd.features.tiles import encode_tiles
from robotd.horde.calls import call_at, kernel_address, look_address, step_call
from robotd.jit import njit
from robotd.scoring import stretches
from robotd.scoring.scoreboard import Scoreboard
from robotd.scoring.tap import Tap, copy_tracks, mark_strays

_PARTS = {Training, Curiosity, Scoreboard, Health, Ranges}
_INPUTS = ("last_action", "ticks_to_decision", ACTION)


class Rows(NamedTuple):
    """A row for each tick."""

    # Given
    readings: Floats
    actions: Integers
    behavior: Floats  # NaN between decisions
    limits: Integers
    # Kept
    values: Floats
    predictions: Singles
    updated: Integers
    skipped: Integers
    active: Indices  # without columns, unless the features are wanted


def can_run(agent: Agent, tap: Tap) -> bool:
    """Whether nothing in a tick depends on what was learned."""
    blueprint = agent.blueprint
    known = {type(part) for part in agent.parts} <= _PARTS and blueprint.agent_inputs.keys() <= set(_INPUTS)
    return known and not len(blueprint.read_demons.slots) and not tap.reads_weights


class ManyTicks:
    """Keeps the `registers`, the predictions of `slots` and the tracks of `tap`."""

    def __init__(
        self,
        agent: Agent,
        reading_names: Sequence[str],
        rows: Rows,
        registers: Indices,
        slots: Indices,
        tap: Tap,
    ) -> None:
        blueprint, horde, machine = agent.blueprint, agent.horde, agent.machine
        self._agent, self._rows, self._tap = agent, rows, tap
        ranges = agent.part(Ranges)
        assert ranges
        self._ranges = ranges
        horde.warm_up()
        look = agent.curiosity.meter.arrays
        places = np.array([reading_names.index(name) for name in blueprint.readings], np.int32)
        bank_policy, *sources = blueprint.sources
        # Plain tuples, since numba is slow to type named ones on every call.
        self._arguments = (
            tuple(rows),
            (np.array(list(blueprint.readings.values()), np.int32), places, registers, slots),
            (*(blueprint.agent_inputs[name] for name in _INPUTS), blueprint.decide_every),
            (blueprint.program.code, machine.values, machine.memory, blueprint.features.tables),
            (bank_policy, (*sources, blueprint.policies.rules), blueprint.policies),
            (horde.context, horde.active, horde.policies, horde.behavior, horde.predictions),
            (horde.beta, horde.lam, horde.interest, horde.r, horde.z),
            step_call(horde),
            (
                look_address(horde, agent.curiosity.meter) if agent.curiosity.measures else 0,
                look,
                agent.curiosity.meter.surprised,
            ),
            (
                kernel_address(stretches.step, (*agent.scoreboard.arguments, 0, 0, 0)),
                agent.scoreboard.arguments,
            ),
            (*agent.health.arrays, ranges.arrays),
            (tap.tracks, tap.places, tap.policy_rows),
        )

    def run(self, first: int, end: int) -> Iterator[int]:
        """Runs these rows, and yields each one that has left events."""
        agent, rows = self._agent, self._rows
        while first < end:
            quiet_ticks, heeds_non_finite = agent.health.quiet_span()
            quiet_ticks = min(quiet_ticks, self._ranges.quiet_ticks(agent.steps))
            count, countdown, decisions, non_finite_ticks, looks, level = _run(
                first, min(end, first + quiet_ticks + 1), agent.choice.action, agent.ticks_to_decision,
                heeds_non_finite, agent.curiosity.quiet_steps, agent.steps, *self._arguments,
            )  # fmt: skip
            behavior = rows.behavior[last := first + count - 1]
            choice = Choice(int(rows.actions[last]), None if np.isnan(behavior[0]) else behavior.copy())
            self._ranges.count_quiet_ticks(agent.steps, count - 1)
            follows_on = agent.count_steps(count, choice, countdown)
            agent.curiosity.count_steps(looks, level)
            self._tap.count_steps(agent, first, follows_on)
            agent.health.count_quiet_ticks(count - 1, decisions, non_finite_ticks)
            agent.health.after_step(agent)
            self._ranges.after_step(agent)
            if agent.events:
                yield last
            first += count


@njit(cache=True, nogil=True, _nrt=False)
def _run(
    first: int, end: int, action: int, countdown: int, heeds_non_finite: bool, quiet_steps: int,
    steps: int, rows: Any, wiring: Any, inputs: Any, program: Any, questions: Any, horde: Any,
    posed: Any, stepping: Any, curiosity: Any, scoring: Any, checks: Any, taps: Any,
) -> tuple[int, int, int, int, int, float]:  # fmt: skip
    """Health and Ranges are left to look at the last tick that ran."""
    readings, actions, behaviors, limits, kept_values, kept_predictions, updated, skipped, features = rows
    reading_registers, reading_places, kept_registers, kept_slots = wiring
    last_action_register, countdown_register, action_register, decide_every = inputs
    code, values, memory, tiles = program
    bank_policy, sources, policy_sources = questions
    context, active, policies, behavior, predictions = horde
    beta, _, _, r, z = posed
    step, horde_address, no_deadline = stepping
    look, history, surprised = curiosity
    score, scoreboard = scoring
    used_registers, uncovered, ranges = checks
    tracks, places, policy_rows = taps
    count = decisions = non_finite_ticks = looks = 0
    level = 0.0
    for row in range(first, end):
        load(values, reading_registers, readings[row], reading_places)
        values[last_action_register], values[countdown_register] = action, countdown
        execute(code[SENSED], values, memory)
        learns = encode_tiles(*tiles, values, active)
        execute(code[VALUED], values, memory)
        action, decision = actions[row], not np.isnan(behaviors[row, 0])
        countdown = max((decide_every if decision else countdown) - 1, 0)

        values[action_register] = action
        execute(code[CHOSEN], values, memory)
        gather(*sources, values, *posed)
        if decision:
            for a in range(len(behavior)):
                behavior[a] = behaviors[row, a]
            fill_policies(policy_sources, values, behavior, policies)
            drop_undefined_policies(bank_policy, policies, beta)
        if not learns:
            for bank in range(len(beta)):
                beta[bank] = np.nan
        elif look:
            level = call_at(look, 0.0, (context, action, *history))
            looks += 1
        call_at(step, 0, (horde_address, 0, action, decision, no_deadline, limits[row]))
        call_at(score, 0, (*scoreboard, horde_address, action, np.int64(decision)))
        context[0].follows &= learns

        copy_tracks(tracks, places, predictions, r, z, beta, row)
        if decision:
            mark_strays(tracks, row, policy_rows, policies, action)
        for k in range(len(kept_registers)):
            kept_values[row, k] = values[kept_registers[k]]
        for k in range(len(kept_slots)):
            kept_predictions[row, k] = predictions[kept_slots[k]]
        for k in range(features.shape[1]):
            features[row, k] = active[k]
        updated[row], skipped[row] = context[0].updated, context[0].skipped
        count += 1

        non_finite = count_non_finite(values, used_registers) > 0
        news = context[0].any_diverged or (looks > quiet_steps and surprised[0])
        if row == end - 1 or news or (non_finite and heeds_non_finite):
            break
        if non_finite:
            non_finite_ticks = count
        if decision:
            add_uncovered(policies, behavior, uncovered)
            decisions += 1
        if (steps + count) % SAMPLE_TICKS == 0:
            tally(values, *ranges)
    return count, countdown, decisions, non_finite_ticks, looks, level
