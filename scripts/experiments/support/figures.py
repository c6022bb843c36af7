"""What an experiment promises, and whether its seeds kept the promise."""

import operator
from collections.abc import Mapping, Sequence
from statistics import median
from typing import Any, Literal, NamedTuple

_COMPARISONS = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt}


class Target(NamedTuple):
    figure: str
    comparison: Literal[">=", "<=", ">", "<"]
    bound: float


def judge(targets: Sequence[Target], runs: Sequence[Mapping[str, float]]) -> dict[str, Any]:
    """`value` and `target` are those of the first figure; `met` needs them all."""
    # NaN has no place in an order: a figure that holds one has no median, and meets no target.
    medians = {
        name: median(run[name] for run in runs) if all(run[name] == run[name] for run in runs) else None
        for name in runs[0]
    }
    figures = {
        name: {
            "value": medians[name],
            "target": f"{comparison} {bound:g}",
            "met": medians[name] is not None and bool(_COMPARISONS[comparison](medians[name], bound)),
        }
        for name, comparison, bound in targets
    }
    return {
        "value": medians[targets[0].figure],
        "target": targets[0].bound,
        "met": all(figure["met"] for figure in figures.values()),
        "figures": figures,
        "also": {name: value for name, value in medians.items() if name not in figures},
    }
