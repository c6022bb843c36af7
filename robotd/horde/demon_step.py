"""The GQ(λ) step of a few neighbouring demons, in SIMD lanes. docs/algorithms.md gives the rule.

A demon predicts origin + mean + persistence·(reading - mean) + w·x, within [low, high]. All but the bounds
are kept relative to the origin, its first reading, so that a target's offset costs no precision.
"""

import math

import numpy as np

from robotd.horde import records as at
from robotd.horde.banks import GREEDY, Baseline
from robotd.horde.lanes import (
    Lanes,
    any_negative,
    if_at_most,
    lane_numbers,
    larger,
    load,
    magnitude,
    muladd,
    prefetch_next,
    smaller,
    store,
    zeros,
)
from robotd.horde.native import Record, float32s, inlined, int32s, kernel, spliced, uint8s
from robotd.horde.records import MOST_LANES, N_PLANES, SCALE, change_at, head_at, other_at, plane
from robotd.horde.traces import note_change

DIVERGENCE_FACTOR = 100.0  # times the largest value that a demon's targets could justify
LARGEST = 1e30
JUST_DIVERGED = -(2.0**100)  # as a scale; other negative scales count down a reset
SKIPPED_READINGS, AVERAGED_READINGS = 32, 16  # before a demon with adapting steps learns
BASELINE_MEMORY = 2500.0  # questions
PERSISTENCE_RATE = 0.15  # a heavy tail sways the estimate for a moment, and this rides that out
# While a demon's recent error is this many times its usual one, it loses experience, down to this much.
CHANGE_FACTOR, KEPT_EXPERIENCE = 2.5, 100.0
# A greedy demon's errors come in bursts at its goal, and its policy would follow the noise of large steps.
GREEDY_KEPT_EXPERIENCE = 3000.0
# The memory of the usual error, and the rate of that loss for each further time, in spans of the recent one.
USUAL_SPANS, CHANGE_LOSS = 30.0, 10.0

_WATCHED, _COUNTED = SKIPPED_READINGS + AVERAGED_READINGS, 64  # They are counted in exact parts of 1.
_FORGOTTEN_AT_FIRST = (
    at.MEAN, at.GAIN_SUM, at.PERSISTENCE, at.PERSISTENCE_GAIN, at.READING_TRACE,
    at.ERROR_TRACE, at.ERROR_SUM, at.ERROR_SPANS, at.RECENT_ERROR, at.USUAL_ERROR,
)  # fmt: skip
_MEAN_BASELINE, _READING_BASELINE = int(Baseline.MEAN), int(Baseline.READING)


@inlined
def if_known(a: Lanes, otherwise: Lanes) -> Lanes:
    return if_at_most(magnitude(a), LARGEST, a, otherwise)


@inlined
def _step_size(zero: Lanes, bank: Record, plan: Record, planes: int) -> Lanes:
    experience = load(zero, planes + at.EXPERIENCE * bank.half)
    step = smaller(larger(plan.step_unit / larger(experience, 1), plan.least_step), plan.largest_step)
    return if_at_most(1, experience, step, bank.alpha)


@inlined
def _change_rows(zero: Lanes, bank: Record, plan: Record, first: int) -> None:
    """Closes and opens the planned rows, which changes no true weight, and keeps the sums of w̃ and ṽ."""
    half, rows, planes = bank.half, bank.rows + 4 * first, bank.planes + 4 * first
    # The term -(v·x)x is of the last state, so it cannot wait until its rows have closed.
    fading = plan.early_eta * _step_size(zero, bank, plan, planes) * load(zero, planes + at.V_DOT_X * half)
    store(planes + at.OPEN_V * half, load(zero, planes + at.OPEN_V * half) - fading)
    for of_v in range(2):
        sums, opened = planes + (at.SUM_W + of_v) * half, planes + (at.OPEN_W + of_v) * half
        traced = (
            (plan.eta if of_v else np.float32(1)) * plan.exit_ratio * load(zero, planes + at.DEFERRED * half)
        )
        total, owed = load(zero, sums), load(zero, opened) - traced
        for k in range(plan.n_exits):
            change = change_at(plan.exits, k)
            row = rows + of_v * half + change.offset
            weight = load(zero, row)
            total = muladd(-change.value, weight, total)
            store(row, muladd(change.amount, owed, weight))
            prefetch_next(zero, row)
        if plan.reopens:
            total, owed = zero, zero - traced
            store(opened, zero)
        for k in range(plan.n_entries):
            change = change_at(plan.entries, k)
            row = rows + of_v * half + change.offset
            weight = muladd(-change.amount, owed, load(zero, row))
            total = muladd(change.value, weight, total)
            store(row, weight)
            prefetch_next(zero, row)
        store(sums, total)


