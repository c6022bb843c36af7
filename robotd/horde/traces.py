"""A bank's shared trace, e = g·ê, and the settling of the updates that were deferred along it.

Settling *retires* the trace: its rows are owed ê·C, and are paid when next used or when there is time
to spare. A row is always paid before anything else touches it, so the timing never changes a bit.
"""

import numpy as np

from robotd.horde.lanes import Lanes, first_lane, load, muladd, store, zeros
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
from robotd.horde.records import DEFERRED, RETIRED_DEFERRED, V_DOT_E, V_DOT_X, head_at, row_of

G_FLOOR, G_CEILING = 1e-3, 1e3  # beyond these, float32 would lose too much to cancellation
NEGLIGIBLE_TRACE = 1e-5  # as a share of the interest
SETTLE_EVERY = 512  # steps, up to twice this, when g hardly moves
DRAIN_TICKS = 8


@inlined
def note_change(bank: Record, row: int) -> None:
    if bank.changed_rows:
        uint8s(bank.changed_rows)[row] = 1


@inlined
def _add_lanes(zero: Lanes, bank: Record, row: int, source: int, w_share: float, v_share: float) -> None:
    amounts = load(zero, source)
    store(row, muladd(w_share, amounts, load(zero, row)))
    store(row + bank.half, muladd(v_share, amounts, load(zero, row + bank.half)))


@inlined
def _add_plane(bank: Record, row: int, which: int, w_share: float, v_share: float) -> None:
    """Add multiples of a plane to one row of w̃ and ṽ."""
    address, half = bank.rows + row * bank.row_stride, bank.half
    source, done = bank.planes + which * half, 0
    note_change(bank, row)
    while done < half:
        if half - done >= 64:
            _add_lanes(zeros(16), bank, address + done, source + done, w_share, v_share)
            done += 64
        elif half - done >= 16:
            _add_lanes(zeros(4), bank, address + done, source + done, w_share, v_share)
            done += 16
        else:
            _add_lanes(zeros(1), bank, address + done, source + done, w_share, v_share)
            done += 4


@kernel
def _pay(bank: Record, row: int) -> None:
    head, retired = head_at(bank.head, 0), float32s(bank.retired)
    _add_plane(bank, row, RETIRED_DEFERRED, retired[row], head.eta * retired[row])
    retired[row] = 0
    head.pending -= 1


@inlined
def pay_rows(horde: Record, bank: Record, features: int, block: int) -> None:
    """Pay what the retired trace owes to these features' rows of one block."""
    if head_at(bank.head, 0).pending:
        for i in range(horde.n_active):
            row = row_of(horde, int32s(features)[i], block)
            if float32s(bank.retired)[row]:
                _pay(bank, row)


@kernel
def drain(bank: Record, most_rows: int) -> None:
    head, bits = head_at(bank.head, 0), int64s(bank.retired_bits)
    goal = max(0, head.pending - most_rows)
    while head.pending > goal:
        word = bits[head.drain_word]
        if word == 0:
            head.drain_word += 1
            continue
        bits[head.drain_word] = word & (word - 1)
        row = 64 * head.drain_word + lowest_bit(word)
        if float32s(bank.retired)[row]:
            _pay(bank, row)


