"""Learners through a restart, a reload and a replay."""

import itertools

import pytest

from robotd.offline.replay.command import Replay, replay
from robotd.offline.replay.recordings import RecordingPlayback
from robotd.parts import Deadline
from robotd.persistence.state import Loader
from tests.support.recordings import Run

ALL = """
signals: {speed: (wheel_left + wheel_right) / 2}
features: [{tiles: {wheel_left: [-200, 200]}, tilings: 2, bins: 4}]
options:
  cruise: {pi: forward, beta: 1 if bump else 0.05, initiation: not bump}
models:
  world:
    options: [cruise, left]
    beta: 0.1
    reward: speed
    state: [{tiles: {speed: [0, 200]}, tilings: 1, bins: 3}]
learners:
  top: {kind: automaton, over: [actor, crew, plan, many], reward: speed, hold_s: 0.3}
  actor: {kind: actor-critic, over: [cruise, right, stop], reward: speed}
  crew: {kind: team, reward: judge.error, delay_s: 0.1}
  many: {kind: bandit, over: [cruise, right], reward: speed}
  judge: {kind: critic, reward: speed}
  plan: {kind: planner, model: world}
behavior: {policy: top}
demons: {ahead: {pi: actor, beta: 0.05, z: speed}}
"""


def learned(agent):
    parts = (
        part
        for part in agent.states.by_prefix.values()
        if part.name.partition("'")[0] in agent.learners.by_name
    )
    return {part.name: {name: array.tolist() for name, array in part.learned.items()} for part in parts}


def replayed(files):
    assert replay(Replay(files, verify=True)).fields["verified"] == "exact"
    playback = RecordingPlayback(files)
    list(playback)
    return learned(playback.agent)


def test_a_restart_resumes_every_learner(tmp_path):
    first = Run(tmp_path, ALL).run(6).close()
    second = Run(tmp_path, ALL, seed=1)
    fresh = Run(tmp_path / "fresh", ALL, seed=1).close()
    was, now, new = (learned(run.core.agent) for run in (first, second, fresh))
    assert now == was
    assert len(now) == 7 and all(now[name] != new[name] for name in now)
    second.run(3).close()
    assert replayed(second.files[-1:]) == learned(second.core.agent)


def test_a_replay_plans_just_what_there_was_time_for(tmp_path, monkeypatch):
    run = Run(tmp_path, ALL.replace("model: world", "model: world, backups: 600"))
    core, clock = run.core, itertools.cycle([0, 0, 2**63, 0, 2**63, 2**63, 0, 0, 0, 0])
    learn = core.learn
    monkeypatch.setattr(core, "learn", lambda _, limit: learn(Deadline(2**61, lambda: next(clock)), limit))
    run.run(5).close()
    assert 0 < core.agent.learners.status()["plan"]["backups"] < 0.7 * 600 * core.agent.steps
    assert replayed(run.files) == learned(core.agent)


def test_a_reload_that_changes_no_meaning_changes_nothing(tmp_path):
    renamed = ALL.replace("cruise", "zoom").replace("[zoom, right, stop]", "[stop, zoom, right]")
    reloaded = Run(tmp_path / "a", ALL).run(3).reload(renamed + "watch: [ahead]").run(3).close()
    steady = Run(tmp_path / "b", ALL).run(reloaded.core.tick / 100).close()
    assert learned(reloaded.core.agent) == learned(steady.core.agent)
    assert replayed(reloaded.files) == learned(reloaded.core.agent)


@pytest.mark.parametrize(
    ("old", "new", "kept"),
    [
        ("stop], reward: speed", "stop], reward: speed, rate: 0.2", True),
        ("stop], reward: speed", "stop], reward: -speed", False),
    ],
)
def test_a_step_size_keeps_the_weights_and_another_reward_does_not(tmp_path, old, new, kept):
    first = Run(tmp_path, ALL).run(5).close()
    second = Run(tmp_path, ALL.replace(old, new)).close()
    was, now = learned(first.core.agent), learned(second.core.agent)
    assert (now["actor"] == was["actor"], now["plan"] == was["plan"]) == (kept, True)


def test_nonsense_from_a_file_cannot_index_out_of_bounds(tmp_path):
    run = Run(tmp_path, ALL).run(2)
    agent = run.core.agent
    for learner in agent.learners.by_name.values():
        learner.course["choice"] = 10**9
        for name, array in {**learner.learned, **learner.transient}.items():
            if name.split("_")[0] in ("newest", "features", "waiting", "memo", "memos", "judged", "plan"):
                array[:] = 10**9
    agent.learners.by_name["plan"].record.transient["under_way"][:2] = 10**9
    agent.learners.by_name["many"].tries[:] = -0.5
    Loader(agent).finish({})
    assert run.run(2).close().core.agent.learners.status()["top"]["choice"] in (
        None,
        "actor",
        "crew",
        "plan",
        "many",
    )
