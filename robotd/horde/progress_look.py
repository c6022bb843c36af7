"""The compiled half of learning progress: choosing a cell, and looking at its weight in every demon."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from robotd.arrays import Singles
from robotd.horde.native import (
    Record,
    entry,
    float32s,
    flush_denormals,
    inlined,
    int32s,
    kernel,
    restore_float_mode,
    zero_bytes,
)
from robotd.horde.records import USUAL_ERROR, bank_at, plane
from robotd.horde.turns import BANK_OVERHEAD
from robotd.horde.weights import add_row, scales

MEMORY = 0.85  # what is left of a move after one more look
FLOOR = 0.8  # standard deviations of drift that chance could explain
RECORD_MEMORY = 0.98
# Progress is in units of the demon's usual error, or of this share of its scale once it is that exact.
LEAST_ERROR = 0.04
# What a cell teaches at first is no surprise.
FIRST_RECORD, UNSURPRISING_LOOKS = 0.25, 6
# A drift surprises when it passes this many times the cell's record, plus this share of the target's scale.
SURPRISE_FACTOR, SURPRISE_SHARE = 2.0, 0.03
# It must also pass the demon's record over all cells by this factor. That fades so much slower than progress.
OWN_FACTOR, OWN_SLOWNESS = 1.25, 20
# So few looks cannot show steadiness. What cells prove to be worth in the next as many is the *promise*.
YOUNG_LOOKS, _PROMISE_STEP = 4, 0.02
# A new tile is expected to teach so many times that, and a sixteenth of it after so many looks at its cells.
NEW_TILE_PROMISES, FAMILIAR_LOOKS = 50.0, 18.0
DRIFT, SPREAD, RECORD = range(3)
PROGRESS, SURPRISE, FRESH_SINCE, OWN_RECORD = range(4)

# `dwell` counts the ticks in the cell since the last look, and `exposure` sums it as drift sums moves.
CELL = np.dtype(
    [(name, np.int64) for name in ("row", "dwell", "looks", "looked", "queued", "queue")]
    + [(name, np.float64) for name in ("exposure", "level")]
)
# The constants; then the queue of cells, and the look that is under way.
CLOCK = np.dtype(
    [(name, np.int64) for name in ("gap", "least_dwell", "work", "tick", "head", "count", "bank", "dwell")]
    + [(name, np.int64) for name in ("began", "ended")]
    + [(name, np.float64) for name in ("minute", "fading", "sum", "promise")]
)
# The demons that have been surprised since this was last cleared, and the most surprised of them.
NAMED = 8
NEWS = np.dtype([("count", np.int64), ("slots", np.int64, NAMED), ("surprises", np.float64, NAMED)])


# Three of the four statistics keep only the upper half of a float32, which is ample for them.
@inlined
def _widen(half: int) -> Any:
    return np.uint32(np.uint32(half) << np.uint32(16)).view(np.float32)


@inlined
def _single(value: float) -> Any:
    return np.float32(value)


@inlined
def _narrow(value: float) -> Any:
    return np.uint16((np.float32(value).view(np.uint32) + np.uint32(0x8000)) >> np.uint32(16))


@kernel
def _look_at_bank(
    bank: Record, gain: float, per_minute: float, share: float, kept: float, cell: Record,
    scratch: Singles, anchors: Singles, moves: NDArray[np.uint16], demons: Singles,
) -> None:  # fmt: skip
    """Turns the weights in scratch[0] into progress, and puts new surprises in scratch[1]."""
    f32, first, scale = np.float32, np.uint64(bank.first_slot), scales(bank)
    gain, per_minute, share, kept = _single(gain), _single(per_minute), _single(share), _single(kept)
    fresh_before, first_record = (f32(cell.looked), f32(1)) if cell.looks else (f32(-1), f32(FIRST_RECORD))
    own_kept = f32(kept ** (1 / OWN_SLOWNESS))
    usual_error = plane(bank, USUAL_ERROR)
    heed = f32(cell.looks >= UNSURPRISING_LOOKS)
    for column in range(np.uint64(bank.size)):
        slot, weight = first + column, scratch[0, column]
        move = (weight - anchors[slot]) * gain / scale[column] if scale[column] > 0 else f32(0)
        move = min(max(move, f32(-1)), f32(1))  # lest a diverging demon outshine all the others
        drift = f32(MEMORY) * _widen(moves[DRIFT, slot]) + move
        spread = f32(MEMORY) * _widen(moves[SPREAD, slot])
        spread = math.sqrt(spread * spread + move * move)
        record = _widen(moves[RECORD, slot])
        sound = (scale[column] >= 0) & (abs(weight) < f32(1e30))
        if not (sound & (demons[FRESH_SINCE, slot] < fresh_before)):
            drift, spread, record = f32(0), f32(0), first_record
        progress = max(f32(0), abs(drift) - f32(FLOOR) * spread) * per_minute
        error = math.sqrt(max(usual_error[column], f32(0))) / scale[column] if scale[column] > 0 else f32(0)
        progress /= error if error > LEAST_ERROR else f32(LEAST_ERROR)
        own_record = own_kept * demons[OWN_RECORD, slot]
        usual = max(f32(SURPRISE_FACTOR) * record + f32(SURPRISE_SHARE), f32(OWN_FACTOR) * own_record)
        surprise = heed * abs(drift) / usual
        demons[OWN_RECORD, slot] = max(own_record, heed * abs(drift))
        anchors[slot], scratch[0, column] = weight, progress
        scratch[1, column] = surprise if demons[SURPRISE, slot] <= 1 else f32(0)
        moves[DRIFT, slot], moves[SPREAD, slot] = _narrow(drift), _narrow(spread)
        moves[RECORD, slot] = _narrow(max(abs(drift), f32(RECORD_MEMORY) * record))
        demons[PROGRESS, slot] = kept * demons[PROGRESS, slot] + share * progress
        demons[SURPRISE, slot] = max(kept * demons[SURPRISE, slot], surprise)


@inlined
def _gather(bank: Record, scratch: Singles, news: Record) -> float:
    total = 0.0
    for column in range(np.uint64(bank.size)):
        total += scratch[0, column]
        if scratch[1, column] > 1:
            news.count += 1
            least = 0
            for place in range(NAMED):
                least = place if news.surprises[place] < news.surprises[least] else least
            if scratch[1, column] > news.surprises[least]:
                news.slots[least] = bank.first_slot + np.int64(column)
                news.surprises[least] = scratch[1, column]
    return total


@inlined
def _visit(horde: Record, clock: Record, cells: Any, groups: NDArray[np.int64], action: int) -> float:
    """Notes the cells of this state and action, and gives their mean level, which favors the new ones."""
    level = 0.0
    for group in range(len(groups)):
        tile = int32s(horde.active)[groups[group, 0]] - groups[group, 1]
        first, looks = (groups[group, 2] + tile) * horde.n_actions, 0
        for index in range(first, first + horde.n_actions):
            looks += max(cells[index].looks, 0)
        index = first + action
        cell = cells[index]
        cell.dwell += 1
        level += cell.level + clock.promise * NEW_TILE_PROMISES / (1 + looks / FAMILIAR_LOOKS) ** 4
        ripe = cell.dwell >= clock.least_dwell and clock.tick - cell.looked >= clock.gap
        if (ripe or not cell.looks) and not cell.queued:
            cell.queued = 1
            cells[(clock.head + clock.count) % len(cells)].queue = index
            clock.count += 1
    return level / max(1, len(groups))


@entry
def step(
    context: Any, action: int, clocks: Any, news: Any, cells: Any, groups: NDArray[np.int64],
    scratch: Singles, anchors: Singles, moves: NDArray[np.uint16], demons: Singles,
) -> float:  # fmt: skip
    horde, clock, mode = context[0], clocks[0], flush_denormals()
    clock.tick += 1
    level, work = _visit(horde, clock, cells, groups, action), clock.work
    # What a prediction gains when all its weights move as this one did.
    gain = 0.0
    for i in range(horde.n_active):
        gain += float32s(horde.values)[i] ** 2 * (1 + horde.shared * horde.shared)
    while clock.count and work > 0:
        index = cells[clock.head].queue
        cell = cells[index]
        if clock.bank == 0:
            clock.dwell, clock.began, clock.sum, cell.dwell = cell.dwell, clock.tick, 0.0, 0
            cell.exposure = MEMORY * cell.exposure + clock.dwell
        kept = math.exp((clock.ended - clock.began) / clock.fading)
        share = clock.dwell / (clock.fading * len(groups))
        while clock.bank < horde.n_banks and work > 0:
            bank = bank_at(horde.banks, clock.bank)
            zero_bytes(scratch.ctypes.data, bank.half)
            add_row(bank, cell.row, 1.0, np.int64(scratch.ctypes.data))
            _look_at_bank(
                bank, gain, clock.minute / cell.exposure, share, kept, cell,
                scratch, anchors[index], moves[index], demons,
            )  # fmt: skip
            clock.sum += _gather(bank, scratch, news[0])
            clock.bank += 1
            work -= bank.size + BANK_OVERHEAD
        if clock.bank == horde.n_banks:
            cell.level, cell.looked, cell.queued = clock.sum, clock.began, 0
            cell.looks += 1
            if YOUNG_LOOKS < cell.looks <= 2 * YOUNG_LOOKS:
                clock.promise += _PROMISE_STEP * (cell.level - clock.promise)
            clock.head, clock.count = (clock.head + 1) % len(cells), clock.count - 1
            clock.bank, clock.ended = 0, clock.began
    restore_float_mode(mode)
    return float(level)
