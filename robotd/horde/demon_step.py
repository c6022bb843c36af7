"""The GQ(λ) step of a few neighbouring demons, in SIMD lanes. docs/algorithms.md derives it.

With C the `deferred` plane, the true weights are w = w̃ + ê·C and v = ṽ + η·ê·C. A step reads and
writes only rows of the current state: all that concerns the last state was done when that was current.
"""

from robotd.horde.lanes import (
    Lanes,
    any_negative,
    if_at_most,
    lane_count,
    lane_numbers,
    load,
    magnitude,
    muladd,
    prefetch_next,
    store,
    zeros,
)
from robotd.horde.native import Record, float32s, inlined, int32s, kernel, spliced, uint8s
from robotd.horde.records import (
    DEFERRED,
    MOST_LANES,
    PLANES,
    PREDICTION,
    SCALE,
    V_DOT_E,
    V_DOT_X,
    head_at,
    other_at,
    plane,
)
from robotd.horde.traces import note_change

DIVERGENCE_FACTOR = 100.0  # times the largest value that a demon's targets could justify
LARGEST = 1e30
JUST_DIVERGED = -(2.0**100)  # as a scale; other negative scales count down a reset
_MOST_PAIRED_LANES = 16  # with more, w and v together would not fit in the registers


@inlined
def _sum_rows(zero: Lanes, horde: Record, bank: Record, frame: Record, block: int) -> Lanes:
    features, values, stride = (
        int32s(frame.features),
        float32s(frame.values),
        horde.n_blocks * bank.row_stride,
    )
    total = zero
    for i in range(horde.n_active):
        row = block + features[i] * stride
        total = muladd(values[i], load(zero, row), total)
        prefetch_next(zero, row)
    return total


@inlined
def _add_to_rows(change: Lanes, horde: Record, bank: Record, frame: Record, block: int) -> None:
    features, values, stride = (
        int32s(frame.features),
        float32s(frame.values),
        horde.n_blocks * bank.row_stride,
    )
    for i in range(horde.n_active):
        row = block + features[i] * stride
        store(row, muladd(values[i], change, load(change, row)))


@inlined
def _sum_w_and_v(zero: Lanes, horde: Record, bank: Record, frame: Record, block: int) -> tuple[Lanes, Lanes]:
    half = bank.half
    if lane_count(zero) > _MOST_PAIRED_LANES:
        return _sum_rows(zero, horde, bank, frame, block), _sum_rows(zero, horde, bank, frame, block + half)
    features, values, stride = (
        int32s(frame.features),
        float32s(frame.values),
        horde.n_blocks * bank.row_stride,
    )
    w_x = v_x = zero
    for i in range(horde.n_active):
        row = block + features[i] * stride
        w_x, v_x = muladd(values[i], load(zero, row), w_x), muladd(values[i], load(zero, row + half), v_x)
    return w_x, v_x


@inlined
def _add_to_w_and_v(
    w_change: Lanes, v_change: Lanes, horde: Record, bank: Record, frame: Record, block: int
) -> None:
    half = bank.half
    if lane_count(w_change) > _MOST_PAIRED_LANES:
        _add_to_rows(w_change, horde, bank, frame, block)
        _add_to_rows(v_change, horde, bank, frame, block + half)
        return
    features, values, stride = (
        int32s(frame.features),
        float32s(frame.values),
        horde.n_blocks * bank.row_stride,
    )
    for i in range(horde.n_active):
        row, value = block + features[i] * stride, values[i]
        store(row, muladd(value, w_change, load(w_change, row)))
        store(row + half, muladd(value, v_change, load(v_change, row + half)))


