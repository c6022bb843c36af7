"""Bump anticipators against a ridge fit, and "bump if I drive forward" against real rollouts."""

import numpy as np

from robotd.offline.evaluate.rollouts import evaluate
from robotd.offline.simulate import Simulation
from robotd.scoring import ridge
from robotd.scoring.returns import true_returns
from robotd.scoring.tap import demons_named
from scripts.experiments.support.figures import Target
from scripts.experiments.support.robots import run, simulation_of, ticks

BETAS = (0.1, 0.02, 0.002)
TARGETS = [
    Target("forward_explained", ">=", 0.8),
    *(Target(f"over_ridge_{beta}", "<=", 1.2) for beta in BETAS),
    *(Target(f"over_constant_{beta}", "<", 1) for beta in BETAS),
]

SEEDS = range(1011, 1021)  # the usual ten had a part in choosing the config
OTHER_HOURS = range(90, 95)  # seeds
PENALTIES = (1, 10, 100, 1000, 10_000)


def _examples(
    simulation: Simulation, seconds: float, *, frozen: bool = False
) -> tuple[ridge.Examples, ridge.Floats]:
    """Also gives the anticipators' predictions, if they are frozen."""
    agent = simulation.core.agent
    jolt = agent.blueprint.readings["accel_norm"]
    slots = agent.blueprint.slot_of[demons_named(agent.blueprint, "bump_soon")]
    most = round(seconds * 1e9 / simulation.period_ns)
    active, actions = np.zeros((most, len(agent.horde.active)), np.int32), np.zeros(most, np.int32)
    z, values = np.full(most, np.nan), np.zeros((most, len(slots), len(agent.blueprint.actions)))
    for tick, ran in enumerate(ticks(simulation, seconds, frozen=frozen)):
        if ran:
            active[tick], actions[tick] = agent.horde.active, agent.choice.action
            z[tick] = agent.machine.values[jolt]
            if frozen:
                agent.horde.action_values(slots, values[tick])
    returns = np.column_stack([true_returns(np.zeros(most), z, np.full(most, beta)) for beta in BETAS])
    known = np.flatnonzero(np.isfinite(returns).all(axis=1) & np.isfinite(z))
    return ridge.Examples(active[known], actions[known], returns[known]), values[known, :, actions[known]]


def prepare(short: bool) -> list[ridge.Floats]:
    others = [simulation_of("bump", seed) for seed in OTHER_HOURS[: 1 if short else None]]
    runs = [_examples(simulation, 100 if short else 3600)[0] for simulation in others]
    return ridge.fit(runs, others[0].core.blueprint.shape, PENALTIES)


def measure(seed: int, short: bool, fits: list[ridge.Floats]) -> dict[str, float]:
    half_s = 100 if short else 1800
    simulation = run(simulation_of("bump", seed), half_s)
    blueprint = simulation.core.blueprint
    held_out, predictions = _examples(simulation, half_s, frozen=True)
    errors = np.mean((predictions - held_out.returns) ** 2, axis=0)
    # Both baselines get their one free choice, the penalty and the constant, from the held-out run itself.
    baselines = {
        "ridge": np.min([ridge.squared_errors(tables, held_out) for tables in fits], axis=0),
        "constant": held_out.returns.var(axis=0),
    }
    forward = demons_named(blueprint, "bump_if_forward")
    (verdict,) = evaluate(simulation, forward, starts=25 if short else 200, against_random=False).values()
    return {"forward_explained": verdict.figures()["explained"]} | {
        f"over_{name}_{beta}": ratio
        for name, baseline in baselines.items()
        for beta, ratio in zip(BETAS, errors / baseline, strict=True)
    }
