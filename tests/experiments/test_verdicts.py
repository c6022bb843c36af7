"""A missed target shows, in the last line and in the exit status."""

import json
import math

import pytest

from scripts.experiments import __main__ as runner
from scripts.experiments import team
from scripts.experiments.support.figures import Target, judge


@pytest.mark.parametrize(
    ("target", "values", "met", "worst_seed", "seeds_missing"),
    [
        (Target("x", ">=", 2), [3, 1, 2], True, 1, 1),
        (Target("x", "<", 2), [3, 1, 2], False, 0, 2),
        (Target("x", "<=", 0), [0, 0, 5], True, 2, 1),
        (Target("x", "<=", 0, every_seed=True), [0, 0, 5], False, 2, 1),
        (Target("x", ">=", 2), [3, math.nan, 2], False, 1, 1),
        (Target("x", "<", 1, least_share=0.8), [0, 0, 0, 0, 5], True, 4, 1),
        (Target("x", "<", 1, least_share=0.8), [0, 0, 0, 2, 5], False, 4, 2),
    ],
)
def test_a_verdict_names_the_worst_seed(target, values, met, worst_seed, seeds_missing):
    verdict = judge([target], {seed: {"x": value} for seed, value in enumerate(values)})
    x = json.loads(json.dumps(verdict, allow_nan=False))["figures"]["x"]
    assert (verdict["met"], x["worst_seed"], x["seeds_missing"]) == (met, worst_seed, seeds_missing)


@pytest.mark.parametrize(
    ("options", "seeds", "status"), [("--first 2", [1001, 1002], 0), ("--seeds 7", [7], 1)]
)
def test_the_command_exits_with_1_if_any_target_is_missed(options, seeds, status, monkeypatch, capsys):
    monkeypatch.setattr(team, "measure", lambda seed, _: {"right_share": 1, "worst_pattern_share": seed > 7})
    monkeypatch.setattr("sys.argv", ["experiment", "team", *options.split()])
    with pytest.raises(SystemExit) as end:
        runner.main()
    *lines, verdict = map(json.loads, capsys.readouterr().out.splitlines())
    assert sorted(line["seed"] for line in lines) == verdict["seeds"] == seeds
    assert (end.value.code, verdict["met"]) == (status, not status)
