"""Measures the horde's kernel on this computer, beside two plainer ones and the memory's own speed."""

import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

import numpy as np

from robotd.horde.banks import Rule, memory_bytes
from robotd.offline.bench_baselines import Baseline
from robotd.offline.bench_workload import N_ACTIONS, Workload, step_times_ns, usual_ns

Figures = dict[str, Any]

_SMALL, _LARGE = (256, 16), (6065, 457)  # features, and how many are active
COMPARED = [
    replace(workload, rule=Rule.RAW)
    for features in (_SMALL, _LARGE)
    for workload in (
        Workload(*features, 5, 200, "fixed"),
        Workload(*features, 5, 200, "soft"),
        Workload(*features, 200, 1, "fixed"),
    )
]
HOLD = 10
# Soft policies are the costliest: at a decision they touch every action's weights.
FILLED = [Workload(128, 8, 1, 1000, hold=HOLD), Workload(*_LARGE, 1, 250, hold=HOLD)]

_WARM_TICKS = 60  # until the traces have their usual length
_SPAN = 20
_BASELINE_DEMONS = 40
_DENSE_TICKS = 6
_STREAMED_BYTES = 512 << 20  # far more than any cache


def compare(workload: Workload, ticks: int = 160) -> Figures:
    """Nanoseconds per demon-step on one thread, all on the same stream."""
    horde_ns = usual_ns(step_times_ns(workload.horde(threads=1), workload.stream(ticks))[_WARM_TICKS:], _SPAN)
    # The baselines share nothing between demons, so they get 200 in any case: that only suits the caches.
    few = replace(workload, n_banks=N_ACTIONS, bank_size=_BASELINE_DEMONS)
    stream = few.stream(ticks)
    sparse_ns = usual_ns(Baseline(few, dense=False).step_times_ns(stream)[_WARM_TICKS:], _SPAN)
    dense_ns = np.median(Baseline(few, dense=True).step_times_ns(stream.first(_DENSE_TICKS))[2:])
    return {
        "features": workload.n_features,
        "active": workload.n_active,
        "banks": workload.n_banks,
        "bank_size": workload.bank_size,
        "policies": workload.targets,
        "robotd_ns": round(horde_ns / workload.n_demons, 1),
        "sparse_ns": round(sparse_ns / few.n_demons, 1),
        "dense_ns": round(float(dense_ns) / few.n_demons, 1),
    }


def fill(bank: Workload, budget_ms: float, most_bytes: int) -> Figures:
    """Grows a horde of such banks until its costliest ticks fill the budget, or it fills the memory."""
    bank_bytes = memory_bytes(bank.banks, bank.shape)
    most_banks, stream, n_banks = max(1, most_bytes // bank_bytes), bank.stream(_WARM_TICKS + 7 * HOLD), 1
    while True:
        workload = replace(bank, n_banks=n_banks)
        horde = workload.horde()
        times_ns = step_times_ns(horde, stream)[_WARM_TICKS:].reshape(-1, HOLD)
        threads = horde.n_threads
        horde.give_up_memory()
        decision_ns, held_ns = (
            float(np.median(times_ns[:, 0])),
            float(np.median(times_ns[:, 1:].mean(axis=1))),
        )
        banks_in_budget = n_banks * budget_ms * 1e6 / decision_ns
        # A larger horde falls out of the caches, so the estimate is approached from below.
        wanted = min(most_banks, int(banks_in_budget), 30 * n_banks)
        if wanted < 1.5 * n_banks:
            break
        n_banks = wanted
    # Between decisions a demon reads and writes w and v of each active feature.
    moved_bytes = 2 * bank.shape.step_bytes * workload.n_demons
    bandwidth = memory_bandwidth_gb_s(threads, min(most_bytes, _STREAMED_BYTES))
    return {
        "features": bank.n_features,
        "active": bank.n_active,
        "measured_demons": workload.n_demons,
        "threads": threads,
        "ns_per_demon_step": round((decision_ns + (HOLD - 1) * held_ns) / HOLD / workload.n_demons, 2),
        "decision_ms": round(decision_ns / 1e6, 3),
        "demons_in_budget": int(float(f"{banks_in_budget * bank.bank_size:.3g}")),
        "bytes_per_demon": bank_bytes // bank.bank_size,
        "kernel_gb_s": round(moved_bytes / held_ns, 1),
        "memory_gb_s": round(bandwidth, 1),
        "bandwidth_share": round(moved_bytes / held_ns / bandwidth, 2),
    }


def memory_bandwidth_gb_s(threads: int, n_bytes: int) -> float:
    """Bytes read plus bytes written, at best, by threads that stream through an array in place."""
    parts, best_ns = np.ones((threads, n_bytes // 4 // threads), np.float32), np.inf
    with ThreadPoolExecutor(threads) as pool:
        for _ in range(6):
            began_ns = time.perf_counter_ns()
            list(pool.map(lambda part: np.add(part, 1, out=part), parts))
            best_ns = min(best_ns, time.perf_counter_ns() - began_ns)
    return 2 * parts.nbytes / best_ns
