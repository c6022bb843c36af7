import json
import subprocess
import sys

import numpy as np
import pytest

from robotd.persistence import state as agent_state
from robotd.persistence.checkpoints import checkpoint_cost, preview, save_now, start_from
from robotd.persistence.state import unused_agent
from robotd.robot.devices import Control
from robotd.store.checkpoint.file import CheckpointFile
from tests.conftest import ROOT
from tests.support.agents import blueprint_of
from tests.support.recordings import AGENT, LARGE, SMALL, Run, weights_by_name

REWRITTEN = """
learning: {rate: 0.01, shared: 0}
actions: {r: [120, -120], l: [-120, 120], b: [-100, -100], go: [200, 200], halt: [0, 0]}
features:
  - {tiles: {wheel_left: [-200, 200]}, tilings: 2, bins: 4}
  - {tiles: {slow: [0, 1500], near: [0, 1500]}, tilings: 4, bins: 3}
signals:
  slow: average(near,0.30)
  near: max( ir_center_left, ir_center_right )
demons:
  if_i_go: {z: wheel_right, beta: 5e-2, pi: go, lambda: 0.5}
  slow_speed: {beta: 0.02, z: wheel_left}
  changed: {beta: 0.2, z: wheel_left}
"""


def action_values(agent, states):
    slots = np.arange(agent.blueprint.n_demons, dtype=np.int32)
    agent.horde.r[:], agent.horde.z[:] = 0, 50  # A prediction builds on the present reading.
    values = np.zeros((len(states), len(slots), len(agent.blueprint.actions)))
    for active, out in zip(states, values, strict=True):
        agent.horde.active[:] = active
        agent.horde.action_values(slots, out)
    return values


def test_a_resumed_run_makes_the_same_predictions_for_the_same_states(tmp_path):
    run = Run(tmp_path, LARGE).run(2)
    states = [run.run(0.2).core.agent.horde.active.copy() for _ in range(30)]
    before = action_values(run.close().core.agent, states)
    resumed = Run(tmp_path, LARGE)
    assert resumed.logged("weights_loaded")[0]["demons"] == 164
    assert abs(before).max() > 10
    np.testing.assert_allclose(action_values(resumed.core.agent, states), before, rtol=1e-4, atol=1e-3)


def test_weights_follow_the_question_through_a_rewrite_and_back(tmp_path):
    learned = weights_by_name(Run(tmp_path).run(4).close().core.agent)
    foreseen, _ = preview(blueprint_of(REWRITTEN), tmp_path, "emulator")
    assert foreseen[:4] == (2, 1, ["changed"], 1)

    run = Run(tmp_path, REWRITTEN + "checkpoints: {every_s: 1}")
    weights = weights_by_name(run.core.agent)
    assert (weights["if_i_go"], weights["slow_speed"]) == (learned["ahead"], learned["speed[beta=0.02]"])
    assert not np.any(weights["changed"])
    assert run.logged("fresh_start")[0]["names"] == ["changed"]
    later = weights_by_name(run.run(6).close().core.agent)
    assert run.logged("unused_weights_kept")

    undone = weights_by_name(Run(tmp_path).core.agent)
    assert (undone["speed[beta=0.1]"], undone["ahead"]) == (learned["speed[beta=0.1]"], later["if_i_go"])


def test_weights_from_before_a_change_of_features_return_when_it_is_undone(tmp_path):
    learned = weights_by_name(Run(tmp_path).run(3).close().core.agent)
    run = Run(tmp_path, SMALL.replace("bins: 3", "bins: 5") + "checkpoints: {every_s: 1}").run(6).close()
    assert not run.logged("fresh_start")
    assert weights_by_name(Run(tmp_path).core.agent) == learned


def test_saving_takes_a_slice_a_tick_and_changes_no_bit_of_learning(tmp_path, monkeypatch):
    monkeypatch.setattr(agent_state, "SLICE_BYTES", 10_000)
    saving = Run(tmp_path / "a", LARGE + "checkpoints: {every_s: 2}").run(2.1)
    assert not saving.logged("checkpoint")
    assert len(saving.run(4.9).close().logged("checkpoint")) == 4
    plain = (
        Run(tmp_path / "b", LARGE + "checkpoints: {enabled: false}\nrecord: {enabled: false}").run(7).close()
    )
    assert weights_by_name(saving.core.agent) == weights_by_name(plain.core.agent)
    assert not (tmp_path / "b").exists()


def test_a_stalled_or_replaced_writer_only_delays_a_save(tmp_path):
    run = Run(tmp_path, LARGE + "checkpoints: {every_s: 2}").run(2.04)
    run.stalled = True
    run.run(1).checkpoints.close()
    run.saver.restart()
    run.stalled = False
    assert len(run.run(0.5).logged("checkpoint")) == 1
    run.close()


