"""An action, with exactly how likely every action was."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from robotd.jit import njit


class Choice(NamedTuple):
    action: int
    behavior: NDArray[np.float64] | None = None  # b(·|s); None between decisions, when the action is held


@njit(cache=True)
def draw_action(behavior: NDArray[np.float64], chance: float, fallback: int) -> int:
    """The action on which `chance`, uniform in [0, 1), falls. An undefined `behavior` becomes `fallback`."""
    if not np.isfinite(behavior.sum()):
        behavior[:] = 0.0
        behavior[fallback] = 1.0
    action = fallback
    for a in range(len(behavior)):
        if behavior[a] > 0 and chance >= 0:  # Rounding must never pick an impossible action.
            action = a
            chance -= behavior[a]
    return action
