"""Each demon of a playback beside its baselines: the present reading, the running mean and a ridge fit."""

import itertools
import math
import warnings
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from robotd.arrays import Floats, Slots
from robotd.compiler.questions import question_of
from robotd.offline.replay.export import as_text
from robotd.offline.replay.sample import ENDING, MEAN, READING, Course, Sample
from robotd.scoring import record, ridge
from robotd.scoring.returns import BETA, PREDICTION, explained_by

BASELINES = ("reading", "mean", "ridge")
CURVES = ("explained", *BASELINES[:2])
MOST_TIME_SCALES = 6
_CURVE_POINTS, _FEWEST_TICKS_A_POINT = 80, 400
_NOT_SAMPLED = "not fitted: off-policy, or beyond the sample"


class Standing(NamedTuple):
    demon: str
    question: str
    errors: Sequence[float]  # mean squares: its own, and those of the BASELINES. NaN if untested.
    explained: Sequence[float]  # likewise. Also NaN if the return never varied.
    span: str
    no_ridge: str  # why there is none
    whole: float = math.nan  # what it explains from the start


class TimeScale(NamedTuple):
    seconds: float
    demons: int
    curves: Floats  # [CURVES, point]: medians


class Comparison:
    """The sampled demons are judged on the span's second half, since the ridge is fitted to its first."""

    def __init__(self, sample: Sample) -> None:
        self._sample, self._half = sample, sample.rows // 2
        self.step_s = sample.stride * sample.agent.blueprint.period_ns / 1e9
        self.from_s, self.to_s = sample.times_s[self._half], sample.times_s[sample.rows - 1] + self.step_s
        self.span = f"{self.from_s:.0f} to {self.to_s:.0f} s"
        self._point_rows = min(
            max(_FEWEST_TICKS_A_POINT // sample.stride, -(-sample.rows // _CURVE_POINTS)), sample.rows
        )
        self.point_s = self._point_rows * self.step_s
        self.first_point_s = sample.times_s[0] + self.point_s / 2
        self.curves: dict[str, Floats] = {}  # [CURVES, point], of those whose return varies
        self._seconds: dict[str, float] = {}
        fits, reasons = self._ridge()
        self.sampled = {
            name: self._judge(name, course, fit, reason)
            for (name, course), fit, reason in zip(sample.courses.items(), fits.T, reasons, strict=True)
        }

    def others(self) -> Slots:
        """The demons that only the agent's own scoreboard knows."""
        catalog = self._sample.agent.blueprint.catalog
        sampled = [demon for name in self.sampled if (demon := catalog.find(name)) is not None]
        return np.delete(np.arange(catalog.count), sampled)

    def standings(self, others: Slots) -> Iterator[Standing]:
        yield from self.sampled.values()
        blueprint, scoreboard = self._sample.agent.blueprint, self._sample.agent.scoreboard
        slots = blueprint.slot_of[others]
        for demon, slot, (*shares, span_s) in zip(
            others.tolist(), slots, scoreboard.figures(slots).T, strict=True
        ):
            sums, explained = scoreboard.sums[slot].tolist(), [*map(float, shares), math.nan]
            variance = sums[record.SPREAD] / sums[record.WEIGHT] if sums[record.WEIGHT] else math.nan
            yield Standing(
                blueprint.catalog.name(demon),
                question_of(blueprint, demon).caption,
                [(1 - share) * variance for share in explained],
                explained,
                f"its last {span_s:.0f} s of testing",
                _NOT_SAMPLED,
            )

    def losses(self) -> dict[str, Any]:
        """For each baseline, how many of the horde's demons are compared with it, and how many do worse."""
        agent = self._sample.agent
        own = np.reshape([standing.explained for standing in self.sampled.values()], (-1, 1 + len(BASELINES)))
        others = agent.scoreboard.figures(agent.blueprint.slot_of[self.others()]).T
        others[:, -1] = np.nan
        explained, *baselines = np.vstack([own, others]).T
        tested = explained[np.isfinite(explained)]
        return {
            "tested": len(tested),
            "median": float(np.median(tested)) if len(tested) else None,
            **{
                name: {"compared": int(np.isfinite(shares).sum()), "worse": int((explained < shares).sum())}
                for name, shares in zip(BASELINES, baselines, strict=True)
            },
            "no_ridge": sorted({standing.no_ridge for standing in self.sampled.values()} - {""}),
        }

    def time_scales(self) -> list[TimeScale]:
        """A question's is the tick over its mean β. Too many are rounded to ever coarser steps."""
        exact = np.array([float(f"{seconds:.2g}") for seconds in self._seconds.values()])
        seconds, decades = exact, 0.25
        while len(np.unique(seconds)) > MOST_TIME_SCALES:
            decades *= 2
            seconds = np.array(
                [float(f"{each:.1g}") for each in 10 ** (np.rint(np.log10(exact) / decades) * decades)]
            )
        curves = np.array(list(self.curves.values()))
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # of points with no return
            return [
                TimeScale(each, int((seconds == each).sum()), np.nanmedian(curves[seconds == each], axis=0))
                for each in np.unique(seconds).tolist()
            ]

    def _ridge(self) -> tuple[Floats, list[str]]:
        sample, half = self._sample, self._half
        returns, readings = (
            np.zeros((half, len(sample.courses))),
            np.zeros((sample.rows, len(sample.courses))),
        )
        for place, course in enumerate(sample.courses.values()):
            own = course.returns(half)  # They are cut off there, so that nothing later is fitted to.
            own[: sample.features_from] = own[np.isnan(course.tracks[BETA, :half])] = np.nan
            returns[:, place], readings[:, place] = own, course.tracks[READING, : sample.rows]
        active, actions = sample.active.T[: sample.rows], sample.actions[: sample.rows]
        past = ridge.Examples(active[:half], actions[:half], returns)
        return ridge.held_out(past, active[half:], actions[half:], readings, sample.agent.blueprint.shape)

    def _judge(self, name: str, course: Course, fit: Floats, no_ridge: str) -> Standing:
        rows, half = self._sample.rows, self._half
        tracks = course.tracks[:, :rows].astype(np.float64)
        returns = course.returns(rows + 1)[:rows]  # One more row has the ticks since the last.
        with np.errstate(all="ignore"):
            squares = (
                np.vstack([tracks[[PREDICTION, READING, MEAN]], np.append(np.zeros(half), fit)]) - returns
            ) ** 2
        known = np.isfinite(squares[: len(CURVES)]).all(axis=0)
        late = known & (np.arange(rows) >= half)
        errors = explained = [math.nan] * len(squares)
        if (
            course.steps[ENDING, :rows][late & np.isfinite(course.steps[ENDING, :rows])].sum()
            >= record.FEWEST_RETURNS
        ):
            errors = squares[:, late].mean(axis=1).tolist()
            explained = explained_by(np.array(errors), returns[late]).tolist()
        whole = float(explained_by(squares[0, known].mean(), returns[known])) if known.any() else math.nan
        if math.isfinite(whole):
            # Each point is held against the whole variance, since its own may be nil.
            starts = np.arange(0, rows, self._point_rows)
            sums = np.add.reduceat(np.where(known, squares[: len(CURVES)], 0), starts, axis=1)
            with np.errstate(invalid="ignore"):
                self.curves[name] = explained_by(sums / np.add.reduceat(known * 1, starts), returns[known])
            betas = tracks[BETA, known]
            beta = np.nansum(betas) / max(1, np.isfinite(betas).sum())
            self._seconds[name] = self.step_s / self._sample.stride / max(beta, 1 / self._sample.ticks)
        return Standing(name, course.question.caption, errors, explained, self.span, no_ridge, whole)


def _line(*cells: str | float) -> str:
    texts = (
        as_text(cell) if isinstance(cell, str) else f"{cell:.6g}" if math.isfinite(cell) else ""
        for cell in cells
    )
    return ",".join(texts) + "\n"


def scores_as_csv(standings: Iterable[Standing]) -> Iterator[str]:
    figures = (
        prefix + figure
        for figure in ("error", "explained")
        for prefix in ("", *(f"{name}_" for name in BASELINES))
    )
    yield _line("demon", *figures, "span", "no_ridge", "question")
    for each in standings:
        errors = (math.sqrt(max(error, 0)) for error in each.errors)
        yield _line(each.demon, *errors, *each.explained, each.span, each.no_ridge, each.question)


def curves_as_csv(comparison: Comparison) -> Iterator[str]:
    yield _line("time_scale_s", "demons", "time_s", "explained", "reading_explained", "mean_explained")
    for seconds, demons, curves in comparison.time_scales():
        times_s = itertools.count(comparison.first_point_s, comparison.point_s)
        for time_s, point in zip(times_s, curves.T.tolist(), strict=False):
            yield _line(seconds, demons, time_s, *point)
