"""One step of one bank: work out the numbers that its demons share, then step the demons."""

import math

import numpy as np

from robotd.horde.banks import GREEDY, Rule
from robotd.horde.demon_step import continue_resets, step_demons
from robotd.horde.native import Record, copy_bytes, float32s, float64s, inlined, int32s, kernel
from robotd.horde.records import DEFERRED, PREDICTION, head_at, other_at, plane, row_of
from robotd.horde.traces import G_CEILING, add_to_trace, cut, drain, settle, trace_dot

_BOUNDED, _RAW, _WATKINS = int(Rule.BOUNDED), int(Rule.RAW), int(Rule.WATKINS)
_LARGEST_TRACE_SQUARED = 1e24  # raw ratios could otherwise overflow the trace, which no reset would mend


@inlined
def _choose_greedily(horde: Record, bank: Record, frame: Record, into: int) -> None:
    """The policy of a bank of one that maximizes its own prediction. The shared block cannot sway it."""
    pi, features, values = float64s(into), int32s(frame.features), float32s(frame.values)
    deferred, best, ties = np.float64(plane(bank, DEFERRED)[0]), -math.inf, 0
    for action in range(horde.n_actions):
        value = 0.0
        for i in range(horde.n_active):
            row = float32s(bank.rows + row_of(horde, features[i], action) * bank.row_stride)  # w̃, ṽ, ê
            value += values[i] * (row[0] + deferred * row[2])
        pi[action] = value if value == value else -math.inf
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
    total = float64s(horde.beta)[index] + float64s(horde.lam)[index]
    if frame.decision:
        for action in range(horde.n_actions):
            total += float64s(horde.behavior)[action]
            if bank.policy != GREEDY:
                total += float64s(horde.policies)[bank.policy * horde.n_actions + action]
    return math.isfinite(total)


@kernel
def step_bank(horde: Record, bank: Record, index: int, frame: Record, plan: Record, follows: bool) -> bool:
    """Learn the transition into `frame` if it `follows` the bank's last, then predict. True if it learned."""
    head, shared, action = head_at(bank.head, 0), horde.shared, frame.action
    learns = follows and head.eta == bank.eta and _question_is_finite(horde, bank, frame, index)
    if not learns:
        cut(horde, bank)
        if head.eta != bank.eta:  # what was deferred is owed at the old η
            drain(bank, head.pending)
            head.eta = bank.eta
    beta = float64s(horde.beta)[index] if learns else 1.0
    lam = float64s(horde.lam)[index] if learns else 0.0
    interest = float64s(frame.interest)[index]
    if not math.isfinite(interest):
        interest = 0.0

    # Between decisions every policy continues the action.
    pi_taken, b_taken, n_others, trace_x_bar, correction_total = 1.0, 1.0, 0, 0.0, 0.0
    if learns and frame.decision:
        policy = horde.policies + 8 * bank.policy * horde.n_actions
        if bank.policy == GREEDY:
            policy = plan.pi
            _choose_greedily(horde, bank, frame, policy)
        pi, b = float64s(policy), float64s(horde.behavior)
        pi_taken, b_taken = pi[action], b[action]
        for untaken in range(horde.n_actions):
            if untaken != action and pi[untaken] > 0 and beta < 1:
                other = other_at(plan.others, n_others)
                other.offset, other.pi = untaken * bank.row_stride, pi[untaken]
                other.correction = _correction_share(bank.rule, pi[untaken], b[untaken], lam)
                correction_total += other.correction
                trace_x_bar += other.pi * trace_dot(horde, bank, frame, untaken)
                n_others += 1
    correction_taken = _correction_share(bank.rule, pi_taken, b_taken, lam)
    correction_total += correction_taken
    trace_x = trace_dot(horde, bank, frame, action)
    trace_x_bar += np.float32(pi_taken) * trace_x
    if shared:
        trace_shared = shared * trace_dot(horde, bank, frame, horde.n_actions)
        trace_x, trace_x_bar = trace_x + trace_shared, trace_x_bar + trace_shared

    decay = (1 - beta) * lam * _trace_ratio(bank, pi_taken, b_taken)
    if not decay * decay * head.e_dot_e < _LARGEST_TRACE_SQUARED:
        decay = 0.0
    g = head.g * decay
    settles = learns and (not head.g_floor <= g <= G_CEILING or head.age >= head.settle_age)
    if not learns:
        g = 1.0
    head.age += 1

    alpha_eta = bank.alpha * bank.eta
    plan.learns, plan.n_others = learns, n_others
    plan.taken_offset, plan.shared_offset = action * bank.row_stride, horde.n_actions * bank.row_stride
    plan.beta, plan.gamma, plan.horizon = beta, 1 - beta, 1 / max(beta, 1 / head.age)
    plan.pi_taken, plan.trace_x, plan.trace_x_bar = pi_taken, trace_x, trace_x_bar
    plan.alpha_g, plan.eta, plan.alpha_eta = bank.alpha * head.g, bank.eta, alpha_eta
    plan.e_dot_e, plan.e_dot_x = alpha_eta * head.e_dot_e, head.alpha * bank.eta * head.e_dot_x
    plan.decay, plan.interest = decay, interest
    plan.compensation = 0.0 if settles else -interest / g
    plan.correction = -bank.alpha * (1 - beta)
    plan.correction_taken, plan.correction_shared = correction_taken, correction_total
    plan.correction_x = frame.values_squared * (correction_taken + shared * shared * correction_total)
    if step_demons(horde, bank, frame, plan):
        continue_resets(horde, bank)
    copy_bytes(horde.predictions + 4 * bank.first_slot, bank.planes + PREDICTION * bank.half, 4 * bank.size)

    old_e_dot_x, x_dot_x = decay * head.g * trace_x, frame.values_squared * (1 + shared * shared)
    head.e_dot_e = decay * decay * head.e_dot_e + interest * (2 * old_e_dot_x + interest * x_dot_x)
    head.e_dot_x = old_e_dot_x + interest * x_dot_x
    if settles:
        settle(horde, bank, g, 1.0 if g else 8.0)
    else:
        head.g = g
    if interest:
        head.peak_interest = max(head.peak_interest, interest)
        add_to_trace(horde, bank, frame, action, interest / head.g)
        if shared:
            add_to_trace(horde, bank, frame, horde.n_actions, shared * interest / head.g)
    copy_bytes(bank.last_features, frame.features, 4 * horde.n_active)
    copy_bytes(bank.last_values, frame.values, 4 * horde.n_active)
    head.stamp, head.last_action, head.alpha = frame.stamp, action, bank.alpha
    bank.learned += learns
    return learns
