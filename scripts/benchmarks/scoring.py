"""The CPU time of scoring, as a share of that of the horde's step. One thread, on a virtual clock."""

import json
import time
from collections import Counter

from robotd.compiler.build import build_for_robot
from robotd.config.loader import parse_config
from robotd.horde.horde import Horde
from robotd.offline.simulate import Simulation
from robotd.scoring.scoreboard import Scoreboard
from scripts.benchmarks.scaling import smaller_million
from scripts.experiments.scores import CONFIG
from scripts.experiments.support.figures import conclude
from scripts.experiments.support.robots import run, simulation_of

LARGEST_SHARE = 0.1
ONE_THREAD = {"threads": 1}
spent_ns = Counter()


def timed(owner, name):
    plain = getattr(owner, name)

    def method(*arguments):
        before_ns, began_ns = time.thread_time_ns(), time.thread_time_ns()
        result = plain(*arguments)
        spent_ns[owner] += time.thread_time_ns() - began_ns - (began_ns - before_ns)  # less the clock's own
        return result

    setattr(owner, name, method)


def of_config(config):
    return Simulation(
        build_for_robot(parse_config(json.dumps({**config, "loop": ONE_THREAD}), "own.yaml")), 0
    )


def measure(simulation, seconds):
    simulation.core.warm_up()
    run(simulation, 2)
    spent_ns.clear()
    run(simulation, seconds)
    per_tick = {
        owner: total_ns / (seconds * 1e9 / simulation.period_ns) for owner, total_ns in spent_ns.items()
    }
    return {
        "demons": simulation.core.blueprint.n_demons,
        "horde_us": round(per_tick[Horde] / 1e3, 1),
        "scoring_us": round(per_tick[Scoreboard] / 1e3, 1),
        "share": round(per_tick[Scoreboard] / per_tick[Horde], 3),
    }


def main() -> None:
    timed(Horde, "step")
    timed(Scoreboard, "after_step")
    greedy = {"demons": {"most": {"pi": "greedy", "beta": 0.05, "z": {"random": 2000}}}}
    hordes = {
        "mixed": measure(of_config(CONFIG), 60),
        "greedy": measure(of_config(greedy), 10),
        "smaller_million": measure(smaller_million(30_000, loop=ONE_THREAD), 20),
    }
    # Its horde takes so little of a tick that the call itself counts.
    default = measure(simulation_of("default", 0), 60)
    conclude({**hordes, "default": default, "met": all(h["share"] < LARGEST_SHARE for h in hordes.values())})


if __name__ == "__main__":
    main()
