"""What an experiment or a benchmark promises, and whether it kept the promise."""

import json
import math
import operator
import sys
from collections.abc import Mapping, Sequence
from statistics import median
from typing import Any, Literal, NamedTuple, NoReturn

_COMPARISONS = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt}

BySeed = Mapping[int, Mapping[str, float]]


class Target(NamedTuple):
    figure: str
    comparison: Literal[">=", "<=", ">", "<"]
    bound: float
    every_seed: bool = False  # for what must never happen, which a median would hide
    least_share: float = 0  # of the seeds that must meet it too

    def is_met_by(self, value: float) -> bool:
        return bool(_COMPARISONS[self.comparison](value, self.bound))

    def worst_seed(self, runs: BySeed) -> int:
        sign = 1 if "<" in self.comparison else -1
        values = {seed: run[self.figure] for seed, run in runs.items()}
        return max(values, key=lambda seed: (math.isnan(values[seed]), sign * values[seed]))


def medians(runs: Sequence[Mapping[str, float]]) -> dict[str, float]:
    """NaN has no place in an order: a figure that holds one has no median, and meets no target."""
    columns = {name: [run[name] for run in runs] for name in runs[0]}
    return {name: math.nan if any(map(math.isnan, xs)) else median(xs) for name, xs in columns.items()}


def for_json(figures: Mapping[str, float]) -> dict[str, float | None]:
    return {name: value if math.isfinite(value) else None for name, value in figures.items()}


def judge(targets: Sequence[Target], runs: BySeed) -> dict[str, Any]:
    """`value` and `target` are those of the first figure; `met` needs them all."""
    middle, figures = medians(list(runs.values())), {}
    for target in targets:
        name, seed = target.figure, target.worst_seed(runs)
        worst, missing = runs[seed][name], sum(not target.is_met_by(run[name]) for run in runs.values())
        share = f" in {target.least_share:.0%} of seeds" if target.least_share else ""
        figures[name] = {
            **for_json({"value": middle[name], "worst": worst}),
            "worst_seed": seed,
            "seeds_missing": missing,
            "target": f"{target.comparison} {target.bound:g}{' in every seed' * target.every_seed}{share}",
            "met": target.is_met_by(worst if target.every_seed else middle[name])
            and len(runs) - missing >= target.least_share * len(runs),
        }
    return {
        "value": figures[targets[0].figure]["value"],
        "target": targets[0].bound,
        "met": all(figure["met"] for figure in figures.values()),
        "figures": figures,
        "also": for_json({name: value for name, value in middle.items() if name not in figures}),
    }


def conclude(verdict: Mapping[str, Any]) -> NoReturn:
    """Prints the last line, and exits with 1 unless it says `met`."""
    print(json.dumps(verdict))
    sys.exit(0 if verdict["met"] else 1)
