"""A bank's shared trace, and the updates that are deferred along it. docs/algorithms.md derives this.

The rows of the present state are *open*. The trace is g·ê + q·open, and the true weights are

    w = w̃ + ê·C + open·P        v = ṽ + η·ê·C + open·Pv

where C, P and Pv are planes. A step touches only the rows that open or close, and *settling* adds ê·C
to the rows.
"""

import numpy as np

from robotd.horde.lanes import Lanes, load, muladd, store, zeros
from robotd.horde.native import (
    Record,
    copy_bytes,
    float32s,
    inlined,
    int32s,
    int64s,
    kernel,
    lowest_bit,
    random_share,
    uint8s,
    zero_bytes,
)
from robotd.horde.records import (
    DEFERRED,
    ERROR_TRACE,
    OPEN_V,
    OPEN_W,
    READING_TRACE,
    SUM_V,
    SUM_W,
    V_DOT_E,
    change_at,
    head_at,
    plane,
    row_of,
    trace_of,
)

G_FLOOR, G_CEILING = 1e-2, 1e2  # beyond these, float32 would lose too much to cancellation
NEGLIGIBLE_TRACE = 1e-5  # as a share of the interest
SETTLE_EVERY = 512  # steps, up to twice this, when g hardly moves
REOPEN_EVERY = 256  # steps, after which the running sums are made anew, lest rounding errors add up


@inlined
def note_change(bank: Record, row: int) -> None:
    if bank.changed_rows:
        uint8s(bank.changed_rows)[row] = 1


@inlined
def scaled_values(horde: Record, bank: Record, frame: Record, block: int) -> int:
    """The address of the state's values as they enter this bank's trace."""
    return frame.values if bank.alpha else frame.scaled + 4 * block * horde.n_active  # type: ignore[no-any-return]


@inlined
def move_to(horde: Record, bank: Record, frame: Record, plan: Record) -> None:
    """Closes the last state's rows and opens this one's in the trace, and lists them for the demons' step."""
    head = head_at(bank.head, 0)
    reopens = (
        not head.is_open
        or head.last_action != frame.action
        or head.stamp != frame.stamp - 1
        or head.scaled != (bank.alpha == 0)
        or 2 * frame.n_changed > horde.n_active
        or (head.age + bank.key) % REOPEN_EVERY == 0
    )
    ratio = np.float32(head.q / head.g) if head.q else np.float32(0)
    n_exits, n_entries, trace_x = 0, 0, 0.0 if reopens else head.trace_x
    count, changed = horde.n_active if reopens else frame.n_changed, int32s(frame.changed)
    # Fields are read before the loops, and no branch depends on a row, so that many rows load at once.
    n_blocks, row_stride, traces, trace_stride = (
        horde.n_blocks,
        bank.row_stride,
        bank.trace,
        bank.trace_stride,
    )
    bits, exits, entries, is_traced = int64s(bank.trace_bits), plan.exits, plan.entries, np.int64(ratio != 0)
    for is_shared in range(2 if horde.shared else 1):
        block, value = (horde.n_actions, horde.shared) if is_shared else (head.last_action, 1.0)
        features, values = int32s(bank.last_features), float32s(bank.last_values)
        for k in range(count if head.is_open else 0):
            i = k if reopens else changed[k]
            row, change = features[i] * n_blocks + block, change_at(exits, n_exits)
            entry = float32s(traces + row * trace_stride)
            change.offset, change.amount = row * row_stride, entry[1]
            change.value = 0.0 if reopens else value * values[i]
            trace_x -= np.float64(change.value) * entry[0]
            entry[0], entry[1] = entry[0] + ratio * entry[1], 0
            bits[row >> 6] |= is_traced << (row & 63)
            note_change(bank, row)
            n_exits += 1
        block = horde.n_actions if is_shared else frame.action
        features, values = int32s(frame.features), float32s(frame.values)
        scaled = float32s(scaled_values(horde, bank, frame, block))
        for k in range(count):
            i = k if reopens else changed[k]
            row, change = features[i] * n_blocks + block, change_at(entries, n_entries)
            entry, amount = float32s(traces + row * trace_stride), np.float32(value * scaled[i])
            change.offset, change.value, change.amount = row * row_stride, value * values[i], amount
            entry[0], entry[1] = entry[0] - ratio * amount, amount
            trace_x += np.float64(change.value) * entry[0]
            bits[row >> 6] |= is_traced << (row & 63)
            note_change(bank, row)
            n_entries += 1
    head.traced |= is_traced if count else 0
    if count:
        copy_bytes(bank.last_features, frame.features, 4 * horde.n_active)
        copy_bytes(bank.last_values, frame.values, 4 * horde.n_active)
    plan.n_exits, plan.n_entries, plan.reopens, plan.exit_ratio = n_exits, n_entries, reopens, ratio
    head.trace_x, head.last_action, head.is_open, head.scaled = trace_x, frame.action, 1, bank.alpha == 0


