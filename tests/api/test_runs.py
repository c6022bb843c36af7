import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from robotd import api
from tests.support.recordings import AGENT, Run


def test_importing_the_package_loads_neither_numpy_nor_numba():
    code = "import sys, robotd; sys.exit(bool({'numpy', 'numba'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_a_recording_loads_as_what_the_robot_saw_did_and_predicted(tmp_path):
    live, seen, chances = Run(tmp_path), [], []
    core = live.core
    slot = core.blueprint.slot_of[core.blueprint.catalog.find("ahead")]
    for _ in range(300):
        live.step()
        behavior = core.agent.choice.behavior
        chances.append(None if behavior is None else behavior[core.blueprint.actions.index("left")])
        wheel = core.robot.readings[core.robot.signal_names.index("wheel_left")]
        seen.append((wheel, core.agent.horde.predictions[slot], core.status()["action"] or ""))
    live.close()
    wheel, predicted, actions = zip(*seen, strict=True)
    run = api.load_recording(str(tmp_path))
    np.testing.assert_array_equal(run.signals["wheel_left"], wheel)
    first = next(tick for tick, action in enumerate(actions) if action)
    np.testing.assert_array_equal(run.predictions["ahead"], [np.nan] * first + list(predicted[first:]))
    assert run.action.tolist() == list(actions) and "" in actions and any(predicted)
    assert (run.tick[-1], run.time_s[-1]) == (299, 2.99)
    decisions = np.flatnonzero(np.isfinite(run.behavior["left"]))
    assert set(np.diff(decisions)) == {10}
    assert run.behavior["left"][decisions] == pytest.approx([chances[tick] for tick in decisions])

    part = api.load_recording(live.files, demons="speed", to_s=1)
    assert (len(part.tick), list(part.predictions)) == (100, ["speed[beta=0.1]", "speed[beta=0.02]"])


def test_what_a_config_lacked_is_nan(tmp_path):
    Run(tmp_path).run(1).close()
    Run(tmp_path, AGENT + "demons: {later: {beta: 0.1, z: wall}}").run(1).close()
    run = api.load_recording(tmp_path)
    predictions, connecting = run.predictions, (run.action == "").tolist()
    assert np.isnan(predictions["later"]).tolist() == [True] * 100 + connecting[100:]
    assert np.isnan(predictions["ahead"]).tolist() == connecting[:100] + [True] * 100
    for name in ("ahead", "later"):
        (chosen,) = api.load_recording(tmp_path, demons=name).predictions.values()
        np.testing.assert_array_equal(chosen, predictions[name])
    with pytest.raises(api.InputError, match="Did you mean 'later'"):
        api.load_recording(tmp_path, demons="late")


def test_a_config_may_be_a_mapping_and_the_data_a_table(tmp_path):
    (table := tmp_path / "log.csv").write_text("level\n" + "3\n" * 500)
    config = {"features": [], "demons": {"sum": {"β": np.float32(0.5), "r": "level", "rate": 0.1}}}
    run = api.run_config(config, table)
    assert run.predictions["sum"][[0, -1]] == pytest.approx([0, 6], abs=1e-3)
    assert "no_features" in [event.name for event in run.events]
    with pytest.raises(api.InputError, match="Did you mean 'level'"):
        api.run_config({"demons": {"a": {"beta": 0.1, "z": "levl"}}}, table)
    with pytest.raises(api.InputError, match="no input"):
        api.load_recording(Path(tmp_path).glob("*.mcap"))


@pytest.mark.parametrize("rate", [float("nan"), np.float32("nan"), float("inf")])
def test_a_bad_number_in_a_mapping_is_not_taken_for_the_default(tmp_path, rate):
    (table := tmp_path / "log.csv").write_text("level\n3\n")
    with pytest.raises(api.InputError, match="rate"):
        api.run_config({"demons": {"a": {"beta": 0.1, "z": "level", "rate": rate}}}, table)
