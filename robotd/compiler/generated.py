"""Random options and random target functions, as rows of numbers that compiled code evaluates.

Each row depends only on its seed and its number, so raising a count keeps the earlier ones.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from robotd.arrays import Floats
from robotd.hashing import uniforms
from robotd.jit import njit

Registers = NDArray[np.int32]
# For each row, the start and the length of the part of a palette that it draws on. None is all of it.
Window = tuple[NDArray[np.int64], NDArray[np.int64]] | None

SHORTEST_BETA, LONGEST_BETA = 0.2, 0.005

# |weights[0]·signals[0] + weights[1]·signals[1] + offset|
TARGET = np.dtype([("signals", np.int32, 2), ("weights", np.float64, 2), ("offset", np.float64)])
# The policy switches between two distributions as signals[0] crosses levels[0].
# The option ends at once when signals[1] passes levels[1], and otherwise with chance beta.
OPTION = np.dtype([("signals", np.int32, 2), ("levels", np.float64, 2), ("beta", np.float64)])


class Palette(NamedTuple):
    """The signals that a generator draws on."""

    registers: Registers
    lows: Floats
    widths: Floats


class Options(NamedTuple):
    rules: NDArray[np.void]  # OPTION
    shares: Floats  # [option, below or above the level, action]


def _draws(seed: ArrayLike, stream: int, numbers: NDArray[np.int64], count: int) -> Floats:
    return uniforms(np.reshape(seed, (-1, 1)), stream, numbers[:, None], np.arange(count))


def _picks(palette: Palette, draws: Floats, window: Window) -> NDArray[np.int64]:
    start, count = window or (0, len(palette.registers))
    return start + (draws[:, :2] * count).astype(np.int64)


def target_draws(seed: ArrayLike, numbers: NDArray[np.int64]) -> Floats:
    """For each target, five numbers in [0, 1): two choose signals, two weigh them, and one is the offset."""
    return _draws(seed, 0, numbers, 5)


def random_targets(palette: Palette, seed: int, numbers: NDArray[np.int64]) -> NDArray[np.void]:
    return targets_from(palette, target_draws(seed, numbers))


def targets_from(palette: Palette, draws: Floats, window: Window = None) -> NDArray[np.void]:
    picks = _picks(palette, draws, window)
    targets = np.zeros(len(draws), TARGET)
    targets["signals"] = palette.registers[picks]
    targets["weights"] = weights = (2 * draws[:, 2:4] - 1) / palette.widths[picks]
    targets["offset"] = draws[:, 4] - 0.5 - (weights * palette.lows[picks]).sum(axis=1)
    return targets


def random_options(
    palette: Palette, seed: ArrayLike, numbers: NDArray[np.int64], n_actions: int, window: Window = None
) -> Options:
    draws = _draws(seed, 1, numbers, 5)
    picks = _picks(palette, draws, window)
    rules = np.zeros(len(numbers), OPTION)
    rules["signals"] = palette.registers[picks]
    # Switch in the lower half of the range, where sensors spend their time; end in the upper half.
    rules["levels"] = palette.lows[picks] + palette.widths[picks] * (draws[:, 2:4] + np.arange(2)) / 2
    rules["beta"] = LONGEST_BETA * (SHORTEST_BETA / LONGEST_BETA) ** draws[:, 4]
    # The fourth power makes most distributions favour one or two actions.
    preferences = _draws(seed, 2, numbers, 2 * n_actions).reshape(-1, 2, n_actions) ** 4 + 1e-6
    return Options(rules, preferences / preferences.sum(axis=2, keepdims=True))


@njit(cache=True, inline="always")
def target_value(target: np.void, values: Floats) -> float:
    signals, weights = target["signals"], target["weights"]
    total: float = weights[0] * values[signals[0]] + weights[1] * values[signals[1]] + target["offset"]
    return abs(total)


@njit(cache=True, inline="always")
def option_side(rule: np.void, values: Floats) -> int:
    return int(values[rule["signals"][0]] > rule["levels"][0])


@njit(cache=True, inline="always")
def option_beta(rule: np.void, values: Floats) -> float:
    return 1.0 if values[rule["signals"][1]] > rule["levels"][1] else rule["beta"]
