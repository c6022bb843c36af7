"""What learning progress costs a million demons: the same horde's ticks with and without it, in turns."""

import argparse
import time

from scripts.experiments.support.figures import conclude
from scripts.experiments.support.robots import simulation_of

TURN_TICKS = 50


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/benchmark progress", description=__doc__)
    parser.add_argument("--config", default="million", help="the name of a shipped config")
    parser.add_argument("--turns", type=int, default=20, help=f"of {TURN_TICKS} ticks, for each side")
    asked = parser.parse_args()
    simulation = simulation_of(asked.config, 0)
    core, meter = simulation.core, simulation.core.agent.curiosity.meter
    core.warm_up()
    simulation.run(4)
    # The worst case: any cell is due for a look at any time, so the meter uses all that a tick allows it.
    meter.clock["gap"] = meter.clock["least_dwell"] = 0
    measure, own_ns = meter.step, []

    def timed(*arguments: object) -> float:
        began_ns = time.thread_time_ns()
        level = measure(*arguments)
        own_ns.append(time.thread_time_ns() - began_ns)
        return level

    sides, spent_ns = {"with": timed, "without": lambda *_: 0.0}, {"with": 0, "without": 0}
    looks = meter.cells["looks"].sum()
    for _ in range(asked.turns):
        for side, step in sides.items():
            meter.step = step
            for _ in range(TURN_TICKS):
                simulation.act()
                began_ns = time.perf_counter_ns()
                core.learn()
                spent_ns[side] += time.perf_counter_ns() - began_ns
    ticks = asked.turns * TURN_TICKS
    share = spent_ns["without"] / spent_ns["with"]
    figures = {
        "value": round(share, 3),
        "target": 0.8,
        "met": share >= 0.8,
        "demons": core.blueprint.n_demons,
        **{f"tick_ms_{side}": round(ns / ticks / 1e6, 3) for side, ns in spent_ns.items()},
        "progress_cpu_ms": round(sum(own_ns) / ticks / 1e6, 3),
        "ticks_per_look": round(ticks / max(1, int(meter.cells["looks"].sum() - looks)), 1),
        "share_with_progress": round(float((meter.progress > 0).mean()), 3),
    }
    conclude(figures)


if __name__ == "__main__":
    main()
