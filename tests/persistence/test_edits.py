"""What was learned outlasts edits to the features, the actions and `shared`."""

import shutil
from itertools import product

import numpy as np
import pytest

from robotd.offline.replay.command import Replay, replay
from robotd.offline.replay.recordings import RecordingPlayback
from robotd.persistence.checkpoints import save_now
from robotd.robot.devices import Control
from robotd.store.checkpoint.file import CheckpointFile
from tests.support.knowledge import action_values, assert_same
from tests.support.recordings import Run, weights_by_name

WHEELS = "  - {tiles: {wheel_left: [-200, 200], wheel_right: [-200, 200]}, tilings: 4, bins: 4}\n"
BASE = f"""
actions: {{stop: [0, 0], forward: [200, 200], left: [-120, 120]}}
learning: {{shared: 1}}
features:
  - {{tiles: {{ir_left: [0, 1500], ir_right: [0, 1500]}}, tilings: 8, bins: 4}}
  - {{tiles: {{last_action == forward: [0, 1], wall: [0, 500]}}, tilings: 2, bins: [2, 3]}}
{WHEELS}policies:
  shy: [{{if: bump, do: left}}, {{do: forward}}]
learners:
  judge: {{kind: critic, reward: wheel_left}}
demons:
  speed: {{beta: 0.05, z: wheel_left}}
  ahead: {{pi: shy, beta: 0.05, z: wheel_right}}
  going: {{pi: left, beta: 0.1, z: 100 * (prev(last_action) == forward)}}
  second: {{pi: forward, beta: 0.1, z: ahead(left), baseline: mean}}
  fastest: {{pi: greedy, beta: 0.1, z: wheel_left}}
  pool: {{pi: forward, beta: 0.1, z: {{random: 70, of: {{wheel_left: [-200, 200]}}}}}}
"""
ADD_GROUP = BASE.replace(
    WHEELS, WHEELS + "  - {tiles: {ahead: [-200, 200], wall: [0, 900]}, tilings: 3, bins: 3}\n"
)
LOSSLESS = {
    "group": ADD_GROUP,
    "action": BASE.replace("stop:", "back: [-200, -200], stop:"),
    "no shared": BASE.replace("shared: 1", "shared: 0"),
    "more shared": BASE.replace("shared: 1", "shared: 3"),
    "axis": BASE.replace(
        "wall: [0, 500]}, tilings: 2, bins: [2, 3]",
        "wall: [0, 500], bump: [0, 1]}, tilings: 2, bins: [2, 3, 2]",
    ),
    "range": BASE.replace("ir_left: [0, 1500]", "ir_left: [0, 1501]").replace(
        "left: [-200, 200], w", "left: [-200, 200.1], w"
    ),
}


def paused(run):
    run.step([Control("pause", ("test",))])
    return run


def critic_value(agent):
    return agent.learners.by_name["judge"].critic[agent.horde.active].sum()


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    run = Run(tmp_path_factory.mktemp("trained"), BASE).run(20).close()
    shutil.rmtree(run.state_dir / "traces")
    return run.state_dir, action_values(run.core.agent), critic_value(run.core.agent)


@pytest.mark.parametrize(
    ("edit", "way"),
    [(edit, "restart") for edit in LOSSLESS] + [*product(("group", "action"), ("reload", "import"))],
)
def test_an_edit_keeps_every_prediction(trained, tmp_path, edit, way):
    state_dir, values, critic = trained
    assert LOSSLESS[edit] != BASE
    into = tmp_path / "checkpoints" / ("import" if way == "import" else "emulator")
    shutil.copytree(state_dir / "checkpoints/emulator", into)
    if way == "reload":
        run = paused(Run(tmp_path, BASE))
        shutil.rmtree(into)
        run.reload(LOSSLESS[edit])
    else:
        run = Run(tmp_path, LOSSLESS[edit])
    assert not run.logged("fresh_start") + run.logged("fresh_learners")
    assert_same(action_values(run.core.agent), values)
    assert critic_value(run.core.agent) == pytest.approx(critic) != 0


