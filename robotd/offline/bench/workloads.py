"""Synthetic work for the horde, and two plainer kernels that do the same work.

They are the talk's dense routine, and a sparse GQ(λ) with a trace per demon. Both get every advantage but the
horde's own ideas: float32, fast-math, no denormals, x̄ built once a policy.
"""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from robotd.arrays import Floats, Indices, Integers, Mask, Singles
from robotd.compiler.build import CACHED_BYTES
from robotd.hashing import mix
from robotd.horde.banks import GREEDY, MOST_TICKS_LATE, Banks, Baseline, Method, Rule, Shape, memory_bytes
from robotd.horde.horde import RUNNING_BYTES, Horde
from robotd.horde.native import flush_denormals, restore_float_mode
from robotd.horde.traces import NEGLIGIBLE_TRACE
from robotd.jit import njit

N_ACTIONS = 5
BETA, LAMBDA, RATE, ETA = 0.02, 0.9, 0.003, 0.001
SOFT_FLOOR = 0.15  # a soft policy's chance of each action but its favourite


class Stream(NamedTuple):
    """A row per tick. The behavior is uniform."""

    active: Indices
    actions: Integers
    decisions: Mask
    z: Singles

    def first(self, ticks: int) -> "Stream":
        return Stream(self.active[:ticks], self.actions[:ticks], self.decisions[:ticks], self.z[:ticks])


