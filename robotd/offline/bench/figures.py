"""Times the horde beside two plainer kernels and the memory's own speed, and tabulates the figures."""

import time
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

import numpy as np
from rich import box
from rich.table import Column, Table

from robotd.footprint import format_bytes
from robotd.horde.banks import memory_bytes
from robotd.offline.bench.workloads import (
    N_ACTIONS,
    PlainKernel,
    Workload,
    least_bytes_per_step,
    step_times_ns,
    usual_ns,
)

Figures = dict[str, Any]

# Features, and how many are active. The usual ones are as many as a Create 2 has by default.
_SMALL, _USUAL, _LARGE = (256, 16), (314, 43), (6065, 457)
HOLD = 10
COMPARED = [
    workload
    for features in (_SMALL, _LARGE)
    for hold in (HOLD, 1)
    for workload in (
        Workload(*features, 5, 200, "fixed", hold),
        Workload(*features, 5, 200, "soft", hold),
        Workload(*features, 200, 1, "fixed", hold),
        Workload(*features, 200, 1, "greedy", hold),
    )
]
# Soft policies are the costliest: at a decision they touch every action's weights.
FILLED = [Workload(*_USUAL, 1, 1000, hold=HOLD), Workload(*_LARGE, 1, 250, hold=HOLD)]

_WARM_TICKS = 60  # until the traces have their usual length
_SETTLING_TICKS = 1000  # At first, the horde's rows also reopen because their rarity keeps changing.
_SPAN = 20
_PLAIN_DEMONS = 40
_DENSE_TICKS = 6
_STREAMED_BYTES = 512 << 20  # far more than any cache


def compare(workload: Workload, ticks: int = 160) -> Figures:
    """CPU nanoseconds per demon-step on one thread, all on the same stream."""
    times_ns = step_times_ns(workload.horde(threads=1), workload.stream(_SETTLING_TICKS + ticks))
    horde_ns = usual_ns(times_ns[_SETTLING_TICKS + _WARM_TICKS :], _SPAN)
    # The plain kernels share nothing between demons, so they get 200 in any case: that only suits the caches.
    few = replace(workload, n_banks=N_ACTIONS, bank_size=_PLAIN_DEMONS)
    stream = few.stream(ticks)
    sparse_ns = usual_ns(PlainKernel(few, dense=False).step_times_ns(stream)[_WARM_TICKS:], _SPAN)
    dense_ns = np.median(PlainKernel(few, dense=True).step_times_ns(stream.first(_DENSE_TICKS))[2:])
    return {
        "features": workload.n_features,
        "active": workload.n_active,
        "banks": workload.n_banks,
        "bank_size": workload.bank_size,
        "policies": workload.targets,
        "hold": workload.hold,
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
        times_ns = step_times_ns(horde, stream, time.perf_counter_ns)[_WARM_TICKS:].reshape(-1, HOLD)
        threads = horde.n_threads
        horde.give_up_memory()
        costliest_ns, mean_ns = float(np.median(times_ns, axis=0).max()), usual_ns(times_ns.ravel(), HOLD)
        banks_in_budget = n_banks * budget_ms * 1e6 / costliest_ns
        # A larger horde falls out of the caches, so the estimate is approached from below.
        wanted = min(most_banks, int(banks_in_budget), 30 * n_banks)
        if wanted < 1.5 * n_banks:
            break
        n_banks = wanted
    moved_bytes = least_bytes_per_step(stream, bank.n_features, bank.policies > 0) * workload.n_demons
    bandwidth = memory_bandwidth_gb_s(threads, min(most_bytes, _STREAMED_BYTES))
    return {
        "features": bank.n_features,
        "active": bank.n_active,
        "measured_demons": workload.n_demons,
        "threads": threads,
        "ns_per_demon_step": round(mean_ns / workload.n_demons, 2),
        "decision_ms": round(costliest_ns / 1e6, 3),
        "demons_in_budget": int(float(f"{banks_in_budget * bank.bank_size:.3g}")),
        "bytes_per_demon": bank_bytes // bank.bank_size,
        "kernel_gb_s": round(moved_bytes / mean_ns, 1),
        "memory_gb_s": round(bandwidth, 1),
        "bandwidth_share": round(moved_bytes / mean_ns / bandwidth, 2),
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


def _table(title: str, caption: str, headings: str, rows: Iterable[Sequence[str]]) -> Table:
    columns = (Column(heading, justify="right") for heading in headings.split("|"))
    table = Table(
        *columns,
        title=title,
        caption=caption,
        box=box.SIMPLE_HEAD,
        title_justify="left",
        caption_justify="left",
    )
    for row in rows:
        table.add_row(*row)
    return table


def _features(row: Figures) -> str:
    return f"{row['active']} of {row['features']:,}"


def comparison_table(rows: Iterable[Figures]) -> Table:
    def slower(row: Figures, name: str) -> str:
        return f"{row[name]:,.0f} ({row[name] / row['robotd_ns']:,.1f}x)"

    return _table(
        "Nanoseconds per demon-step, on one thread, with a new action drawn every `hold` ticks",
        "Sparse GQ keeps a trace per demon. Dense GQ is the routine of the talk. Both are compiled, "
        "and are spared a greedy demon's choice. robotd has its default rule, and late banks beyond 16 MB.",
        "Active features|Banks x demons|Policies|Hold|robotd|Sparse GQ|Dense GQ",
        (
            (
                _features(row),
                f"{row['banks']} x {row['bank_size']}",
                row["policies"],
                str(row["hold"]),
                f"{row['robotd_ns']:,.1f}",
                slower(row, "sparse_ns"),
                slower(row, "dense_ns"),
            )
            for row in rows
        ),
    )


def capacity_table(rows: Iterable[Figures], budget_ms: float) -> Table:
    return _table(
        f"Demons that fit in {budget_ms:g} ms a tick, with actions held for {HOLD} ticks",
        "With soft policies and 5 actions. The share counts only the bytes that a late bank must move.",
        "Active features|Demons that fit|Their memory|Measured on|Threads|ns a step|Share of bandwidth",
        (
            (
                _features(row),
                f"{row['demons_in_budget']:,}",
                format_bytes(row["demons_in_budget"] * row["bytes_per_demon"]),
                f"{row['measured_demons']:,}",
                str(row["threads"]),
                f"{row['ns_per_demon_step']:,.1f}",
                f"{row['bandwidth_share']:.0%} of {row['memory_gb_s']:g} GB/s",
            )
            for row in rows
        ),
    )
