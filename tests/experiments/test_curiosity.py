"""The maze and the flat, in short."""

import numpy as np
import pytest

from robotd.compiler.questions import question_of
from robotd.scoring.trials import Trial
from scripts.experiments import curious, maze
from scripts.experiments.support.flat import THINGS
from scripts.experiments.support.robots import run, simulation_of, ticks
from scripts.experiments.support.tasks import Task

LISTENER = """
features: []
learning: {rate: 0.003, shared: 0}
demons: {next: {beta: 1, z: heard}}
learners: {pick: {kind: automaton, reward: sqrt(curiosity), hold_s: 0.5, rate: 0.05, penalty: 0.005}}
behavior: {policy: pick, decide_every: 1, explore: 0.1}
"""


def test_noise_traps_raw_error_and_curiosity_follows_what_drifts():
    figures = maze.measure(1, short=True)
    assert figures["curious_on_noise"] < 0.25 < 0.4 < figures["raw_error_on_noise"]
    assert figures["curious_on_drift_late"] > 0.35 > figures["curious_on_drift_before"]


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_a_curious_learner_prefers_what_it_can_learn_to_noise_and_to_silence(seed):
    """The static has by far the largest errors. The tone keeps rising, so there is always more to learn."""
    task, chosen = Task(LISTENER, ["heard"], ["static", "tone", "silence"], seed), [0]
    for tick, static in enumerate(np.random.default_rng(seed).normal(0, 3, 12_000).tolist()):
        chosen.append(task.step([static, tick / 6000, 0][chosen[-1]]))
    assert np.mean(np.equal(chosen[6000:], 1)) > 0.75


def test_the_curious_robot_plays_only_if_its_demons_learn():
    def playing_share(**changes):
        simulation = simulation_of("curious", 1, **changes)
        agent = simulation.core.agent
        play = agent.learners.by_name["play"].registers.influence
        return np.mean([agent.machine.values[play] for _ in ticks(simulation, 60)])

    assert playing_share() > 0.1
    assert playing_share(demons={"after": {"interest": 0}, "skills": {"interest": 0}}) == 0


def test_the_curious_robot_learns_options_that_travel_and_that_sound_the_rattle():
    simulation = run(simulation_of("curious", 1), 480)
    agent, truth = simulation.core.agent, simulation.emulator.truth
    blueprint, chances = agent.blueprint, agent.learners.status()["travel"]["chances"]
    asks = {name: question_of(blueprint, blueprint.catalog.find(name)).caption for name in chances}
    assert "speed" in asks[max(chances, key=chances.get)]
    (loud,) = (name for name, caption in asks.items() if "dirt" in caption)
    rattles, agent.pilot = truth.rattles, Trial(blueprint, [blueprint.catalog.find(loud)]).steer
    run(simulation, 20)
    assert truth.rattles - rattles >= 10  # Random actions take minutes for as many.


def test_the_flats_exam_tells_a_robot_that_has_met_its_things_from_one_that_has_not():
    exam = curious.prepare(short=True)
    assert set(exam.things) == set(THINGS) and np.isfinite(exam.returns).all()
    toured, stayed = (curious.live(curious.robot(kind, 1), 4, exam) for kind in ("tour", "random_actions"))
    rug = list(THINGS).index("rug")
    assert toured.errors[-1, rug] < 0.7 * stayed.errors[-1, rug]