@inlined
def _add_lanes(zero: Lanes, bank: Record, into: int, source: int, w_share: float, v_share: float) -> None:
    amounts = load(zero, source)
    store(into, muladd(w_share, amounts, load(zero, into)))
    store(into + bank.half, muladd(v_share, amounts, load(zero, into + bank.half)))


@inlined
def _add_deferred(bank: Record, into: int, share: float) -> None:
    """Adds a multiple of C to the w at this address, and η times that to the v after it."""
    source, v_share = bank.planes + DEFERRED * bank.half, head_at(bank.head, 0).eta * share
    if bank.width <= 2:
        for at in range(0, bank.half, 4):
            _add_lanes(zeros(1), bank, into + at, source + at, share, v_share)
    else:
        for at in range(0, bank.half, 32):
            _add_lanes(zeros(8), bank, into + at, source + at, share, v_share)


@kernel
def settle(horde: Record, bank: Record, g: float) -> None:
    """Hands the deferred updates to the rows, and rescales ê so that g is 1. A g of 0 empties ê."""
    head, bits = head_at(bank.head, 0), int64s(bank.trace_bits)
    negligible, traced = NEGLIGIBLE_TRACE * head.peak_interest, 0
    rows, row_stride, traces, trace_stride = bank.rows, bank.row_stride, bank.trace, bank.trace_stride
    for index in range((horde.n_rows + 63) // 64 if head.traced else 0):
        word, kept = bits[index], 0
        while word:
            bit = lowest_bit(word)
            word &= word - 1
            row = 64 * index + bit
            entry = float32s(traces + row * trace_stride)
            share = np.float64(entry[0])
            if share:
                _add_deferred(bank, rows + row * row_stride, share)
                note_change(bank, row)
            stays = abs(g * share) > negligible
            entry[0] = g * share if stays else 0.0
            kept |= stays << bit
        bits[index] = kept
        traced |= kept
    if head.trace_x:
        _add_deferred(bank, bank.planes + SUM_W * bank.half, head.trace_x)
    zero_bytes(bank.planes + DEFERRED * bank.half, bank.half)
    head.trace_x = g * head.trace_x if traced else 0.0
    # The next one comes a random bit early, so that banks do not settle together.
    share = random_share(bank.key, head.age)
    head.traced, head.g, head.g_floor = traced != 0, 1.0, G_FLOOR * (1 + 3 * share * share * share)
    head.settle_age = head.age + int(SETTLE_EVERY * (1 + share))


@kernel
def cut(horde: Record, bank: Record) -> None:
    """Ends the trace at a state whose successor the bank will not see."""
    head = head_at(bank.head, 0)
    for which in (V_DOT_E, READING_TRACE, ERROR_TRACE):
        zero_bytes(bank.planes + which * bank.half, bank.half)
    head.q = head.e_dot_e = head.e_dot_x = head.length = head.step_sum = 0.0
    settle(horde, bank, 0.0)


@inlined
def true_weight(bank: Record, row: int, column: int, of_v: int) -> np.float32:
    """An entry of w or v."""
    entry, share = trace_of(bank, row), np.float32(head_at(bank.head, 0).eta if of_v else 1.0)
    weight = float32s(bank.rows + row * bank.row_stride + of_v * bank.half)[column]
    if entry[0]:
        weight += share * entry[0] * plane(bank, DEFERRED)[column]
    if entry[1]:
        weight += entry[1] * plane(bank, OPEN_W + of_v)[column]
    return weight  # type: ignore[no-any-return]


@kernel
def adopt_rows(horde: Record, bank: Record, column: int) -> None:
    """For a demon whose rows have just been given its true weights: nothing is deferred for it any more."""
    head, w_sum, v_sum = head_at(bank.head, 0), 0.0, 0.0
    for is_shared in range((2 if horde.shared else 1) * head.is_open):
        block, value = (horde.n_actions, horde.shared) if is_shared else (head.last_action, 1.0)
        for i in range(horde.n_active):
            row = bank.rows + row_of(horde, int32s(bank.last_features)[i], block) * bank.row_stride
            w_sum += value * float32s(bank.last_values)[i] * float32s(row)[column]
            v_sum += value * float32s(bank.last_values)[i] * float32s(row + bank.half)[column]
    plane(bank, SUM_W)[column], plane(bank, SUM_V)[column] = w_sum, v_sum
    plane(bank, DEFERRED)[column] = plane(bank, OPEN_W)[column] = plane(bank, OPEN_V)[column] = 0
