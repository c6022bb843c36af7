from itertools import groupby

import numpy as np
import pytest

from robotd.compiler.advice import advise
from robotd.compiler.build import build_for_table
from robotd.config.loader import parse_config
from robotd.core.agent import Agent
from robotd.errors import InputError
from robotd.offline.simulate import Simulation
from tests.support.agents import blueprint_of

ODD_ACTIONS = [
    "{only: [100, 100]}",
    "{still: [0, 0]}",
    "{go: [200, 200], spin: [100, -100]}",
    "{go: [200, 200], retreat: [-100, -100]}",
    "{a: [100, 200], b: [200, 100], c: [-50, -150]}",
    "{bump: [0, 0], reflex: [50, 50], run_s: [300, 300], cliff: [-9, 9], side: [200, -200]}",
]


def decisions(blueprint, ticks, touched=lambda _tick: False):
    """The choices of an agent whose every sensor reads 0, or 1 while it is touched."""
    readings = np.zeros(len(blueprint.readings))
    agent = Agent(blueprint, list(blueprint.readings), readings, seed=1)
    for tick in range(ticks):
        readings[:] = touched(tick)
        action = agent.act()
        if agent.choice.behavior is not None:
            yield action, agent.choice.behavior.copy()


@pytest.mark.parametrize("world", ["room", "ledges"])
@pytest.mark.parametrize("repeat", [0, 0.8])
def test_it_travels_and_leaves_what_it_meets(world, repeat):
    simulation = Simulation(blueprint_of(f"sim: {{world: {world}}}\nbehavior: {{repeat: {repeat}}}"), seed=2)
    truth, blocked = simulation.emulator.truth, 0
    for _ in range(15_000):
        simulation.act()
        blocked += truth.bumped or truth.cliff
    assert truth.metres > 5
    assert 0 < blocked < 1500


@pytest.mark.parametrize("actions", ODD_ACTIONS)
def test_any_actions_get_probabilities_above_zero_that_add_up_to_one(actions):
    blueprint = blueprint_of(f"actions: {actions}\nfeatures: [{{tiles: {{wall: [0, 9]}}}}]")
    shares = np.array([b for _, b in decisions(blueprint, 6000, lambda tick: tick % 1500 < tick // 6)])
    assert shares.min() > 0
    assert shares.sum(axis=1) == pytest.approx(1, abs=1e-12)


def test_every_action_has_runs_of_eight_seconds():
    blueprint = blueprint_of("loop: {rate_hz: 10}\nbehavior: {decide_every: 1}")
    actions = (action for action, _ in decisions(blueprint, 100_000))
    assert {action for action, run in groupby(actions) if len(list(run)) >= 80} == set(range(5))


def test_check_knows_that_it_covers_every_policy():
    demons = "demons: {g: {pi: greedy, beta: 0.1, z: bump}, b: {pi: back, beta: 0.1, z: bump}}"
    assert advise(blueprint_of(demons)) == []


def test_explore_mixes_it_with_uniform():
    ((_, plain),) = decisions(blueprint_of("behavior: {policy: wander}"), 1)
    ((_, mixed),) = decisions(blueprint_of("behavior: {explore: 0.5}"), 1)
    assert plain.max() > 0.8
    assert mixed == pytest.approx(plain / 2 + 0.1)


def test_naming_the_default_behavior_asks_the_same_question():
    def question(text):
        return blueprint_of("demons: {d: {beta: 0.1, z: bump}}\n" + text).keys()[0].item()

    named = "behavior: {policy: wander}\n"
    assert question("") == question(named) != question(named + "policies: {wander: {stop: 1}}")


def test_the_names_of_built_in_policies_are_free_for_a_configs_own():
    own = "policies: {wander: {stop: 1}, uniform: {back: 1}}\n"
    for text, most in [
        ("behavior: {policy: uniform}", 0.2),
        (own + "behavior: {policy: wander}", 1),
        (own + "behavior: {policy: uniform}", 1),
    ]:
        ((_, shares),) = decisions(blueprint_of(text), 1)
        assert shares.max() == pytest.approx(most)
    shadowed = blueprint_of(own + "signals: {run_s: 9, blocked: 1}")
    assert list(shadowed.signals) == ["run_s", "blocked"]
    pairs = zip(decisions(shadowed, 500), decisions(blueprint_of("behavior: {}"), 500), strict=True)
    assert all(np.array_equal(mine, usual) for (_, mine), (_, usual) in pairs)


def test_a_table_has_no_wheels_to_wander_on():
    text = "features: [{tiles: {x: [0, 1]}}]\ndemons: {d: {pi: wander, beta: 0.1, z: x}}"
    with pytest.raises(InputError, match="no action or policy is named 'wander'"):
        build_for_table(parse_config(text, "table.yaml"), ["x"], ["a", "b"])
