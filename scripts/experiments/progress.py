"""Compares measures of learning progress on six streams whose truth is known.

Six demons share a state that wanders along a line. In the last two minutes, one meets its target for the
first time and one's target has changed; one has long since learned it, and three predict only noise. A
measure's *contrast* is the lesser of its first two values over the greatest size of the other four.
"""

import numpy as np

from robotd.features.tiles import TileCoder, Tiling
from robotd.horde.banks import Banks, Baseline, Method, Shape, default_shared, squared_norm
from robotd.horde.horde import Horde
from robotd.horde.progress import Progress
from scripts.experiments.support.figures import Target

TARGETS = [
    Target("steady_drift", ">=", 3),
    Target("steady_drift_fixed", ">=", 3),
    Target("steady_drift_slow", ">=", 3),
    Target("surprise_at_change", ">", 1),
    Target("surprise_at_noise", "<", 1),
]
STREAMS = ("learning", "changed", "learned", "white", "correlated", "rare")
# A rate of 0 is the default, steps that adapt. These targets change so slowly that their present reading is
# nearly the answer, and so the default baseline leaves the weights little to learn.
METHODS = {
    "": (0.0, Baseline.MEAN),
    "_fixed": (0.03, Baseline.ZERO),
    "_reading": (0.0, Baseline.READING),
    "_slow": (0.003, Baseline.ZERO),
}
_SECOND, _BETA, _ACTIONS, _JUDGED_TICKS = 100, 0.05, 3, 12_000


def _smooth(values: np.ndarray, ticks: float) -> np.ndarray:
    """The exponential moving average along the first axis."""
    size = 2 ** int(np.log2(len(values) + 10 * ticks) + 1)
    kernel = np.fft.rfft((1 - 1 / ticks) ** np.arange(size) / ticks)
    return np.fft.irfft(np.fft.rfft(values.T, size) * kernel, size).T[: len(values)]


def _streams(rng: np.random.Generator, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The state, and each demon's target."""
    speed, wobble = _smooth(rng.normal(size=(count, 2)), _SECOND).T * np.sqrt(2 * _SECOND)
    place = np.abs(0.002 * np.cumsum(speed) % 2 - 1)
    late = np.arange(count) >= count - _JUDGED_TICKS
    sensed = 0.5 + 0.4 * np.sin(7 * place + 2 * late * np.array([[0], [1], [0]]))
    sensed += rng.normal(0, 0.05, sensed.shape)
    rare = np.convolve(rng.random(count) < 1 / (20 * _SECOND), np.ones(10))[:count]
    targets = [late * sensed[0], *sensed[1:], rng.random(count), 0.5 + 0.2 * wobble, rare]
    return place, np.transpose(targets).astype(np.float32)


def _learn(
    place: np.ndarray, z: np.ndarray, actions: list[int], rate: float, baseline: Baseline
) -> list[np.ndarray]:
    """Each tick's δ, and each second's weights, progress and surprise."""
    tiles = TileCoder([Tiling([0], [0], [1], [8], 8)])
    shape = Shape(tiles.n_features, tiles.n_active, _ACTIONS, 1, len(STREAMS), default_shared(rate > 0))
    alpha = rate / squared_norm(shape.n_active, shape.shared)
    horde = Horde(Banks.of(len(STREAMS), 0, 0, [Method.of(alpha, baseline=baseline)]), shape)
    horde.beta[:], horde.lam[:], horde.policies[:] = _BETA, 0.9, 1 / _ACTIONS
    meter = Progress(len(STREAMS), shape, tiles.first_tilings, _SECOND)
    predictions, seconds = np.zeros_like(z), []
    for tick, action in enumerate(actions):
        tiles.encode(place[tick : tick + 1], horde.active)
        horde.z[:] = z[tick]
        meter.step(horde, action)
        horde.step(action, tick % 10 == 0)
        predictions[tick] = horde.predictions
        if tick % _SECOND == 0:
            weights = horde.read_weights(np.arange(len(STREAMS)))[0][:, 0]
            seconds.append((weights, meter.progress.copy(), meter.surprise.copy()))
    delta = _BETA * z[1:] + (1 - _BETA) * predictions[1:] - predictions[:-1]
    return [delta, *map(np.array, zip(*seconds, strict=True))]


def _candidates(delta: np.ndarray, weights: np.ndarray, progress: np.ndarray) -> dict[str, np.ndarray]:
    """Each measure's mean over the last two minutes, by stream."""
    square, gap = delta**2, 3 * _SECOND
    rms = {s: np.sqrt(np.abs(_smooth(square, s * _SECOND))) + 1e-9 for s in (1, 30)}
    by_tick = {
        "raw_error": np.abs(delta),
        "falling_error": _smooth(square, 30 * _SECOND) - _smooth(square, _SECOND),
        **{f"mean_error_{s}s": np.abs(_smooth(delta, s * _SECOND)) / rms[s] for s in rms},
        "error_across_gap": delta[gap:] * _smooth(delta, 30 * _SECOND)[:-gap] / rms[30][gap:] ** 2,
    }
    by_second = {"weight_change": np.abs(np.diff(weights, axis=0)).sum(axis=2), "steady_drift": progress}
    means = {name: values[-_JUDGED_TICKS:].mean(axis=0) for name, values in by_tick.items()}
    return means | {
        name: values[-_JUDGED_TICKS // _SECOND :].mean(axis=0) for name, values in by_second.items()
    }


def measure(seed: int, short: bool) -> dict[str, float]:
    rng, count = np.random.default_rng(seed), 48_000 if short else 84_000
    place, z = _streams(rng, count)
    actions = np.repeat(rng.integers(_ACTIONS, size=count // 10), 10).tolist()
    figures = {}
    for suffix, method in list(METHODS.items())[: 2 if short else None]:
        delta, weights, progress, surprise = _learn(place, z, actions, *method)
        for name, values in _candidates(delta, weights, progress).items():
            figures[name + suffix] = values[:2].min() / max(np.abs(values[2:]).max(), 1e-9)
            if name == "steady_drift":
                figures |= {stream + suffix: value for stream, value in zip(STREAMS, values, strict=True)}
        figures["surprise_at_change" + suffix] = surprise[-_JUDGED_TICKS // _SECOND :, 1].max()
        figures["surprise_at_noise" + suffix] = surprise[:, 2:].max()
    return figures