def test_a_robot_that_stands_is_saved_once(tmp_path):
    run = Run(tmp_path, SMALL + "checkpoints: {every_s: 20}").run(3)
    run.step([Control("pause", ("test",))])
    assert len(run.run(6).logged("checkpoint")) == 1
    assert len(run.run(50).close().logged("checkpoint")) == 1
    assert weights_by_name(Run(tmp_path).core.agent) == weights_by_name(run.core.agent)


@pytest.mark.parametrize(("demons", "every_s"), [(10, 300), (1_000_000, 16_000)])
def test_the_default_interval_spares_an_sd_card(demons, every_s):
    blueprint = blueprint_of(f"{AGENT}demons: {{pool: {{beta: 0.1, z: {{random: {demons}}}}}}}")
    cost = checkpoint_cost(unused_agent(blueprint))
    assert cost.every_s == pytest.approx(every_s, rel=0.2)
    assert cost.bytes_per_day <= 10.001e9


def test_a_fresh_horde_with_a_long_interval_saves_early_once(tmp_path, monkeypatch):
    monkeypatch.setattr("robotd.persistence.checkpoints.FIRST_SAVE_NS", 2_000_000_000)
    run = Run(tmp_path)
    assert not run.run(1.9).logged("checkpoint")
    assert len(run.run(1).logged("checkpoint")) == len(run.run(5).logged("checkpoint")) == 1
    run.close()
    assert not Run(tmp_path).run(3).logged("checkpoint")


def test_kills_never_cost_a_finished_checkpoint():
    command = [sys.executable, "-m", "scripts.benchmarks.kills", "10"]
    output = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True, timeout=400).stdout
    assert json.loads(output)["faults"] == []


def test_a_save_that_failed_is_made_up_for_though_nothing_more_is_learned(tmp_path):
    run = Run(tmp_path).run(2)
    (tmp_path / "checkpoints").touch()
    run.step([Control("pause", ("test",))])
    assert run.run(6).logged("checkpoint_failed")
    (tmp_path / "checkpoints").unlink()
    assert run.close().logged("checkpoint")


def trained_s(state_dir):
    with np.load(max((state_dir / "checkpoints/emulator").glob("????????.npz"))) as archive:
        return sorted(archive["traits"]["trained_s"])


def test_training_time_counts_what_was_learned_through_restarts_reloads_and_overload(tmp_path):
    run = Run(tmp_path).run(3)
    run.step([Control("pause", ("test",))])
    run.run(1).close()
    first = trained_s(tmp_path)
    assert 1 < first[0] == first[-1] <= 3
    run = Run(tmp_path).run(3).reload(SMALL + "  late: {beta: 0.3, z: ir}").run(1).run(2, limit=0).close()
    late, *others = trained_s(tmp_path)
    assert late == pytest.approx(1, abs=0.2)
    assert others == pytest.approx([2 * first[0] + 1] * 3, abs=0.3)


def test_weights_saved_without_a_training_time_are_given_none(tmp_path):
    agent = Run(tmp_path).run(2).core.agent
    slots = np.arange(3)
    weights, traits = agent_state.read_demons(agent, slots)
    agent_state.Loader(agent).demons(slots, weights, traits[["scale"]])
    assert np.isnan(agent.training.seconds(slots)).all()


@pytest.mark.parametrize("by_reload", [False, True])
def test_a_better_trained_import_wins_and_the_robots_own_weights_are_kept_aside(tmp_path, by_reload):
    text = SMALL + "checkpoints: {every_s: 1}"
    trained = Run(tmp_path / "laptop", seed=1).run(8).core.agent
    run = Run(tmp_path, text).run(3)
    run.step([Control("pause", ("test",))])
    own = weights_by_name(run.core.agent)
    (tmp_path / "checkpoints/import").mkdir(parents=True)
    save_now(trained, tmp_path / "checkpoints/import/trained.npz", "emulator")
    run = run.reload(text) if by_reload else Run(run.close().state_dir, text)
    assert weights_by_name(run.core.agent) == weights_by_name(trained)
    assert run.logged("import_used")[0]["demons"] == 3

    run.step([Control("resume", ())])
    later = weights_by_name(run.run(6).close().core.agent)
    assert weights_by_name(Run(tmp_path).core.agent) == later != weights_by_name(trained)
    (aside,) = (tmp_path / "checkpoints/emulator").glob("*.replaced.npz")
    start_from(trained, [CheckpointFile(aside)])
    assert weights_by_name(trained) == own


def test_lowering_keep_unused_hours_frees_the_disk_at_the_next_start(tmp_path):
    Run(tmp_path).run(2).close()
    edited = SMALL.replace("bins: 3", "bins: 5")
    Run(tmp_path, edited + "checkpoints: {every_s: 1}").run(6).close()
    assert list(tmp_path.rglob("*.unused.npz"))
    assert Run(tmp_path, edited + "checkpoints: {keep_unused_hours: 0}").logged("unused_weights_deleted")
    assert not list(tmp_path.rglob("*.unused.npz"))
