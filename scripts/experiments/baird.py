"""Baird's counterexample: the default rule, plain GQ with a small and a large η, and Watkins-style TD.

Seven states have the features 2·e_i + e_8, and e_7 + 2·e_8 for the last. The target policy always goes to the
last state; the behavior visits all alike. No step pays anything, so every true value is 0.
All but `default` have a fixed step and no bounds. `gq` has the default η, and `tuned` one at which GQ is
known to converge. Targets that are all 0 would make bounds answer 0 at once, so `default` starts with bounds
wide enough for its first values, and must learn its way down.
"""

from itertools import pairwise

import numpy as np

from robotd.config.agent import LearningConfig
from robotd.horde.banks import Banks, Baseline, Method, Rule, Shape
from robotd.horde.horde import TRAITS, Horde
from scripts.experiments.support.figures import Target

TARGETS = [
    Target("default_resets", "<=", 0, every_seed=True),
    Target("default_value_error_0.9", "<=", 0.01),
    # At 0.99 the values creep along a direction in which the Bellman error is nearly flat, for 10^8 steps.
    Target("default_bellman_error_0.99", "<=", 0.01),
    Target("tuned_value_error_0.9", "<=", 0.01),
    Target("tuned_bellman_error_0.99", "<=", 0.01),
    Target("tuned_resets", "<=", 0, every_seed=True),
    Target("watkins_growth", ">=", 100),
    Target("watkins_caught", ">=", 2, every_seed=True),
]

STATES, LAST, COMMON = 7, 6, 7
SCATTER, GO_TO_LAST = range(2)
DISCOUNTS = (0.9, 0.99)
GQ, TUNED, WATKINS, DEFAULT = [0, 1], [2, 3], [4, 5], [6, 7]  # a demon for each discount
DEMONS = 8
ALPHA, DEFAULT_ETA, TUNED_ETA = 0.02, LearningConfig().eta, 5.0
FIRST_WEIGHTS = np.array([1, 1, 1, 1, 1, 1, 10, 1])
FEATURES = np.column_stack([np.diag([2, 2, 2, 2, 2, 2, 1]), [1, 1, 1, 1, 1, 1, 2]])


def _horde() -> Horde:
    """The classic weights lie in the block of the target's action, and are the only ones that learn."""
    settings = [(DEFAULT_ETA, Rule.BOUNDED), (TUNED_ETA, Rule.BOUNDED), (DEFAULT_ETA, Rule.WATKINS)]
    methods = [Method.of(ALPHA, eta, rule, Baseline.ZERO, bounds=False) for eta, rule in settings]
    banks = Banks.of(1, 0, 0, [method for method in [*methods, Method.of()] for _ in DISCOUNTS])
    horde = Horde(banks, Shape(n_features=8, n_active=2, n_actions=2, n_policies=1, n_targets=1, shared=0))
    horde.beta[:] = 1 - np.tile(DISCOUNTS, 4)
    horde.policies[0], horde.behavior[:] = (0, 1), (6 / 7, 1 / 7)
    weights = np.zeros((DEMONS, 2, 16))
    weights[:, 0, 8:] = FIRST_WEIGHTS
    horde.write_weights(range(DEMONS), weights)
    traits = np.zeros(len(DEFAULT), TRAITS)
    traits["high"] = traits["scale"] = (FEATURES @ FIRST_WEIGHTS).max()
    traits["low"], traits["experience"], traits["mean_evidence"] = -traits["high"], 1, 1
    horde.write_weights(DEFAULT, weights[DEFAULT], traits)
    return horde


def measure(seed: int, short: bool) -> dict[str, float]:
    """Errors are root mean squares, as shares of the first; growth is that of the largest value.

    A reset wipes the weights, which here is the right answer. So a demon that was reset gets NaN.
    """
    horde = _horde()
    states = np.random.default_rng(seed).integers(STATES, size=150_000 if short else 600_000).tolist()
    active = [np.array([state, COMMON], np.int32) for state in range(STATES)]
    values = [FEATURES[state, active[state]].astype(np.float32) for state in range(STATES)]
    resets, peaks = np.zeros(DEMONS), np.zeros(DEMONS)
    for state, following in pairwise(states):
        action = GO_TO_LAST if following == LAST else SCATTER
        horde.active[:], horde.values[:], horde.interest[:] = active[state], values[state], action
        horde.step(action, True)
        if action == GO_TO_LAST:
            resets[horde.take_resets()] += 1
            np.maximum(peaks, np.abs(horde.predictions), out=peaks)
    first = FEATURES @ FIRST_WEIGHTS
    figures = {
        "watkins_growth": peaks[WATKINS].min() / first.max(),
        "watkins_caught": np.count_nonzero(resets[WATKINS]),
    }
    for name, slots in (("default", DEFAULT), ("gq", GQ), ("tuned", TUNED)):
        figures |= {f"{name}_resets": resets[slots].sum(), f"{name}_growth": peaks[slots].max() / first.max()}
        learned, out = np.zeros((len(slots), STATES)), np.zeros((len(slots), 2))
        for state in range(STATES):
            horde.values[:] = values[state]
            horde.action_values(np.array(slots, np.int32), out, active[state])
            learned[:, state] = out[:, GO_TO_LAST]
        learned[resets[slots] > 0] = np.nan
        for discount, last in zip(DISCOUNTS, learned, strict=True):
            bellman_first, bellman_last = (np.linalg.norm(discount * v[LAST] - v) for v in (first, last))
            figures[f"{name}_value_error_{discount}"] = np.linalg.norm(last) / np.linalg.norm(first)
            figures[f"{name}_bellman_error_{discount}"] = bellman_last / bellman_first
    return figures
