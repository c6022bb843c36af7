"""Reading and writing chosen demons between ticks. Reading leaves learning exactly as it would have been."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from robotd.horde import records as at
from robotd.horde.demon_step import LARGEST, clear_planes
from robotd.horde.lanes import Lanes, load, muladd, store, zeros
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
from robotd.horde.records import N_TRAIT_PLANES, SCALE, bank_at, head_at, horde_at, plane, row_of, trace_of
from robotd.horde.traces import adopt_rows, cut, note_change, true_weight


@inlined
def _add_lanes(zero: Lanes, bank: Record, row: int, offset: int, share: float, into: int) -> None:
    weight = load(zero, bank.rows + row * bank.row_stride + offset)
    entry = trace_of(bank, row)
    if entry[0]:
        weight = muladd(entry[0], load(zero, bank.planes + at.DEFERRED * bank.half + offset), weight)
    if entry[1]:
        weight = muladd(entry[1], load(zero, bank.planes + at.OPEN_W * bank.half + offset), weight)
    store(into + offset, muladd(share, weight, load(zero, into + offset)))


@kernel
def add_row(bank: Record, row: int, share: float, into: int) -> None:
    """Adds a share of the row to the bank's width of float32 at `into`."""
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
_HAIR = 1e-9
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
def _baseline(horde: Record, bank: Record, column: int) -> float:
    target, origin = bank.first_target + column, np.float64(plane(bank, at.ORIGIN)[column])
    mean = origin + plane(bank, at.MEAN)[column]
    reading = float32s(horde.z)[target] + bank.horizon * float32s(horde.r)[target]
    lead = reading - mean if abs(reading) <= LARGEST else 0.0
    return float(mean + plane(bank, at.PERSISTENCE)[column] * lead)


@inlined
def _within(value: float, low: float, high: float) -> float:
    """Clips, but by a hair keeps the order of the values beyond a bound, which a greedy policy follows."""
    span = high - low if high - low <= LARGEST else 1.0
    if span > 0 and value > high:
        return high - _HAIR * span / (1 + (value - high) / span)
    if span > 0 and value < low:
        return low + _HAIR * span / (1 + (low - value) / span)
    return min(max(value, low), high)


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
        column = slots[k] - bank.first_slot
        common, low, high = _baseline(horde, bank, column), -math.inf, math.inf
        if bank.clips:
            low, high = plane(bank, at.LOW)[column], plane(bank, at.HIGH)[column]
        mode = flush_denormals()
        for block in range(horde.n_blocks - 1, -1, -1):
            total = 0.0
            for i in range(horde.n_active):
                total += values[i] * true_weight(bank, row_of(horde, active[i], block), column, 0)
            if block == horde.n_actions:
                common += horde.shared * total
            else:
                sound = plane(bank, SCALE)[column] >= 0 and math.isfinite(total + common)
                out[k, block] = _within(total + common, low, high) if sound else 0.0
        restore_float_mode(mode)


@entry
def read(address: int, slots: Slots, out: NDArray[np.float32], traits: NDArray[np.float32]) -> None:
    horde, start = horde_at(address, 0), 0
    while start < len(slots):
        bank = _bank_of(horde, slots[start])
        first, count = slots[start] - bank.first_slot, _run_length(bank, slots, start)
        mode = flush_denormals()
        for row in range(horde.n_rows):
            place = _place_in_w(horde, row)
            w = float32s(bank.rows + row * bank.row_stride + 4 * first)
            v = float32s(bank.rows + row * bank.row_stride + 4 * first + bank.half)
            if trace_of(bank, row)[0] or trace_of(bank, row)[1]:
                for j in range(count):
                    for of_v in range(2):
                        out[start + j, of_v, place] = true_weight(bank, row, first + j, of_v)
            else:
                for j in range(count):
                    out[start + j, 0, place], out[start + j, 1, place] = w[j], v[j]
        for j in range(count):
            sound = plane(bank, SCALE)[first + j] >= 0
            for which in range(N_TRAIT_PLANES):
                traits[start + j, which] = plane(bank, which)[first + j] if sound else 0.0
            for row in range(0 if sound else horde.n_rows):
                out[start + j, 0, row] = out[start + j, 1, row] = 0
        restore_float_mode(mode)
        start += count


@entry
def write(address: int, slots: Slots, weights: NDArray[np.float32], traits: NDArray[np.float32]) -> None:
    horde, start = horde_at(address, 0), 0
    while start < len(slots):
        bank = _bank_of(horde, slots[start])
        head, first = head_at(bank.head, 0), slots[start] - bank.first_slot
        count = _run_length(bank, slots, start)
        for j in range(count):
            clear_planes(bank, first + j)
            for which in range(N_TRAIT_PLANES):
                plane(bank, which)[first + j] = traits[start + j, which]
            plane(bank, at.W_DOT_X)[first + j] = math.nan  # the last prediction was not these weights'
            plane(bank, at.READING)[first + j] = plane(bank, at.MEAN)[first + j]
        for row in range(horde.n_rows):
            place = _place_in_w(horde, row)
            w = float32s(bank.rows + row * bank.row_stride + 4 * first)
            v = float32s(bank.rows + row * bank.row_stride + 4 * first + bank.half)
            e = head.g * trace_of(bank, row)[0] + head.q * trace_of(bank, row)[1]
            note_change(bank, row)
            for j in range(count):
                w[j], v[j] = weights[start + j, 0, place], weights[start + j, 1, place]
                if e and not head.scaled:
                    plane(bank, at.V_DOT_E)[first + j] += e * v[j]
        for j in range(count):
            adopt_rows(horde, bank, first + j)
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
    """Leave every bank with its true weights in its rows, and nothing deferred or open."""
    horde, mode = horde_at(address, 0), flush_denormals()
    for index in range(horde.n_banks):
        bank = bank_at(horde.banks, index)
        head = head_at(bank.head, 0)
        cut(horde, bank)
        for is_shared in range((2 if horde.shared else 1) * head.is_open):
            for i in range(horde.n_active):
                block = horde.n_actions if is_shared else head.last_action
                row = row_of(horde, int32s(bank.last_features)[i], block)
                for of_v in range(2):
                    into = float32s(bank.rows + row * bank.row_stride + of_v * bank.half)
                    for column in range(bank.size):
                        into[column] = true_weight(bank, row, column, of_v)
                trace_of(bank, row)[1] = 0
        head.stamp = head.is_open = 0
        for column in range(bank.size):
            adopt_rows(horde, bank, column)
    restore_float_mode(mode)


@entry
def adopt(address: int, index: int, columns: NDArray[np.intp]) -> None:
    horde = horde_at(address, 0)
    for column in columns:
        adopt_rows(horde, bank_at(horde.banks, index), column)
