"""The tables and kernels that carry values between the registers and the horde on every tick.

Generated options and targets are rows of numbers here, not expressions. Each row depends only on its seed
and its number, so raising a count keeps the earlier ones.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from robotd.arrays import Floats, Indices, Integers, Records, Singles
from robotd.hashing import uniforms
from robotd.horde.banks import GREEDY
from robotd.jit import njit

# For each row, the start and the length of the part of a palette that it draws on. None is all of it.
Window = tuple[Integers, Integers] | None

SHORTEST_BETA, LONGEST_BETA = 0.2, 0.005
_RISING, _FALLING = (1, 0.5, 0.5), (0.25, 0.5, 1)  # as a target's last three draws

# |weights[0]·signals[0] + weights[1]·signals[1] + offset|
TARGET = np.dtype([("signals", np.int32, 2), ("weights", np.float64, 2), ("offset", np.float64)])
# The policy switches between two distributions as signals[0] crosses levels[0].
# The option ends at once when signals[1] passes levels[1], and otherwise with chance beta.
OPTION = np.dtype([("signals", np.int32, 2), ("levels", np.float64, 2), ("beta", np.float64)])


class Palette(NamedTuple):
    """The signals that a generator draws on."""

    registers: Indices
    lows: Floats
    widths: Floats


class Options(NamedTuple):
    rules: Records  # OPTION
    shares: Floats  # [option, below or above the level, action]


def _draws(seed: ArrayLike, stream: int, numbers: Integers, count: int) -> Floats:
    return uniforms(np.reshape(seed, (-1, 1)), stream, numbers[:, None], np.arange(count))


def _picks(palette: Palette, draws: Floats, window: Window) -> Integers:
    start, count = window or (0, len(palette.registers))
    return start + (draws[:, :2] * count).astype(np.int64)


def target_draws(seed: ArrayLike, numbers: Integers, n_signals: int | Integers) -> Floats:
    """For each target, five numbers in [0, 1]: two choose signals, two weigh them, and one is the offset.

    Those numbered from -2 × `n_signals` rise with one signal each, and those from -`n_signals` fall with it.
    """
    draws, single = _draws(seed, 0, numbers, 5), numbers < 0
    draws[single, :2] = ((numbers % n_signals + 0.5) / n_signals)[single, None]
    draws[single, 2:] = np.where((numbers < -n_signals)[single, None], _RISING, _FALLING)
    return draws


def random_targets(palette: Palette, seed: int, numbers: Integers) -> Records:
    return targets_from(palette, target_draws(seed, numbers, len(palette.registers)))


def targets_from(palette: Palette, draws: Floats, window: Window = None) -> Records:
    picks = _picks(palette, draws, window)
    targets = np.zeros(len(draws), TARGET)
    targets["signals"] = palette.registers[picks]
    targets["weights"] = weights = (2 * draws[:, 2:4] - 1) / palette.widths[picks]
    targets["offset"] = draws[:, 4] - 0.5 - (weights * palette.lows[picks]).sum(axis=1)
    return targets


def random_options(
    palette: Palette, seed: ArrayLike, numbers: Integers, n_actions: int, window: Window = None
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


UNUSED = -1


def indices(values: Iterable[int]) -> Indices:
    return np.fromiter(values, np.int32)


class Policies(NamedTuple):
    """A row per policy. The first is the behavior."""

    registers: Indices  # [row, action]
    option: Indices  # the generated option that stands in for the registers, or UNUSED
    rules: Records  # by option
    shares: Floats  # by option


class Sources(NamedTuple):
    """Registers or, where negative, generated rows."""

    policy: Indices  # by bank, like the next three
    beta: Indices
    lam: Indices
    interest: Indices
    r: Indices  # by target, like z
    z: Indices
    generated: Records


class ReadDemons(NamedTuple):
    """The demons whose predictions or policies the agent state reads."""

    slots: Indices
    policy: Indices
    excluded: Integers  # as in Banks
    greedy_registers: Indices  # [demon, action], or UNUSED
    value_registers: Indices  # [demon, each action and then the state], or UNUSED


@njit(cache=True)
def load(values: Floats, registers: Indices, source: Floats, places: Indices) -> None:
    for i in range(len(registers)):
        values[registers[i]] = source[places[i]]


@njit(cache=True)
def count_non_finite(values: Floats, registers: Indices) -> int:
    count = 0
    for register in registers:
        count += not np.isfinite(values[register])
    return count


@njit(cache=True)
def policy_shares(policies: Policies, row: int, values: Floats, out: Floats) -> None:
    option = policies.option[row]
    side = 0 if option == UNUSED else option_side(policies.rules[option], values)
    for a in range(len(out)):
        out[a] = values[policies.registers[row, a]] if option == UNUSED else policies.shares[option, side, a]


@njit(cache=True)
def fill_policies(policies: Policies, values: Floats, behavior: Floats, out: Floats) -> None:
    for a in range(len(behavior)):
        out[0, a] = behavior[a]
    for row in range(1, len(out)):
        policy_shares(policies, row, values, out[row])


@njit(cache=True)
def greedy_shares(action_values: Floats, excluded: int, out: Floats) -> None:
    """The policy that a greedy bank learns about. Ties split evenly, so an untrained demon tries them all."""
    best, ties = -np.inf, 0
    for a in range(len(out)):
        out[a] = -np.inf if np.isnan(action_values[a]) or excluded >> min(a, 63) & 1 else action_values[a]
        if out[a] > best:
            best, ties = out[a], 0
        ties += out[a] == best
    for a in range(len(out)):
        out[a] = (out[a] == best) / ties


@njit(cache=True)
def load_greedy(read_demons: ReadDemons, action_values: Floats, values: Floats, scratch: Floats) -> None:
    for k in range(len(read_demons.slots)):
        if read_demons.greedy_registers[k, 0] != UNUSED:
            greedy_shares(action_values[k], read_demons.excluded[k], scratch)
            for a in range(len(scratch)):
                values[read_demons.greedy_registers[k, a]] = scratch[a]


@njit(cache=True)
def fill_values(
    read_demons: ReadDemons,
    policies: Policies,
    action_values: Floats,
    values: Floats,
    scratch: Floats,
    out: Floats,
) -> None:
    """Each demon's value of every action, and then of the state."""
    n_actions = len(scratch)
    for k in range(len(read_demons.slots)):
        if read_demons.policy[k] == GREEDY:
            greedy_shares(action_values[k], read_demons.excluded[k], scratch)
        else:
            policy_shares(policies, read_demons.policy[k], values, scratch)
        out[k, n_actions] = 0.0
        for a in range(n_actions):
            out[k, a] = action_values[k, a]
            out[k, n_actions] += scratch[a] * action_values[k, a]


