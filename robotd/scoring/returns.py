"""True returns: what a demon's question turned out to be worth, computed after the fact."""

import numpy as np
from numpy.typing import NDArray

from robotd.arrays import Floats
from robotd.jit import njit

# A return counts as known once no more than this share of it lies beyond the data.
UNKNOWN_SHARE = 0.01
PREDICTION, R, Z, BETA = range(4)


@njit(cache=True)
def note_tick(
    history: Floats,
    at: int,
    places: NDArray[np.int32],
    predictions: NDArray[np.float32],
    r: NDArray[np.float32],
    z: NDArray[np.float32],
    beta: Floats,
) -> None:
    """Fills history[demon, :, at] from the horde's arrays."""
    for k in range(len(places)):
        slot, bank, target = places[k, 0], places[k, 1], places[k, 2]
        history[k, PREDICTION, at] = predictions[slot]
        history[k, R, at] = r[target]
        history[k, Z, at] = z[target]
        history[k, BETA, at] = beta[bank]


@njit(cache=True)
def true_returns(r: Floats, z: Floats, beta: Floats) -> Floats:
    """G[t] = r[t+1] + β[t+1]·z[t+1] + (1 − β[t+1])·G[t+1], or NaN where the data ends too soon.

    A tick with a non-finite value is a break in the data.
    """
    returns = np.empty(len(r))
    total, unknown = 0.0, 1.0
    for t in range(len(r) - 1, -1, -1):
        returns[t] = total / (1 - unknown) if unknown <= UNKNOWN_SHARE else np.nan
        total = r[t] + beta[t] * z[t] + (1 - beta[t]) * total
        unknown *= 1 - beta[t]
        if not np.isfinite(total):
            total, unknown = 0.0, 1.0
        elif unknown < 1e-30:  # It would decay into denormals.
            unknown = 0.0
    return returns


def variance_explained(predictions: Floats, returns: Floats) -> float:
    """1 − MSE / variance, over the known returns: 1 is perfect, and 0 no better than the best constant."""
    known = np.isfinite(returns)
    if not known.any() or (variance := returns[known].var()) == 0:
        return np.nan
    return float(1 - np.mean((predictions[known] - returns[known]) ** 2) / variance)
