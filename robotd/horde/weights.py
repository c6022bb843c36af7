"""Reading and writing chosen demons between ticks. Reading leaves learning exactly as it would have been."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from robotd.horde.demon_step import clear_planes
from robotd.horde.lanes import Lanes, first_lane, load, muladd, store, zeros
from robotd.horde.native import (
    Record,
    entry,
    float32s,
    flush_denormals,
    inlined,
    int32s,
    kernel,
    restore_float_mode,
)
from robotd.horde.records import (
    DEFERRED,
    PREDICTION,
    RETIRED_DEFERRED,
    SCALE,
    V_DOT_E,
    V_DOT_X,
    bank_at,
    head_at,
    horde_at,
    plane,
    row_of,
)
from robotd.horde.traces import cut, drain, note_change


@inlined
def _add_lanes(zero: Lanes, bank: Record, row: int, at: int, share: float, into: int) -> None:
    weight = load(zero, bank.rows + row * bank.row_stride + at)
    if bank.retires and float32s(bank.retired)[row]:
        retired = float32s(bank.retired)[row]
        weight = muladd(retired, load(zero, bank.planes + RETIRED_DEFERRED * bank.half + at), weight)
    owed = float32s(bank.trace + row * bank.trace_stride)[0]
    if owed:
        weight = muladd(owed, load(zero, bank.planes + DEFERRED * bank.half + at), weight)
    store(into + at, muladd(share, weight, load(zero, into + at)))


@kernel
def add_row(bank: Record, row: int, share: float, into: int) -> None:
    """Adds a share of the row to the bank's width of float32 at `into`. Unpaid traces change no bit."""
    done = 0
    while done < bank.half:
        if bank.half - done >= 64:
            _add_lanes(zeros(16), bank, row, done, share, into)
            done += 64
        else:
            _add_lanes(zeros(1), bank, row, done, share, into)
            done += 4


@inlined
def scales(bank: Record) -> Record:
    """By column, the largest value that the demon's targets could justify. Negative during a reset."""
    return plane(bank, SCALE)


Slots = NDArray[np.int32]
_RUN = 16  # demons moved together: a cache line of each row


@inlined
def _bank_of(horde: Record, slot: int) -> Record:
    if not 0 <= slot < horde.n_demons:
        raise IndexError("no demon has this slot")
    low, high = 0, horde.n_banks - 1
    while low < high:
        middle = (low + high + 1) // 2
        if bank_at(horde.banks, middle).first_slot <= slot:
            low = middle
        else:
            high = middle - 1
    return bank_at(horde.banks, low)


@inlined
def _run_length(bank: Record, slots: Slots, start: int) -> int:
    """How many slots from `start` on are neighbours in this bank."""
    most, count = min(_RUN, len(slots) - start, bank.first_slot + bank.size - slots[start]), 1
    while count < most and slots[start + count] == slots[start] + count:
        count += 1
    return count


@inlined
def _place_in_w(horde: Record, row: int) -> Any:
    return row % horde.n_blocks * horde.n_features + row // horde.n_blocks


@inlined
def true_weight(bank: Record, row: int, column: int, of_v: int) -> Any:
    """An entry of w or v, rounded just as if the retired trace had been paid already."""
    share = head_at(bank.head, 0).eta if of_v else 1.0
    weight = zeros(1) + float32s(bank.rows + row * bank.row_stride + of_v * bank.half)[column]
    if bank.retires and float32s(bank.retired)[row]:
        weight = muladd(share * float32s(bank.retired)[row], plane(bank, RETIRED_DEFERRED)[column], weight)
    owed = share * float32s(bank.trace + row * bank.trace_stride)[0]
    return first_lane(weight) + owed * plane(bank, DEFERRED)[column]


@entry
def action_values(address: int, slots: Slots, active: NDArray[np.int32], out: NDArray[np.float64]) -> None:
    horde = horde_at(address, 0)
    values = float32s(horde.values)
    if out.shape[0] < len(slots) or out.shape[1] != horde.n_actions or len(active) != horde.n_active:
        raise ValueError("out needs a row per slot and a column per action, and active a whole state")
    for i in range(horde.n_active):
        if not 0 <= active[i] < horde.n_features:
            raise ValueError("an active feature is out of range")
    for k in range(len(slots)):
        bank = _bank_of(horde, slots[k])
        column, common = slots[k] - bank.first_slot, 0.0
        mode = flush_denormals()
        for block in range(horde.n_blocks - 1, -1, -1):
            total = 0.0
            for i in range(horde.n_active):
                total += values[i] * true_weight(bank, row_of(horde, active[i], block), column, 0)
            if block == horde.n_actions:
                common = horde.shared * total
            else:
                sound = plane(bank, SCALE)[column] >= 0 and math.isfinite(total + common)
                out[k, block] = total + common if sound else 0.0
        restore_float_mode(mode)


