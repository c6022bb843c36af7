"""The sums that a demon's score consists of, and what may be concluded from them."""

import numpy as np

from robotd.arrays import Floats, Mask, Singles

# Weighted sums over the stretches that were followed to their end, but for `begun`, which is over all, and
# the last four. `spread` is of the returns about their `mean`. A `root` is that of the sum of the squared
# terms, with overlapping stretches taken as one, so that (sum / root)² counts independent terms.
_SUMS = (
    "weight weight_root spread spread_root error reading_error mean_error reading_spread begun "
    "span_s mean reading_mean tested_s"
)
TRAITS = tuple(f"score_{name}" for name in _SUMS.split())
WEIGHT, WEIGHT_ROOT, SPREAD, SPREAD_ROOT, ERROR, READING_ERROR, MEAN_ERROR, READING_SPREAD, BEGUN = range(9)
SPAN_S, MEAN, READING_MEAN, TESTED_S = range(9, 13)

# The share of the return's variance that the demon, the present reading and the running mean explain.
FIGURES = ("explained", "reading", "mean", "span_s")
# A score needs so many independent returns, and so many that carry the variance, as bumps do.
FEWEST_RETURNS, FEWEST_DEPARTURES = 10, 4
# If the weights make up for less of what was begun, the stretches that finished are no fair sample.
LEAST_SEEN = 0.5
# A variance below this share of the squared mean may be only the rounding of float32.
_LEAST_VARIANCE = 1e-11
_LEAST_LEFT = 1e-4  # of the variance, for the same reason


def _has_returns(total: Floats) -> Mask:
    enough: Mask = (total[WEIGHT] > 0) & (total[WEIGHT] ** 2 >= FEWEST_RETURNS * total[WEIGHT_ROOT] ** 2)
    return enough


def _varies(total: Floats) -> Mask:
    varies: Mask = total[SPREAD] > _LEAST_VARIANCE * total[WEIGHT] * total[MEAN] ** 2
    return varies


def is_followed(sums: Singles) -> Mask:
    """Whether the behavior has kept to the demon's policy often and long enough for a score."""
    total = sums.T.astype(np.float64)
    followed: Mask = _has_returns(total) & (total[WEIGHT] >= LEAST_SEEN * total[BEGUN])
    return followed


def is_constant(sums: Singles) -> Mask:
    total = sums.T.astype(np.float64)
    constant: Mask = _has_returns(total) & ~_varies(total)
    return constant


def figures_of(sums: Singles) -> Singles:
    """From [demon, TRAITS] to [FIGURES, demon]. All but the span are NaN for a demon that is untested."""
    total = sums.T.astype(np.float64, order="C")
    with np.errstate(all="ignore"):
        tested = (
            is_followed(sums)
            & (total[SPREAD] ** 2 >= FEWEST_DEPARTURES * total[SPREAD_ROOT] ** 2)
            & _varies(total)
        )
        explained = 1 - total[ERROR : MEAN_ERROR + 1] / np.where(tested, total[SPREAD], np.nan)
        return np.vstack([explained, total[SPAN_S]]).astype(np.float32)


def moments_of(sums: Singles) -> Floats:
    """The mean squared errors, and the variances of the returns. They mean little for an untested demon."""
    with np.errstate(all="ignore"):
        return sums[:, [ERROR, SPREAD]].T.astype(np.float64) / sums[:, WEIGHT]


def beyond_the_reading(sums: Singles) -> Floats:
    """The share explained of what the best line on the present reading leaves, and the variance left."""
    total, tested = sums.T.astype(np.float64), np.isfinite(figures_of(sums)[0])
    offset = total[WEIGHT] * (total[MEAN] - total[READING_MEAN]) ** 2
    shared = (total[SPREAD] + total[READING_SPREAD] + offset - total[READING_ERROR]) / 2
    with np.errstate(all="ignore"):
        by_line = np.where(total[READING_SPREAD] > 0, shared**2 / total[READING_SPREAD], 0)
        left = np.where(tested, np.maximum(total[SPREAD] - by_line, _LEAST_LEFT * total[SPREAD]), np.nan)
        return np.array([1 - total[ERROR] / left, left / total[WEIGHT]])


def lead_of(sums: Singles) -> Floats:
    """How far the returns exceed the readings, in standard deviations, less one standard error.

    Under the behavior the two have the same mean, so this is what the demon's policy achieves.
    """
    total = sums.T.astype(np.float64)
    with np.errstate(all="ignore"):
        deviation = np.sqrt(np.maximum(total[SPREAD], total[READING_SPREAD]) / total[WEIGHT])
        lead = (total[MEAN] - total[READING_MEAN]) / deviation - total[WEIGHT_ROOT] / total[WEIGHT]
        return np.where(_has_returns(total) & _varies(total), lead, np.nan)


def summary_of(figures: Singles) -> dict[str, float]:
    """The share of the demons that are tested, and the medians of their figures."""
    tested = np.sort(figures[:, np.isfinite(figures[0])])
    summary = {"tested_share": round((count := tested.shape[1]) / max(1, figures.shape[1]), 4)}
    if count:
        medians = tested[:, (count - 1) // 2] / 2 + tested[:, count // 2] / 2
        summary |= {name: round(value, 3) for name, value in zip(FIGURES, medians.tolist(), strict=True)}
    return summary
