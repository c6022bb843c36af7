"""Inputs on the virtual clock: what the agent sees of them, and what a recording keeps."""

import math

import numpy as np
import pytest

from robotd import api
from robotd.errors import InputError
from robotd.offline.replay.command import Replay, replay
from robotd.robot.devices import Control
from tests.support.agents import blueprint_of
from tests.support.recordings import Run

INPUTS = """
inputs:
  treat: {pulse: true}
  ball: {default: 0.5, stale_s: 0.1, range: [-1, 1]}
  mood: {default: 3}
"""
AGENT = """
features: [{tiles: {ball: auto}}]
demons:
  treats: {beta: 0.1, r: treat}
  mood_soon: {beta: 0.1, z: mood}
"""


def sets(**values):
    return [Control("set", pair) for pair in values.items()]


def shown(run, name, ticks=1, controls=()):
    values = []
    for tick in range(ticks):
        run.step(() if tick else controls)
        values.append(run.core.inputs.status()[name])
    return values


@pytest.fixture
def run(tmp_path):
    run = Run(tmp_path, INPUTS + AGENT).run(2)
    assert run.core.learning
    return run


def test_a_value_holds_until_it_is_stale_and_the_default_goes_stale_too(tmp_path):
    run = Run(tmp_path, INPUTS + "  unseen: {stale_s: 1}\n  plain: {}\n")
    np.testing.assert_equal(shown(run, "ball", 12), [0.5] * 10 + [math.nan] * 2)
    np.testing.assert_equal(
        run.core.inputs.status(), {"treat": 0, "ball": math.nan, "mood": 3, "unseen": math.nan, "plain": 0}
    )
    np.testing.assert_equal(shown(run, "ball", 12, sets(ball=-1)), [-1] * 10 + [math.nan] * 2)
    assert shown(run, "mood", 300, sets(mood=7)) == [7] * 300
    assert math.isnan(*shown(run, "mood", 1, sets(mood=None)))


def test_a_pulse_lasts_one_tick_and_waits_for_a_step_that_is_learned(run):
    assert shown(run, "treat", 3, sets(treat=2) + sets(treat=0.5)) == [2.5, 0, 0]
    shown(run, "treat", 5, [Control("pause")])
    assert shown(run, "treat", 5, sets(treat=1)) == [0] * 5
    # The first step after the pause has no transition to learn from.
    assert shown(run, "treat", 3, [Control("resume")]) == [0, 1, 0]
    assert run.core.agent.follows_on


def test_a_recording_holds_every_pulse_once_through_faults_a_long_pause_and_new_files(tmp_path):
    faults = "sim: {faults: [{name: unplugged, at_s: 4, for_s: 0.3}]}\nrecord: {max_file_mb: 0.03}\n"
    run, given = Run(tmp_path, INPUTS + AGENT + faults), 0
    for tick in range(2400):
        controls = {700: [Control("pause")], 2100: [Control("resume")]}.get(tick, [])
        if tick % 7 == 0 and tick < 2350:
            controls, given = controls + sets(treat=1, ball=math.sin(tick), mood=tick // 500), given + 1
        run.step(controls)
    assert len(run.close().files) > 2 and run.logged("fault_began")
    assert api.verify(run.files)["verified"] == api.verify(run.files[-1])["verified"] == "exact"
    replayed = api.load_recording(run.files)
    assert len(replayed.signals["treat"]) < 2400  # Part of the pause is left out.
    assert replayed.signals["treat"].sum() == given
    assert replayed.predictions["mood_soon"][-1] == pytest.approx(4, abs=0.3)


def test_a_reload_keeps_values_and_waiting_pulses_and_may_change_the_inputs(run):
    shown(run, "mood", 5, [Control("pause"), *sets(mood=7)])
    run.step(sets(treat=2))
    edited = (
        INPUTS.replace("inputs:", "inputs:\n  size: {default: 9}") + AGENT + "  big: {beta: 0.1, z: size}\n"
    )
    run.reload(edited)
    assert run.logged("reloaded")[0]["kept"] == 2
    assert shown(run, "treat", 3, [Control("resume"), *sets(size=4)]) == [0, 2, 0]
    assert run.run(1).core.inputs.status()["mood"] == 7
    run.reload(INPUTS + AGENT).step(sets(size=1))  # A request may cross the reload.
    assert api.verify(run.run(0.2).close().files)["verified"] == "exact"
    replayed = api.load_recording(run.files)
    assert replayed.signals["treat"].sum() == 2 and np.nanmax(replayed.predictions["big"]) == pytest.approx(4)


def test_another_config_may_use_the_recorded_inputs_and_no_others(run, tmp_path):
    for tick in range(300):
        run.step(sets(ball=0.3, mood=tick % 2))
    file, checkpoint = tmp_path / "new.yaml", tmp_path / "new.npz"
    run.close()
    file.write_text(INPUTS + AGENT)
    assert api.verify(run.files, file)["verified"] == "exact"
    file.write_text(INPUTS.replace("default: 3", "default: 4") + AGENT)
    with pytest.raises(api.DifferenceError, match="mood_soon"):
        api.verify(run.files, file)
    file.write_text("inputs: {other: {}}\ndemons: {d: {beta: 0.1, z: other}}")
    with pytest.raises(InputError, match="without the input 'other'"):
        api.run_config(file, run.files)
    file.write_text("features: [{tiles: {ball: auto}}]\ndemons: {d: {beta: 0.1, z: ball}}")
    replay(Replay(run.files, file, save_checkpoint=checkpoint))
    assert api.load_checkpoint(checkpoint).predict({"ball": [0.3]}, action="stop")["d"] == pytest.approx(
        [0.3]
    )
    assert "mood_soon" in api.load_checkpoint(tmp_path).demons


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("inputs: {bump: {}}", "'bump' is already a built-in signal"),
        ("inputs: {left: {}}", "'left' is already an action"),
        ("inputs: {a: {}}\nsignals: {a: 1}", "'a' is already an input"),
        ("inputs: {a: {}}\ndemons: {a: {beta: 0.1, z: 1}}", "'a' is already a demon"),
        ("inputs: {a: {pulse: true, stale_s: 1}}", "takes no default or stale_s"),
        ("inputs: {a: {}}\nfeatures: [{tiles: {a: auto}}]", "no range is known"),
    ],
)
def test_a_mistake_is_named(text, message):
    with pytest.raises(InputError, match=message):
        blueprint_of(text)
