"""An hour of weeding turns a pool that is four fifths noise or constants into a useful one.

The pool of config/weed.yaml draws on its six real signals and on sixty that are white noise, noise held for
a second, or constant. Afterwards the weights are frozen and scored against the true returns of new data.
"""

import numpy as np

from robotd.offline.simulate import Simulation
from robotd.scoring.returns import true_returns
from scripts.experiments.support.figures import Target
from scripts.experiments.support.robots import run, simulation_of, ticks

TARGETS = [
    Target("useful", ">=", 0.8),
    Target("junk_at_start", ">=", 0.8),
    Target("declared_touched", "<=", 0, every_seed=True),
]
USEFUL_ABOVE = 0.3  # the share of the true returns' variance explained
_SCORE_EVERY_TICKS = 10
_JUNK = {
    **{f"(sin({k + 2} * count) * 43758.5) % 1": [0, 1] for k in range(20)},
    **{f"(sin({k + 2} * floor(count / 100)) * 43758.5) % 1": [0, 1] for k in range(20)},
    **{f"cliff + {k + 1}": [k, k + 2] for k in range(20)},
}
_REAL = ("ahead", "on_left", "on_right", "bump", "speed", "turn")
# Declared demons that weeding would retire, if it could.
_DECLARED = {"flat": {"beta": 0.1, "z": "cliff"}, "hiss": {"beta": 0.1, "z": "static"}}


def explained(simulation: Simulation, seconds: float) -> np.ndarray:
    """By slot, with frozen weights. A return that does not vary has nothing to explain."""
    agent = simulation.core.agent
    horde, blueprint = agent.horde, agent.blueprint
    slots = np.arange(blueprint.n_demons, dtype=np.int32)
    values, outcomes, predictions = np.zeros((len(slots), len(blueprint.actions))), [], []
    for tick, ran in enumerate(ticks(simulation, seconds, frozen=True)):
        outcomes.append(horde.z.copy() if ran else horde.z * np.nan)
        if tick % _SCORE_EVERY_TICKS == 0:
            horde.action_values(slots, values)
            predictions.append(values[:, agent.choice.action].copy())
    shares, z = np.zeros(len(slots)), np.transpose(outcomes)
    for slot, (demon, predicted) in enumerate(
        zip(blueprint.demon_at, np.transpose(predictions), strict=True)
    ):
        outcome = z[blueprint.target_of(demon)].astype(float)
        beta = np.full_like(outcome, horde.beta[blueprint.bank_of(demon)])
        returns = true_returns(np.zeros_like(outcome), outcome, beta)[::_SCORE_EVERY_TICKS]
        if np.nanvar(returns) > 1e-10:
            shares[slot] = 1 - np.nanmean((predicted - returns) ** 2) / np.nanvar(returns)
    return shares


def measure(seed: int, short: bool) -> dict[str, float]:
    pool = {"z": {"seed": seed, "of": _JUNK}}
    weeding = {"round_s": 15} if short else {}
    simulation = simulation_of("weed", seed, demons={"pool": pool, **_DECLARED}, weeding=weeding)
    agent = simulation.core.agent
    blueprint, slots = agent.blueprint, agent.blueprint.pool.slots
    real = [register for register, text in blueprint.drawn_on.items() if text in _REAL]
    rows = ~blueprint.sources.z[[blueprint.target_of(demon) for demon in blueprint.demon_at[slots]]]

    def junk() -> float:
        return float(np.mean(~np.isin(blueprint.sources.generated["signals"][rows], real).any(axis=1)))

    junk_at_start, touched, reset = junk(), set(), agent.horde.reset
    agent.horde.reset = lambda chosen: (touched.update(chosen.tolist()), reset(chosen))
    run(simulation, 150 if short else 3600)
    shares = explained(simulation, 40 if short else 400)[slots]
    return {
        "useful": float(np.mean(shares >= USEFUL_ABOVE)),
        "junk_at_start": junk_at_start,
        "declared_touched": len(touched - set(slots.tolist())),
        "junk_at_end": junk(),
        "median_explained": float(np.median(shares)),
        "explain_half": float(np.mean(shares >= 0.5)),
        "kept": float(agent.weeding.kept[slots].mean()),
    }
