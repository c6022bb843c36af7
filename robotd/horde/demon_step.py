"""The GQ(λ) step of a few neighbouring demons, in SIMD lanes. docs/algorithms.md gives the rule.

A demon predicts origin + mean + persistence·(reading - mean) + w·x, within [low, high]. All but the bounds
are kept relative to the origin, its first reading, so that a target's offset costs no precision.
"""

import math

from robotd.horde import records as at
from robotd.horde.banks import Baseline
from robotd.horde.lanes import (
    Lanes,
    any_negative,
    if_at_most,
    lane_numbers,
    load,
    magnitude,
    muladd,
    prefetch_next,
    store,
    zeros,
)
from robotd.horde.native import Record, float32s, inlined, int32s, kernel, spliced, uint8s
from robotd.horde.records import MOST_LANES, N_PLANES, SCALE, change_at, head_at, other_at, plane
from robotd.horde.traces import note_change

DIVERGENCE_FACTOR = 100.0  # times the largest value that a demon's targets could justify
LARGEST = 1e30
JUST_DIVERGED = -(2.0**100)  # as a scale; other negative scales count down a reset
BASELINE_MEMORY = 2500.0  # questions
PERSISTENCE_RATE = 0.02  # a heavy tail sways the estimate for a moment, and this rides that out
# While a demon's recent error is this many times its usual one, it loses experience, down to this much.
CHANGE_FACTOR, KEPT_EXPERIENCE = 3.0, 100.0

_MEAN_BASELINE, _READING_BASELINE = int(Baseline.MEAN), int(Baseline.READING)


@inlined
def larger(a: Lanes, b: Lanes) -> Lanes:
    """`a` if either is NaN, like the next."""
    return if_at_most(a, b, b, a)


@inlined
def smaller(a: Lanes, b: Lanes) -> Lanes:
    return if_at_most(b, a, b, a)


@inlined
def if_known(a: Lanes, otherwise: Lanes) -> Lanes:
    return if_at_most(magnitude(a), LARGEST, a, otherwise)


@inlined
def _change_rows(zero: Lanes, bank: Record, plan: Record, first: int, step: Lanes) -> tuple[Lanes, Lanes]:
    """Closes and opens the planned rows, which changes no true weight. Gives the sums of w̃ and ṽ."""
    half, rows, planes = bank.half, bank.rows + 4 * first, bank.planes + 4 * first
    w_sum, v_sum = load(zero, planes + at.SUM_W * half), load(zero, planes + at.SUM_V * half)
    open_w, open_v = load(zero, planes + at.OPEN_W * half), load(zero, planes + at.OPEN_V * half)
    if plan.learns:  # The term -(v·x)x is of the last state.
        open_v = open_v - plan.eta * step * load(zero, planes + at.V_DOT_X * half)
    if plan.n_entries:
        traced = plan.exit_ratio * load(zero, planes + at.DEFERRED * half)
        w_owed, v_owed = open_w - traced, open_v - plan.eta * traced
        for k in range(plan.n_exits):
            change = change_at(plan.exits, k)
            row = rows + change.offset
            w, v = load(zero, row), load(zero, row + half)
            w_sum, v_sum = muladd(-change.value, w, w_sum), muladd(-change.value, v, v_sum)
            store(row, muladd(change.amount, w_owed, w))
            store(row + half, muladd(change.amount, v_owed, v))
            prefetch_next(zero, row)
            prefetch_next(zero, row + half)
        if plan.reopens:
            w_sum = v_sum = open_w = open_v = zero
            w_owed, v_owed = zero - traced, zero - plan.eta * traced
        for k in range(plan.n_entries):
            change = change_at(plan.entries, k)
            row = rows + change.offset
            w = muladd(-change.amount, w_owed, load(zero, row))
            v = muladd(-change.amount, v_owed, load(zero, row + half))
            w_sum, v_sum = muladd(change.value, w, w_sum), muladd(change.value, v, v_sum)
            store(row, w)
            store(row + half, v)
            prefetch_next(zero, row)
            prefetch_next(zero, row + half)
    store(planes + at.OPEN_W * half, open_w)
    store(planes + at.OPEN_V * half, open_v)
    return w_sum, v_sum