@inlined
def _visit_others(zero: Lanes, horde: Record, bank: Record, frame: Record, plan: Record, first: int) -> None:
    """Leaves w̃ times the other blocks' part of x̄ in the plane of predictions, and corrects those rows."""
    features, values, stride = (
        int32s(frame.features),
        float32s(frame.values),
        horde.n_blocks * bank.row_stride,
    )
    half, planes, total = bank.half, bank.planes + 4 * first, zero
    correction = -plan.gamma * _step_size(zero, bank, plan, planes) * load(zero, planes + at.V_DOT_E * half)
    for k in range(plan.n_others):
        other = other_at(plan.others, k)
        block, scaled, corrects = (
            bank.rows + 4 * first + other.offset,
            float32s(other.scaled),
            other.correction != 0,
        )
        w_x, change = zero, other.correction * correction
        for i in range(horde.n_active):
            row = block + features[i] * stride
            w = load(zero, row)
            w_x = muladd(values[i], w, w_x)
            if corrects:
                store(row, muladd(scaled[i], change, w))
            prefetch_next(zero, row)
        total = muladd(other.pi, w_x, total)
    store(planes + at.PREDICTION * half, total)


@inlined
def _touch_rows(zero: Lanes, horde: Record, bank: Record, frame: Record, plan: Record, first: int) -> None:
    if plan.n_entries:
        _change_rows(zero, bank, plan, first)
    if plan.n_others:
        _visit_others(zero, horde, bank, frame, plan, first)


@kernel
def _begin(zero: Lanes, bank: Record, planes: int, reading: Lanes) -> None:
    """Until its experience is 1, a demon only watches its reading, and the last few are its first guess.

    Sensors and logs often open with placeholders. Endless evidence keeps a part of the baseline at 0.
    """
    half, has_mean = bank.half, bank.baseline >= _MEAN_BASELINE
    experience = load(zero, planes + at.EXPERIENCE * half)
    # Where a lane is done or its reading unknown, this is above the limit that every store is made under.
    watched = if_at_most(magnitude(reading), LARGEST, experience * _COUNTED + 1, math.inf)
    averaged, origin = larger(watched - SKIPPED_READINGS, 1), load(zero, planes + at.ORIGIN * half)
    origin = if_at_most(averaged, 1, reading, origin + (reading - origin) / averaged)
    low, high = load(zero, planes + at.LOW * half), load(zero, planes + at.HIGH * half)
    evidence = AVERAGED_READINGS / bank.horizon if bank.horizon else 1.0
    done = if_at_most(watched, 0 if bank.alpha else _WATCHED - 1, watched * (1 / _COUNTED), 1)
    for which, value in (
        (at.LOW, if_at_most(averaged, 1, reading, smaller(low, reading))),
        (at.HIGH, if_at_most(averaged, 1, reading, larger(high, reading))),
        (at.ORIGIN, origin if has_mean else zero),
        (at.MEAN_EVIDENCE, zero + (evidence if has_mean else math.inf)),
        (at.PERSISTENCE_EVIDENCE, zero + (0.0 if bank.baseline >= _READING_BASELINE else math.inf)),
        (at.EXPERIENCE, done),
    ):
        store(planes + which * half, if_at_most(watched, _WATCHED, value, load(zero, planes + which * half)))
    for which in _FORGOTTEN_AT_FIRST:
        store(planes + which * half, if_at_most(watched, _WATCHED, zero, load(zero, planes + which * half)))


@inlined
def _add(zero: Lanes, address: int, factor: Lanes, amount: Lanes) -> None:
    store(address, muladd(factor, amount, load(zero, address)))


