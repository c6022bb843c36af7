import numpy as np
import pytest

from robotd.scoring import scoreboard, stretches
from robotd.scoring.returns import true_returns
from tests.support.agents import Rig

FEATURES = "features: [{tiles: {wall: [-1, 1]}}]\n"
TWO_ACTIONS = "actions: {stop: [0, 0], forward: [100, 100]}\n"


def figures(rig, name):
    return rig.agent.scoreboard.figures(np.array([rig.slot(name)]))[:, 0]


def drift(ticks):
    values, noise = np.zeros(ticks), np.random.default_rng(0).normal(0, 0.1, ticks)
    for tick in range(1, ticks):
        values[tick] = 0.95 * values[tick - 1] + noise[tick]
    return values


def test_an_on_policy_demon_and_its_baselines_score_as_on_the_true_returns():
    rig, wall, predictions = Rig(FEATURES + "demons: {d: {beta: 0.1, z: wall}}"), drift(12_000), []
    assert np.isnan(figures(rig, "d")[:3]).all()
    for value in wall:
        rig.step(wall=value)
        predictions.append(rig.prediction("d"))
    late = slice(6000, -100)
    returns = true_returns(0 * wall, wall, 0 * wall + 0.1)[late]
    expected = [
        1 - np.mean((guess[late] - returns) ** 2) / returns.var()
        for guess in (np.array(predictions), wall, 0 * wall)
    ]
    assert figures(rig, "d")[:3] == pytest.approx(expected, abs=0.06)
    report = rig.agent.scoreboard.report()["d"]
    assert report["explained"] == pytest.approx(expected[0], abs=0.06)
    assert report["error"] ** 2 == pytest.approx((1 - expected[0]) * returns.var(), rel=0.15)
    assert 30 < figures(rig, "d")[3] < 60


def test_long_stretches_count_fully_though_few_of_them_are_followed_to_the_end():
    """Of five states, four lead to 1. So predicting 0 explains 1 - 0.8 / 0.16, and finished ones say -2."""
    rig = Rig(
        FEATURES + TWO_ACTIONS + "behavior: {policy: uniform, repeat: 0, decide_every: 1}\n"
        "demons: {d: {pi: forward, beta: bump, z: wall, alpha: 1.0e-12}}"
    )
    for long in np.random.default_rng(0).random(6000) < 0.5:
        for _ in range(4 if long else 1):
            rig.step(bump=0, wall=0)
        rig.step(bump=1, wall=long)
    assert figures(rig, "d")[0] == pytest.approx(-4, abs=0.6)


def test_a_question_that_outlasts_what_the_behavior_does_is_untested():
    rig = Rig(
        FEATURES + TWO_ACTIONS + "behavior: {policy: uniform, repeat: 0}\n"
        "demons: {d: {pi: [forward, greedy], beta: [0.2, 0.005], z: wall}, flat: {beta: 0.1, z: 3}}"
    )
    for value in drift(6000):
        rig.step(wall=value)
    for pi in ("forward", "greedy"):
        assert figures(rig, f"d[pi={pi},beta=0.2]")[0] > 0.5
        assert np.isnan(figures(rig, f"d[pi={pi},beta=0.005]")[0])
    assert np.isnan(figures(rig, "flat")[0])
    assert rig.agent.scoreboard.summary()["tested_share"] == 0.4


def test_no_return_runs_across_a_break_and_a_reset_demon_is_untested():
    rig = Rig(FEATURES + "demons: {d: {beta: [0.9, 0.02], z: wall}}")
    for tick, value in enumerate(drift(6000)):
        if tick % 100 == 0:
            rig.agent.interrupt()
        rig.step(wall=value)
    assert figures(rig, "d[beta=0.9]")[0] > 0.5
    assert np.isnan(figures(rig, "d[beta=0.02]")[0])
    rig.agent.forget(np.array([rig.slot("d[beta=0.9]")]), replaced=True)
    assert np.isnan(figures(rig, "d[beta=0.9]")[0])


def test_late_banks_are_scored_in_rotation_on_fresh_predictions(monkeypatch):
    monkeypatch.setattr(scoreboard, "_PLAIN", scoreboard.Quota(2, 128, 2))
    config = "loop: {rate_hz: 20}\nwatch: []\ndemons: {d: {beta: [0.5, 0.4, 0.3], z: wall}}"
    prompt, late = Rig(FEATURES + config), Rig(FEATURES + config)
    for rig in (prompt, late):
        if rig is late:
            rig.blueprint.banks.period[:] = 10
            rig.agent = type(rig.agent)(rig.blueprint, rig.names, rig.readings, 0)
        for value in drift(round(4.1 * stretches.TURN_S * 20)):
            rig.step(wall=value)
    assert late.agent.horde.late == 3
    scores = [rig.agent.scoreboard.figures(np.arange(3))[0] for rig in (prompt, late)]
    assert scores[0].min() > 0.6
    assert scores[1] == pytest.approx(scores[0], abs=0.1)
