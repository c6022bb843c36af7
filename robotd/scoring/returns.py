"""True returns: what a demon's question turned out to be worth, and the score of its predictions."""

import math
from dataclasses import dataclass, field

import numpy as np

from robotd.arrays import Floats, Slots
from robotd.jit import njit

# What is noted of a demon on every tick.
TRACKS = ("prediction", "r", "z", "beta")
PREDICTION, R, Z, BETA = range(4)
# A return counts as known once no more than this share of it lies beyond the data.
UNKNOWN_SHARE = 0.01
WINDOW_S = 10.0
SUMS = _COUNT, _RETURN, _RETURN_SQUARED, _ERROR, _ERROR_SQUARED, _READING_MISS, _MEAN_MISS = range(7)
# A variance below this share of the mean square may be only the rounding of the sums.
_LEAST_VARIANCE = 1e-11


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


@njit(cache=True)
def baselines(r: Floats, z: Floats, beta: Floats, so_far: Floats) -> Floats:
    """What the present reading, z + r/β, and the running mean of the returns predict on each tick.

    A tick counts once for each earlier return that it is a part of, or else a β that stays at 1 would swamp
    the rest. `so_far` has the returns' sum, and how many have ended and are open. It is brought up to date.
    """
    guesses = np.empty((2, len(r)))
    for t in range(len(r)):
        gain = r[t] + beta[t] * z[t]
        if np.isfinite(gain):
            so_far[0] += so_far[2] * gain
            so_far[1] += so_far[2] * beta[t]
        so_far[2] = 1 + (so_far[2] * (1 - beta[t]) if np.isfinite(gain) else 0.0)
        # After a break, the mark of which is in β, the next tick's stands in.
        ending = beta[t + 1] if np.isnan(beta[t]) and t + 1 < len(r) else beta[t]
        reading = z[t] + (r[t] / ending if ending > 0 else 0.0)
        guesses[1, t] = so_far[0] / so_far[1] if so_far[1] else (reading if np.isfinite(reading) else 0.0)
        guesses[0, t] = reading if np.isfinite(reading) else guesses[1, t]
    return guesses


@njit(cache=True)
def _add(sums: Floats, actual: float, prediction: float, reading: float, mean: float) -> None:
    error = prediction - actual
    terms = (1.0, actual, actual**2, error, error**2, (reading - actual) ** 2, (mean - actual) ** 2)
    for column, term in enumerate(terms):
        sums[column] += term


@njit(cache=True)
def add_known_returns(
    ring: Floats, first: int, end: int, sums: Floats, windows: Slots, so_far: Floats
) -> int:
    """Scores the ticks from `first` whose return is known, and returns the first that is still to be scored.

    ring[:, at] has a demon's TRACKS, and windows[at] the row of `sums`, where at = tick % len(windows).
    """
    tracks = np.empty((len(ring), end - first))
    for track in range(len(ring)):
        for tick in range(first, end):
            tracks[track, tick - first] = ring[track, tick % len(windows)]
    returns = true_returns(tracks[R], tracks[Z], tracks[BETA])
    count = len(returns)
    while count and not np.isfinite(returns[count - 1]):
        count -= 1
    reading, mean = baselines(tracks[R, :count], tracks[Z, :count], tracks[BETA, :count], so_far)
    for t in range(count):
        if np.isfinite(returns[t]):
            row = sums[windows[(first + t) % len(windows)]]
            _add(row, returns[t], tracks[PREDICTION, t], reading[t], mean[t])
    return first + count


@dataclass
class Score:
    """How one demon's predictions compare with its known returns."""

    windows: Floats = field(default_factory=lambda: np.zeros((1, len(SUMS))))  # SUMS for each WINDOW_S
    so_far: Floats = field(default_factory=lambda: np.zeros(3))  # for `baselines`

    @classmethod
    def of(cls, predictions: Floats, returns: Floats) -> "Score":
        score = cls()
        for prediction, actual in zip(predictions.tolist(), returns.tolist(), strict=True):
            _add(score.windows[0], actual, prediction, math.nan, math.nan)
        return score

    @property
    def ticks(self) -> int:
        return int(self.windows[:, _COUNT].sum())

    @property
    def mse(self) -> float:
        return self._mean(_ERROR_SQUARED)

    @property
    def error(self) -> float:
        return math.sqrt(self.mse)

    @property
    def bias(self) -> float:
        return self._mean(_ERROR)

    @property
    def mean_return(self) -> float:
        return self._mean(_RETURN)

    @property
    def variance(self) -> float:
        """Of the return, and so the squared error of the best constant."""
        squares = self._mean(_RETURN_SQUARED)
        variance = squares - self.mean_return**2
        return 0.0 if variance <= _LEAST_VARIANCE * squares else variance

    @property
    def explained(self) -> float:
        """1 is perfect, and 0 no better than the best constant. NaN if the return never varied."""
        return self.explained_with(self.mse)

    @property
    def reading_mse(self) -> float:
        """Of the present reading, on the same returns."""
        return self._mean(_READING_MISS)

    @property
    def mean_mse(self) -> float:
        """Of the running mean."""
        return self._mean(_MEAN_MISS)

    def explained_with(self, mse: float) -> float:
        return 1 - mse / self.variance if self.variance else math.nan

    def after(self, seconds: float) -> "Score":
        """Without the windows that begin earlier."""
        windows = self.windows.copy()
        windows[: math.ceil(seconds / WINDOW_S)] = 0
        return Score(windows)

    def curve(self, points: int) -> list[tuple[float, "Score"]]:
        """The run cut into at most so many spans, each with the second at which it ends."""
        length = int(np.flatnonzero(self.windows[:, _COUNT]).max(initial=-1)) + 1
        step = max(1, math.ceil(length / points))
        ends = [(at, min(at + step, length)) for at in range(0, length, step)]
        return [(end * WINDOW_S, Score(self.windows[at:end])) for at, end in ends]

    def fields(self) -> dict[str, float]:
        own = for_log(error=self.error, bias=self.bias, explained=self.explained)
        beside = for_log(
            reading=self.explained_with(self.reading_mse), mean=self.explained_with(self.mean_mse)
        )
        return {**own, **beside, "ticks": self.ticks}

    def _mean(self, column: int) -> float:
        return (
            float(self.windows[:, column].sum() / self.windows[:, _COUNT].sum()) if self.ticks else math.nan
        )


def explained_by(squared_errors: Floats, returns: Floats) -> Floats:
    """As `Score.explained`, for mean squared errors on these returns."""
    variance = returns.var()
    return 1 - squared_errors / (variance if variance > _LEAST_VARIANCE * np.mean(returns**2) else np.nan)


def for_log(**figures: float) -> dict[str, float]:
    """To four digits, and without those that have no value."""
    return {name: float(f"{value:.4g}") for name, value in figures.items() if math.isfinite(value)}
