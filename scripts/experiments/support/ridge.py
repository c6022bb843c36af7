"""The best that a demon's features allow: least squares on true returns, with the whole data at hand."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from robotd.horde.banks import Shape
from robotd.jit import njit

Floats = NDArray[np.float64]
SHARED = 2.0  # the value of the features in a block that all actions have in common


class Examples(NamedTuple):
    """A row for each tick."""

    active: NDArray[np.int32]
    actions: NDArray[np.int32]
    returns: Floats  # a column for each demon


@njit
def _accumulate(examples: Examples, grams: Floats, moments: Floats) -> None:
    for active, action, returns in zip(examples.active, examples.actions, examples.returns):  # noqa: B905
        for i in active:
            moments[action, i] += returns
            for j in active:
                grams[action, i, j] += 1


def squared_errors(tables: Floats, examples: Examples) -> Floats:
    """The mean, for each demon."""
    predictions = sum(tables[examples.actions, features] for features in examples.active.T)
    return np.mean((predictions - examples.returns) ** 2, axis=0)


def fit(runs: Sequence[Examples], shape: Shape, penalties: Sequence[float]) -> list[Floats]:
    """[action, feature, demon] for each penalty. Each action's block is eliminated by itself, for speed."""
    grams = np.zeros((shape.n_actions, shape.n_features, shape.n_features))
    moments = np.zeros((shape.n_actions, shape.n_features, runs[0].returns.shape[1]))
    for examples in runs:
        _accumulate(examples, grams, moments)
    seen = np.flatnonzero(grams.sum(axis=0).diagonal())
    levels, axes = np.linalg.eigh(grams[:, seen[:, None], seen])
    projected, fits = axes.mT @ moments[:, seen], []
    for penalty in penalties:
        kept = penalty / (levels + penalty)  # of a residual, what an action's own block leaves to the shared
        system = ((axes * (levels * kept)[:, None]) @ axes.mT).sum(axis=0)
        system += penalty / SHARED**2 * np.eye(len(seen))
        common = np.linalg.solve(system, (axes @ (kept[..., None] * projected)).sum(axis=0))
        own = (projected - levels[..., None] * (axes.mT @ common)) / (levels + penalty)[..., None]
        tables = np.zeros_like(moments)
        tables[:, seen] = common + axes @ own
        fits.append(tables)
    return fits
