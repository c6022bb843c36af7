import json
import random
import subprocess
import sys

import numpy as np
import pytest

from robotd.errors import InputError
from robotd.horde import progress as progress_handover
from robotd.horde.progress_look import FRESH_SINCE
from robotd.offline.replay.command import Replay, replay
from robotd.offline.replay.recordings import RecordingPlayback
from robotd.persistence import state as agent_state
from robotd.robot.devices import Control
from tests.conftest import ROOT
from tests.support.recordings import AGENT, LARGE, SMALL, Run, ticks_in, weights_by_name

# Every kind of memory, a prediction that is read, and a learner that drives.
UNTOUCHED = """
signals:
  ir: max(ir_center_left, ir_center_right)
  smooth: average(ir, 0.3)
  earlier: prev(wheel_left, 7) + duration(wheel_right > 0)
  {signals}
features:
  - {{tiles: {{ir: [0, 1500], smooth: [0, 1500]}}, tilings: 4, bins: 3}}
  - {{tiles: {{earlier: [-200, 200]}}, tilings: 2, bins: 4}}
learners:
  driver: {{kind: actor-critic, reward: wheel_left}}
behavior: {{policy: driver, explore: 0.3}}
learning: {{shared: 0}}
demons:
  {demons}
  speed: {{beta: [0.1, 0.02], z: wheel_left}}
  ahead: {{pi: forward, beta: 0.05, z: earlier}}
  fastest: {{pi: greedy, beta: 0.1, z: wheel_left}}
  of_another: {{beta: 0.2, z: 'average(ahead(left), 0.2)'}}
"""
ADDED = [
    "neighbour: {beta: 0.1, z: wall}",
    "crowd: {pi: forward, beta: 0.05, z: {random: 70}}",
    "reader: {beta: 0.3, z: fastest + slow}",
    "twin: {beta: 0.1, z: wheel_left, rate: 0.002}",
    "a_first: {pi: [left, back], beta: 0.01, r: slow}",
]
BAD = ["x: {beta: 1.5}", "x: {beta: 0.1, z: wal}", "x: [", "speed: {beta: 1}"]
LEARNING = SMALL + "learners: {driver: {kind: actor-critic, reward: wheel_left}}\nbehavior: {policy: driver}"


def edited(*demons):
    return UNTOUCHED.format(signals="slow: average(wall, 2)" if demons else "", demons="\n  ".join(demons))


def learned(run):
    return {name: array.tolist() for name, array in run.core.agent.learners.by_name["driver"].learned.items()}


def verify(*paths):
    return replay(Replay(paths, verify=True)).fields["verified"]


def test_fifty_reloads_good_and_bad_change_no_bit_of_what_they_leave_alone(tmp_path):
    run, chance, rejected = Run(tmp_path / "a", edited()).run(1), random.Random(0), 0
    for _ in range(50):
        demons = [demon for demon in ADDED if chance.random() < 0.5]
        if chance.random() < 0.3:
            with pytest.raises(InputError, match=r"test\.yaml:\d+: "):
                run.reload(edited(*demons, chance.choice(BAD)))
            rejected += 1
        else:
            run.reload(edited(*demons))
        run.run(chance.uniform(0, 0.2))
    run.close()
    assert 10 < rejected == 50 - len(run.logged("reloaded"))
    assert all(
        sum(event[key] for event in run.logged("reloaded")) for key in ("fresh", "restored", "removed")
    )

    plain = Run(tmp_path / "b", edited()).run(run.core.tick / 100).close()
    untouched = weights_by_name(plain.core.agent)
    assert all(np.any(weights) for weights in untouched.values())
    assert untouched.items() <= weights_by_name(run.core.agent).items()
    assert learned(run) == learned(plain)
    assert [tick.sent for tick in ticks_in(*run.files)] == [tick.sent for tick in ticks_in(*plain.files)]
    assert verify(*run.files) == "exact"