@dataclass(frozen=True)
class Workload:
    n_features: int
    n_active: int
    n_banks: int
    bank_size: int
    targets: Literal["fixed", "soft", "greedy"] = "soft"  # the target policies; bank b favours action b mod 5
    hold: int = 1  # ticks from one decision to the next
    tile_change: float = 0.05  # the chance, each tick, that a tiling moves to a random tile
    listing: bool = False  # the talk's rule, as the plain kernels have it, in place of the default

    @property
    def n_demons(self) -> int:
        return self.n_banks * self.bank_size

    @property
    def alpha(self) -> float:
        return RATE / self.n_active

    @property
    def shape(self) -> Shape:
        return Shape(self.n_features, self.n_active, N_ACTIONS, self.n_banks, self.bank_size, shared=0)

    @property
    def banks(self) -> Banks:
        numbers = np.arange(self.n_banks)
        listing = Method.of(self.alpha, ETA, Rule.RAW, Baseline.ZERO)
        method = listing if self.listing else Method.of(constant_beta=BETA)
        policy = GREEDY if self.targets == "greedy" else numbers
        banks = replace(Banks.of(self.bank_size, 0, policy, [method] * self.n_banks), key=mix(numbers))
        banks.period[:] = MOST_TICKS_LATE if memory_bytes(banks, self.shape) > CACHED_BYTES else 1
        return banks

    @property
    def policies(self) -> Floats:
        floor = SOFT_FLOOR if self.targets == "soft" else 0.0
        return floor + (1 - N_ACTIONS * floor) * np.eye(N_ACTIONS)[np.arange(self.n_banks) % N_ACTIONS]

    def stream(self, ticks: int, seed: int = 0) -> Stream:
        rng, span = np.random.default_rng(seed), self.n_features // self.n_active
        now, tilings = np.arange(ticks), np.arange(self.n_active)
        moves = rng.random((ticks, self.n_active)) < self.tile_change
        last_move = np.maximum.accumulate(now[:, None] * moves)
        tiles = rng.integers(span, size=moves.shape)[last_move, tilings]
        return Stream(
            active=(tiles + span * tilings).astype(np.int32),
            actions=rng.integers(N_ACTIONS, size=ticks)[now // self.hold],
            decisions=now % self.hold == 0,
            z=rng.random((ticks, self.bank_size), np.float32),
        )

    def horde(self, threads: int | None = None) -> Horde:
        horde = Horde(self.banks, self.shape, threads=threads)
        horde.policies[:], horde.beta[:], horde.lam[:] = self.policies, BETA, LAMBDA
        horde.warm_up()
        return horde


def step_times_ns(horde: Horde, stream: Stream, clock: Callable[[], int] = time.thread_time_ns) -> Integers:
    """Runs the horde through the stream, with no deadline."""
    times = np.zeros(len(stream.actions), np.int64)
    for tick, (action, decision) in enumerate(
        zip(stream.actions.tolist(), stream.decisions.tolist(), strict=True)
    ):
        horde.active[:], horde.z[:] = stream.active[tick], stream.z[tick]
        began_ns = clock()
        horde.step(action, decision)
        times[tick] = clock() - began_ns
    return times


def least_bytes_per_step(stream: Stream, n_features: int, weighed: Mask) -> float:
    """What a late demon must read and write: its running numbers, and each row that changes or is in x̄.

    `weighed[policy, action]` is what x̄ holds at a decision. The settling of traces is left out.
    """
    turns = len(stream.actions) // MOST_TICKS_LATE
    touched = np.zeros((turns, *weighed.shape, n_features), np.bool_)
    before = np.zeros(touched.shape[2:], np.bool_)
    for tick in range(turns * MOST_TICKS_LATE):
        now, turn, action = np.zeros_like(before), touched[tick // MOST_TICKS_LATE], stream.actions[tick]
        now[action, stream.active[tick]] = True
        turn |= now ^ before
        if stream.decisions[tick]:
            turn[..., stream.active[tick]] |= (weighed & (np.arange(len(now)) != action))[..., None]
        before = now
    return 2 * (8 * int(touched.sum()) / turns / len(weighed) + RUNNING_BYTES) / MOST_TICKS_LATE


def usual_ns(times_ns: Integers, span: int) -> float:
    """The mean over `span` ticks, at its median: it counts the kernel's upkeep, but no rare stall."""
    whole = times_ns[len(times_ns) % span :]
    return float(np.median(whole.reshape(-1, span).mean(axis=1)))


Rows = NDArray[np.uint32]  # unsigned, so that numba adds no test for a negative index

_BETA, _GAMMA, _ETA = np.float32(BETA), np.float32(1 - BETA), np.float32(ETA)
_DECAY, _CORRECTION = np.float32((1 - BETA) * LAMBDA), np.float32((1 - BETA) * (1 - LAMBDA))
_compiled = njit(cache=True, fastmath=True, error_model="numpy")


@_compiled
def _dense_step(state: Singles, x: Singles, x_bar: Singles, z: Singles, rho: Any, alpha: Any) -> None:
    """state[0], [1] and [2] are w, v and e, by demon. Interleaved, they would not get SIMD."""
    mode = flush_denormals()
    for demon in range(len(z)):
        w, v, e = state[0, demon], state[1, demon], state[2, demon]
        w_x = w_x_bar = v_e = v_x = np.float32(0)
        for i in range(len(x)):
            e[i] = rho * e[i] + x[i]
            w_x += w[i] * x[i]
            w_x_bar += w[i] * x_bar[i]
            v_e += v[i] * e[i]
            v_x += v[i] * x[i]
        delta = _BETA * z[demon] + _GAMMA * w_x_bar - w_x
        for i in range(len(x)):
            w[i] += alpha * (delta * e[i] - _CORRECTION * v_e * x_bar[i])
            v[i] += alpha * _ETA * (delta * e[i] - v_x * x[i])
            e[i] *= _DECAY
    restore_float_mode(mode)


@_compiled
def _sparse_step(
    state: Singles, traced: Rows, x: Rows, bar_rows: Rows, bar: Singles, z: Singles, rho: Any, alpha: Any
) -> None:
    """state[demon, row] is w, v and e. traced[demon] lists the rows of the trace, and ends in their count."""
    mode = flush_denormals()
    for demon in range(len(z)):
        cells, rows, count = state[demon], traced[demon], 0
        w_x = w_x_bar = v_e = v_x = np.float32(0)
        for k in range(rows[-1]):
            row = rows[k]
            e = rho * _DECAY * cells[row, 2]
            cells[row, 2] = e = e if e > NEGLIGIBLE_TRACE else np.float32(0)
            v_e += cells[row, 1] * e
            rows[count] = row
            count += 1 if e > 0 else 0
        for row in x:
            w_x += cells[row, 0]
            v_x += cells[row, 1]
            rows[count] = row
            count += 1 if cells[row, 2] == 0 else 0
            cells[row, 2] += np.float32(1)
        rows[-1] = count
        for k in range(len(bar)):
            w_x_bar += bar[k] * cells[bar_rows[k], 0]
        step = alpha * (_BETA * z[demon] + _GAMMA * w_x_bar - w_x)
        for k in range(count):
            change = step * cells[rows[k], 2]
            cells[rows[k], 0] += change
            cells[rows[k], 1] += _ETA * change
        correction = alpha * _CORRECTION * (v_e + v_x)
        for k in range(len(bar)):
            cells[bar_rows[k], 0] -= correction * bar[k]
        for row in x:
            cells[row, 1] -= alpha * _ETA * v_x
    restore_float_mode(mode)


class PlainKernel:
    """The talk's rule as it stands, with raw ratios."""

    def __init__(self, workload: Workload, *, dense: bool) -> None:
        self._workload, self._dense, n_rows = workload, dense, workload.shape.n_rows
        demons = (workload.n_banks, workload.bank_size)
        layout = (workload.n_banks, 3, workload.bank_size, n_rows) if dense else (*demons, n_rows, 3)
        self._state = np.zeros(layout, np.float32)
        self._traced = np.zeros((*demons, 0 if dense else n_rows + 2), np.uint32)

    @property
    def w(self) -> Singles:
        """[demon, row]"""
        w = self._state[:, 0] if self._dense else self._state[..., 0]
        return w.reshape(self._workload.n_demons, -1)

    def step_times_ns(self, stream: Stream) -> Integers:
        workload, times = self._workload, np.zeros(len(stream.actions), np.int64)
        rows = stream.active[:, None] + workload.n_features * np.arange(N_ACTIONS)[:, None]  # [tick, action]
        rows, policies, held = rows.astype(np.uint32), workload.policies, np.eye(N_ACTIONS)
        for tick in range(1, len(times)):
            last_action = stream.actions[tick - 1]
            for bank, pi in enumerate(policies):
                rho = pi[last_action] * N_ACTIONS if stream.decisions[tick - 1] else 1.0
                next_pi = pi if stream.decisions[tick] else held[stream.actions[tick]]
                bar = np.repeat(next_pi[next_pi > 0], workload.n_active).astype(np.float32)
                x, bar_rows = rows[tick - 1, last_action], rows[tick, next_pi > 0].ravel()
                times[tick] += self._step_ns(bank, x, bar_rows, bar, stream.z[tick], rho)
        return times

    def _step_ns(self, bank: int, x: Rows, bar_rows: Rows, bar: Singles, z: Singles, rho: float) -> int:
        scalars = np.float32(rho), np.float32(self._workload.alpha)
        if self._dense:
            vectors = np.zeros((2, self._workload.shape.n_rows), np.float32)
            vectors[0, x], vectors[1, bar_rows] = 1, bar
            step, arguments = _dense_step, (self._state[bank], *vectors, z, *scalars)
        else:
            step, arguments = (
                _sparse_step,
                (self._state[bank], self._traced[bank], x, bar_rows, bar, z, *scalars),
            )
        began_ns = time.thread_time_ns()
        step(*arguments)
        return time.thread_time_ns() - began_ns