def test_a_dropped_group_leaves_its_mean_behind(tmp_path):
    text = "learning: {rate: 0.05}\nfeatures:\n  - {tiles: {wall: [0, 500]}, tilings: 2, bins: 3}\n"
    demons = "demons: {level: {beta: 0.5, z: 100}}"
    run = paused(Run(tmp_path, text + WHEELS + demons).run(30))
    before = run.core.agent.horde.predictions[0]
    run.reload(text + demons).step([Control("resume")])
    for _ in range(200):
        if not run.core.learning:
            run.step()
    assert run.core.learning and before == pytest.approx(100, abs=5)
    assert run.core.agent.horde.predictions[0] == pytest.approx(100, abs=15)


@pytest.mark.parametrize("by_reload", [False, True])
def test_undoing_the_removal_of_a_group_brings_back_all_that_it_held(tmp_path, by_reload):
    often = "checkpoints: {every_s: 1}\n"
    run = paused(Run(tmp_path, BASE + often).run(3))
    learned, edited = weights_by_name(run.core.agent), BASE.replace(WHEELS, "") + often
    run = run.reload(edited) if by_reload else Run(run.close().state_dir, edited)
    assert all(np.any(weights) for weights in weights_by_name(run.core.agent).values())
    run.step([Control("resume")])
    paused(run.run(6))
    run = run.reload(BASE + often) if by_reload else Run(run.close().state_dir, BASE)
    assert weights_by_name(run.core.agent) == learned


def test_a_demon_that_gains_rows_takes_larger_steps_again(tmp_path):
    def experience(text):
        agent = Run(tmp_path, text).core.agent
        return agent.horde.read_weights(agent.blueprint.slot_of[:1])[1]["experience"][0]

    Run(tmp_path, BASE).run(30).close()
    assert experience(LOSSLESS["range"]) == experience(BASE) > experience(ADD_GROUP) == 100


def test_an_import_with_the_same_rows_yields_to_better_trained_weights_with_others(trained, tmp_path):
    shutil.copytree(trained[0], tmp_path / "robot")
    (folder := tmp_path / "robot/checkpoints/import").mkdir()
    save_now(Run(tmp_path / "laptop", ADD_GROUP).run(2).core.agent, folder / "brief.npz", "emulator")
    assert_same(action_values(Run(tmp_path / "robot", ADD_GROUP).core.agent), trained[1])


def test_a_replay_follows_reloads_that_convert(tmp_path):
    run = Run(tmp_path, BASE).run(3).reload(LOSSLESS["action"]).run(1)
    paused(run).reload(ADD_GROUP).run(0.1).close()
    assert replay(Replay(run.files, verify=True)).fields["verified"] == "exact"
    list(playback := RecordingPlayback(run.files))
    replayed, live = (
        np.array([*action_values(agent).values()]) for agent in (playback.agent, run.core.agent)
    )
    assert np.abs(replayed - live).mean() < 0.05 * np.abs(live).mean()


def test_a_checkpoint_names_its_demons_features_and_actions(trained):
    file = CheckpointFile(next((trained[0] / "checkpoints/emulator").iterdir()))
    header = file.header
    assert header.config == BASE
    assert [(a.name, a.wheel_speeds) for a in header.layout.actions] == [
        ("left", (-120, 120)), ("stop", (0, 0)), ("forward", (200, 200)),
    ]  # fmt: skip
    assert ("wall", 0, 500, 3) in [
        (a.text, a.low, a.high, a.bins) for g in header.layout.groups for a in g.axes
    ]
    assert [(f.name, f.first, [a.size for a in f.axes]) for f in header.families[-2:]] == [
        ("fastest", 4, []), ("pool", 5, [70]),
    ]  # fmt: skip
    assert sorted(file.traits()["demon"]) == list(range(75))


def test_what_was_learned_under_another_shared_stays_when_that_is_undone(tmp_path):
    run = Run(tmp_path, BASE).run(2).reload(LOSSLESS["no shared"]).run(2)
    later = action_values(paused(run).core.agent)
    assert_same(action_values(run.reload(BASE).core.agent), later)
