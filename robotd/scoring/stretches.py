"""The kernel that scores demons on the stretches in which the behavior acts as they would.

A stretch begins with a prediction, and adds up the return. Each decision multiplies its weight by π / b, so
one that strays counts for nothing, and those that go on make up for it. No prediction enters a return.
"""

import math
from typing import Any

import numpy as np

from robotd.arrays import Floats, Indices, Integers, Records, Singles
from robotd.compiler.layout import BEHAVIOR_ROW
from robotd.horde.banks import GREEDY
from robotd.horde.calls import action_values_at
from robotd.jit import njit
from robotd.scoring import record
from robotd.scoring.returns import UNKNOWN_SHARE

# A tester scores one demon at a time: the one at `place` in the rota, and then every `stride`th up to `end`.
# `gain` and `open` are the return and the unfinished share of the `ticks` since its stretches last moved on.
# `offer` is the weight of a stretch that may begin once the demon has predicted.
TESTER = np.dtype(
    [(name, np.float64) for name in ("gain", "open", "offer")]
    + [("learned", np.int64)]
    + [(name, np.int32) for name in ("slot", "bank", "target", "policy", "ticks", "turn_ticks")]
    + [(name, np.int32) for name in ("place", "first", "end", "stride")]
    + [(name, np.float64) for name in ("overlap", "spread_overlap", "dice")]
)
STRETCH = np.dtype(
    [(name, np.float32) for name in ("weight", "gain", "open", "prediction", "reading", "mean")]
)
BANK = np.dtype([(name, np.int64) for name in ("first_slot", "first_target", "policy", "excluded")])
STRETCHES = 6  # a tester

# The behavior seldom keeps to another policy until 99% of a question has passed.
OFF_POLICY_UNKNOWN_SHARE = 0.125
# A few rare stretches must not outweigh all the rest. The first bound leans a score towards the states in
# which the behavior takes the policy's actions. What the second cuts off counts as not seen.
LARGEST_OFFER, LARGEST_WEIGHT = 60.0, 240.0
# An on-policy demon need not heed decisions, which may come on every tick.
_ON_POLICY_TICKS = 10
# The sums forget over half of the time for which the demon has been tested, within these bounds.
SHORTEST_MEMORY_S, LONGEST_MEMORY_S = 10.0, 1200.0
# In rotation, stretches begin for one TURN_S, and may take two more to end.
TURN_S = 60.0
_GOLDEN = 0.6180339887498949


@njit(cache=True, _nrt=False)
def _take_demon(tester: Any, stretches: Records, rota: Indices, banks: Records) -> None:
    slot, low, high = rota[tester.place], 0, len(banks) - 1
    while low < high:
        middle = (low + high + 1) // 2
        low, high = (middle, high) if banks[middle].first_slot <= slot else (low, middle - 1)
    tester.slot, tester.bank, tester.policy = slot, low, banks[low].policy
    tester.target = banks[low].first_target + slot - banks[low].first_slot
    tester.turn_ticks, tester.offer, tester.overlap, tester.spread_overlap = 0, 0.0, 0.0, 0.0
    for k in range(len(stretches)):
        stretches[k].weight = 0


@njit(cache=True, inline="always")
def _add_return(tester: Any, stretch: Any, sums: Singles) -> None:
    weight, actual = np.float64(stretch.weight), np.float64(stretch.gain) / (1.0 - stretch.open)
    earlier, lead = np.float64(sums[record.WEIGHT]), actual - sums[record.MEAN]
    share = weight / (earlier + weight)
    spread = earlier * share * lead * lead
    sums[record.WEIGHT] += weight
    sums[record.MEAN] += share * lead
    sums[record.SPREAD] += spread
    apart = np.float64(stretch.reading) - sums[record.READING_MEAN]
    sums[record.READING_MEAN] += share * apart
    sums[record.READING_SPREAD] += earlier * share * apart * apart
    sums[record.ERROR] += weight * (stretch.prediction - actual) ** 2
    sums[record.READING_ERROR] += weight * (stretch.reading - actual) ** 2
    sums[record.MEAN_ERROR] += weight * (stretch.mean - actual) ** 2
    for root, term, overlap in (
        (record.WEIGHT_ROOT, weight, tester.overlap),
        (record.SPREAD_ROOT, spread, tester.spread_overlap),
    ):
        sums[root] = math.sqrt(np.float64(sums[root]) ** 2 + term * (term + 2 * overlap))
    tester.overlap += weight
    tester.spread_overlap += spread


