"""The commands and API calls that `interfaces` times, run inside the checkout that is being measured.

It uses only what users have, so that it runs on any release. It answers each line of its input, which holds
a case and a size in JSON, with the CPU seconds that they took.
"""

import json
import os
import resource
import runpy
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

import numpy as np

from robotd import api

# A small input, and ten times the usual one.
RECORDED_S = (10, 600)
ROWS = (1000, 100_000)
DEMONS = (10, 100_000)
STEPS = (1000, 100_000)

TABLE_CONFIG = """
features: [{tiles: {a: [-1, 1], b: [-1, 1]}, tilings: 8, bins: 4}]
demons: {soon: {beta: 0.05, z: a}}
"""


def cpu_seconds() -> float:
    return sum(sum(resource.getrusage(who)[:2]) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))


def robotd(*arguments: object) -> None:
    """In this process, so that the time is the command's, and not that of starting Python."""
    sys.argv = ["robotd", *map(str, arguments)]
    try:
        runpy.run_module("robotd", run_name="__main__")
    except SystemExit as end:
        if end.code:
            raise RuntimeError(f"{sys.argv} exited with {end.code}") from None


def start(*arguments: str) -> None:
    subprocess.run([sys.executable, "-m", "robotd", *arguments], stdout=subprocess.DEVNULL, check=True)


@cache
def written(name: str, text: str) -> Path:
    Path(name).write_text(text)
    return Path(name)


# Its files hold about a minute, so that a start late in the recording has several before it.
ROBOT_CONFIG = """
record: {max_file_mb: 1.5}
demons:
  bump_soon: {beta: [0.1, 0.02], z: bump}
  wall_soon: {beta: [0.1, 0.02], z: [wall, ir_center_left]}
  bump_if: {pi: [forward, left, right], beta: 0.05, z: bump}
"""


def robot_config() -> Path:
    return written("robot.yaml", ROBOT_CONFIG)


def record(seconds: int) -> Path:
    shutil.rmtree(state := Path(f"state{seconds}"), ignore_errors=True)
    robotd("run", "--sim", "--fast", robot_config(), "--seconds", seconds, "--state-dir", state)
    return state


def traces(seconds: int) -> Path:
    return state if (state := Path(f"state{seconds}")).exists() else record(seconds)


@cache
def table(rows: int) -> tuple[object, ...]:
    ticks = np.arange(rows)[:, None]
    numbers = np.sin(ticks / [37, 91, 13, 250, 7]) + np.random.default_rng(0).normal(0, 0.02, (rows, 5))
    np.savetxt(f"{rows}.csv", numbers, "%.4f", ",", header="a,b,c,d,e", comments="")
    return f"{rows}.csv", "--config", written("table.yaml", TABLE_CONFIG)


def many(demons: int) -> Path:
    return written(f"{demons}.yaml", f"demons: {{pool: {{beta: 0.05, z: {{random: {demons}}}}}}}\n")


@cache
def states(steps: int) -> np.ndarray:
    return 100 * np.arange(8) + np.arange(steps)[:, None] // (5 + np.arange(8)) % 100


def horde(demons: int = 1, **shape: int) -> api.Horde:
    return api.Horde([api.Demons(demons, beta=0.1)], n_features=800, n_active=8, **shape)


def step(steps: int) -> None:
    learner = horde()
    for active in states(steps):
        learner.step(active, z=1.0)


def step_with_actions(steps: int) -> None:
    learner = horde(n_actions=2)
    for number, active in enumerate(states(steps)):
        learner.step(active, z=1.0, action=number % 2, behavior=[0.5, 0.5])


def run(steps: int) -> None:
    """A release without `run` takes the same steps one by one."""
    horde().run(states(steps), z=1.0) if hasattr(api.Horde, "run") else step(steps)


def predict(steps: int) -> None:
    learner = horde()
    for active in states(steps):
        learner.predict(active)


def copy_weights(demons: int) -> None:
    learner = horde(demons)
    learner.set_weights(learner.get_weights())


def sweep(rows: int) -> None:
    path, _, config = table(rows)
    shutil.rmtree("sweep", ignore_errors=True)
    robotd("sweep", config, path, "--set", "demons.soon.lambda=0.5,0.9")


def evaluate(size: int) -> None:
    robotd("evaluate", robot_config(), "--seconds", size, "--starts", size)


def export(seconds: int, name: str, *span: object) -> None:
    robotd("replay", traces(seconds), "--export", name, *span)


# Each with its sizes and their unit.
CASES = {
    "run --sim --fast": (RECORDED_S, "seconds", record),
    "replay": (RECORDED_S, "s recorded", lambda s: robotd("replay", traces(s))),
    "replay --verify": (RECORDED_S, "s recorded", lambda s: robotd("replay", traces(s), "--verify")),
    "replay --export CSV": (RECORDED_S, "s recorded", lambda s: export(s, "out.csv")),
    "replay --export MCAP": (RECORDED_S, "s recorded", lambda s: export(s, "out.mcap")),
    "replay --export of 5 s at 95%": (
        RECORDED_S, "s recorded", lambda s: export(s, "out.csv", "--from", 0.95 * s, "--to", 0.95 * s + 5)
    ),
    "report": (RECORDED_S, "s recorded", lambda s: robotd("report", traces(s), "-o", "out.html")),
    "load_recording": (RECORDED_S, "s recorded", lambda s: api.load_recording(traces(s))),
    "replay TABLE": (ROWS, "rows", lambda rows: robotd("replay", *table(rows))),
    "replay TABLE --export": (
        ROWS, "rows", lambda rows: robotd("replay", *table(rows), "--export", "out.csv")
    ),
    "run_config": (ROWS, "rows", lambda rows: api.run_config(table(rows)[2], table(rows)[0])),
    "sweep": ((3000, 100_000), "rows", sweep),
    "evaluate": ((2, 60), "s and starts", evaluate),
    "check": (DEMONS, "demons", lambda demons: robotd("check", many(demons))),
    "ask": (DEMONS, "demons", lambda demons: robotd("ask", many(demons), "pool[z=random7]")),
    "Horde.step": (STEPS, "steps", step),
    "Horde.step, two actions": (STEPS, "steps", step_with_actions),
    "Horde.run": (STEPS, "steps", run),
    "Horde.predict": (STEPS, "steps", predict),
    "Horde.get_weights, set_weights": ((10, 20_000), "demons", copy_weights),
    "starting --version": ((1,), "start", lambda _: start("--version")),
    "starting check": ((1,), "start", lambda _: start("check", str(robot_config()))),
}  # fmt: skip


def serve() -> None:
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    for line in sys.stdin:
        name, size = json.loads(line)
        _, unit, call = CASES[name]
        if unit == "rows":
            table(size)
        elif unit == "s recorded":
            traces(size)
        began_s = cpu_seconds()
        call(size)
        print(cpu_seconds() - began_s, file=answers)


if __name__ == "__main__":
    serve()
