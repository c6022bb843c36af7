"""Kills a run at random moments, many of them during a save, and checks what it leaves behind.

Usage: scripts/benchmark kills [KILLS]
"""

import json
import os
import random
import signal
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from robotd.compiler.build import build_for_robot
from robotd.config.loader import parse_config
from robotd.core.core import Core
from robotd.offline.fast_run import run_fast
from robotd.offline.simulate import Simulation
from robotd.persistence.checkpoints import resume
from robotd.store.recording.reader import RecordingReader
from scripts.experiments.support.figures import conclude

# A save of 3 MB after every robot-second: much of the time is spent saving.
CONFIG = """
loop: {threads: 1}
checkpoints: {every_s: 1}
record: {max_total_mb: 20}
features:
  - {tiles: {ir_center_left: [0, 1500], ir_center_right: [0, 1500]}, tilings: 8, bins: 8}
demons:
  pool: {beta: 0.05, z: {random: 128}}
"""
PATIENCE_S = 120


def run_and_kill(blueprint, state_dir, seed, delay_s):
    """The events that the run had logged. Forking spares each run the seconds of start-up."""
    reading, writing = os.pipe()
    if not (child := os.fork()):
        try:
            signal.alarm(PATIENCE_S)
            sys.stdout = os.fdopen(writing, "w")
            run_fast(blueprint, seconds=None, seed=seed, state_dir=state_dir)
        finally:
            os._exit(1)
    os.close(writing)
    with os.fdopen(reading) as log:
        lines = [log.readline()]
        # The first run must finish a save. Later ones die at any time from their first log line on.
        while not seed and json.loads(lines[-1])["event"] != "checkpoint":
            lines.append(log.readline())
        time.sleep(delay_s)
        os.kill(child, signal.SIGKILL)
        if os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) != -signal.SIGKILL:
            raise RuntimeError("the run ended before it was killed")
        return [json.loads(line) for line in [*lines, *log] if line.endswith("\n")]


def faults_of(blueprint, state_dir, last_finished):
    core = Core(blueprint, seed=0, started=False)
    events = {event.name: event.fields for event in resume(core, state_dir, "emulator").events}
    if events.keys() != {"weights_loaded"}:
        return [f"resuming logged {list(events)}"]
    (used,) = events["weights_loaded"]["files"]
    faults = [f"{used} is older than {last_finished}"] * (used < last_finished)
    with np.load(used) as archive:
        loaded = core.agent.horde.read_weights(np.arange(blueprint.n_demons))[0]
        if not (loaded.any() and np.array_equal(loaded, archive["weights"])):
            faults.append(f"the weights are not those of {used}")
    # A recording that a kill had damaged, rather than cut, would raise.
    for trace in sorted((state_dir / "traces").glob("*.mcap"))[-1:]:
        list(RecordingReader(trace))
    return faults


def measure(kills, state_dir):
    blueprint = build_for_robot(parse_config(CONFIG, "kills.yaml"))
    compiling = Simulation(blueprint, 0)
    compiling.core.warm_up()
    compiling.run(2)
    chance = random.Random(0)
    faults, partials, last_finished = [], set(), ""
    for seed in range(kills):
        events = run_and_kill(blueprint, state_dir, seed, chance.uniform(0, 0.4))
        saved = [event["file"] for event in events if event["event"] == "checkpoint"]
        last_finished = max([last_finished, *saved])
        partials |= set((state_dir / "checkpoints" / "emulator").glob(".*.partial"))
        faults += faults_of(blueprint, state_dir, last_finished)
    return {
        "kills": kills,
        "during_a_save": len(partials),
        "checkpoints_finished": int(Path(last_finished).stem),
        "faults": faults,
        "value": len(faults),
        "target": 0,
        "met": not faults,
    }


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        conclude(measure(int(sys.argv[1]) if sys.argv[1:] else 200, Path(folder)))
