"""One step of one bank: work out the numbers that its demons share, then step the demons."""

import math

import numpy as np

from robotd.horde.banks import GREEDY, Rule
from robotd.horde.demon_step import continue_resets, review, step_demons
from robotd.horde.native import Record, copy_bytes, float32s, float64s, inlined, int32s, kernel
from robotd.horde.records import DEFERRED, OPEN_W, PREDICTION, head_at, other_at, plane, row_of, trace_of
from robotd.horde.traces import G_CEILING, cut, move_to, note_change, scaled_values, settle

# A demon's step is GAIN / its experience, in questions that have ended, but at least STEP_FLOOR.
GAIN, STEP_FLOOR = 7.0, 0.0002
# Unless λ is given, 1 - λ is this many times the pace at which questions end.
TRACE_SHORTENING, SLOWEST_PACE = 4.0, 1e-4
BANK_MEMORY = 30_000  # steps
# The span of a demon's recent error is this many steps or questions, whichever is longer.
RECENT_STEPS, RECENT_QUESTIONS = 1000, 5
REVIEW_EVERY = 8  # steps

_BOUNDED, _RAW, _WATKINS = int(Rule.BOUNDED), int(Rule.RAW), int(Rule.WATKINS)
_LARGEST_TRACE_SQUARED = 1e24  # raw ratios could otherwise overflow the trace, which no reset would mend


@inlined
def _choose_greedily(horde: Record, bank: Record, frame: Record, into: int) -> None:
    """The policy of a bank of one that maximizes its own prediction. The shared block cannot sway it."""
    pi, features, values = float64s(into), int32s(frame.features), float32s(frame.values)
    deferred, opened, best, ties = plane(bank, DEFERRED)[0], plane(bank, OPEN_W)[0], -math.inf, 0
    for action in range(horde.n_actions):
        pi[action] = 0.0
    for i in range(horde.n_active):
        rows = float32s(bank.rows + row_of(horde, features[i], 0) * bank.row_stride)  # w̃, ṽ, ê, open
        for action in range(horde.n_actions):
            at = 4 * action
            pi[action] += values[i] * (rows[at] + deferred * rows[at + 2] + opened * rows[at + 3])
    for action in range(horde.n_actions):
        if math.isnan(pi[action]) or bank.excluded >> min(action, 63) & 1:
            pi[action] = -math.inf
        if pi[action] > best:
            best, ties = pi[action], 0
        ties += pi[action] == best
    for action in range(horde.n_actions):
        pi[action] = 1 / ties if pi[action] == best else 0.0


@inlined
def _correction_share(rule: int, pi: float, b: float, lam: float) -> float:
    """How much of x(s', a) the gradient correction holds."""
    if rule == _WATKINS:
        return 0.0
    return pi - lam * (min(pi, b) if rule == _BOUNDED else pi)


@inlined
def _trace_ratio(bank: Record, pi: float, b: float) -> float:
    if pi <= 0 or b <= 0:
        return 0.0
    if bank.rule == _RAW:
        return pi / b
    return 1.0 if bank.rule == _WATKINS and bank.policy == GREEDY else min(1.0, pi / b)


@inlined
def _question_is_finite(horde: Record, bank: Record, frame: Record, index: int) -> bool:
    total = float64s(frame.beta)[index] + float64s(frame.lam)[index]
    if frame.decision:
        for action in range(horde.n_actions):
            total += float64s(frame.behavior)[action]
            if bank.policy != GREEDY:
                total += float64s(frame.policies)[bank.policy * horde.n_actions + action]
    return math.isfinite(total)


@inlined
def _add_other(
    horde: Record, bank: Record, frame: Record, plan: Record, block: int, pi: float, correction: float
) -> float:
    """Adds a block to x̄, and gives its trace's product with that part."""
    other, features, total = other_at(plan.others, plan.n_others), int32s(frame.features), 0.0
    other.offset, other.scaled = block * bank.row_stride, scaled_values(horde, bank, frame, block)
    other.pi, other.correction = pi, correction if bank.eta else 0.0
    plan.n_others += 1
    for i in range(horde.n_active):
        row = row_of(horde, features[i], block)
        total += np.float64(float32s(frame.values)[i] * trace_of(bank, row)[0])
        note_change(bank, row)
    return float(np.float64(other.pi) * total)


@inlined
def _plan_x_bar(
    horde: Record, bank: Record, frame: Record, plan: Record, policy: int, beta: float, lam: float
) -> float:
    """What the target policy expects of this state, and the correction along it. Gives the ratio ρ.

    `policy` is an address, or 0 between decisions, where every policy continues the action.
    """
    pi_taken, b_taken, trace_others, corrections, open_shared = 1.0, 1.0, 0.0, 0.0, 0.0
    plan.n_others = 0
    if policy:
        pi, b = float64s(policy), float64s(frame.behavior)
        pi_taken, b_taken = pi[frame.action], b[frame.action]
        for action in range(horde.n_actions if beta < 1 else 0):
            if action != frame.action and pi[action] > 0:
                correction = _correction_share(bank.rule, pi[action], b[action], lam)
                trace_others += _add_other(horde, bank, frame, plan, action, pi[action], correction)
                corrections += correction
        if (
            plan.n_others and horde.shared
        ):  # All actions have it, and the open rows only the taken one's part.
            shared = horde.shared
            open_shared = frame.shared_scaled_squared
            if bank.alpha:
                open_shared = frame.values_squared * shared * shared / (1 + shared * shared)
            trace_others += _add_other(
                horde, bank, frame, plan, horde.n_actions, shared * (1 - pi_taken), shared * corrections
            )
    plan.pi_taken, plan.correction_taken = pi_taken, _correction_share(bank.rule, pi_taken, b_taken, lam)
    plan.trace_x_bar = np.float32(pi_taken) * head_at(bank.head, 0).trace_x + trace_others
    plan.open_x_bar = pi_taken * plan.open_x + (1 - pi_taken) * open_shared
    plan.correction_x = corrections * open_shared
    return float(_trace_ratio(bank, pi_taken, b_taken))


