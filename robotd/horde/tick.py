"""A whole tick: take in the state, share the banks among the threads, and stop at the deadline."""

import numpy as np

from robotd.horde.bank_step import step_bank
from robotd.horde.frames import take_frame
from robotd.horde.native import (
    CACHE_LINE_BYTES,
    Record,
    atomic_load,
    compare_and_swap,
    copy_bytes,
    current_cpu,
    float32s,
    flush_denormals,
    inlined,
    int32s,
    int64s,
    kernel,
    monotonic_ns,
    prefetch,
    restore_float_mode,
    sem_post,
    sem_trywait,
    sem_wait,
    spliced,
    threaded_entry,
    uint8s,
)
from robotd.horde.records import (
    BANK,
    bank_at,
    feed_at,
    frame_of,
    head_at,
    horde_at,
    plan_at,
    turns_at,
    worker_at,
)
from robotd.horde.turns import BANK_OVERHEAD, arrange, banks_within, end_tick

NO_DEADLINE = 2**62
BAD_INPUT = -1
PLAN_SPACING = 2  # records between the threads' plans, which must not share a cache line
_MOST_FETCHED_BYTES, _BANK_BYTES = 2048, BANK.itemsize
_SPIN_NS = 100_000  # waking from a sleep would take longer than the others' last banks


@inlined
def _is_due(horde: Record, index: int) -> bool:
    """Late banks are spread evenly over the ticks of their period."""
    period = int32s(horde.periods)[index]
    return bool(period == 1 or horde.catching_up or (horde.stamp + index) % period == 0)


@inlined
def _next_due(horde: Record, place: int, end: int) -> int:
    """The first place of the order from this one on whose bank is due, or `end`. Fetches its record."""
    while place < end and not _is_due(horde, int64s(horde.order)[place]):
        place += 1
    if place < end:
        record = horde.banks + _BANK_BYTES * int64s(horde.order)[place]
        for offset in range(0, _BANK_BYTES + CACHE_LINE_BYTES - 8, CACHE_LINE_BYTES):
            prefetch(record + offset)
    return place


@inlined
def _fetch_ahead(horde: Record, index: int, stamp: int) -> None:
    """A share of what a small bank will need. Fetched all at once, it would hold up the arithmetic."""
    bank, frame, previous = bank_at(horde.banks, index), frame_of(horde, stamp), frame_of(horde, stamp - 1)
    if bank.width > 2:
        return
    span, share, line = horde.n_blocks * bank.row_stride, horde.stamp - stamp, bank.head
    line, end = line + share * CACHE_LINE_BYTES, min(bank.rows, bank.head + _MOST_FETCHED_BYTES)
    while line < end:
        prefetch(line)
        line += bank.reach * CACHE_LINE_BYTES
    for by_bank in (frame.beta, frame.lam, frame.interest):
        prefetch(by_bank + 8 * index)
    prefetch(frame.r + 4 * bank.first_target)
    prefetch(frame.z + 4 * bank.first_target)
    rows = bank.rows + frame.action * bank.row_stride
    for k in range(frame.n_changed):
        i = int32s(frame.changed)[k]
        prefetch(rows + int32s(previous.features)[i] * span)
        prefetch(rows + int32s(frame.features)[i] * span)
    # A late bank's turn usually has one decision.
    while share < horde.n_active and (bank.reach > 1 or frame.decision):
        rows = bank.rows + int32s(frame.features)[share] * span
        prefetch(rows)
        prefetch(rows + span - 4)
        share += bank.reach


@inlined
def _catch_up(horde: Record, index: int, following: int, plan: Record) -> int:
    """Steps a bank through the ticks that it has yet to see. Gives the updates that it made."""
    bank = bank_at(horde.banks, index)
    head, learned = head_at(bank.head, 0), 0
    # A bank that sat out its last turn starts its trace a tick earlier, and so loses no further update.
    for stamp in range(max(head.stamp + 1, horde.stamp - bank.reach), horde.stamp + 1):
        frame = frame_of(horde, stamp)
        if frame.stamp == stamp:
            if following >= 0:
                _fetch_ahead(horde, following, stamp)
            follows = frame.follows != 0 and head.stamp == stamp - 1 and stamp > horde.stamp - bank.reach
            learned += step_bank(horde, bank, index, frame, plan, follows)
    return int(bank.size * learned)