@inlined
def _step_lanes(zero: Lanes, horde: Record, bank: Record, frame: Record, plan: Record, first: int) -> bool:
    """Step the demons from column `first` on. True if any of them has diverged or is being reset."""
    half, shared = bank.half, horde.shared
    rows, planes = bank.rows + 4 * first, bank.planes + 4 * first
    for which in range(SCALE + 1):
        prefetch_next(zero, planes + which * half)

    w_x, v_x = _sum_w_and_v(zero, horde, bank, frame, rows + plan.taken_offset)
    w_x_bar = plan.pi_taken * w_x
    for i in range(plan.n_others):
        other = other_at(plan.others, i)
        w_x_bar = muladd(other.pi, _sum_rows(zero, horde, bank, frame, rows + other.offset), w_x_bar)
    if shared:
        w_shared, v_shared = _sum_w_and_v(zero, horde, bank, frame, rows + plan.shared_offset)
        w_x, w_x_bar = muladd(shared, w_shared, w_x), muladd(shared, w_shared, w_x_bar)
        v_x = muladd(shared, v_shared, v_x)

    deferred, v_e = load(zero, planes + DEFERRED * half), load(zero, planes + V_DOT_E * half)
    old_scale = load(zero, planes + SCALE * half)
    delta, scale = zero, old_scale
    if plan.learns:
        target = 4 * (bank.first_target + first)
        r = load(zero, horde.r + target)
        z = load(zero, horde.z + target) if plan.beta > 0 else zero
        w_x_bar = muladd(plan.trace_x_bar, deferred, w_x_bar)
        delta = muladd(plan.gamma, w_x_bar, muladd(plan.beta, z, r)) - load(zero, planes + PREDICTION * half)
        delta = if_at_most(magnitude(delta), LARGEST, delta, zero)
        if bank.size - first < MOST_LANES:  # padding must not learn the next bank's targets
            delta = if_at_most(lane_numbers(zero), bank.size - first - 1, delta, zero)
        justified = muladd(plan.horizon, magnitude(r), magnitude(z))
        justified = if_at_most(justified, LARGEST, justified, zero)
        scale = if_at_most(justified, scale, scale, justified)

    deferred = muladd(plan.alpha_g, delta, deferred)
    correction = plan.correction * v_e
    v_e = muladd(plan.e_dot_e, delta, v_e) - plan.e_dot_x * load(zero, planes + V_DOT_X * half)
    traced = plan.trace_x * deferred
    prediction = muladd(plan.correction_x, correction, w_x + traced)
    v_x = muladd(plan.eta, traced, v_x)
    v_e = muladd(plan.decay, v_e, plan.interest * v_x)

    scale = if_at_most(
        magnitude(prediction) + magnitude(v_x), DIVERGENCE_FACTOR * scale, scale, JUST_DIVERGED
    )
    scale = if_at_most(zero, old_scale, scale, old_scale)
    resetting = any_negative(scale)
    if resetting:
        deferred = if_at_most(zero, scale, deferred, zero)
        correction = if_at_most(zero, scale, correction, zero)
        prediction = if_at_most(zero, scale, prediction, zero)
        v_x, v_e = if_at_most(zero, scale, v_x, zero), if_at_most(zero, scale, v_e, zero)
    store(planes + DEFERRED * half, deferred)
    store(planes + PREDICTION * half, prediction)
    store(planes + V_DOT_E * half, v_e)
    store(planes + V_DOT_X * half, v_x)
    store(planes + SCALE * half, scale)

    # ê is about to grow on these rows, and must not claim the errors that came before.
    compensation = plan.compensation * deferred
    w_change = muladd(plan.correction_taken, correction, compensation)
    v_change = plan.eta * compensation - plan.alpha_eta * v_x
    _add_to_w_and_v(w_change, v_change, horde, bank, frame, rows + plan.taken_offset)
    if shared:
        w_change = muladd(plan.correction_shared, correction, compensation)
        _add_to_w_and_v(shared * w_change, shared * v_change, horde, bank, frame, rows + plan.shared_offset)
    for i in range(plan.n_others):
        other = other_at(plan.others, i)
        if other.correction:
            _add_to_rows(other.correction * correction, horde, bank, frame, rows + other.offset)
    return bool(resetting)


@spliced
def step_demons(horde: Record, bank: Record, frame: Record, plan: Record) -> bool:
    """Step all of a bank's demons. True if any has diverged or is being reset."""
    first, resetting = 0, False
    while first < bank.width:
        left = bank.width - first
        if left >= MOST_LANES:
            resetting |= _step_lanes(zeros(MOST_LANES), horde, bank, frame, plan, first)
            first += MOST_LANES
        elif left >= 16:
            resetting |= _step_lanes(zeros(16), horde, bank, frame, plan, first)
            first += 16
        elif left >= 4:
            resetting |= _step_lanes(zeros(4), horde, bank, frame, plan, first)
            first += 4
        else:
            resetting |= _step_lanes(zeros(1), horde, bank, frame, plan, first)
            first += 1
    return resetting


_N_PLANES = len(PLANES)


@inlined
def clear_planes(bank: Record, column: int) -> None:
    for which in range(_N_PLANES):
        plane(bank, which)[column] = 0


@kernel
def continue_resets(horde: Record, bank: Record) -> None:
    """Wipes a few rows a step. Meanwhile a demon predicts 0, and its scale counts the steps left."""
    scale = plane(bank, SCALE)
    first_row = head_at(bank.head, 0).age % horde.wipe_steps * horde.wipe_rows
    end_row = min(first_row + horde.wipe_rows, horde.n_rows)
    for column in range(bank.size):
        if scale[column] == JUST_DIVERGED:
            clear_planes(bank, column)
            scale[column] = -horde.wipe_steps
            uint8s(horde.diverged)[bank.first_slot + column] = 1
            horde.any_diverged = 1
    for row in range(first_row, end_row):
        w = float32s(bank.rows + row * bank.row_stride)
        v = float32s(bank.rows + row * bank.row_stride + bank.half)
        for column in range(bank.size):
            w[column] = 0 if scale[column] < 0 else w[column]
        for column in range(bank.size):
            v[column] = 0 if scale[column] < 0 else v[column]
        note_change(bank, row)
    for column in range(bank.size):
        if scale[column] < 0:
            scale[column] += 1