@entry
def read(address: int, slots: Slots, out: NDArray[np.float32], scales: NDArray[np.float32]) -> None:
    horde, start = horde_at(address, 0), 0
    while start < len(slots):
        bank = _bank_of(horde, slots[start])
        head, first, count = (
            head_at(bank.head, 0),
            slots[start] - bank.first_slot,
            _run_length(bank, slots, start),
        )
        mode = flush_denormals()
        for row in range(horde.n_rows):
            place = _place_in_w(horde, row)
            w = float32s(bank.rows + row * bank.row_stride + 4 * first)
            v = float32s(bank.rows + row * bank.row_stride + 4 * first + bank.half)
            if float32s(bank.trace + row * bank.trace_stride)[0] or (
                head.pending and float32s(bank.retired)[row]
            ):
                for j in range(count):
                    for of_v in range(2):
                        out[start + j, of_v, place] = true_weight(bank, row, first + j, of_v)
            else:
                for j in range(count):
                    out[start + j, 0, place], out[start + j, 1, place] = w[j], v[j]
        for j in range(count):
            # Take back the term that the last step applied in advance.
            advance = head.alpha * head.eta * plane(bank, V_DOT_X)[first + j]
            for i in range(horde.n_active):
                feature, amount = int32s(bank.last_features)[i], advance * float32s(bank.last_values)[i]
                out[start + j, 1, head.last_action * horde.n_features + feature] += amount
                if horde.shared:
                    out[start + j, 1, horde.n_actions * horde.n_features + feature] += horde.shared * amount
            scale = plane(bank, SCALE)[first + j]
            scales[start + j] = max(0, scale)
            if scale < 0:
                for row in range(horde.n_rows):
                    out[start + j, 0, row] = out[start + j, 1, row] = 0
        restore_float_mode(mode)
        start += count


@entry
def write(address: int, slots: Slots, weights: NDArray[np.float32], scales: NDArray[np.float32]) -> None:
    horde, start = horde_at(address, 0), 0
    while start < len(slots):
        bank = _bank_of(horde, slots[start])
        first, count = slots[start] - bank.first_slot, _run_length(bank, slots, start)
        for j in range(count):
            clear_planes(bank, first + j)
            plane(bank, SCALE)[first + j] = scales[start + j]
            plane(bank, PREDICTION)[first + j] = math.nan  # the last prediction was not these weights'
        for row in range(horde.n_rows):
            place = _place_in_w(horde, row)
            w = float32s(bank.rows + row * bank.row_stride + 4 * first)
            v = float32s(bank.rows + row * bank.row_stride + 4 * first + bank.half)
            e = head_at(bank.head, 0).g * float32s(bank.trace + row * bank.trace_stride)[0]
            note_change(bank, row)
            for j in range(count):
                w[j], v[j] = weights[start + j, 0, place], weights[start + j, 1, place]
                if e:
                    plane(bank, V_DOT_E)[first + j] += e * v[j]
        start += count


@entry
def reset(address: int, slots: Slots) -> None:
    horde = horde_at(address, 0)
    for k in range(len(slots)):
        bank = _bank_of(horde, slots[k])
        clear_planes(bank, slots[k] - bank.first_slot)
        plane(bank, SCALE)[slots[k] - bank.first_slot] = -horde.wipe_steps
        float32s(horde.predictions)[slots[k]] = 0


@entry
def end_traces(address: int) -> None:
    """Leave every bank with its true weights in its rows, and nothing deferred."""
    horde, mode = horde_at(address, 0), flush_denormals()
    for index in range(horde.n_banks):
        bank = bank_at(horde.banks, index)
        head = head_at(bank.head, 0)
        cut(horde, bank)
        head.stamp = 0
        drain(bank, head.pending)
    restore_float_mode(mode)
