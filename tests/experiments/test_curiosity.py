"""Learning progress and curiosity, in short.

Curiosity has not been shown to speed up the robot's learning, so no test says that it does.
"""

import numpy as np
import pytest

from scripts.experiments import curious, noise, progress
from scripts.experiments.support.figures import medians
from scripts.experiments.support.pastimes import robot
from scripts.experiments.support.robots import ticks
from scripts.experiments.support.tasks import Task

LISTENER = """
features: []
learning: {rate: 0.003, shared: 0}
demons: {next: {beta: 1, z: heard}}
learners: {pick: {kind: automaton, reward: curiosity, hold_s: 0.5, rate: 0.05, penalty: 0.005}}
behavior: {policy: pick, decide_every: 1, explore: 0.1}
"""


def test_progress():
    figures = progress.measure(1, short=True)
    assert figures["steady_drift"] > 2 > 1 > figures["raw_error"]
    assert figures["steady_drift_fixed"] > 2 > 1 > figures["raw_error_fixed"]
    assert figures["weight_change_fixed"] < 1


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_a_curious_learner_prefers_what_it_can_learn_to_noise_and_to_silence(seed):
    """The static has by far the largest errors. The tone keeps rising, so there is always more to learn."""
    task, chosen = Task(LISTENER, ["heard"], ["static", "tone", "silence"], seed), [0]
    for tick, static in enumerate(np.random.default_rng(seed).normal(0, 3, 12_000).tolist()):
        chosen.append(task.step([static, tick / 6000, 0][chosen[-1]]))
    assert np.mean(np.equal(chosen[6000:], 1)) > 0.75


def test_the_curious_robot_is_delighted_only_if_its_demons_learn():
    def delights(**changes):
        simulation = robot("progress", 1, **changes)
        agent = simulation.core.agent
        return [agent.machine.values[agent.blueprint.signals["delight"]] for _ in ticks(simulation, 30)]

    assert np.mean(delights()) > 0.1
    assert not any(delights(demons={"after": {"interest": 0}}))


def test_each_robot_of_the_noise_experiment_finds_the_radio_and_leaves_it():
    figures = noise.measure(1, True, noise.prepare(short=True))
    assert all(0 < figures[motive] < 0.9 for motive in ("random", "curious", "error"))


def test_the_curious_robot_drives_so_that_its_demons_learn():
    baselines = curious.prepare(short=True)
    figures = medians([curious.learning(seed, True, baselines) for seed in (1, 2, 3)])
    # So small an exam may hold no sound, and then the errors about sound swamp a mean over demons.
    assert figures["median_demon_over_untaught"] < 0.8
    assert 0 < curious.returning(1, short=True)["shaking_after"] < 1