@inlined
def _visit_others(
    zero: Lanes, horde: Record, bank: Record, frame: Record, plan: Record, first: int, by: Lanes
) -> Lanes:
    """Gives w̃ times the other blocks' part of x̄, and then corrects those rows."""
    features, values, stride = (
        int32s(frame.features),
        float32s(frame.values),
        horde.n_blocks * bank.row_stride,
    )
    total = zero
    for k in range(plan.n_others):
        other = other_at(plan.others, k)
        block, scaled, change = (
            bank.rows + 4 * first + other.offset,
            float32s(other.scaled),
            other.correction * by,
        )
        w_x = zero
        for i in range(horde.n_active):
            row = block + features[i] * stride
            w = load(zero, row)
            w_x = muladd(values[i], w, w_x)
            if other.correction:
                store(row, muladd(scaled[i], change, w))
            prefetch_next(zero, row)
        total = muladd(other.pi, w_x, total)
    return total


@inlined
def _begin(zero: Lanes, bank: Record, planes: int, reading: Lanes) -> None:
    """A demon's first known reading is its first guess. Endless evidence keeps a baseline's part at 0."""
    half = bank.half
    waiting = if_at_most(magnitude(reading), LARGEST, load(zero, planes + at.EXPERIENCE * half), 1)
    for which, value in (
        (at.LOW, reading),
        (at.HIGH, reading),
        (at.ORIGIN, reading if bank.baseline >= _MEAN_BASELINE else zero),
        (at.MEAN_EVIDENCE, zero + (1.0 if bank.baseline >= _MEAN_BASELINE else math.inf)),
        (at.PERSISTENCE_EVIDENCE, zero + (0.0 if bank.baseline >= _READING_BASELINE else math.inf)),
        (at.EXPERIENCE, zero + 1.0),
    ):
        address = planes + which * half
        store(address, if_at_most(waiting, 0, value, load(zero, address)))


@inlined
def _learn_baseline(zero: Lanes, bank: Record, plan: Record, planes: int, gain: Lanes, drop: Lanes) -> None:
    """Least-squares TD on the constant and on the reading, each by itself.

    `gain` is what the step paid beyond the mean, and `drop` how much of the reading's lead it used up.
    """
    half, weight = bank.half, plan.last_weight * plan.beta
    kept, trace = 1 - weight / BASELINE_MEMORY, load(zero, planes + at.READING_TRACE * half)
    evidence = muladd(kept, load(zero, planes + at.MEAN_EVIDENCE * half), weight)
    store(planes + at.MEAN_EVIDENCE * half, evidence)
    mean = load(zero, planes + at.MEAN * half)
    store(planes + at.MEAN * half, muladd(plan.last_weight, gain / larger(evidence, zero + 1), mean))
    gained = muladd(trace, gain, kept * load(zero, planes + at.PERSISTENCE_GAIN * half))
    evidence = muladd(trace, drop, kept * load(zero, planes + at.PERSISTENCE_EVIDENCE * half))
    store(planes + at.PERSISTENCE_GAIN * half, gained)
    store(planes + at.PERSISTENCE_EVIDENCE * half, evidence)
    persistence = load(zero, planes + at.PERSISTENCE * half)
    best = if_at_most(evidence, 0, persistence, if_known(gained / evidence, persistence))
    best = smaller(larger(best, zero), zero + 1)
    store(planes + at.PERSISTENCE * half, muladd(PERSISTENCE_RATE, best - persistence, persistence))