@njit(cache=True, inline="always")
def _probability(value: float) -> float:
    if not np.isfinite(value):
        return np.nan
    return min(max(value, 0.0), 1.0)


@njit(cache=True, inline="always")
def _target(source: int, generated: Records, values: Floats) -> float:
    value: float = values[source] if source >= 0 else target_value(generated[~source], values)
    return value


@njit(cache=True)
def gather(
    beta_from: Indices, lam_from: Indices, interest_from: Indices, r_from: Indices, z_from: Indices,
    generated: Records, rules: Records, values: Floats,
    beta: Floats, lam: Floats, interest: Floats, r: Singles, z: Singles,
) -> None:  # fmt: skip
    for bank in range(len(beta)):
        source = beta_from[bank]
        beta[bank] = _probability(values[source]) if source >= 0 else option_beta(rules[~source], values)
        lam[bank] = _probability(values[lam_from[bank]])
        interest[bank] = _probability(values[interest_from[bank]])
    for target in range(len(r)):
        r[target] = _target(r_from[target], generated, values)
        z[target] = _target(z_from[target], generated, values)


@njit(cache=True)
def gather_targets(
    targets: Integers,
    r_from: Indices,
    z_from: Indices,
    generated: Records,
    values: Floats,
    r: Singles,
    z: Singles,
) -> None:
    """A prediction builds on its demon's present reading, so those that are read early need theirs early."""
    for target in targets:
        r[target] = _target(r_from[target], generated, values)
        z[target] = _target(z_from[target], generated, values)


@njit(cache=True)
def drop_undefined_policies(bank_policy: Indices, policies: Floats, beta: Floats) -> None:
    """A rule whose condition is not a number gives no policy. A β of NaN makes its banks sit the tick out."""
    for bank in range(len(beta)):
        if bank_policy[bank] != GREEDY and not np.isfinite(policies[bank_policy[bank]].sum()):
            beta[bank] = np.nan