@inlined
def _review_baseline(zero: Lanes, half: int, planes: int, ended: float) -> None:
    """Least-squares TD on the constant and on the reading, each by itself."""
    kept = 1 - ended / BASELINE_MEMORY
    evidence = muladd(kept, load(zero, planes + at.MEAN_EVIDENCE * half), ended)
    store(planes + at.MEAN_EVIDENCE * half, evidence)
    step = 1 / larger(evidence, 1e-30)
    _add(zero, planes + at.MEAN * half, step, load(zero, planes + at.GAIN_SUM * half))
    store(planes + at.GAIN_SUM * half, zero)
    gained = kept * load(zero, planes + at.PERSISTENCE_GAIN * half)
    evidence = kept * load(zero, planes + at.PERSISTENCE_EVIDENCE * half)
    store(planes + at.PERSISTENCE_GAIN * half, gained)
    store(planes + at.PERSISTENCE_EVIDENCE * half, evidence)
    persistence = load(zero, planes + at.PERSISTENCE * half)
    best = if_at_most(evidence, 0, persistence, if_known(gained / evidence, persistence))
    _add(zero, planes + at.PERSISTENCE * half, PERSISTENCE_RATE, smaller(larger(best, 0), 1) - persistence)


@inlined
def _review_experience(zero: Lanes, half: int, planes: int, ended: float, spans: float, kept: float) -> None:
    """Steps shrink with experience, and grow again when the errors say that the world has changed."""
    squares = if_known(load(zero, planes + at.ERROR_SUM * half), zero)
    seen = larger(load(zero, planes + at.ERROR_SPANS * half) + spans, 1e-30)
    recent, usual = load(zero, planes + at.RECENT_ERROR * half), load(zero, planes + at.USUAL_ERROR * half)
    recent = recent + (squares - spans * recent) / smaller(seen, 1)
    usual = usual + (squares - spans * usual) / smaller(seen, USUAL_SPANS)
    experience = load(zero, planes + at.EXPERIENCE * half)
    excess = larger(recent / larger(usual, 1e-36) - CHANGE_FACTOR, 0)
    lost = smaller((CHANGE_LOSS * spans) * excess, 1) * larger(experience - kept, 0)
    store(planes + at.EXPERIENCE * half, experience + if_at_most(1, experience, ended - lost, zero))
    store(planes + at.ERROR_SUM * half, zero)
    store(planes + at.ERROR_SPANS * half, seen)
    store(planes + at.RECENT_ERROR * half, recent)
    store(planes + at.USUAL_ERROR * half, usual)


@inlined
def _review_lanes(zero: Lanes, bank: Record, head: Record, first: int) -> None:
    _review_baseline(zero, bank.half, bank.planes + 4 * first, head.followed_endings)
    kept = GREEDY_KEPT_EXPERIENCE if bank.policy == GREEDY else KEPT_EXPERIENCE
    _review_experience(zero, bank.half, bank.planes + 4 * first, head.endings, head.spans, kept)


@kernel
def review(bank: Record) -> None:
    """Takes in the sums of the last few steps. On every step that would cost more than all the rest."""
    head = head_at(bank.head, 0)
    if bank.width > 2:
        for first in range(0, bank.size, 8):
            _review_lanes(zeros(8), bank, head, first)
    else:
        for first in range(bank.size):
            _review_lanes(zeros(1), bank, head, first)
    head.followed_endings = head.endings = head.spans = 0.0