@inlined
def _gain_experience(zero: Lanes, bank: Record, plan: Record, planes: int, delta: Lanes) -> None:
    """Steps shrink with experience, and grow again when the errors say that the world has changed."""
    half = bank.half
    error = muladd(plan.gamma, load(zero, planes + at.ERROR_TRACE * half), delta)
    squared = if_known(error * error, zero)
    steps = load(zero, planes + at.STEPS * half) + plan.recent_rate  # in spans of the recent error
    young = plan.recent_rate / larger(steps, zero + 1e-30)
    recent, usual = load(zero, planes + at.RECENT_ERROR * half), load(zero, planes + at.USUAL_ERROR * half)
    recent = muladd(larger(young, zero + plan.recent_rate), squared - recent, recent)
    usual = muladd(larger(young, zero + plan.usual_rate), squared - usual, usual)
    experience = load(zero, planes + at.EXPERIENCE * half)
    lost = if_at_most(
        recent, CHANGE_FACTOR * usual, zero, plan.loss * larger(experience - KEPT_EXPERIENCE, zero)
    )
    store(planes + at.EXPERIENCE * half, if_at_most(experience, 0, zero, experience + (plan.pace - lost)))
    store(planes + at.ERROR_TRACE * half, error)
    store(planes + at.STEPS * half, steps)
    store(planes + at.RECENT_ERROR * half, recent)
    store(planes + at.USUAL_ERROR * half, usual)


@inlined
def _step_lanes(zero: Lanes, horde: Record, bank: Record, frame: Record, plan: Record, first: int) -> bool:
    """Step the demons from column `first` on. True if any of them has diverged or is being reset."""
    half, planes, target = bank.half, bank.planes + 4 * first, 4 * (bank.first_target + first)
    r, z = load(zero, frame.r + target), load(zero, frame.z + target)
    if bank.size - first < MOST_LANES:  # padding must not learn the next bank's targets
        r = if_at_most(lane_numbers(zero), bank.size - first - 1, r, zero)
        z = if_at_most(lane_numbers(zero), bank.size - first - 1, z, zero)
    reading = muladd(bank.horizon, r, z)
    if any_negative(load(zero, planes + at.EXPERIENCE * half) - 1):
        _begin(zero, bank, planes, reading)
    step = plan.step_unit / larger(load(zero, planes + at.EXPERIENCE * half), zero + 1)
    step = smaller(larger(step, zero + plan.least_step), zero + plan.largest_step)

    w_sum, v_sum = _change_rows(zero, bank, plan, first, step)
    deferred, v_e = load(zero, planes + at.DEFERRED * half), load(zero, planes + at.V_DOT_E * half)
    open_w, open_v = load(zero, planes + at.OPEN_W * half), load(zero, planes + at.OPEN_V * half)
    origin, mean = load(zero, planes + at.ORIGIN * half), load(zero, planes + at.MEAN * half)
    persistence = load(zero, planes + at.PERSISTENCE * half)
    # A return is a weighted mean of z + r/β over the ticks to come.
    outcome = muladd(plan.inverse_beta, r, if_known(z, origin))
    low = smaller(load(zero, planes + at.LOW * half), outcome)
    high = larger(load(zero, planes + at.HIGH * half), outcome)
    store(planes + at.LOW * half, low)
    store(planes + at.HIGH * half, high)
    low, high = low - plan.slack, high + plan.slack
    reading = if_known(reading - origin, mean)

    if plan.learns:
        correction = zero - plan.gamma * step * v_e
        w_x_bar = muladd(plan.trace_x_bar, deferred, muladd(plan.open_x_bar, open_w, plan.pi_taken * w_sum))
        if plan.n_others:
            w_x_bar = w_x_bar + _visit_others(zero, horde, bank, frame, plan, first, correction)
            w_sum = muladd(plan.correction_x, correction, w_sum)
        lead, last_lead = reading - mean, load(zero, planes + at.READING * half) - mean
        expected = muladd(persistence, lead, mean) + w_x_bar
        predicted = muladd(persistence, last_lead, mean) + load(zero, planes + at.W_DOT_X * half)
        expected = smaller(larger(expected, low - origin), high - origin)
        predicted = smaller(larger(predicted, low - origin), high - origin)
        paid = muladd(plan.beta, z - origin, r) if plan.beta > 0 else r
        delta = if_known(muladd(plan.gamma, expected, paid) - predicted, zero)

        change = step * delta
        deferred = muladd(plan.g, change, deferred)
        open_w = muladd(plan.q, change, muladd(plan.correction_taken, correction, open_w))
        open_v = muladd(plan.eta * plan.q, change, open_v)
        v_x = load(zero, planes + at.V_DOT_X * half)
        v_e = muladd(plan.eta, plan.e_dot_e * change - plan.e_dot_x * (step * v_x), v_e)
        gain = if_known(paid - plan.beta * mean, zero)
        _learn_baseline(zero, bank, plan, planes, gain, last_lead - plan.gamma * lead)
        _gain_experience(zero, bank, plan, planes, delta)
        mean, persistence = load(zero, planes + at.MEAN * half), load(zero, planes + at.PERSISTENCE * half)

    traced, lead = plan.trace_x * deferred, reading - mean
    w_x = muladd(plan.open_x, open_w, w_sum + traced)
    v_x = muladd(plan.open_x, open_v, muladd(plan.eta, traced, v_sum))
    baseline = muladd(persistence, lead, mean)
    store(planes + at.PREDICTION * half, smaller(larger(origin + (baseline + w_x), low), high))
    # δ is blind to what lies beyond a bound, so the present rows are drawn back to it.
    excess = baseline + w_x
    excess = excess - smaller(larger(excess, low - origin), high - origin)
    excess = smaller(plan.interest * step, zero + plan.largest_push) * excess
    open_w, w_x = open_w - excess, w_x - plan.open_x * excess

    old_scale = load(zero, planes + SCALE * half)
    justified = muladd(plan.horizon, magnitude(r), magnitude(if_known(z, zero)) + magnitude(origin))
    scale = larger(old_scale, if_known(justified, zero))
    scale = if_at_most(magnitude(w_x) + magnitude(v_x), DIVERGENCE_FACTOR * scale, scale, JUST_DIVERGED)
    scale = if_at_most(zero, old_scale, scale, old_scale)
    trace = muladd(plan.decay, load(zero, planes + at.READING_TRACE * half), plan.weight * lead)
    for which, value in (
        (SCALE, scale),
        (at.DEFERRED, deferred),
        (at.OPEN_W, open_w),
        (at.OPEN_V, open_v),
        (at.SUM_W, w_sum),
        (at.SUM_V, v_sum),
        (at.W_DOT_X, w_x),
        (at.V_DOT_X, v_x),
        (at.V_DOT_E, muladd(plan.decay, v_e, plan.interest * v_x)),
        (at.READING, reading),
        (at.READING_TRACE, trace),
    ):
        store(planes + which * half, value)
    return bool(any_negative(scale))


