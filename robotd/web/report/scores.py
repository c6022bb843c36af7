"""The report's scores: the ranking, the learning curves, the worst demon's plot, and maps."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from robotd.arrays import Floats, Slots
from robotd.compiler.catalog import Catalog, spread
from robotd.offline.knowledge.maps import Visits
from robotd.offline.replay.comparison import BASELINES, Comparison, Standing, curves_as_csv, scores_as_csv
from robotd.offline.replay.sample import Sample
from robotd.scoring.returns import TRACKS
from robotd.web.report.charts import Line, line

# Beyond the sample, a large horde lists so many of its best, of its worst, and at even steps.
LISTED = 250
MOST_MAPS = 2
_LOWEST_DRAWN = -10


def scores_of(sample: Sample, plotted: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """Also gives each plotted demon its standing and its curve."""
    comparison, catalog = Comparison(sample), sample.agent.blueprint.catalog
    others = comparison.others()
    shown = [number for each in plotted if (number := catalog.find(each["name"])) is not None]
    standings = list(
        comparison.standings(np.union1d(_listed(sample, others), others[np.isin(others, shown)]))
    )
    standings.sort(key=lambda each: catalog.count if (at := catalog.find(each.demon)) is None else at)
    rows = {each.demon: _row(each, comparison.span) for each in standings}

    def curve(values: Floats) -> Line:
        return line(np.maximum(values, _LOWEST_DRAWN), comparison.first_point_s, comparison.point_s)

    tested = [name for name in comparison.sampled if math.isfinite(rows[name]["explained"])]
    worst = min(tested, key=lambda name: rows[name]["explained"]) if len(tested) > 1 else None
    lacking = worst and worst not in (each["name"] for each in plotted)
    added = [_from_sample(sample, worst, comparison.step_s)] if worst and lacking else []
    for demon in (*plotted, *added):
        curves = comparison.curves.get(demon["name"])
        demon.update(standing=rows.get(demon["name"]), curve=None if curves is None else curve(curves[0]))
    return {
        "ranking": list(rows.values()),
        "judged": comparison.span,
        "losses": comparison.losses(),
        "worst": worst,
        "sampled_demons": added,
        "time_scales": [
            each._asdict() | {"curves": [curve(values) for values in each.curves]}
            for each in comparison.time_scales()
        ],
        "csv": {"scores": "".join(scores_as_csv(standings)), "curves": "".join(curves_as_csv(comparison))},
    }


def maps_of(visits: Visits, catalog: Catalog, plotted: Iterable[str]) -> list[dict[str, Any]]:
    demons = [demon for name in plotted if (demon := catalog.find(name)) is not None]
    return [
        {key: getattr(each, key) for key in ("demon", "question", "signals", "values", "method")}
        | {"ranges": [edges[[0, -1]] for edges in each.edges]}
        for each in filter(None, map(visits.best_map, spread(demons, MOST_MAPS)))
    ]


def _listed(sample: Sample, others: Slots) -> Slots:
    if len(others) <= 3 * LISTED:
        return others
    explained = sample.agent.scoreboard.figures(sample.agent.blueprint.slot_of[others])[0]
    order = others[np.argsort(explained)][: np.isfinite(explained).sum()]
    return np.concatenate([order[:LISTED], order[-LISTED:], spread(others, LISTED)])


def _row(standing: Standing, usual_span: str) -> dict[str, Any]:
    tested = math.isfinite(standing.explained[0])
    return {
        "name": standing.demon,
        "question": standing.question,
        "remark": standing.span if tested and standing.span != usual_span else None,
        **dict(zip(("explained", *BASELINES), standing.explained, strict=True)),
        "whole": standing.whole,
        "error": math.sqrt(standing.errors[0]),
    }


def _from_sample(sample: Sample, name: str, step_s: float) -> dict[str, Any]:
    """Which demon is the worst is known only at the end, when just the sample has its past."""
    course = sample.courses[name]
    tracks = dict(zip(TRACKS, course.tracks[: len(TRACKS), : sample.rows].astype(np.float64), strict=True))
    tracks["return"] = np.where(np.isnan(tracks["prediction"]), np.nan, course.returns(sample.rows))
    keys = ("prediction", "return", *course.question.signals)
    thinned = f" One tick in {sample.stride} is drawn." if sample.stride > 1 else ""
    return {
        "name": name,
        **course.question._replace(caption=course.question.caption + thinned)._asdict(),
        "lines": {key: line(tracks[key], float(sample.times_s[0]), step_s) for key in keys},
    }
