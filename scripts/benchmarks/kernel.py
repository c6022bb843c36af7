"""The kernel against another checkout's, on Critterbot-like streams where a fifth of the tiles change a tick.

Each has its own default rule, one thread, no shared block and no late banks.
"""

import argparse
import json
import subprocess
import tempfile
from itertools import product
from pathlib import Path

import numpy as np

from robotd.offline.bench.workloads import BETA, Workload
from scripts.benchmarks._checkouts import HERE, PYTHON, checkout, environment_of
from scripts.experiments.support.figures import conclude

TICKS = 2400
HORDES = ((5, 200, "fixed"), (5, 200, "soft"), (50, 1, "fixed"), (50, 1, "greedy"))
WORKLOADS = [
    Workload(6065, 457, *horde, hold=hold, tile_change=0.2) for horde, hold in product(HORDES, (10, 1))
]


def save(workload, file):
    sizes = {"n_features": workload.n_features, "bank_size": workload.bank_size}
    questions = {"policies": workload.policies, "greedy": workload.targets == "greedy", "beta": BETA}
    np.savez(file, **workload.stream(TICKS)._asdict(), **sizes, **questions)


def step_ns(root, files):
    command = [*PYTHON, Path(__file__).with_name("_time_steps.py"), *files]
    return json.loads(subprocess.check_output(command, env=environment_of(root)))


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/benchmark kernel", description=__doc__)
    parser.add_argument("--against", type=checkout, required=True, metavar="PATH")
    parser.add_argument("--turns", type=int, default=3, help="for each side, of which the best counts")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, f"{number}.npz") for number in range(len(WORKLOADS))]
        for workload, file in zip(WORKLOADS, files, strict=True):
            save(workload, file)
        turns = [[step_ns(root, files) for root in (HERE, given.against)] for _ in range(given.turns)]
    ours, theirs = np.min(turns, axis=0)
    rows = [
        {
            "demons": f"{workload.n_banks} x {workload.bank_size} {workload.targets}",
            "hold": workload.hold,
            "ns": round(our_ns),
            "other_ns": round(their_ns),
            "times_faster": round(their_ns / our_ns, 2),
        }
        for workload, our_ns, their_ns in zip(WORKLOADS, ours, theirs, strict=True)
    ]
    conclude({"streams": rows, "met": bool((ours <= theirs).all())})


if __name__ == "__main__":
    main()
