"""Measures what a tick of a config costs on this computer, against the emulator."""

import os
import time
from dataclasses import fields, replace

import numpy as np

from robotd.compiler.blueprint import Blueprint
from robotd.horde.banks import Banks, memory_bytes
from robotd.horde.horde import default_threads
from robotd.offline.simulate import Simulation

# Small enough to measure beside a running daemon.
SAMPLE_BYTES = 250 * 10**6
LARGEST_CACHE_BYTES = 64 * 10**6
CONNECT_S = 1.5
TICKS = 200


def tick_cost_ms(blueprint: Blueprint) -> float:
    """The mean over a short drive. A large horde is measured on some of its banks, and scaled up."""
    sample = _sample(blueprint)
    simulation = Simulation(sample, seed=0)
    core = simulation.core
    core.agent.horde.close()  # On one thread, CPU time tells the cost whatever else the computer is doing.
    core.warm_up()
    simulation.run(CONNECT_S)
    acting_ns, learning_ns = np.zeros(TICKS), np.zeros(TICKS)
    # The banks that are left out would have pushed the others out of the caches.
    per_tick = blueprint.shape.step_bytes * (blueprint.n_demons - sample.n_demons)
    stand_in = np.zeros(min(per_tick, LARGEST_CACHE_BYTES), np.uint8)
    for tick in range(TICKS):
        stand_in += 1
        started = time.thread_time_ns()
        simulation.act()
        acted = time.thread_time_ns()
        core.learn()
        acting_ns[tick], learning_ns[tick] = acted - started, time.thread_time_ns() - acted
    threads = blueprint.config.value.loop.threads or default_threads(blueprint.banks, blueprint.shape)
    scale = max(blueprint.n_demons, 1) / max(sample.n_demons, 1) / min(threads, len(os.sched_getaffinity(0)))
    costs = (acting_ns + scale * learning_ns).reshape(10, -1).mean(axis=1)
    return float(np.median(costs)) / 1e6  # The median of spans leaves out the loading of a kernel.


def _sample(blueprint: Blueprint) -> Blueprint:
    """Every few banks. Whatever reads another demon reads one of these instead, which costs the same."""
    banks, sources = blueprint.banks, blueprint.sources
    stride = memory_bytes(banks, blueprint.shape) // SAMPLE_BYTES + 1
    if stride == 1:
        return blueprint
    kept = Banks(**{field.name: getattr(banks, field.name)[::stride].copy() for field in fields(banks)})
    by_bank = {
        name: getattr(sources, name)[::stride].copy() for name in ("policy", "beta", "lam", "interest")
    }
    return replace(
        blueprint,
        banks=kept,
        sources=sources._replace(**by_bank),
        probes=blueprint.probes._replace(slots=blueprint.probes.slots % kept.n_demons),
        slot_of=blueprint.slot_of % kept.n_demons,
        demon_at=blueprint.demon_at[: kept.n_demons],
        pool=None,
        watched=blueprint.watched[:0],
    )
