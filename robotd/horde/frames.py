"""Takes in a tick's input, and works out what all banks' step sizes share: rarity and freshness."""

import math

import numpy as np

from robotd.horde.native import Record, copy_bytes, float32s, float64s, inlined, int32s, int64s, spliced
from robotd.horde.records import frame_of, row_of, visits_at

VISIT_MEMORY = 2**19  # ticks
RAREST = 0.005  # a row that is active less often than this gets no larger a step
# A feature is new if it was off for this many ticks. Each new one ends some of the stay in one situation.
NEW_AFTER, NEWS_EFFECT = 1000, 8.0
# A stay counts fully until it is this many times as long as usual, and then ever less.
USUAL_STAYS, SHORTEST_STAY = 2.0, 300.0


@inlined
def _rarity(share: float) -> float:
    """In powers of two, so that it seldom changes while its row is active."""
    bits = np.float32(1 / (share + RAREST)).view(np.uint32) & np.uint32(0x7F800000)
    return np.uint32(bits).view(np.float32)  # type: ignore[return-value]


@inlined
def _freshness(visits: Record, new_share: float) -> float:
    """Repeating one situation teaches nothing more, and must not wear away what is known of the others."""
    visits.ticks = min(visits.ticks + 1, VISIT_MEMORY)
    visits.staleness = visits.staleness * max(0.0, 1 - NEWS_EFFECT * new_share) + 1
    visits.usual_staleness += (math.log(visits.staleness) - visits.usual_staleness) / visits.ticks
    longest = max(SHORTEST_STAY, USUAL_STAYS * math.exp(visits.usual_staleness))
    return float(min(1.0, longest / visits.staleness) ** 4)


@inlined
def _count_visits(horde: Record, frame: Record) -> None:
    """Old visits fade because new ones count for more."""
    visits, counts, features = visits_at(horde.visits, 0), float64s(horde.row_visits), int32s(frame.features)
    if visits.unit > 1e100:
        for row in range(horde.n_rows):
            counts[row] /= visits.unit
        visits.total, visits.unit = visits.total / visits.unit, 1.0
    visits.unit = max(visits.unit, 1.0) * (1 + 1 / VISIT_MEMORY)
    visit = visits.unit * frame.freshness
    visits.total += visit
    frame.scaled_squared = frame.shared_scaled_squared = 0.0
    per_total = 1 / visits.total
    for block in range(horde.n_blocks):
        is_shared = block == horde.n_actions
        visited = is_shared or block == frame.action
        if visited or frame.decision:
            scaled, total = float32s(frame.scaled + 4 * block * horde.n_active), 0.0
            for i in range(horde.n_active):
                row, value = row_of(horde, features[i], block), float32s(frame.values)[i]
                counts[row] += visit if visited else 0.0
                scaled[i] = value * _rarity(counts[row] * per_total)
                total += value * scaled[i]
            if is_shared:
                frame.shared_scaled_squared = total * horde.shared * horde.shared
            if visited:
                frame.scaled_squared += frame.shared_scaled_squared if is_shared else total


@inlined
def _list_changes(horde: Record, frame: Record, previous: Record) -> None:
    """The places among the active features at which the two frames differ, if they have the same action."""
    frame.n_changed = 0
    for i in range(horde.n_active):
        same = int32s(frame.features)[i] == int32s(previous.features)[i]
        same &= float32s(frame.values)[i] == float32s(previous.values)[i]
        for block in (frame.action, horde.n_blocks - 1 if horde.shared else frame.action):
            at = block * horde.n_active + i
            same &= float32s(frame.scaled)[at] == float32s(previous.scaled)[at]
        if not same:
            int32s(frame.changed)[frame.n_changed] = i
            frame.n_changed += 1


@spliced
def take_frame(horde: Record, action: int, decision: bool) -> bool:
    """Copy the caller's input. False if it is one that would corrupt memory or weights."""
    stamp, last_active, squared, new = horde.stamp + 1, int64s(horde.last_active), 0.0, 0
    sound, checked = 0 <= action < horde.n_actions, 0
    while sound and checked < horde.n_active:
        feature, value = int32s(horde.active)[checked], float32s(horde.values)[checked]
        sound = 0 <= feature < horde.n_features and last_active[feature] != stamp and math.isfinite(value)
        if sound:
            new += last_active[feature] == 0 or stamp - last_active[feature] > NEW_AFTER
            last_active[feature] = stamp
            squared += value * value
            checked += 1
    if not sound:
        for i in range(checked):
            last_active[int32s(horde.active)[i]] = stamp - 1
        return False
    frame, horde.stamp = frame_of(horde, stamp), stamp
    copy_bytes(frame.features, horde.active, 4 * horde.n_active)
    copy_bytes(frame.values, horde.values, 4 * horde.n_active)
    copy_bytes(frame.beta, horde.beta, 8 * horde.n_banks)
    copy_bytes(frame.lam, horde.lam, 8 * horde.n_banks)
    copy_bytes(frame.interest, horde.interest, 8 * horde.n_banks)
    copy_bytes(frame.r, horde.r, 4 * horde.n_targets)
    copy_bytes(frame.z, horde.z, 4 * horde.n_targets)
    if decision:
        copy_bytes(frame.policies, horde.policies, 8 * horde.n_policies * horde.n_actions)
        copy_bytes(frame.behavior, horde.behavior, 8 * horde.n_actions)
    frame.action, frame.decision, frame.stamp, frame.follows = action, decision, stamp, horde.follows
    frame.values_squared = squared * (1 + horde.shared * horde.shared)
    frame.freshness, horde.follows = _freshness(visits_at(horde.visits, 0), new / horde.n_active), 1
    _count_visits(horde, frame)
    _list_changes(horde, frame, frame_of(horde, stamp - 1))
    return True