@spliced
def step_demons(horde: Record, bank: Record, frame: Record, plan: Record) -> bool:
    """Step all of a bank's demons. True if any has diverged or is being reset."""
    first, resetting = 0, False
    while first < bank.width:
        left = bank.width - first
        if left >= MOST_LANES:
            resetting |= _step_lanes(zeros(MOST_LANES), horde, bank, frame, plan, first)
            first += MOST_LANES
        elif left >= 8:
            resetting |= _step_lanes(zeros(8), horde, bank, frame, plan, first)
            first += 8
        else:
            resetting |= _step_lanes(zeros(1), horde, bank, frame, plan, first)
            first += 1
    return resetting


@inlined
def clear_planes(bank: Record, column: int) -> None:
    for which in range(N_PLANES):
        plane(bank, which)[column] = 0


@kernel
def continue_resets(horde: Record, bank: Record) -> None:
    """Wipes a few rows a step. Meanwhile a demon predicts 0, and its scale counts the steps left."""
    scale = plane(bank, SCALE)
    first_row = head_at(bank.head, 0).age % horde.wipe_steps * horde.wipe_rows
    end_row = min(first_row + horde.wipe_rows, horde.n_rows)
    for column in range(bank.size):
        if scale[column] < 0:
            left = scale[column]
            if left == JUST_DIVERGED:
                left = -horde.wipe_steps
                uint8s(horde.diverged)[bank.first_slot + column] = 1
                horde.any_diverged = 1
            clear_planes(bank, column)
            scale[column] = left + 1
            for row in range(first_row, end_row):
                float32s(bank.rows + row * bank.row_stride)[column] = 0
                float32s(bank.rows + row * bank.row_stride + bank.half)[column] = 0
    for row in range(first_row, end_row):
        note_change(bank, row)
