import json
import subprocess
import sys

import numpy as np
import pytest

from robotd.core import checkpoint_contents
from robotd.core.checkpoint_contents import unused_agent
from robotd.core.checkpoint_resume import preview
from robotd.core.checkpoint_saving import checkpoint_cost
from robotd.robot.controls import Control
from tests.conftest import ROOT
from tests.support.agents import blueprint_of
from tests.support.recordings import AGENT, LARGE, SMALL, Run, weights_by_name

REWRITTEN = """
learning: {rate: 0.01}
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


def test_changed_features_reset_all_until_the_change_is_undone(tmp_path):
    learned = weights_by_name(Run(tmp_path).run(3).close().core.agent)
    run = Run(tmp_path, SMALL.replace("bins: 3", "bins: 5") + "checkpoints: {every_s: 1}").run(6).close()
    assert run.logged("fresh_start")[0]["names"] == ["speed", "ahead"]
    assert weights_by_name(Run(tmp_path).core.agent) == learned


def test_saving_takes_a_slice_a_tick_and_changes_no_bit_of_learning(tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoint_contents, "SLICE_BYTES", 10_000)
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


@pytest.mark.parametrize(("demons", "every_s"), [(10, 300), (1_000_000, 21_700)])
def test_the_default_interval_spares_an_sd_card(demons, every_s):
    blueprint = blueprint_of(f"{AGENT}demons: {{pool: {{beta: 0.1, z: {{random: {demons}}}}}}}")
    cost = checkpoint_cost(unused_agent(blueprint))
    assert cost.every_s == pytest.approx(every_s, rel=0.2)
    assert cost.bytes_per_day <= 10.001e9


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
