"""Prints the CPU time of a demon's step in each saved stream. It uses only what every release has."""

import json
import sys
import time

import numpy as np

from robotd.api import Demons, Horde

WARM_TICKS = 2000  # In the first seconds, rows also reopen because their rarity is still settling.


def step_ns(stream):
    policies, size, active = stream["policies"], int(stream["bank_size"]), stream["active"]
    beta, n_actions = float(stream["beta"]), policies.shape[1]
    groups = [Demons(count=size, beta=beta, pi="greedy" if stream["greedy"] else pi) for pi in policies]
    sizes = {"n_features": int(stream["n_features"]), "n_active": active.shape[1], "n_actions": n_actions}
    horde = Horde(groups, **sizes, shared=0)._horde  # The kernel alone, without the checks around it.
    horde.close()
    horde.policies[:], horde.beta[:] = policies, beta
    z, times_ns = np.tile(stream["z"], len(groups)), []
    for tick, (action, decision) in enumerate(zip(stream["actions"], stream["decisions"], strict=True)):
        horde.active[:], horde.z[:] = active[tick], z[tick]
        began_ns = time.thread_time_ns()
        horde.step(action, decision)
        times_ns.append(time.thread_time_ns() - began_ns)
    assert horde.updated == size * len(groups)
    return float(np.mean(times_ns[WARM_TICKS:])) / horde.updated


if __name__ == "__main__":
    print(json.dumps([step_ns(np.load(file)) for file in sys.argv[1:]]))