@inlined
def _step_lanes(zero: Lanes, bank: Record, frame: Record, plan: Record, first: int) -> bool:
    """Step the demons from column `first` on. True if any of them has diverged or is being reset."""
    half, planes, target = bank.half, bank.planes + 4 * first, 4 * (bank.first_target + first)
    r, z = load(zero, frame.r + target), load(zero, frame.z + target)
    if bank.size - first < 8:  # padding must not learn the next bank's targets
        r = if_at_most(lane_numbers(zero), bank.size - first - 1, r, zero)
        z = if_at_most(lane_numbers(zero), bank.size - first - 1, z, zero)
    reading = muladd(bank.horizon, r, z)
    if any_negative(load(zero, planes + at.EXPERIENCE * half) - 1):
        _begin(zero, bank, planes, reading)
    step = _step_size(zero, bank, plan, planes)

    w_sum, v_sum = load(zero, planes + at.SUM_W * half), load(zero, planes + at.SUM_V * half)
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
    lead, reading_trace = reading - mean, load(zero, planes + at.READING_TRACE * half)
    baseline = muladd(persistence, lead, mean)

    if plan.learns:
        correction = -plan.gamma * step * v_e
        w_x_bar = muladd(plan.trace_x_bar, deferred, muladd(plan.open_x_bar, open_w, plan.pi_taken * w_sum))
        if plan.n_others:
            w_x_bar = w_x_bar + load(zero, planes + at.PREDICTION * half)
            w_sum = muladd(plan.correction_x, correction, w_sum)
            store(planes + at.SUM_W * half, w_sum)
        last_lead = load(zero, planes + at.READING * half) - mean
        expected = baseline + w_x_bar
        predicted = muladd(persistence, last_lead, mean) + load(zero, planes + at.W_DOT_X * half)
        expected = smaller(larger(expected, low - origin), high - origin)
        predicted = smaller(larger(predicted, low - origin), high - origin)
        paid = muladd(plan.beta, z - origin, r) if plan.beta > 0 else r
        delta = if_known(muladd(plan.gamma, expected, paid) - predicted, zero)

        change = step * delta
        deferred = muladd(plan.g, change, deferred)
        open_w = muladd(plan.q, change, muladd(plan.correction_taken, correction, open_w))
        fading = step * load(zero, planes + at.V_DOT_X * half)
        open_v = muladd(plan.eta * plan.q, change, muladd(plan.early_eta - plan.eta, fading, open_v))
        if bank.alpha:
            v_e = muladd(plan.eta, plan.e_dot_e * change - plan.e_dot_x * fading, v_e)
        # What the step paid beyond the mean, and how much of the reading's lead it used up.
        gain, drop = if_known(paid - plan.beta * mean, zero), last_lead - plan.gamma * lead
        _add(zero, planes + at.GAIN_SUM * half, plan.last_weight, gain)
        _add(zero, planes + at.PERSISTENCE_GAIN * half, reading_trace, gain)
        _add(zero, planes + at.PERSISTENCE_EVIDENCE * half, reading_trace, drop)
        error = muladd(plan.gamma, load(zero, planes + at.ERROR_TRACE * half), delta)
        store(planes + at.ERROR_TRACE * half, error)
        _add(zero, planes + at.ERROR_SUM * half, plan.spans * error, error)

    traced = plan.trace_x * deferred
    w_x = muladd(plan.open_x, open_w, w_sum + traced)
    v_x = muladd(plan.open_x, open_v, muladd(plan.eta, traced, v_sum))
    store(planes + at.PREDICTION * half, smaller(larger(origin + (baseline + w_x), low), high))
    # δ is blind to what lies beyond a bound, so the present rows are drawn back to it.
    excess = baseline + w_x
    excess = excess - smaller(larger(excess, low - origin), high - origin)
    excess = smaller(plan.interest * step, plan.largest_push) * excess
    open_w, w_x = open_w - excess, w_x - plan.open_x * excess

    old_scale = load(zero, planes + SCALE * half)
    justified = muladd(plan.horizon, magnitude(r), magnitude(if_known(z, zero)) + magnitude(origin))
    scale = larger(old_scale, if_known(justified, zero))
    scale = if_at_most(magnitude(w_x) + magnitude(v_x), DIVERGENCE_FACTOR * scale, scale, JUST_DIVERGED)
    scale = if_at_most(zero, old_scale, scale, old_scale)
    for which, value in (
        (SCALE, scale),
        (at.DEFERRED, deferred),
        (at.OPEN_W, open_w),
        (at.OPEN_V, open_v),
        (at.W_DOT_X, w_x),
        (at.V_DOT_X, v_x),
        (at.V_DOT_E, muladd(plan.decay, v_e, plan.interest * v_x)),
        (at.READING, reading),
        (at.READING_TRACE, muladd(plan.decay, reading_trace, plan.weight * lead)),
    ):
        store(planes + which * half, value)
    return bool(any_negative(scale))


@spliced
def step_demons(horde: Record, bank: Record, frame: Record, plan: Record) -> bool:
    """Step all of a bank's demons. True if any has diverged or is being reset."""
    first, resetting = 0, False
    # Rows are streamed in wide pieces, while the arithmetic fits the registers only in narrow ones.
    while first < bank.width and (plan.n_entries or plan.n_others):
        if bank.width - first >= MOST_LANES:
            _touch_rows(zeros(MOST_LANES), horde, bank, frame, plan, first)
            first += MOST_LANES
        elif bank.width > 2:
            _touch_rows(zeros(8), horde, bank, frame, plan, first)
            first += 8
        else:
            _touch_rows(zeros(1), horde, bank, frame, plan, first)
            first += 1
    if bank.width > 2:
        for first in range(0, bank.size, 8):
            resetting |= _step_lanes(zeros(8), bank, frame, plan, first)
    else:
        for first in range(bank.size):
            resetting |= _step_lanes(zeros(1), bank, frame, plan, first)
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