def test_a_replay_follows_a_reload_exactly_also_outside_its_sample(tmp_path):
    run = Run(tmp_path, SMALL).run(2).reload(LARGE).run(2, limit=100).reload(LARGE + "watch: [ahead]")
    playback = RecordingPlayback(run.run(1).close().files)
    list(playback)
    assert weights_by_name(playback.agent) == weights_by_name(run.core.agent)
    assert verify(*run.files) == "exact"


@pytest.mark.parametrize(
    "mistake",
    [SMALL, LARGE.replace("bins: 3", "bins: 5"), AGENT, SMALL + "actions: {forward: [90, 90], halt: [0, 0]}"],
    ids=["demons", "features", "no demon", "actions"],
)
def test_undoing_an_edit_brings_back_weights_that_no_checkpoint_held(tmp_path, monkeypatch, mistake):
    monkeypatch.setattr(agent_state, "SLICE_BYTES", 20_000)
    run = Run(tmp_path, LARGE).run(3)
    old = run.core.agent
    run.begin_reload(mistake)
    while run.core.agent is old:
        run.step()
    name = "pool[pi=left,beta=0.1,z=random7]"
    at_the_swap = old.horde.read_weights([old.blueprint.slot_of[old.blueprint.catalog.find(name)]])[0][0]
    old = run.run(1).core.agent
    assert not run.reloading

    run.begin_reload(LARGE)
    while run.core.agent is old:
        run.step()
    run.close()  # in the midst of loading
    assert at_the_swap.any()
    assert weights_by_name(Run(tmp_path, LARGE).core.agent)[name] == at_the_swap.tolist()


def test_a_run_verifies_after_a_reload_has_brought_weights_back(tmp_path, capsys):
    run = Run(tmp_path, LARGE).run(2).reload(LARGE.replace("random: 40", "random: 10")).run(1)
    run.reload(LARGE).run(1).close()
    assert [(event["restored"], event["removed"]) for event in run.logged("reloaded")] == [(0, 120), (120, 0)]
    assert verify(*run.files) == "exact"
    assert "starting_weights_gone" in [
        json.loads(line)["event"] for line in capsys.readouterr().out.splitlines()
    ]


def test_a_reload_during_a_long_pause_verifies(tmp_path):
    run = Run(tmp_path).run(2)
    run.step([Control("pause", ("test",))])
    run.run(13).reload(LEARNING).run(3).step([Control("resume")])
    assert verify(*run.run(2).close().files) == "exact"
    assert ticks_in(*run.files)[-1].learning


def test_a_learner_that_was_taken_out_comes_back(tmp_path):
    run = Run(tmp_path, LEARNING + "\ncheckpoints: {every_s: 1}").run(3)
    driver = run.core.agent.learners.by_name["driver"]
    run.reload(SMALL + "checkpoints: {every_s: 1}").run(5).close()
    again = Run(tmp_path, LEARNING.replace("driver}", "pilot}").replace("{driver", "{pilot"))
    assert not again.logged("fresh_learners")
    for name, array in again.core.agent.learners.by_name["pilot"].learned.items():
        assert np.array_equal(array, driver.learned[name])
    assert any(array.any() for array in driver.learned.values())
    again.reload(LEARNING.replace("reward: wheel_left", "reward: wall"))
    assert again.logged("fresh_learners")[0]["names"] == ["driver"]


def test_a_step_size_changes_without_loss_and_a_question_starts_fresh(tmp_path):
    run = Run(tmp_path).run(3).reload(SMALL.replace("0.05", "0.06") + "learning: {rate: 0.001}")
    assert run.logged("fresh_start")[-1]["names"] == ["ahead"]
    assert (run.logged("reloaded")[0]["kept"], run.logged("unused_weights")[0]["demons"]) == (2, 1)
    peaks = {name: np.abs(weights).max() for name, weights in weights_by_name(run.core.agent).items()}
    assert peaks["ahead"] < 0.1 * peaks["speed[beta=0.1]"]


