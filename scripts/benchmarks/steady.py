"""The cost of a tick in the tenth minute, against the first, on a virtual clock."""

import argparse
import json

import numpy as np

from robotd.offline.bench.workloads import usual_ns
from scripts.benchmarks.scaling import SPAN, resident_bytes, smaller_million, tick_ns
from scripts.experiments.support.robots import run

MINUTE_TICKS, TURN_TICKS = 6000, 100


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--demons", type=int, default=100_000, help="a multiple of 10,000")
    n_demons = parser.parse_args().demons
    young, old = (smaller_million(n_demons, loop={"threads": 1}) for _ in range(2))
    for simulation in (young, old):
        simulation.core.warm_up()
        run(simulation, 1)
    before = resident_bytes()
    run(old, 9 * 60)
    growth = resident_bytes() - before

    # The two take turns, so that a change in the computer's load falls on both.
    times, updates = {young: [], old: []}, {young: 0, old: 0}
    for _ in range(MINUTE_TICKS // TURN_TICKS):
        for simulation in (young, old):
            for _ in range(TURN_TICKS):
                times[simulation].append(tick_ns(simulation))
                updates[simulation] += simulation.core.learning * simulation.core.agent.horde.updated
    first_ns, tenth_ns = (usual_ns(np.array(times[simulation]), SPAN) for simulation in (young, old))
    figures = {
        "demons": n_demons,
        "first_minute_ms": round(first_ns / 1e6, 3),
        "tenth_minute_ms": round(tenth_ns / 1e6, 3),
        "ratio": round(tenth_ns / first_ns, 3),
        "updates_ratio": round(updates[old] / updates[young], 3),
        "memory_growth_mb": round(growth / 1e6, 1),
    }
    print(json.dumps(figures))


if __name__ == "__main__":
    main()