@inlined
def _plan_step_sizes(bank: Record, frame: Record, plan: Record, beta: float, ended: float) -> None:
    """For the step out of the last state, which must not depend on where it led."""
    head = head_at(bank.head, 0)
    if bank.alpha:
        plan.least_step = plan.largest_step = bank.alpha
        plan.e_dot_e, plan.e_dot_x = head.e_dot_e, head.e_dot_x
    else:
        plan.least_step, plan.largest_step = STEP_FLOOR * head.step_unit, head.largest_step
    last_weight = head.weight * head.hold_ratio * ended
    spans = head.weight * min(1 / RECENT_STEPS, max(head.pace, SLOWEST_PACE) / RECENT_QUESTIONS)
    plan.step_unit, plan.last_weight, plan.spans = GAIN * head.step_unit, last_weight, spans
    head.endings += head.weight * beta * ended
    head.followed_endings += last_weight * beta
    head.spans += spans
    plan.largest_push = 1 / max(plan.open_x, 1e-30) if bank.clips else 0.0


@kernel
def step_bank(horde: Record, bank: Record, index: int, frame: Record, plan: Record, follows: bool) -> bool:
    """Learn the transition into `frame` if it `follows` the bank's last, then predict. True if it learned."""
    head, beta = head_at(bank.head, 0), float64s(frame.beta)[index]
    learns = follows and head.eta == bank.eta and head.scaled == (bank.alpha == 0)
    learns = learns and _question_is_finite(horde, bank, frame, index)
    if not learns:
        cut(horde, bank)
        head.eta, head.weight, head.hold_ratio = bank.eta, 0.0, 1.0
    plan.inverse_beta = 1 / max(beta, 1e-30) if beta == beta else bank.horizon
    interest = float64s(frame.interest)[index] * (1.0 if bank.alpha else frame.freshness)
    if not math.isfinite(interest):
        interest = 0.0

    if head.age % REVIEW_EVERY == 0 and head.age:
        review(bank)
    head.age += 1
    memory, ended, lam, policy = min(head.age, BANK_MEMORY), 0.0, 0.0, 0
    if learns:
        # A β that stays at 1, as while a bumper is pressed, ends one question and not one a tick.
        ended = min(1.0, 1 - head.beta + head.pace)
        head.pace += (beta * ended - head.pace) / memory
        lam = float64s(frame.lam)[index]
        if bank.sets_lambda:
            lam = max(0.0, 1 - TRACE_SHORTENING * max(head.pace, SLOWEST_PACE))
        if frame.decision:
            policy = frame.policies + 8 * bank.policy * horde.n_actions
            if bank.policy == GREEDY:
                policy = plan.pi
                _choose_greedily(horde, bank, frame, policy)
    elif head.age == 1 and beta == beta:
        head.pace = beta
    head.beta, beta = beta if beta == beta else 0.0, beta if learns else 1.0

    move_to(horde, bank, frame, plan)
    open_x = frame.values_squared if bank.alpha else frame.scaled_squared
    plan.open_x = open_x
    ratio = _plan_x_bar(horde, bank, frame, plan, policy, beta, lam)
    decay = (1 - beta) * lam * ratio
    if not decay * decay * head.e_dot_e < _LARGEST_TRACE_SQUARED:
        decay = 0.0
    _plan_step_sizes(bank, frame, plan, beta, ended)
    if policy:
        head.hold_ratio = min(1.0, ratio)
    plan.learns, plan.beta, plan.gamma, plan.horizon = learns, beta, 1 - beta, 1 / max(beta, 1 / head.age)
    plan.eta, plan.g, plan.q, plan.trace_x = bank.eta, head.g, head.q, head.trace_x
    plan.decay, plan.interest, plan.weight = decay, interest, interest * head.hold_ratio
    plan.early_eta = bank.eta if learns and plan.n_entries else 0.0
    plan.slack = 0.0 if bank.clips else math.inf
    if step_demons(horde, bank, frame, plan):
        continue_resets(horde, bank)
    copy_bytes(horde.predictions + 4 * bank.first_slot, bank.planes + PREDICTION * bank.half, 4 * bank.size)

    old_e_dot_x = decay * (head.g * head.trace_x + head.q * open_x)
    head.e_dot_e = decay * decay * head.e_dot_e + interest * (2 * old_e_dot_x + interest * open_x)
    head.e_dot_x = old_e_dot_x + interest * open_x
    head.q, g = decay * head.q + interest, decay * head.g
    if learns and (not head.g_floor <= g <= G_CEILING or head.age >= head.settle_age):
        settle(horde, bank, g)
    elif learns:
        head.g = g
    # On features that stay on, the steps of a whole trace add up. Together they must not overshoot.
    head.length, head.step_sum = decay * head.length + 1, decay * head.step_sum + interest * open_x
    head.mean_length += (head.length - head.mean_length) / memory
    head.step_unit = 1 / max(frame.values_squared * head.mean_length, 1e-30)
    head.largest_step = 1 / max(head.step_sum, open_x, 1e-30)
    head.peak_interest, head.weight, head.stamp = max(head.peak_interest, interest), interest, frame.stamp
    bank.learned += learns
    return learns