@kernel
def _run_banks(horde: Record, thread: int) -> None:
    """Claim and step batches of banks. Claims go in order, so the banks that ran are a prefix of it."""
    plan, before = plan_at(horde.plans, PLAN_SPACING * thread), int64s(horde.work_before)
    admitted, timed = horde.admitted, horde.deadline_ns != NO_DEADLINE
    began_ns, done, updated = monotonic_ns() if timed else 0, 0, 0
    while True:
        first = atomic_load(horde.next_bank)
        if first >= admitted:
            break
        end = min(admitted, banks_within(horde, before[first] + horde.grain))
        work = before[end] - before[first]
        if timed:
            now_ns = monotonic_ns()
            if now_ns + ((now_ns - began_ns) * work // done if done else 0) >= horde.deadline_ns:
                break
        if compare_and_swap(horde.next_bank, first, end) != first:
            continue
        place = _next_due(horde, first, end)
        following = _next_due(horde, place + 1, end)
        while place < end:
            later, order = _next_due(horde, following + 1, end), int64s(horde.order)
            updated += _catch_up(horde, order[place], order[following] if following < end else -1, plan)
            place, following = following, later
        done += work
    plan.updated = updated


@inlined
def _wake_workers(horde: Record) -> None:
    cpu, wanted, spare = current_cpu(), horde.n_threads - 1, horde.n_workers - horde.n_threads + 1
    for index in range(horde.n_workers):
        worker = worker_at(horde.workers, index)
        if worker.cpu == cpu and spare:  # the caller is already working on that core
            spare -= 1
        elif wanted:
            wanted -= 1
            worker.woken = 1
            sem_post(worker.start)


@inlined
def _await_workers(horde: Record) -> None:
    for index in range(horde.n_workers):
        worker = worker_at(horde.workers, index)
        # Taking back the signal of a worker that has not woken yet spares us the wait for it.
        if worker.woken and sem_trywait(worker.start) == 0:
            worker.woken = 0
    for index in range(horde.n_workers):
        if worker_at(horde.workers, index).woken:
            sleep_ns = monotonic_ns() + _SPIN_NS
            while (
                sem_trywait(horde.finished) if monotonic_ns() < sleep_ns else sem_wait(horde.finished)
            ) != 0:
                pass
    for index in range(horde.n_workers):
        worker = worker_at(horde.workers, index)
        if worker.woken:
            horde.updated += plan_at(horde.plans, PLAN_SPACING * (index + 1)).updated
            worker.woken = 0


@spliced
def _serve(horde: Record, index: int) -> None:
    """A worker's life: asleep, but for its share of each tick."""
    while not horde.closing:
        if sem_wait(worker_at(horde.workers, index).start) == 0 and not horde.closing:
            mode = flush_denormals()
            _run_banks(horde, index + 1)
            restore_float_mode(mode)
            sem_post(horde.finished)


@spliced
def _step(horde: Record, action: int, decision: bool, deadline_ns: int, limit: int) -> int:
    if not (horde.catching_up or take_frame(horde, action, decision)):
        return BAD_INPUT
    before = int64s(horde.work_before)
    if before[horde.n_banks] == 0:
        arrange(horde)
    limit = max(0, min(limit, before[horde.n_banks]))
    horde.admitted = banks_within(horde, min(limit, turns_at(horde.turns, 0).allowance))
    horde.deadline_ns, horde.start_ns = deadline_ns, monotonic_ns() if deadline_ns != NO_DEADLINE else 0
    int64s(horde.next_bank)[0] = 0
    mode = flush_denormals()
    if horde.n_workers:
        _wake_workers(horde)
    _run_banks(horde, np.int64(0))
    horde.updated = plan_at(horde.plans, 0).updated
    _await_workers(horde)
    restore_float_mode(mode)

    ran = int64s(horde.next_bank)[0]
    horde.skipped = horde.n_demons - (before[ran] - BANK_OVERHEAD * ran)
    if ran < horde.admitted:
        limit = before[ran]
    elif ran < horde.n_banks and deadline_ns != NO_DEADLINE:
        # Say how much would have fitted, so that the allowance can grow again.
        room = (deadline_ns - horde.start_ns) / max(1, monotonic_ns() - horde.start_ns)
        limit = int(min(limit, before[ran] * max(1.0, room)))
    if not horde.catching_up:
        end_tick(horde, limit, decision)
    return limit


@threaded_entry
def run(address: int, thread: int, action: int, decision: bool, deadline_ns: int, limit: int) -> int:
    """Thread 0 steps, and gets the work that fitted or BAD_INPUT. Any other serves until the horde closes.

    They share an entry because each entry compiles and loads its own copy of the whole kernel.
    """
    horde, fitted, updated = horde_at(address, 0), 0, 0
    if thread:
        _serve(horde, thread - 1)
        return 0
    for step in range(max(1, horde.n_steps)):
        if horde.n_steps:
            action, decision = int64s(horde.actions)[step], uint8s(horde.decisions)[step] != 0
            horde.follows &= not uint8s(horde.cuts)[step]
            for k in range(horde.n_feeds):
                feed = feed_at(horde.feeds, k)
                copy_bytes(feed.into, feed.source + step * feed.stride, feed.bytes)
        fitted = _step(horde, action, decision, deadline_ns, limit)
        if fitted == BAD_INPUT:
            break
        updated += horde.updated
        for k in range(horde.n_kept if horde.n_steps else 0):
            prediction = float32s(horde.predictions)[int32s(horde.kept_slots)[k]]
            float32s(horde.kept)[step * horde.n_kept + k] = prediction
    horde.updated = updated
    return fitted
