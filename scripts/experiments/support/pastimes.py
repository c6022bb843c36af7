"""The robot of config/curious.yaml, with other motives for comparison, and where it spends its time."""

import random
from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np

from robotd.horde.horde import Horde
from robotd.offline.simulate import Simulation
from robotd.sim.mechanics.world import load_world
from scripts.experiments.support.robots import simulation_of, ticks

_REDRAW_TICKS = 300
_GLANCE_EVERY_TICKS = 50


class _RawError:
    """Stands in for learning progress: the sum of all δ², each δ as a share of its target's largest value."""

    def __init__(self, simulation: Simulation) -> None:
        blueprint = simulation.core.blueprint
        self._targets = np.array([blueprint.target_of(demon) for demon in blueprint.demon_at])
        self._banks = np.array([blueprint.bank_of(demon) for demon in blueprint.demon_at])
        self._largest = np.full(blueprint.n_demons, 1e-9)
        self._before = self._z = self._beta = np.zeros(blueprint.n_demons)

    def __call__(self, horde: Horde, _action: int) -> float:
        delta = self._beta * self._z + (1 - self._beta) * horde.predictions - self._before
        self._before = horde.predictions.copy()
        self._z, self._beta = horde.z[self._targets], horde.beta[self._banks]
        np.maximum(self._largest, np.abs(self._z), out=self._largest)
        return float(((delta / self._largest) ** 2).sum())


class _RandomReward:
    """Stands in for learning progress: a random number, drawn anew every few seconds."""

    def __init__(self, seed: int) -> None:
        self._random, self._value = random.Random(seed), 0.0

    def __call__(self, _horde: Horde, _action: int) -> float:
        if self._random.random() < 1 / _REDRAW_TICKS:
            self._value = self._random.random()
        return self._value


def robot(motive: str, seed: int, **changes: Any) -> Simulation:
    """Driven by `progress`, raw `error` or `random_reward`. With `none`, it draws and repeats actions."""
    changes["signals"] = {**changes.get("signals", {}), "shaking": "play.shake if keen else travel.shake"}
    if motive == "none":
        changes |= {"behavior": {"policy": "uniform", "repeat": 0.8}, "signals": {"shaking": 0}}
        changes |= {"learners": None, "policies": {"curious": None}}
    simulation = simulation_of("curious", seed, **changes)
    if motive in ("error", "random_reward"):
        simulation.core.agent.curiosity.meter.step = (
            _RawError(simulation) if motive == "error" else _RandomReward(seed)
        )
    return simulation


def minutes(simulation: Simulation, count: int) -> Iterator[Counter[str]]:
    """Yields each minute's share spent in the `noise` and `shaking`, and the curiosity `felt_shaking`."""
    emulator = simulation.emulator
    circles = [source.circle for source in load_world(simulation.core.blueprint.config).value.noise]
    share = _GLANCE_EVERY_TICKS * simulation.period_ns / 60e9
    agent = simulation.core.agent
    shaking = agent.blueprint.signals["shaking"]
    for _ in range(count):
        seen: Counter[str] = Counter()
        for tick, _ in enumerate(ticks(simulation, 60)):
            if tick % _GLANCE_EVERY_TICKS == 0:
                x, y, *_ = emulator.truth.pose
                seen["noise"] += share * any(np.hypot(x - cx, y - cy) < radius for cx, cy, radius in circles)
                seen["shaking"] += share * agent.machine.values[shaking]
                seen["felt_shaking"] += share * agent.machine.values[shaking] * agent.curiosity.value
        yield seen
