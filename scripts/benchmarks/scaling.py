"""Time and memory from 10,000 to 1,000,000 demons of config/million.yaml, on a virtual clock."""

import argparse
import json
import multiprocessing
import time
from pathlib import Path

import numpy as np

from robotd.footprint import demon_bytes
from robotd.offline.bench.workloads import usual_ns
from scripts.experiments.support.robots import run, simulation_of

SIZES = (10_000, 30_000, 100_000, 300_000, 1_000_000)
SETTLE_S, TICKS, SPAN = 3, 400, 20


def fewer_banks(n_demons):
    """Changes to the million's demons. The banks are of the same kinds, and each still holds 1,000."""
    return {"ahead": {"beta": {"count": n_demons // 5000}}}


def smaller_million(n_demons, **changes):
    return simulation_of("million", 0, demons=fewer_banks(n_demons), watch=None, **changes)


def resident_bytes():
    return int(Path("/proc/self/smaps_rollup").read_text().split("Rss:")[1].split()[0]) * 1024


def tick_ns(simulation):
    """CPU time, of a horde on one thread, so that other programs do not count."""
    began_ns = time.thread_time_ns()
    simulation.step()
    return time.thread_time_ns() - began_ns


def measure(n_demons):
    program = run(simulation_of("default", 0), 1)  # so that loading the code is not counted
    program.core.warm_up()
    before = resident_bytes()
    # One thread, so that the sizes differ in nothing else.
    simulation = smaller_million(n_demons, loop={"threads": 1})
    simulation.core.warm_up()
    run(simulation, SETTLE_S)
    cost_ns = usual_ns(np.array([tick_ns(simulation) for _ in range(TICKS)]), SPAN)
    blueprint, used = simulation.core.blueprint, resident_bytes() - before
    assert blueprint.n_demons == n_demons and not simulation.core.agent.horde.skipped
    return {
        "demons": n_demons,
        "tick_ms": round(cost_ns / 1e6, 3),
        "ns_per_demon": round(cost_ns / n_demons, 2),
        "memory_mb": round(used / 1e6),
        "foretold_mb": round(demon_bytes(blueprint) / 1e6),
        "memory_over_w_and_v": round(used / (blueprint.shape.demon_bytes * n_demons), 3),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--most", type=int, default=SIZES[-1], help="leave out larger hordes")
    most = parser.parse_args().most
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        print(json.dumps({"sizes": pool.map(measure, [size for size in SIZES if size <= most], chunksize=1)}))


if __name__ == "__main__":
    main()