@inlined
def _settle_one(horde: Record, bank: Record, g: float) -> int:
    """The same as `_settle_many`, bit for bit, for a bank of one."""
    head, bits, cells = head_at(bank.head, 0), int64s(bank.trace_bits), float32s(bank.rows)
    negligible, eta, traced = NEGLIGIBLE_TRACE * head.peak_interest, head.eta, 0
    deferred = load(zeros(1), bank.planes + DEFERRED * bank.half)
    for index in range((horde.n_rows + 63) // 64):
        word, kept = bits[index], 0
        while word:
            bit = lowest_bit(word)
            word &= word - 1
            w = 3 * (64 * index + bit)  # then v, then ê
            owed = cells[w + 2]
            cells[w] = first_lane(muladd(owed, deferred, cells[w]))
            cells[w + 1] = first_lane(muladd(eta * owed, deferred, cells[w + 1]))
            cells[w + 2] = 0
            if g and abs(g * owed) > negligible:
                cells[w + 2] = g * owed
                kept |= 1 << bit
                traced += 1
        bits[index] = kept
    return traced


@inlined
def _settle_many(horde: Record, bank: Record, g: float) -> int:
    """Gives the number of rows left in the trace."""
    head, bits, n_words = head_at(bank.head, 0), int64s(bank.trace_bits), (horde.n_rows + 63) // 64
    # A short trace is cheaper to pay at once, except on a decision, when every bank may be cut together.
    retire = bank.retires and head.traced > head.pending and (horde.peak or head.traced > 2 * horde.n_active)
    if retire:
        drain(bank, head.pending)
        copy_bytes(bank.retired_bits, bank.trace_bits, 8 * n_words)
        copy_bytes(bank.planes + RETIRED_DEFERRED * bank.half, bank.planes + DEFERRED * bank.half, bank.half)
        head.drain_word, head.drain_quota = 0, 1 + head.traced // DRAIN_TICKS
    negligible, traced = NEGLIGIBLE_TRACE * head.peak_interest, 0
    trace, trace_stride, eta = bank.trace, bank.trace_stride, head.eta
    for index in range(n_words):
        word, kept = bits[index], 0
        while word:
            bit = lowest_bit(word)
            word &= word - 1
            row = 64 * index + bit
            entry = float32s(trace + row * trace_stride)
            owed = entry[0]
            if owed and retire:
                float32s(bank.retired)[row] = owed
                head.pending += 1
            elif owed:
                if head.pending and float32s(bank.retired)[row]:
                    _pay(bank, row)
                _add_plane(bank, row, DEFERRED, owed, eta * owed)
            if abs(g * owed) > negligible:
                entry[0] = g * owed
                kept |= 1 << bit
                traced += 1
            else:
                entry[0] = 0
        bits[index] = kept
    return traced


@kernel
def settle(horde: Record, bank: Record, g: float, spread: float) -> None:
    """Hand the deferred updates to the rows, and rescale ê so that g is 1. A g of 0 cuts the trace.

    The next settling comes early by a random factor in g of up to `spread`, which staggers the banks.
    """
    head, alone = head_at(bank.head, 0), bank.size == 1 and not bank.changed_rows
    traced = _settle_one(horde, bank, g) if alone else _settle_many(horde, bank, g)
    zero_bytes(bank.planes + DEFERRED * bank.half, bank.half)
    share = random_share(bank.key, head.age)
    head.traced, head.g = traced, 1.0
    head.g_floor = G_FLOOR * (1 + share * share * share * (spread - 1))
    head.settle_age = head.age + int(SETTLE_EVERY * (1 + share))


@kernel
def cut(horde: Record, bank: Record) -> None:
    """End the trace at a state whose successor the bank will not see."""
    head = head_at(bank.head, 0)
    if head.eta:
        # The last step applied -(v·x)x in advance, for an update that will now never be made.
        for shared in range(2 if horde.shared else 1):
            block, value = (horde.n_actions, horde.shared) if shared else (head.last_action, 1.0)
            pay_rows(horde, bank, bank.last_features, block)
            for i in range(horde.n_active):
                row = row_of(horde, int32s(bank.last_features)[i], block)
                share = head.alpha * head.eta * value * float32s(bank.last_values)[i]
                _add_plane(bank, row, V_DOT_X, 0.0, share)
    zero_bytes(bank.planes + V_DOT_E * bank.half, bank.half)
    zero_bytes(bank.planes + V_DOT_X * bank.half, bank.half)
    head.e_dot_e = head.e_dot_x = 0.0
    settle(horde, bank, 0.0, 500.0)


@inlined
def trace_dot(horde: Record, bank: Record, frame: Record, block: int) -> float:
    """ê · (the state's features in one block), after which those rows are ready to be stepped."""
    pay_rows(horde, bank, frame.features, block)
    features, values = int32s(frame.features), float32s(frame.values)
    for i in range(horde.n_active if bank.changed_rows else 0):
        note_change(bank, row_of(horde, features[i], block))
    start, stride, total = bank.trace + block * bank.trace_stride, horde.n_blocks * bank.trace_stride, 0.0
    for i in range(horde.n_active):
        total += np.float64(values[i] * float32s(start + features[i] * stride)[0])
    return total


@inlined
def add_to_trace(horde: Record, bank: Record, frame: Record, block: int, amount: float) -> None:
    features, values, bits = int32s(frame.features), float32s(frame.values), int64s(bank.trace_bits)
    n_blocks, trace, stride = horde.n_blocks, bank.trace, bank.trace_stride
    step, added = np.float32(amount), 0
    for i in range(horde.n_active):
        row = features[i] * n_blocks + block
        entry = float32s(trace + row * stride)
        if entry[0] == 0:
            bits[row >> 6] |= 1 << (row & 63)
            added += 1
        entry[0] += step * values[i]
    head_at(bank.head, 0).traced += added
