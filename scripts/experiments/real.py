"""Demons with no settings against simple forecasts and SwiftTD, on two real robots' logs.

Protocol. CONFIG reads each log once, a row a tick. Each numeric column is predicted at 0.1, 0.5 and 2 s. An
error is the mean squared distance from the true return over the second half, wherever that return is known.
It is divided by that of the better of two forecasts: the present reading, and the mean so far. A case (a
log at one horizon) is the geometric mean of these ratios over the columns that vary in the second half.

SwiftTD has its README's settings, the same active features, and targets standardized over the whole log. It
runs if `swifttd` is installed. A log of the emulator is scored in the same way, and has no target.

The logs are looked for in ../shared/data, or in the folder that ROBOTD_LOGS names.
"""

import importlib
import importlib.util
import math
import os
import sys
import tempfile
from pathlib import Path

import numpy as np
import yaml

from robotd import api
from robotd.arrays import Floats
from robotd.compiler.blueprint import Blueprint
from robotd.compiler.build import build_for_robot
from robotd.compiler.scope import SENSED
from robotd.config.loader import parse_config
from robotd.expressions.program import Machine
from robotd.offline.evaluate.rollouts import resume_if_paused
from robotd.offline.replay.table import TablePlayback
from robotd.offline.simulate import Simulation
from robotd.scoring.returns import true_returns
from scripts.experiments.support.figures import Target

CONFIG = """\
demons:
  soon:
    {horizon_s: [0.1, 0.5, 2], z: {each: "*"}}
"""
BETAS = {"0.1s": 0.1, "0.5s": 0.02, "2s": 0.005}
FOLDER = Path(os.environ.get("ROBOTD_LOGS", Path(__file__).parents[3] / "shared" / "data"))
LOGS = {"critterbot": FOLDER / "critterbot/wandering.crtrlog", "borealtc": FOLDER / "borealtc/imu_05.csv"}
EMULATED_TICKS, SHORT_TICKS = 18_000, 3000
HAS_SWIFTTD = importlib.util.find_spec("swifttd") is not None

SEEDS = [1001]  # Only the emulator's log depends on it.
TARGETS = [Target("of_baseline", "<=", 0.8), Target("worst_case", "<", 1)]
TARGETS += [Target("of_swifttd", "<=", 0.9)] * HAS_SWIFTTD


def prepare(short: bool) -> dict[str, Path]:
    if missing := [str(path) for path in LOGS.values() if not path.exists()]:
        print(f"Skipped: there is no {' and no '.join(missing)}.", file=sys.stderr)
        sys.exit(2)
    if not HAS_SWIFTTD:
        print("SwiftTD is not installed, so its target is NOT tested: pip install swifttd", file=sys.stderr)
    return LOGS


def _write_emulated(path: Path, seed: int, ticks: int) -> None:
    blueprint = build_for_robot(parse_config(f"{CONFIG}features: []", "real"))
    simulation, registers, rows = Simulation(blueprint, seed), list(blueprint.readings.values()), []
    for _ in range(ticks):
        simulation.step(resume_if_paused(simulation))
        rows.append(simulation.core.agent.machine.values[registers])
    known = [row for row in rows[300:] if np.isfinite(row).all()]  # It takes a while to connect.
    np.savetxt(path, known, "%.8g", ",", header=",".join(blueprint.readings), comments="")


def _replay(path: Path, to_s: float) -> tuple[Blueprint, Floats, Floats]:
    """With the predictions, as [horizon, column, tick], and the readings, as [column, tick]."""
    blueprint = TablePlayback(path, parse_config(CONFIG, "real")).blueprint
    run = api.run_config(yaml.safe_load(CONFIG), path, to_s=to_s)
    columns = blueprint.environment.usual
    predictions = [[run.predictions[f"soon[horizon_s={h[:-1]},z={z}]"] for z in columns] for h in BETAS]
    return blueprint, np.array(predictions), np.array([run.signals[name] for name in columns])


def _active_features(blueprint: Blueprint, readings: Floats) -> list[list[int]]:
    registers = [blueprint.readings[name] for name in blueprint.environment.usual]
    machine, active, found = Machine(blueprint.program), np.zeros(blueprint.shape.n_active, np.int32), []
    for row in readings.T:
        machine.values[registers] = row
        machine.run(SENSED)
        blueprint.features.encode(machine.values, active)
        found.append(active.tolist())
    return found


def _swifttd(z: Floats, beta: float, active: list[list[int]], n_features: int) -> Floats:
    learner = importlib.import_module("swifttd").SwiftTDBinaryFeatures(
        num_of_features=n_features, lambda_=0.95, alpha=1e-2, gamma=1 - beta, epsilon=1e-5, eta=0.1,
        decay=0.999, meta_step_size=1e-3, eta_min=1e-10,
    )  # fmt: skip
    rewards = (beta * (z - z.mean()) / z.std()).tolist()
    answers = np.array([learner.step(*step) for step in zip(active, rewards, strict=True)])
    return np.asarray(z.mean() + z.std() * answers)


def _of_baseline(predictions: Floats, z: Floats, beta: float) -> float:
    returns = true_returns(np.zeros(len(z)), np.ascontiguousarray(z), np.full(len(z), beta))
    scored = np.isfinite(returns) & (np.arange(len(z)) >= len(z) // 2)
    mean_so_far = np.cumsum(z) / np.arange(1, len(z) + 1)
    own, *simple = (np.mean((guess - returns)[scored] ** 2) for guess in (predictions, z, mean_so_far))
    return float(own / min(simple))


def _geometric_mean(ratios: list[float]) -> float:
    return float(np.exp(np.mean(np.log(ratios))))


def cases(name: str, path: Path, *, short: bool, rival: bool) -> tuple[dict[str, float], dict[str, float]]:
    """The demons' figure for each horizon, and SwiftTD's if it is the `rival`."""
    blueprint, predictions, readings = _replay(path, SHORT_TICKS / 100 if short else math.inf)
    varying = [column for column, z in enumerate(readings) if np.ptp(z[len(z) // 2 :]) > 0]
    listed, n_features = _active_features(blueprint, readings) if rival else [], blueprint.shape.n_features
    own, rivals = {}, {}
    for (horizon, beta), answers in zip(BETAS.items(), predictions, strict=True):
        own[f"{name}_{horizon}"] = _geometric_mean(
            [_of_baseline(answers[c], readings[c], beta) for c in varying]
        )
        if rival:
            rivals[f"swifttd_{name}_{horizon}"] = _geometric_mean(
                [_of_baseline(_swifttd(z, beta, listed, n_features), z, beta) for z in readings[varying]]
            )
    return own, rivals


def measure(seed: int, short: bool, logs: dict[str, Path]) -> dict[str, float]:
    own: dict[str, float] = {}
    rivals: dict[str, float] = {}
    for name, path in logs.items():
        ours, theirs = cases(name, path, short=short, rival=HAS_SWIFTTD)
        own, rivals = own | ours, rivals | theirs
    figures = {"of_baseline": _geometric_mean([*own.values()]), "worst_case": max(own.values())}
    if rivals:
        figures["of_swifttd"] = figures["of_baseline"] / _geometric_mean([*rivals.values()])
    with tempfile.TemporaryDirectory() as folder:
        _write_emulated(path := Path(folder) / "emulated.csv", seed, SHORT_TICKS if short else EMULATED_TICKS)
        emulated, _ = cases("emulator", path, short=False, rival=False)
    return figures | own | rivals | emulated
