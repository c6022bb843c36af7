import numpy as np
import pytest

from robotd.offline.replay.command import Replay, replay
from robotd.offline.replay.recordings import RecordingPlayback
from robotd.scoring import scorers as scoring
from robotd.scoring.returns import true_returns
from robotd.scoring.scorers import Scorer
from robotd.scoring.trials import ACTUAL, Trial, score_of
from tests.support.agents import Rig
from tests.support.recordings import AGENT, SMALL, Run

CONFIG = """
features: [{tiles: {wall: [-1, 1]}}]
demons:
  d: {beta: [0.2, 0.01], z: wall, r: 0.1}
  other: {pi: forward, beta: 0.1, z: wall}
"""


def score_playback(playback):
    scorer = Scorer()
    for _ in playback:
        scorer.add(playback.agent)
    return scorer.finish()


def test_scores_are_those_of_the_whole_series_however_small_the_buffer(monkeypatch):
    monkeypatch.setattr(scoring, "_MOST_TICKS", 700)
    rig, scorer = Rig(CONFIG), Scorer()
    wave = np.sin(np.arange(6000) / 80)
    predictions = []
    for tick, value in enumerate(wave):
        if tick == 3000:
            rig.agent.interrupt()
        rig.step(wall=value)
        scorer.add(rig.agent)
        predictions.append([rig.prediction(f"d[beta={beta}]") for beta in (0.2, 0.01)])
    scores = scorer.finish()
    assert list(scores) == ["d[beta=0.2]", "d[beta=0.01]"]
    for beta, whole, predicted in zip((0.2, 0.01), scores.values(), np.transpose(predictions), strict=True):
        halves = (true_returns(np.full(3000, 0.1), half, np.full(3000, beta)) for half in np.split(wave, 2))
        returns, score = np.concatenate([*halves])[1000:], whole.after(10)
        errors = predicted[1000:] - returns
        assert score.ticks == np.isfinite(returns).sum()
        assert score.mse == pytest.approx(np.nanmean(errors**2), rel=0.01)
        # The bias is near 0, and a return at the buffer's end is known only to 1%.
        assert score.bias == pytest.approx(np.nanmean(errors), abs=0.001 * score.error)
        assert score.variance == pytest.approx(np.nanvar(returns), rel=0.01)
        assert score.after(40).mse == pytest.approx(np.nanmean(errors[3000:] ** 2), rel=0.01)
        assert [end_s for end_s, _ in score.curve(3)] == [20, 40, 60]


def test_a_score_outlives_a_reload_only_with_its_question(tmp_path):
    edited = AGENT + "demons:\n  speed: {beta: [0.1, 0.02], z: wheel_left}\n  ahead: {beta: 0.1, z: wall}"
    run = Run(tmp_path, edited).run(5).reload(edited.replace("z: wall", "z: wheel_right")).run(3).close()
    scores = score_playback(RecordingPlayback(run.files))
    assert scores["speed[beta=0.1]"].ticks > 600
    assert 200 < scores["ahead"].ticks < 320


def test_a_replay_ends_with_the_scores_of_the_whole_run(tmp_path):
    run = Run(tmp_path, SMALL).run(10).close()
    told = replay(Replay(run.files)).fields["predictions"]
    score = score_playback(RecordingPlayback(run.files))["speed[beta=0.1]"]
    assert told["speed[beta=0.1]"]["explained"] == pytest.approx(score.explained, rel=1e-3)
    assert told["speed[beta=0.1]"]["ticks"] == score.ticks > 800
    assert told["ahead"].keys() == {"prediction"}


def test_a_trial_adds_up_the_same_return_as_the_tracks():
    rig, wave = Rig(CONFIG), np.sin(np.arange(30) / 3)
    trial = Trial(rig.agent.blueprint, [0])
    rig.step(wall=wave[0])
    trial.begin(rig.agent.horde, rig.agent.choice.action)
    ticks = 1
    for value in wave[1:]:
        rig.step(wall=value)
        ticks += 1
        if not trial.advance(rig.agent.horde):
            break
    returns = true_returns(np.full(ticks, 0.1), wave[:ticks], np.full(ticks, 0.2))
    assert np.isfinite(returns).sum() == 1
    assert trial.outcomes[0, ACTUAL] == pytest.approx(returns[0])


@pytest.mark.parametrize("ripple", [0, 2])
def test_every_score_agrees_on_whether_a_return_varied(ripple):
    """A barometer's reading: its changes are tiny beside its size."""
    rig, scorer = Rig("features: [{tiles: {bump: [0, 1]}}]\ndemons: {d: {beta: 0.3, z: wall}}"), Scorer()
    pascals = 101_325.3 + ripple * np.sin(np.arange(8000) / 50)
    for value in pascals:
        rig.step(wall=value)
        scorer.add(rig.agent)
    outcomes = np.stack([pascals, pascals], axis=1)
    assert ("explained" in rig.agent.scoreboard.report()["d"]) == bool(ripple)
    assert bool(scorer.finish()["d"].variance) == bool(score_of(outcomes).variance) == bool(ripple)


def test_the_baselines_are_scored_on_the_same_returns_and_see_only_the_past(monkeypatch):
    monkeypatch.setattr(scoring, "_MOST_TICKS", 700)
    rig, scorer, wave = Rig(CONFIG), Scorer(), np.sin(np.arange(3000) / 80)
    for value in wave:
        rig.step(wall=value)
        scorer.add(rig.agent)
    score, returns = scorer.finish()["d[beta=0.2]"], true_returns(0 * wave + 0.1, wave, 0 * wave + 0.2)
    reading = wave + 0.1 / 0.2
    mean = np.cumsum(reading) / np.arange(1, 3001)
    assert score.reading_mse == pytest.approx(np.nanmean((reading - returns) ** 2), rel=0.01)
    assert score.mean_mse == pytest.approx(np.nanmean((mean - returns) ** 2), rel=0.01)
