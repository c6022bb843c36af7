"""A new part needs its own class and a place in one list."""

import ast
import itertools
from pathlib import Path

import numpy as np
import pytest

import robotd.core
from robotd.core.agent import PARTS
from robotd.hashing import key_of
from robotd.offline.replay.recordings import RecordingPlayback
from robotd.parts import Part, State
from tests.support.agents import Rig
from tests.support.recordings import SMALL, Run

# The new demon comes first, so the others move to other slots.
EDITED = SMALL.replace("demons:", "demons:\n  added: {beta: [0.1, 0.5], z: wheel_right}")
OUTSIDE = itertools.count()  # like a clock, it never gives a replay what it gave the run


class Tally(Part):
    """It has one of each kind of state."""

    def __init__(self, agent):
        self.actions = np.zeros(len(agent.blueprint.actions), np.int64)
        self.unbroken = np.zeros(1, np.int64)
        self.outside = np.zeros(1, np.int64)
        self.sums = np.zeros(agent.blueprint.n_demons)
        learned = {"actions": self.actions, "outside": self.outside}
        self.states = [State("tally", key_of("tally"), learned, {"unbroken": self.unbroken})]
        self.traits = {"sum": self.sums}

    def after_step(self, agent):
        self.actions[agent.choice.action] += 1
        self.unbroken += 1
        self.sums += agent.horde.predictions
        agent.notes["outside"] = (agent.replayed_notes or {"outside": next(OUTSIDE)})["outside"]
        self.outside += agent.notes["outside"]

    def interrupt(self):
        self.unbroken[:] = 0

    def forget(self, slots, *, replaced):
        self.sums[slots] = 0


@pytest.fixture(autouse=True)
def listed():
    PARTS.append(Tally)
    yield
    PARTS.remove(Tally)


def held(agent):
    tally = agent.part(Tally)
    return {
        "actions": tally.actions.tolist(),
        "outside": tally.outside.item(),
        "unbroken": tally.unbroken.item(),
        "sums": {agent.blueprint.slot_name(slot): total for slot, total in enumerate(tally.sums.tolist())},
    }


def test_a_restart_brings_back_what_it_learned_and_each_demons_trait(tmp_path):
    first = Run(tmp_path).run(4).close().core.agent
    before, after = held(first), held(Run(tmp_path, EDITED).close().core.agent)
    assert sum(before["actions"]) == before["unbroken"] == first.steps > 200 and all(before["sums"].values())
    sums = before["sums"] | {"added[beta=0.1]": 0, "added[beta=0.5]": 0}
    assert after == before | {"unbroken": 0, "sums": sums}


def test_it_goes_on_through_a_reload_as_if_there_had_been_none(tmp_path):
    run = Run(tmp_path / "edited").run(3)
    old = run.core.agent
    new = run.reload(EDITED).run(1).close().core.agent
    plain = Run(tmp_path / "plain").run(run.core.tick / 100).close().core.agent
    got, wanted = held(new), held(plain)
    assert new is not old and new.steps > old.steps
    assert (got["actions"], got["unbroken"]) == (wanted["actions"], wanted["unbroken"])
    assert {name: got["sums"][name] for name in wanted["sums"]} == pytest.approx(wanted["sums"], rel=1e-4)


def test_a_replay_of_a_resumed_and_reloaded_run_ends_in_its_state(tmp_path):
    Run(tmp_path).run(3).close()
    run = Run(tmp_path, seed=1).run(3).reload(EDITED).run(1).close()
    for checkpoint in tmp_path.glob("checkpoints/*/*.npz"):
        checkpoint.unlink()
    playback = RecordingPlayback(run.files[-1:])
    assert len(list(playback)) > 300
    assert held(playback.agent) == held(run.core.agent)


def test_it_is_told_of_lost_ticks_and_of_demons_that_start_afresh():
    rig = Rig(SMALL)
    for _ in range(50):
        rig.step(wheel_left=100, wheel_right=100)
    rig.agent.interrupt()
    rig.agent.forget(np.array([rig.slot("speed[beta=0.1]")]), replaced=True)
    state = held(rig.agent)
    assert state["unbroken"] == state["sums"]["speed[beta=0.1]"] == 0 < state["sums"]["speed[beta=0.02]"]


def test_the_core_imports_no_clock_and_no_file():
    imported = set()
    for path in Path(robotd.core.__file__).parent.glob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                imported |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                imported.add(node.module)
    assert "numpy" in imported
    assert not imported & {"time", "datetime", "os", "io", "pathlib", "socket", "subprocess"}
