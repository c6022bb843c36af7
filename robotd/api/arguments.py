"""Checks the arrays that a caller gives a horde. With numpy that would cost more than the step itself."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from robotd.arrays import Floats, Integers, Mask
from robotd.jit import njit

Shape = tuple[int, ...]


def shaped(name: str, given: ArrayLike, shape: Shape, steps: Shape = ()) -> Floats:
    """Of this shape, or with a row of it for each of the `steps`. A lone demon or group needs no axis."""
    array = np.asarray(given, np.float64)
    if array.shape == shape:
        return array
    if steps and shape == (1,) and array.shape == steps:
        return array[:, None]
    if array.shape not in ((), steps + shape):
        raise ValueError(f"`{name}` must be one number or have the shape {steps + shape}, not {array.shape}")
    return array if array.shape else np.zeros(shape) + array


def probabilities(name: str, given: ArrayLike, shape: Shape, steps: Shape = ()) -> Floats:
    array = shaped(name, given, shape, steps)
    if not _within_0_and_1(array.flatten()):
        raise ValueError(f"{name} must be from 0 to 1")
    return array


def distributions(name: str, given: ArrayLike, shape: Shape, steps: Shape = ()) -> Floats:
    array = probabilities(name, given, shape, steps)
    if not _sum_to_1(array.flatten(), shape[-1]):
        raise ValueError(f"the probabilities in `{name}` must sum to 1")
    return array


def chances(behavior: ArrayLike | None, action: ArrayLike, n_actions: int, steps: Shape = ()) -> Floats:
    """The behavior, under which each `action` was possible."""
    if behavior is None and n_actions > 1:
        raise ValueError("give `behavior`: the probability that each action had of being taken")
    array = distributions("behavior", 1 if behavior is None else behavior, (n_actions,), steps)
    if not _were_possible(shaped("action", action, (), steps).flatten(), array.flatten(), n_actions):
        raise ValueError(f"the action must be below {n_actions}, and have a probability above 0")
    return array


def features(active: ArrayLike, n_active: int, seen: Mask, steps: Shape = ()) -> NDArray[Any]:
    """`seen` is all False, with an entry for each feature."""
    array = np.asarray(active)
    if array.shape != (*steps, n_active) or array.dtype.kind not in "iu":
        raise ValueError(f"`active` must hold {n_active} whole numbers: the state's features")
    if not _are_states(array.astype(np.int64).ravel(), n_active, seen):
        raise ValueError(f"the active features must be distinct, and from 0 to {len(seen) - 1}")
    return array


@njit(cache=True)
def _within_0_and_1(numbers: Floats) -> bool:
    within = True
    for number in numbers:
        within &= 0 <= number <= 1
    return within


@njit(cache=True)
def _sum_to_1(numbers: Floats, width: int) -> bool:
    for first in range(0, len(numbers), width):
        total = 0.0
        for at in range(first, first + width):
            total += numbers[at]
        if abs(total - 1) > 1e-5:
            return False
    return True


@njit(cache=True)
def _were_possible(actions: Floats, behavior: Floats, n_actions: int) -> bool:
    """Either may be the same for every step."""
    n_rows = len(behavior) // n_actions
    for step in range(max(len(actions), n_rows) if len(actions) and n_rows else 0):
        action = actions[step % len(actions)]
        if not (0 <= action < n_actions and action == int(action)):
            return False
        if behavior[step % n_rows * n_actions + int(action)] == 0:
            return False
    return True


@njit(cache=True)
def _are_states(active: Integers, n_active: int, seen: Mask) -> bool:
    for first in range(0, len(active), n_active):
        end = first
        while end < first + n_active and 0 <= active[end] < len(seen) and not seen[active[end]]:
            seen[active[end]] = True
            end += 1
        for at in range(first, end):
            seen[active[at]] = False
        if end < first + n_active:
            return False
    return True
