"""Which banks learn when not all of them fit in a tick.

Banks run in an order, essential ones first, until the tick's *limit* of work is reached. Everything here
follows from the sequence of limits alone, which is why one integer a tick lets a replay skip the same banks.
"""

from robotd.horde.native import Record, inlined, int64s, kernel, random_share
from robotd.horde.records import HISTORY, bank_at, turns_at

BANK_OVERHEAD = 16  # a bank's work is its size plus this
SHORTEST_TURN, LONGEST_TURN = 100, 300
_HEADROOM = 0.95  # so that the last banks admitted are not the victims of every jitter
_LENGTH_SEED, _START_SEED = 1, 2


@inlined
def banks_within(horde: Record, work: int) -> int:
    """How many banks of the order start before this much work is done."""
    before, low, high = int64s(horde.work_before), 0, horde.n_banks
    while low < high:
        middle = (low + high) // 2
        if before[middle] < work:
            low = middle + 1
        else:
            high = middle
    return low


@kernel
def arrange(horde: Record) -> None:
    """Write the order: the ring of essential banks and then that of the others, each from its start."""
    turns, before = turns_at(horde.turns, 0), int64s(horde.work_before)
    n_essential, n_optional = horde.n_essential, horde.n_banks - horde.n_essential
    for place in range(horde.n_banks):
        if place < n_essential:
            index = int64s(horde.ring)[(turns.essential_start + place) % n_essential]
        else:
            index = int64s(horde.ring)[
                n_essential + (turns.optional_start + place - n_essential) % n_optional
            ]
        int64s(horde.order)[place] = index
        before[place + 1] = before[place] + bank_at(horde.banks, index).size + BANK_OVERHEAD


@inlined
def _usual_limit(history: int, full: int) -> int:
    """The least limit that half of the history did not exceed: hiccups, even a few, do not move it."""
    limits, usual = int64s(history), full
    for i in range(HISTORY):
        if limits[i] < usual:
            as_low = 0
            for j in range(HISTORY):
                as_low += limits[j] <= limits[i]
            if 2 * as_low >= HISTORY:
                usual = limits[i]
    return usual


@inlined
def _next_start(start: int, served: int, count: int, turn: int) -> int:
    if served >= count or count == 0:  # all fit: vary who comes last, and so bears the hiccups
        return int(random_share(_START_SEED, turn) * count)
    return (start + max(0, served)) % count


@kernel
def end_tick(horde: Record, limit: int, decision: bool) -> None:
    turns, history = turns_at(horde.turns, 0), int64s(horde.history)
    full = int64s(horde.work_before)[horde.n_banks]
    history[turns.ticks % HISTORY] = limit
    turns.ticks += 1
    if decision:
        history[HISTORY + turns.decisions % HISTORY] = limit
        turns.decisions += 1
    # Decisions cost the most. A bank that ran only between them would learn the wrong policy, so the
    # allowance holds on cheap ticks too.
    usual = min(_usual_limit(horde.history, full), _usual_limit(horde.history + 8 * HISTORY, full))
    allowance = full if usual == full else max(1, int(_HEADROOM * usual))
    turns.ticks_left -= 1
    if turns.ticks_left <= 0:
        served, n_essential = banks_within(horde, turns.allowance), horde.n_essential
        turns.turns += 1
        turns.essential_start = _next_start(turns.essential_start, served, n_essential, turns.turns)
        turns.optional_start = _next_start(
            turns.optional_start, served - n_essential, horde.n_banks - n_essential, turns.turns
        )
        spread = LONGEST_TURN - SHORTEST_TURN + 1
        turns.ticks_left = SHORTEST_TURN + int(random_share(_LENGTH_SEED, turns.turns) * spread)
        turns.allowance = allowance
        arrange(horde)
    elif usual < turns.allowance or usual == full:
        turns.allowance = allowance