def test_a_demon_that_is_newly_read_is_never_seen_to_predict_zero(tmp_path):
    reading = SMALL.replace("signals:", "signals:\n  first: average(speed[beta=0.02], 1000)")
    agent = Run(tmp_path).run(4).reload(reading).core.agent
    assert abs(agent.machine.values[agent.blueprint.signals["first"]]) > 1


def test_weights_that_are_being_kept_aside_survive_the_death_of_the_writer(tmp_path, monkeypatch):
    monkeypatch.setattr(agent_state, "SLICE_BYTES", 20_000)
    run = Run(tmp_path, LARGE).run(2).begin_reload(SMALL).run(0.15)
    assert run.saver.keeping_aside
    run.checkpoints.close()
    run.saver.restart()
    assert run.run(1).reload(LARGE).close().logged("reloaded")[-1]["fresh"] == 0


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        ("loop: {rate_hz: 50}", "loop.rate_hz"),
        ("robot: {model: create1}", "robot.model"),
        ("record: {max_total_mb: 100}", "record.max_total_mb"),
        ("checkpoints: {enabled: false}", "checkpoints.enabled"),
        ("  heat: {beta: 0.1, z: song_number}", "not streaming 'song_number'"),
    ],
)
def test_a_change_that_needs_a_restart_says_so_with_its_line(tmp_path, edit, message):
    with pytest.raises(
        InputError, match=f"test.yaml:{SMALL.count(chr(10)) + 1}: .*{message}.*needs a restart"
    ):
        Run(tmp_path).reload(SMALL + edit)


def test_no_reload_makes_the_loop_load_a_kernel(tmp_path):
    command = [sys.executable, "-m", "tests.support.reload_kernels", tmp_path]
    ended = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=600)
    assert (ended.stdout, ended.stderr) == ("", "")


WEEDED = SMALL + "  pool: {beta: [0.1, 0.3], z: {random: 12}, weed: true}\n"
SHORT_ROUNDS = "weeding: {round_s: 5}\nbehavior: {policy: uniform}\n"


def progress_by_name(agent, names):
    meter, blueprint = agent.curiosity.meter, agent.blueprint
    slots = blueprint.slot_of[[blueprint.catalog.find(name) for name in names]]
    return [array[..., slots].tolist() for array in (meter.anchors, meter.moves, meter.demons)]


def test_learning_progress_and_a_round_of_weeding_go_on_over_reloads(tmp_path):
    run = Run(tmp_path / "a", WEEDED + SHORT_ROUNDS)
    for added in ("  a: {beta: 0.1, z: wall}\n", "", "  b: {pi: left, beta: 0.2, z: {random: 9}}\n", ""):
        run.run(3.5).reload(WEEDED + added + SHORT_ROUNDS)
    plain = Run(tmp_path / "b", WEEDED + SHORT_ROUNDS).run(run.run(4).core.tick / 100).close()
    assert plain.logged("weeded") and run.logged("weeded") == plain.logged("weeded")
    untouched = weights_by_name(plain.core.agent)
    assert weights_by_name(run.core.agent) == untouched
    assert plain.core.agent.curiosity.progress.any()
    assert progress_by_name(run.core.agent, untouched) == progress_by_name(plain.core.agent, untouched)
    assert verify(*run.close().files) == "exact"


def test_a_history_too_large_for_one_step_is_handed_over_and_a_newcomer_has_none(tmp_path, monkeypatch):
    monkeypatch.setattr(progress_handover, "STEP_PAIRS", 40)
    run = Run(tmp_path, LARGE).run(8)
    run.step([Control("pause", ("test",))])
    names = list(weights_by_name(run.run(0.1).core.agent))
    before = progress_by_name(run.core.agent, names)
    agent = run.reload(LARGE.replace("  pool:", "  new: {beta: 0.1, z: wall}\n  pool:")).core.agent
    assert np.any(before[1]) and progress_by_name(agent, names) == before
    _, moves, figures = progress_by_name(agent, ["new"])
    assert not np.any(moves) and figures[FRESH_SINCE] == agent.curiosity.meter.clock["tick"].tolist()
