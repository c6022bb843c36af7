"""The most demons that the live daemon teaches with 99% of updates made, against another checkout's.

Both get the same config: their own default features, behavior and rule, a budget of 8.5 ms, and recording.
`least_ratio`, which decides, is to the smallest horde that the other failed to teach.
"""

import argparse
import json
import math
import sys

import numpy as np

from robotd.compiler.build import build_for_robot
from robotd.config.loader import parse_config
from robotd.footprint import available_bytes, demon_bytes
from robotd.horde.banks import GREEDY
from robotd.offline.bench.figures import memory_bandwidth_gb_s
from robotd.offline.bench.workloads import Stream, least_bytes_per_step
from robotd.offline.simulate import Simulation
from scripts.benchmarks._checkouts import HERE, checkout
from scripts.benchmarks.live import events_of
from scripts.experiments.support.figures import conclude
from scripts.experiments.support.robots import ticks

BUDGET_MS, ENOUGH, TARGET = 8.5, 0.99, 4
POLICIES = ["behavior", "forward", "back", "left", "right"]
CLOSE = 1.1  # The search ends when a horde that is too large is within this factor of one that fits.
MOST_SINGLE_UNITS = 500  # A range has at most 10,000 values.
STREAM_S, STREAMED_BYTES = 30, 512 << 20


def time_scales(count):
    return {"from": 0.2, "to": 0.005, "count": count}


# By kind: the demons in a unit, the units to try first, and the family of so many units.
KINDS = {
    "large": (5000, 160, lambda n: {"pi": POLICIES, "beta": time_scales(n), "z": {"random": 1000}}),
    "greedy": (100, 240, lambda n: {"pi": "greedy", "beta": 0.01, "z": {"random": 100 * n}}),
    "single": (100, 240, lambda n: {"pi": POLICIES, "beta": time_scales(20 * n), "z": "wheel_left"}),
}


def config_text(kind, units):
    settings = {"loop": {"budget_ms": BUDGET_MS}, "checkpoints": {"enabled": False}}
    return json.dumps(settings | {"demons": {"many": KINDS[kind][2](units)}})


def blueprint_of(kind, units):
    return build_for_robot(parse_config(config_text(kind, units), f"{kind}.yaml"))


def try_live(root, kind, units, seconds):
    """Up to the first status, the daemon connects and finds its pace. Missed ticks count as skipped."""
    events = events_of(config_text(kind, units), seconds, root=root)
    first, *_, last = (event for event in events if event["event"] in ("status", "summary"))
    updates, ran, missed = (last[key] - first[key] for key in ("demon_updates", "ticks", "missed_ticks"))
    made = round(updates / (last["demons"] * (ran + missed)), 4)
    trial = {"demons": last["demons"], "updates_made": made, "missed_ticks": missed}
    trial |= {key: last[key] for key in ("tick_ms_p50", "tick_ms_p99")}
    print(root.name, kind, trial, file=sys.stderr)
    return trial


def search(root, kind, units, most_units, given):
    """The largest trial that made enough updates, and the fewest demons that did not."""
    best, fits, fails = {"demons": 0}, 0, math.inf
    for _ in range(given.trials):
        units = int(np.clip(units, max(2, fits + 1), min(most_units, fails - 1)))
        trial = try_live(root, kind, units, given.seconds)
        if trial["updates_made"] >= ENOUGH:
            best, fits = trial, units
            units *= max(CLOSE, 0.8 * BUDGET_MS / trial["tick_ms_p50"])
        else:
            fails = units
            units *= 0.85 * trial["updates_made"]
        if fits == most_units or fails <= max(2, fits + 1, CLOSE * fits):
            break
        if fits and fails < math.inf:
            units = math.sqrt(fits * fails)
    return best | {"too_many": fails * KINDS[kind][0] if fails < math.inf else None}


def bytes_per_step(kind):
    """On the emulator's stream."""
    simulation = Simulation(blueprint_of(kind, 2), 0)
    agent, rows = simulation.core.agent, []
    horde, policy = agent.horde, agent.blueprint.banks.policy
    for ran in ticks(simulation, STREAM_S, frozen=True):
        rows += [(horde.active.copy(), agent.choice.action, agent.choice.behavior is not None, 0)] * ran
    weighed = (policy == GREEDY)[:, None] | (horde.policies[policy] > 0)
    stream = Stream(*map(np.array, zip(*rows, strict=True)))
    return least_bytes_per_step(stream, horde.shape.n_features, weighed)


def compare(kind, given, memory_gb_s):
    unit, first_units, _ = KINDS[kind]
    room = int(0.85 * available_bytes() * 20 / demon_bytes(blueprint_of(kind, 20)))
    most_units = min(room, given.most // unit, MOST_SINGLE_UNITS if kind == "single" else room)
    ours = search(HERE, kind, first_units, most_units, given)
    theirs = search(given.against, kind, ours["demons"] / unit / TARGET, most_units, given)
    figures = {"ours": ours, "other": theirs}
    if ours["demons"]:
        gb_s = ours["demons"] * bytes_per_step(kind) / ours["tick_ms_p50"] / 1e6
        figures |= {"least_gb_s": round(gb_s, 1), "bandwidth_share": round(gb_s / memory_gb_s, 2)}
    for name, count in (("ratio", theirs["demons"]), ("least_ratio", theirs["too_many"])):
        figures[name] = round(ours["demons"] / count, 2) if count else None
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/benchmark capacity", description=__doc__)
    parser.add_argument("--against", type=checkout, required=True, metavar="PATH")
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=KINDS)
    parser.add_argument("--seconds", type=float, default=9, help="of each trial; the first 3 are left out")
    parser.add_argument("--trials", type=int, default=4, help="at most, for each kind and checkout")
    parser.add_argument("--most", type=int, default=1_000_000, help="try no more demons than this")
    given = parser.parse_args()
    memory_gb_s = memory_bandwidth_gb_s(2, STREAMED_BYTES)
    kinds = {kind: compare(kind, given, memory_gb_s) for kind in given.kinds}
    met = all((figures["least_ratio"] or 0) >= TARGET for figures in kinds.values())
    conclude({**kinds, "memory_gb_s": round(memory_gb_s, 1), "met": met})


if __name__ == "__main__":
    main()
