"""Examines the pool: gathers a sample of returns for each demon, and later compares its predictions.

Predictions are made minutes after the returns were seen, so that a demon gains nothing from weights that
merely follow noise. A *rollout* adds up one return. It goes on while the behavior acts as π might have, and
where the two part, or time is up, the demon's own prediction stands in for the rest.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from robotd.arrays import Singles
from robotd.horde.banks import GREEDY, MAX_BANK_SIZE, Shape
from robotd.horde.horde import Horde
from robotd.horde.native import (
    Record,
    entry,
    float32s,
    float64s,
    flush_denormals,
    inlined,
    int32s,
    kernel,
    random_share,
    restore_float_mode,
    zero_bytes,
)
from robotd.horde.records import bank_at, row_of
from robotd.horde.weights import add_means, add_row

SAMPLES = 128
MARKING_STRIDE = 4  # ticks from one of a bank's predictions to the next
NO_SAMPLE = -1
_SETTLED = 0.01  # a rollout ends when no more than this share of the return is still to come
# By member: the return so far, and the extremes of the target in this round.
GATHERED, LOWEST, HIGHEST = range(3)
RETURNS, ANSWERS = range(2)
ROLLOUT = np.dtype([("sample", np.int64), ("open", np.float64)])


@kernel
def _add_value(horde: Record, bank: Record, features: int, block: int, share: float, into: int) -> None:
    for i in range(horde.n_active):
        add_row(bank, row_of(horde, int32s(features)[i], block), share * float32s(horde.values)[i], into)


@kernel
def _predict(horde: Record, bank: Record, features: int, shares: NDArray[np.float64], into: int) -> None:
    """The bank's values of a state, under these chances of each action."""
    zero_bytes(into, bank.half)
    add_means(bank, into)
    for action in range(horde.n_actions):
        if shares[action] > 0:
            _add_value(horde, bank, features, action, shares[action], into)
    if horde.shared:
        _add_value(horde, bank, features, horde.n_actions, np.float64(horde.shared), into)


@inlined
def _only(action: int, shares: NDArray[np.float64]) -> None:
    for other in range(len(shares)):
        shares[other] = other == action


@inlined
def _parts_ways(
    horde: Record, bank: Record, action: int, chance: float, shares: NDArray[np.float64], scratch: int
) -> bool:
    """Couples π's choice to the behavior's as closely as can be. If they differ, `shares` is π's choice."""
    if bank.policy == GREEDY:
        best, best_value = action, -np.inf
        for other in range(horde.n_actions):
            _only(other, shares)
            _predict(horde, bank, horde.active, shares, scratch)
            if float32s(scratch)[0] > best_value and not bank.excluded >> min(other, 63) & 1:
                best, best_value = other, float32s(scratch)[0]
        _only(best, shares)
        return best != action
    pi, b = float64s(horde.policies + 8 * bank.policy * horde.n_actions), float64s(horde.behavior)
    if chance * b[action] < pi[action]:
        return False
    total = 0.0
    for other in range(horde.n_actions):
        shares[other] = max(0.0, pi[other] - b[other])
        total += shares[other]
    for other in range(horde.n_actions):
        shares[other] /= total
    return total > 0


@inlined
def _gather(horde: Record, bank: Record, beta: float, weight: float, first: int, sums: Singles) -> None:
    r, z = float32s(horde.r + 4 * bank.first_target), float32s(horde.z + 4 * bank.first_target)
    f32, horizon = np.float32, np.float32(1 / max(beta, 1e-6))
    for column in range(np.uint64(bank.size)):
        member = np.uint64(first) + column
        sums[GATHERED, member] += f32(weight) * (r[column] + (f32(beta) * z[column] if beta else f32(0)))
        target = z[column] + horizon * r[column]
        sums[LOWEST, member] = target if target < sums[LOWEST, member] else sums[LOWEST, member]
        sums[HIGHEST, member] = target if target > sums[HIGHEST, member] else sums[HIGHEST, member]


