"""Synthetic work for the horde: a seeded stream of tiles, actions and targets, and banks to learn it."""

import time
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from robotd.hashing import mix
from robotd.horde.banks import GREEDY, Banks, Rule, Shape
from robotd.horde.horde import Horde

N_ACTIONS = 5
BETA, LAMBDA, RATE, ETA = 0.02, 0.9, 0.003, 0.001
SOFT_FLOOR = 0.15  # a soft policy's chance of each action but its favourite


class Stream(NamedTuple):
    """A row per tick. The behavior is uniform."""

    active: NDArray[np.int32]
    actions: NDArray[np.int64]
    decisions: NDArray[np.bool_]
    z: NDArray[np.float32]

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
    rule: Rule = Rule.BOUNDED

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
        return Banks(
            size=np.full_like(numbers, self.bank_size),
            first_target=np.zeros_like(numbers),
            policy=np.full_like(numbers, GREEDY) if self.targets == "greedy" else numbers,
            alpha=np.full(self.n_banks, self.alpha),
            eta=np.full(self.n_banks, ETA),
            rule=np.full_like(numbers, self.rule),
            essential=np.zeros(self.n_banks, np.bool_),
            key=mix(numbers),
        )

    @property
    def policies(self) -> NDArray[np.float64]:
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


def step_times_ns(horde: Horde, stream: Stream) -> NDArray[np.int64]:
    """Runs the horde through the stream, with no deadline."""
    times = np.zeros(len(stream.actions), np.int64)
    for tick, (action, decision) in enumerate(
        zip(stream.actions.tolist(), stream.decisions.tolist(), strict=True)
    ):
        horde.active[:], horde.z[:] = stream.active[tick], stream.z[tick]
        began_ns = time.perf_counter_ns()
        horde.step(action, decision)
        times[tick] = time.perf_counter_ns() - began_ns
    return times


def usual_ns(times_ns: NDArray[np.int64], span: int) -> float:
    """The mean over `span` ticks, at its median: it counts the kernel's upkeep, but no rare stall."""
    whole = times_ns[len(times_ns) % span :]
    return float(np.median(whole.reshape(-1, span).mean(axis=1)))