@njit(cache=True, inline="always")
def _move_on(tester: Any, stretches: Records, sums: Singles, ratio: float, tick_s: float) -> bool:
    """Scores the stretches that have ended, and weighs the others by `ratio`. Gives whether any is left."""
    seconds, any_left = tester.ticks * tick_s, False
    # A demon without a past has just been reset, or asks another question than its stretches did.
    broken = not (math.isfinite(tester.gain) and sums[record.TESTED_S] > 0)
    memory_s = min(max(sums[record.TESTED_S] / 2, SHORTEST_MEMORY_S), LONGEST_MEMORY_S)
    kept = memory_s / (memory_s + seconds)
    for column in range(record.MEAN):
        sums[column] = sums[column] * kept if sums[column] > 1e-30 else 0.0  # It would reach denormals.
    sums[record.SPAN_S] += seconds
    sums[record.TESTED_S] += seconds
    fading = 0.0 if broken or tester.overlap < 1e-30 else tester.open
    tester.overlap *= fading
    tester.spread_overlap *= fading
    unknown = UNKNOWN_SHARE if tester.policy == BEHAVIOR_ROW else OFF_POLICY_UNKNOWN_SHARE
    for k in range(len(stretches)):
        stretch = stretches[k]
        if broken or not 1e-12 < stretch.weight < 1e12:
            stretch.weight = 0
            continue
        stretch.gain += stretch.open * tester.gain
        stretch.open *= tester.open
        if stretch.open <= unknown:
            _add_return(tester, stretch, sums)
            stretch.weight = 0
        stretch.weight = min(stretch.weight * ratio, max(stretch.weight, LARGEST_WEIGHT))
        any_left |= stretch.weight > 0
    tester.turn_ticks = min(tester.turn_ticks + tester.ticks, 2**30)
    tester.gain, tester.open, tester.ticks = 0.0, 1.0, 0
    return any_left


@njit(cache=True, inline="always")
def _begin(tester: Any, stretches: Records, sums: Singles, prediction: float, reading: float) -> None:
    """If none is free, it draws lots with the lightest stretch, and the winner takes both weights."""
    lightest = 0
    for k in range(1, len(stretches)):
        if stretches[k].weight < stretches[lightest].weight:
            lightest = k
    stretch = stretches[lightest]
    sums[record.BEGUN] += tester.offer
    stretch.weight += tester.offer
    tester.dice += _GOLDEN - (tester.dice + _GOLDEN >= 1)
    if tester.dice * stretch.weight < tester.offer:
        stretch.gain, stretch.open, stretch.prediction, stretch.reading = 0, 1, prediction, reading
        stretch.mean = sums[record.MEAN] if sums[record.WEIGHT] else reading


@njit(cache=True, inline="always")
def _greedy_share(values: Floats, excluded: int, action: int) -> float:
    ties = 0
    for other in range(len(values)):
        if excluded >> min(other, 63) & 1:
            if other == action:
                return 0.0
        elif values[other] > values[action]:
            return 0.0
        else:
            ties += values[other] == values[action]
    return 1 / ties if ties else 0.0


@njit(cache=True, _nrt=False)
def step(
    testers: Records, all_stretches: Records, all_sums: Singles, rota: Indices, banks: Records,
    values: Floats, learned: Integers, predictions: Singles, active: Indices, beta: Floats, interest: Floats,
    r: Singles, z: Singles, policies: Floats, behavior: Floats, tick_s: float,
    horde: int, action: int, decision: int,
) -> int:  # fmt: skip
    """After each step of the horde, which it only reads. Gives how many testers moved their stretches on."""
    moved = 0
    for t in range(len(testers)):
        tester = testers[t]
        if tester.slot < 0:
            _take_demon(tester, all_stretches[t], rota, banks)
            tester.learned = learned[tester.bank]
        bank, target = tester.bank, tester.target
        ending = beta[bank]
        if tester.open > 1e-30:
            tester.gain += tester.open * (r[target] + ending * z[target])
            tester.open *= 1 - ending
        tester.ticks += 1
        # A late bank, or one that sits out, has a prediction for this tick only if it has just learned.
        predicted, tester.learned = learned[bank] != tester.learned, learned[bank]
        decides = decision and (tester.policy != BEHAVIOR_ROW or tester.ticks >= _ON_POLICY_TICKS)
        if not (decides or (predicted and tester.offer > 0)):
            continue
        stretches, sums, ratio = all_stretches[t], all_sums[tester.slot], 1.0
        if decides and tester.policy != BEHAVIOR_ROW:
            if tester.policy == GREEDY:
                action_values_at(horde, rota[tester.place : tester.place + 1], active, values)
                pi = _greedy_share(values[0], banks[bank].excluded, action)
            else:
                pi = policies[tester.policy, action]
            ratio = pi / behavior[action] if pi > 0 and behavior[action] > 0 else 0.0
        any_left = _move_on(tester, stretches, sums, ratio, tick_s)
        moved += 1
        if tester.first + tester.stride < tester.end and tester.turn_ticks * tick_s > TURN_S:
            tester.offer = 0.0
            if not any_left or tester.turn_ticks * tick_s > 3 * TURN_S:
                following = tester.place + tester.stride
                tester.place, tester.slot = following if following < tester.end else tester.first, -1
        elif decides:
            tester.offer = min(ratio, LARGEST_OFFER)
        if predicted and tester.offer > 0:
            reading = z[target] + (r[target] / ending if ending > 0 else 0.0)
            if ending < 1 and interest[bank] > 0 and math.isfinite(reading + predictions[tester.slot]):
                _begin(tester, stretches, sums, predictions[tester.slot], reading)
            tester.offer = 0.0
    return moved
