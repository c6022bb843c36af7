import contextlib
import json

import numpy as np
import pytest

from robotd.cli.offline import evaluate_command
from robotd.errors import InputError, RobotdError
from robotd.offline.evaluate.rollouts import evaluate, sample_starts
from robotd.offline.simulate import Simulation
from robotd.scoring.trials import ACTUAL, PREDICTED, valid
from tests.support.agents import blueprint_of
from tests.support.recordings import Run, weights_by_name

CONFIG = """
behavior: {repeat: 0.5}
demons:
  ticks: {pi: left, beta: 0.1, r: 1}
  speed: {pi: left, beta: 0.1, z: wheel_left}
  spin: {pi: greedy, goal: wheel_right < -100 and wheel_left > 100, beta: 0.05}
"""


def test_rollouts_find_what_is_known_by_hand_and_learn_nothing():
    simulation = Simulation(blueprint_of(CONFIG), seed=0)
    simulation.run(150)
    before = weights_by_name(simulation.core.agent)
    by_demon = evaluate(simulation, [2, 0, 1], starts=30)
    assert weights_by_name(simulation.core.agent) == before
    assert list(by_demon) == ["spin", "ticks", "speed"]
    assert by_demon["ticks"].own[:, ACTUAL] == pytest.approx(10)
    assert by_demon["ticks"].own[:, PREDICTED].mean() == pytest.approx(10, abs=0.5)
    speed, spin = by_demon["speed"].figures(), by_demon["spin"].figures()
    assert speed["explained"] > 0.6
    assert speed["actual"] < speed["random_actual"] - 20
    assert "success" not in speed
    assert spin["trials"] < 30  # where it was spinning already, there was nothing to find out
    assert (spin["success"], spin["random_success"] < 0.8) == (1, True)


def test_an_untrained_demon_is_found_wrong_and_an_endless_question_unfinished():
    simulation = Simulation(blueprint_of("demons: {d: {pi: stop, beta: 0, r: 1}}"), seed=0)
    figures = evaluate(simulation, [0], starts=3, longest_s=0.5)["d"].figures()
    assert (figures["predicted"], figures["actual"], figures["unfinished"]) == (0, 50, 1)


def test_branches_leave_no_mark_on_the_run():
    poses = []
    for branching in (False, True):
        simulation = Simulation(blueprint_of(CONFIG), seed=1)
        with contextlib.closing(sample_starts(simulation, gap_s=1)) as sampled:
            for _ in range(4):
                start = next(sampled)
                if branching:
                    ends = [[*start.follow(None, 2)][-1].emulator.truth.pose for _ in range(2)]
                    assert ends[0] == ends[1] != simulation.emulator.truth.pose
        simulation.run(2)
        poses.append(simulation.emulator.truth.pose)
    assert poses[0] == poses[1]


def test_a_rollout_that_a_fault_breaks_is_void():
    faults = "sim: {faults: [{name: silence, at_s: 2.5, for_s: 0.5}]}\ndemons: {d: {beta: 0.02, r: 1}}"
    (tested,) = evaluate(Simulation(blueprint_of(faults), seed=0), [0], starts=3).values()
    assert np.isnan(tested.own[0, ACTUAL])
    assert valid(tested.own)[:, ACTUAL] == pytest.approx([50, 50])


def test_a_robot_that_cannot_move_ends_the_evaluation():
    lifted = "sim: {faults: [{name: lifted}]}\ndemons: {d: {beta: 0.1, r: 1}}"
    with pytest.raises(RobotdError, match="stopped for good"):
        evaluate(Simulation(blueprint_of(lifted), seed=0), [0], starts=2)


@pytest.fixture
def config(tmp_path):
    path = tmp_path / "mine.yaml"
    path.write_text(CONFIG)
    return path


def test_the_command_uses_the_saved_weights_and_writes_nothing(tmp_path, config, capsys):
    state = tmp_path / "state"
    Run(state, CONFIG).run(30).close()
    files = {path: path.stat().st_mtime_ns for path in state.rglob("*")}
    for source in ({"state_dir": state}, {"checkpoint": max(state.rglob("*.npz"))}):
        evaluate_command(config, demon=["ticks"], starts=5, as_json=True, **source)
        line = json.loads(capsys.readouterr().out)
        assert (line["demon"], line["actual"], len(line["returns"])) == ("ticks", 10, 5)
        assert line["predicted"] > 5
    assert files == {path: path.stat().st_mtime_ns for path in state.rglob("*")}


def test_the_command_prints_a_row_for_each_demon(config, capsys):
    evaluate_command(config, seconds=5, starts=4)
    rows = [line.split() for line in capsys.readouterr().out.splitlines() if line.startswith("ticks")]
    assert (len(rows), rows[0][1], rows[0][3]) == (3, "4", "10")


@pytest.mark.parametrize(
    ("options", "says"),
    [
        ({}, "no saved weights answer the question of 'ticks'"),
        ({"demon": ["spun"]}, "Did you mean 'spin'"),
        ({"seconds": float("nan")}, "--seconds must be"),
        ({"longest": 0}, "--longest must be"),
    ],
)
def test_the_command_refuses_what_it_cannot_judge(tmp_path, config, options, says):
    with pytest.raises(InputError, match=says):
        evaluate_command(config, state_dir=tmp_path / "none", **options)
