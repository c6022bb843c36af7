"""Copying demons from the banks of a horde that is still learning into those of the next."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from robotd.horde.native import (
    Record,
    copy_bytes,
    entry,
    float32s,
    flush_denormals,
    inlined,
    monotonic_ns,
    restore_float_mode,
    uint8s,
)
from robotd.horde.records import (
    HEAD,
    N_PLANES,
    SCALE,
    W_DOT_X,
    bank_at,
    head_at,
    horde_at,
    plane,
    trace_of,
)
from robotd.horde.traces import adopt_rows, true_weight

_BYTES_BETWEEN_LOOKS = 200_000  # at the clock; also the least that a call gets done
_HEAD_BYTES = HEAD.itemsize
GROUP, ROW, LAPS = range(3)


@inlined
def _copy_columns(move: Record, source: Record, start: int, target: Record, into: int, lines: int) -> None:
    for line in range(lines):
        copy_bytes(
            into + line * target.half + 4 * move.target_column,
            start + line * source.half + 4 * move.source_column,
            4 * move.count,
        )


@entry
def copy_rows(
    old_address: int,
    new_address: int,
    moves: NDArray[Any],
    groups: NDArray[np.int64],
    cursor: NDArray[np.int64],
    deadline_ns: int,
) -> bool:
    """Go once round the old banks' rows, copying those that have changed. False if time ran out first.

    `groups` holds where each old bank's moves begin, and then their end.
    """
    old, new, n_groups, work = horde_at(old_address, 0), horde_at(new_address, 0), len(groups) - 1, 0
    for _ in range(n_groups + 1 if n_groups else 0):  # The first may have been begun already.
        first, end = groups[cursor[GROUP]], groups[cursor[GROUP] + 1]
        source = bank_at(old.banks, moves[first].source)
        changed = uint8s(source.changed_rows)
        for row in range(cursor[ROW], old.n_rows):
            work += 8
            if work > _BYTES_BETWEEN_LOOKS:
                if monotonic_ns() >= deadline_ns:
                    cursor[ROW] = row
                    return False
                work = 0
            if changed[row]:
                changed[row] = 0
                for index in range(first, end):
                    move = moves[index]
                    target = bank_at(new.banks, move.target)
                    into = target.rows + row * target.row_stride
                    _copy_columns(move, source, source.rows + row * source.row_stride, target, into, 2)
                    work += 128 + 8 * move.count
        cursor[GROUP], cursor[ROW] = (cursor[GROUP] + 1) % n_groups, 0
        cursor[LAPS] += cursor[GROUP] == 0
    return True


@inlined
def _inherit_trace(horde: Record, source: Record, target: Record) -> None:
    copy_bytes(target.head, source.head, _HEAD_BYTES)
    copy_bytes(target.last_features, source.last_features, 4 * horde.n_active)
    copy_bytes(target.last_values, source.last_values, 4 * horde.n_active)
    copy_bytes(target.trace_bits, source.trace_bits, 8 * ((horde.n_rows + 63) // 64))
    for row in range(horde.n_rows):
        copy_bytes(target.trace + row * target.trace_stride, source.trace + row * source.trace_stride, 8)


@inlined
def _leave_trace(horde: Record, move: Record, source: Record, target: Record) -> None:
    """Demons that join another trace take along what their own still owed them."""
    for row in range(horde.n_rows):
        for of_v in range(2 if trace_of(source, row)[0] or trace_of(source, row)[1] else 0):
            into = float32s(target.rows + row * target.row_stride + of_v * target.half)
            for j in range(move.count):
                into[move.target_column + j] = true_weight(source, row, move.source_column + j, of_v)
    in_step = head_at(source.head, 0).stamp == head_at(target.head, 0).stamp
    for column in range(move.target_column, move.target_column + move.count):
        adopt_rows(horde, target, column)
        if not in_step:
            plane(target, W_DOT_X)[column] = math.nan
        if plane(target, SCALE)[column] < 0:  # this bank wipes its rows in another order
            plane(target, SCALE)[column] = -horde.wipe_steps


@entry
def copy_rest(
    old_address: int,
    new_address: int,
    moves: NDArray[Any],
    parent: NDArray[np.int64],
    adopts: NDArray[np.bool_],
) -> None:
    """All but the rows, which must just have been copied."""
    old, new, mode = horde_at(old_address, 0), horde_at(new_address, 0), flush_denormals()
    for index in range(len(parent)):
        if parent[index] >= 0:
            source, target = bank_at(old.banks, parent[index]), bank_at(new.banks, index)
            if adopts[index]:
                into = new.predictions + 4 * target.first_slot
                copy_bytes(into, old.predictions + 4 * source.first_slot, 4 * target.size)
            else:
                _inherit_trace(new, source, target)
    for index in range(len(moves)):
        move = moves[index]
        source, target = bank_at(old.banks, move.source), bank_at(new.banks, move.target)
        _copy_columns(move, source, source.planes, target, target.planes, N_PLANES)
        into = new.predictions + 4 * (target.first_slot + move.target_column)
        copy_bytes(into, old.predictions + 4 * (source.first_slot + move.source_column), 4 * move.count)
        if not move.inherits:
            _leave_trace(new, move, source, target)
    restore_float_mode(mode)
