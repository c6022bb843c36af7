"""The release's checkpoints and defaults. The expected values are the release's own answers."""

import json
import re
import shutil

import numpy as np
import pytest

from robotd.config.loader import parse_config
from robotd.offline.replay.command import Replay, replay
from robotd.offline.replay.recordings import RecordingPlayback
from robotd.store.recording.reader import RecordingReader
from tests.conftest import ROOT
from tests.support.knowledge import action_values, assert_same
from tests.support.recordings import Run, ticks_in, weights_by_name

FORMATS = ROOT / "tests" / "formats"
RELEASE = json.loads((FORMATS / "checkpoint-v1-defaults.json").read_text())
(OLD_DEFAULTS,) = re.findall(r"```yaml\n(.*?) *```", (ROOT / "CHANGELOG.md").read_text(), re.DOTALL)[:1]
OLD_DEFAULTS = re.sub(r"(?m)^  ", "", OLD_DEFAULTS)


def upgraded(state_dir, added=""):
    (state_dir / "checkpoints/emulator").mkdir(parents=True)
    shutil.copyfile(FORMATS / "checkpoint-v1-defaults.npz", state_dir / "checkpoints/emulator/00000001.npz")
    return Run(state_dir, RELEASE["config"] + added)


@pytest.mark.parametrize("added", ["", OLD_DEFAULTS], ids=["as it is", "old defaults"])
def test_a_checkpoint_that_relied_on_the_defaults_gives_the_same_predictions(tmp_path, added):
    run = upgraded(tmp_path, added)
    assert [event.name for event in run.events] == ["weights_loaded"]
    agent = run.core.agent
    assert_same(action_values(agent, 4), RELEASE["values"])
    pilot, active = agent.learners.by_name["pilot"], agent.horde.active
    assert pilot.critic[active].sum() == pytest.approx(RELEASE["critic"])


def test_an_actor_keeps_each_choices_weights_though_their_order_has_changed(tmp_path):
    release = json.loads((FORMATS / "checkpoint-v1-actor.json").read_text())
    (folder := tmp_path / "checkpoints/emulator").mkdir(parents=True)
    shutil.copyfile(FORMATS / "checkpoint-v1-actor.npz", folder / "00000001.npz")
    agent = Run(tmp_path, release["config"]).core.agent
    choices = agent.blueprint.learners[0].choices
    assert list(choices) != list(release["actor"])
    assert (
        dict(zip(choices, agent.learners.by_name["pilot"].actor.T.tolist(), strict=True)) == release["actor"]
    )


def test_it_goes_on_learning_and_what_it_learns_is_saved(tmp_path):
    run = upgraded(tmp_path)
    loaded = weights_by_name(run.core.agent)
    learned = weights_by_name(run.run(8).close().core.agent)
    assert all(learned[name] != loaded[name] for name in loaded)
    assert not run.core.agent.health.resets
    assert weights_by_name(Run(tmp_path, RELEASE["config"]).core.agent) == learned


def test_the_changelogs_settings_learn_as_the_release_did():
    """From its recording's readings, they must choose with its b and make its predictions."""
    path = FORMATS / "recording-v1-defaults.mcap"
    playback = RecordingPlayback([path], parse_config(RELEASE["config"] + OLD_DEFAULTS, "old.yaml"))
    slots = playback.blueprint.slot_of[[playback.blueprint.catalog.find(n) for n in playback.setup.sample]]
    for _, tick in zip(playback, ticks_in(path), strict=True):
        if tick.learning:
            recorded = np.frombuffer(tick.predictions, np.float32)
            np.testing.assert_allclose(
                playback.agent.horde.predictions[slots], recorded, rtol=1e-3, atol=0.02
            )
            if tick.behavior:
                assert playback.agent.own_choice.behavior.tobytes() == tick.behavior
    assert np.abs(recorded).max() > 10


def test_what_a_replay_of_an_old_recording_saves_serves_todays_config(tmp_path):
    (folder := tmp_path / "checkpoints/import").mkdir(parents=True)
    replay(Replay([FORMATS / "recording-v1-defaults.mcap"], save_checkpoint=folder / "old.npz"))
    assert [event.name for event in Run(tmp_path, RELEASE["config"]).events] == ["weights_loaded"]


def test_a_recording_tells_what_a_checkpoint_means_though_the_config_has_changed(tmp_path):
    actions = "actions: {forward: [200, 200], left: [-120, 120], creep: [50, 50]}"
    assert not upgraded(tmp_path, actions).logged("weights_loaded")
    (tmp_path / "traces").mkdir(exist_ok=True)
    shutil.copyfile(FORMATS / "recording-v1-defaults.mcap", tmp_path / "traces/00000001-emulator.mcap")
    found = action_values(Run(tmp_path, RELEASE["config"] + actions).core.agent, 4)
    names = ("ahead(forward)", "ahead(left)", "near[beta=0.1,z=wheel_left](left)")
    assert_same(found, {name: RELEASE["values"][name] for name in names})


def test_a_clip_passes_with_the_old_defaults_written_out(tmp_path):
    clip, config = FORMATS / "recording-v1-defaults.mcap", tmp_path / "upgraded.yaml"
    config.write_text(next(iter(RecordingReader(clip))).config + OLD_DEFAULTS)
    assert replay(Replay([clip], config, verify=True)).fields["compared_predictions"] > 0