@entry
def _collect(
    context: Any, action: int, decision: bool, tick: int, every: int, seed: int, pool_banks: Any,
    rollouts: Any, states: NDArray[np.int32], sums: Singles, samples: Singles, shares: NDArray[np.float64],
    scratch: Singles,
) -> None:  # fmt: skip
    """Each bank starts a rollout every so many ticks. `states` gets its features, and then its action."""
    horde, mode, into = context[0], flush_denormals(), np.int64(scratch.ctypes.data)
    for index in range(len(pool_banks)):
        pooled, rollout = pool_banks[index], rollouts[index]
        bank, beta = bank_at(horde.banks, pooled.bank), float64s(horde.beta)[pooled.bank]
        sample, phase = divmod(tick - index * every // len(pool_banks), every)
        chance = random_share(seed + index, tick)
        if rollout.open and beta == beta:
            _gather(horde, bank, beta, rollout.open, pooled.first_member, sums)
            rollout.open *= 1 - beta
            parted = decision and _parts_ways(horde, bank, action, chance, shares, into)
            if parted or phase == 0 or rollout.open <= _SETTLED:
                if not parted:
                    _only(action, shares)
                _predict(horde, bank, horde.active, shares, into)
                for column in range(bank.size):
                    member = pooled.first_member + column
                    rest = rollout.open * scratch[column]
                    samples[RETURNS, member, rollout.sample] = sums[GATHERED, member] + rest
                states[index, rollout.sample, -1], rollout.open = states[index, rollout.sample, -2], 0.0
        else:
            rollout.open = 0.0
        if phase == 0 and 0 <= sample < SAMPLES:
            state = states[index, sample]
            state[-2], state[-1] = action, NO_SAMPLE  # The last is the action once the return is known.
            if beta == beta and random_share(~seed - index, tick) < float64s(horde.interest)[pooled.bank]:
                for i in range(horde.n_active):
                    state[i] = int32s(horde.active)[i]
                zero_bytes(sums.ctypes.data + 4 * pooled.first_member, 4 * bank.size)
                rollout.sample, rollout.open = sample, 1.0
    restore_float_mode(mode)


@entry
def _mark(
    context: Any, tick: int, pool_banks: Any, states: NDArray[np.int32], samples: Singles,
    shares: NDArray[np.float64], scratch: Singles,
) -> None:  # fmt: skip
    """Some of the banks predict one of their sampled states."""
    horde, mode, (sample, turn) = context[0], flush_denormals(), divmod(tick, MARKING_STRIDE)
    for index in range(turn, len(pool_banks), MARKING_STRIDE):
        pooled, state = pool_banks[index], states[index, sample]
        if state[-1] != NO_SAMPLE:
            _only(np.int64(state[-1]), shares)
            features, into = np.int64(state.ctypes.data), np.int64(scratch.ctypes.data)
            _predict(horde, bank_at(horde.banks, pooled.bank), features, shares, into)
        for column in range(pooled.size):
            member = pooled.first_member + column
            samples[ANSWERS, member, sample] = scratch[column] if state[-1] != NO_SAMPLE else np.nan
    restore_float_mode(mode)


@entry
def correlation(first: Singles, second: Singles) -> float:
    """Over the places where both are finite; 0 if either does not vary there."""
    count = mean_x = mean_y = xx = yy = xy = 0.0
    for i in range(len(first)):
        if np.isfinite(first[i] + second[i]):
            count, mean_x, mean_y = count + 1, mean_x + first[i], mean_y + second[i]
    mean_x, mean_y = mean_x / count, mean_y / count
    for i in range(len(first)):
        if np.isfinite(first[i] + second[i]):
            x, y = first[i] - mean_x, second[i] - mean_y
            xx, yy, xy = xx + x * x, yy + y * y, xy + x * y
    return float(xy / np.sqrt(xx * yy)) if xx > 0 and yy > 0 else 0.0


@entry
def likeness(answers: Singles, rivals: NDArray[np.bool_], column: int) -> float:
    """The most of a demon's predictions' variance that those of one of its rivals explain."""
    most = 0.0
    for other in range(len(rivals)):
        if rivals[other] and other != column:
            most = max(most, correlation(answers[column], answers[other]) ** 2)
    return most


class Exam:
    """The samples of one round, for the banks that `pool_banks` describes."""

    def __init__(self, pool_banks: NDArray[np.void], shape: Shape) -> None:
        n_members = int(pool_banks["size"].sum())
        self.pool_banks = pool_banks
        self._rollouts = np.zeros(len(pool_banks), ROLLOUT)
        self._states = np.zeros((len(pool_banks), SAMPLES, shape.n_active + 2), np.int32)
        self.sums = np.zeros((3, n_members), np.float32)
        self.samples = np.zeros((2, n_members, SAMPLES), np.float32)
        self._room = self.samples, np.zeros(shape.n_actions), np.zeros(MAX_BANK_SIZE, np.float32)

    @staticmethod
    def memory_bytes(pool_banks: NDArray[np.void], shape: Shape) -> int:
        return 4 * SAMPLES * (2 * int(pool_banks["size"].sum()) + len(pool_banks) * (shape.n_active + 2))

    def collect(self, horde: Horde, action: int, decision: bool, tick: int, every: int, seed: int) -> None:
        if tick == 0:
            self.sums[LOWEST], self.sums[HIGHEST] = np.inf, -np.inf
        held = self.pool_banks, self._rollouts, self._states, self.sums
        _collect(horde.context, action, decision, tick, every, seed, *held, *self._room)

    def mark(self, horde: Horde, tick: int) -> None:
        _mark(horde.context, tick, self.pool_banks, self._states, *self._room)

    def sample_count(self, pooled: int) -> int:
        return int(np.count_nonzero(self._states[pooled, :, -1] != NO_SAMPLE))

    def interrupt(self) -> None:
        self._rollouts["open"] = 0

    def warm_up(self, horde: Horde) -> None:
        """For an exam of no banks."""
        self.collect(horde, 0, False, 0, 1, 0)
        self.mark(horde, 0)
        answers = np.zeros((1, 1), np.float32)
        correlation(answers[0], answers[0])
        likeness(answers, np.zeros(1, np.bool_), 0)
