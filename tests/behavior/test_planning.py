import time

import numpy as np
import pytest

from robotd.behavior import planner
from robotd.behavior.track_record import DURATION, ENDS, REWARD
from robotd.compiler.option_models import elements_of
from robotd.parts import Deadline
from scripts.experiments.support import option_mdps
from scripts.experiments.support.tasks import Task
from tests.support.agents import Rig


@pytest.mark.parametrize("seed", range(3))
def test_backups_through_exact_models_are_dynamic_programming(seed):
    mdp, options = option_mdps.ring_with_options(np.random.default_rng(seed))
    models = option_mdps.exact_models(mdp, options)
    exact = option_mdps.exact_plan(models, options.may_start)
    plan, evaluation = np.zeros(1, planner.PLAN), np.zeros(mdp.n_states)
    plan["remembered"] = mdp.n_states
    outcomes = (
        np.dstack([np.ones_like(models.reward), *models]).transpose(1, 0, 2).astype(np.float32, order="C")
    )
    memory = (np.eye(mdp.n_states, dtype=np.float32), outcomes, options.may_start.T.copy())
    planner.back_up(
        plan, evaluation, *memory, np.zeros(models.reward.shape), 50_000, 0.3, 0.0, planner.NO_HOPE, seed
    )
    assert evaluation - evaluation.mean() == pytest.approx(exact.values, abs=1e-4)
    assert plan["gain"].item() == pytest.approx(exact.gain, abs=1e-4)


@pytest.mark.parametrize(("method", "within"), [("", 0.04), (", rate: 0.1", 0.02)])
def test_one_declaration_gives_the_whole_model(method, within):
    """`a` counts up to 3, where the option ends. Anything else goes back to 0."""
    task = Task(
        """
features: [{tiles: {count: [0, 3]}, tilings: 1, bins: 4}]
options: {climb: {pi: a, beta: count == 3, initiation: count == 0}}
models: {m: {options: [climb], state: [count, 2 * count], reward: count, average_s: 5METHOD}}
behavior: {policy: uniform, decide_every: 1}
signals:
  e: m.climb[z=2 * count]
  r: m.climb.reward
  t: m.climb.duration
  x: m.climb.excess
  one: m.climb.ends
""".replace("METHOD", method),
        ["count"],
        ["a", "b"],
        0,
    )
    counts = [0]
    for _ in range(6000):
        counts.append(min(counts[-1] + 1, 3) if task.step(counts[-1]) == 0 else 0)
    task.step(0), task.step(0)
    agent = task.agent
    told = {name: agent.machine.values[register] for name, register in agent.blueprint.signals.items()}
    assert told.pop("m.average_reward") == pytest.approx(np.mean(counts), abs=0.1)
    assert told.pop("x") == pytest.approx(6 - 3 * np.mean(counts), abs=0.3)
    assert told == pytest.approx({"e": 6, "r": 6, "t": 3, "one": 1}, rel=within)


def test_a_models_tiles_are_those_of_the_same_group_under_features():
    group = "{tiles: {wall: [0, 900], ir_left: [-50, 700]}, tilings: 4, bins: [3, 4]}"
    rig = Rig(
        f"features: [{group}]\nmodels: {{m: {{options: [left], beta: 0.1, reward: 0, state: [{group}]}}}}"
    )
    elements = elements_of(rig.blueprint.config, "m", rig.names)
    assert (len(elements.formulas), elements.tilings[-1]) == (48, (36, 48))
    pairs = set()
    for wall, ir_left in np.random.default_rng(0).uniform(-100, 1000, (400, 2)):
        rig.step(wall=wall, ir_left=ir_left)
        pairs.add((0, rig.signal("m.tile0"), rig.agent.horde.active[0]))
    assert len(pairs) == len({tile for _, tile, _ in pairs}) == len({tile for *_, tile in pairs}) > 5


CORRIDOR = """
features: [{tiles: {cell: [0, 7]}, tilings: 1, bins: 8}]
demons: {far: {pi: greedy, goal: cell == 7, beta: 0.3, rate: 0.2}}
models:
  m:
    options: [%s]
    beta: 0.5
    rate: 0.1
    reward: cell == 7
    state: [{tiles: {cell: [0, 7]}, tilings: 1, bins: 8}]
learners: {it: {kind: planner, model: m}}
behavior: {policy: it, decide_every: 1}
"""


@pytest.mark.parametrize("method", ["", "rate: 0.1"])
def test_a_young_model_is_unbiased_and_knows_where_it_has_not_been(method):
    text = (CORRIDOR % "home, onward").replace("rate: 0.1", method).replace("reward: cell == 7", "reward: 3")
    task = Task(text.replace("policy: it", "policy: uniform"), ["cell"], ["home", "onward"], 1)
    for _ in range(12 if method else 60):  # With adapting steps, a demon only watches its first 48 ticks.
        task.step(0)
    it = task.agent.learners.by_name["it"]
    tried = it.learned["outcomes"][0, :, ENDS].argmax()
    assert it.learned["outcomes"][0, tried, [REWARD, DURATION]] == pytest.approx([6, 2], rel=0.1)
    task.step(5)
    assert not it.learned["outcomes"][1, :, ENDS].any()


@pytest.mark.parametrize("method", ["", "rate: 0.1"])
@pytest.mark.parametrize("options", ["home, onward", "home, far"])
def test_the_planner_finds_a_far_reward_through_given_or_learned_options(options, method):
    text = (CORRIDOR % options).replace("rate: 0.1", method)
    task, cells = (
        Task(text if method else text.replace(", rate: 0.2", ""), ["cell"], ["home", "onward"], 1),
        [0],
    )
    for _ in range(3000):
        action = task.step(cells[-1])
        cells.append((cells[-1] + 1) % 8 if action else max(cells[-1] - 1, 0) % 6)
    assert cells[-1000:].count(7) > 95  # of 125 at best


@pytest.mark.parametrize("wild", [0, 1e6, 1e60])
def test_a_planner_finds_a_reward_that_has_moved_to_where_it_has_long_not_been(wild):
    """From the middle of a row of 11 cells, one end pays, and later the other. One reading is wild."""
    tiles = "[{tiles: {cell: [0, 10]}, tilings: 1, bins: 11}]"
    text = f"""
features: {tiles}
models: {{m: {{options: [west, east], beta: 1, reward: paid, state: {tiles}}}}}
learners: {{it: {{kind: planner, model: m, explore: 0}}}}
behavior: {{policy: it, decide_every: 1, explore: 0}}
"""
    task, cell, paid = Task(text, ["cell", "paid"], ["west", "east"], 1), 5, [False]
    for tick in range(2400):
        cell += 2 * task.step(cell, paid[-1] + wild * (tick == 300)) - 1
        paid.append(cell == (0 if tick < 2000 else 10))
        cell = 5 if cell in (0, 10) else cell
    assert min(sum(paid[1800:2000]), sum(paid[2200:])) > 35  # of 40 at best


def test_a_planner_heeds_features_that_its_state_leaves_out():
    """The cue says which action pays. By the state alone, each does half of the time."""
    text = """
features: [{tiles: {cue: [0, 1]}, tilings: 1, bins: 2}]
models:
  m: {options: [a, b], beta: 1, reward: paid, state: [{tiles: {0 * cue: [0, 1]}, tilings: 1, bins: 2}]}
learners: {it: {kind: planner, model: m}}
behavior: {policy: it, decide_every: 1}
"""
    task, paid = Task(text, ["cue", "paid"], ["a", "b"], 1), [False]
    for cue in np.random.default_rng(0).integers(2, size=3000):
        paid.append(task.step(cue, paid[-1]) == cue)
    assert np.mean(paid[2000:]) > 0.9


def test_a_planner_asks_about_what_a_learned_option_would_do_in_this_state():
    """The state flips on every tick, and with it the action that pays. Only `best` always gets paid."""
    task = Task(
        """
signals: {paid: last_action == prev(cell)}
features: [{tiles: {cell: [0, 1]}, tilings: 1, bins: 2}]
demons: {best: {pi: greedy, z: paid, beta: 1, lambda: 0}}
models: {m: {options: [home, best], beta: 1, reward: paid, state: [cell]}}
learners: {it: {kind: planner, model: m, optimism: 0}}
behavior: {policy: it, decide_every: 1, explore: 0.3}
""",
        ["cell"],
        ["home", "onward"],
        0,
    )
    for tick in range(3000):
        task.step(tick % 2)
    assert task.agent.learners.status()["it"]["chances"]["best"] > 0.95


def test_a_member_of_a_greedy_family_is_an_option_with_its_own_end():
    text = CORRIDOR.replace("goal: cell == 7, beta: 0.3", "goal: [cell == 3, cell == 7], beta: [0.1, 0.3]")
    task = Task(text % 'home, "far[goal=cell == 7,beta=0.3]"', ["cell"], ["home", "onward"], 1)
    blueprint, values = task.agent.blueprint, task.agent.machine.values
    (spec,) = blueprint.learners
    member = spec.choices.index("far[goal=cell == 7,beta=0.3]")
    for cell, beta in ((3, 0.3), (7, 1)):
        task.step(cell)
        modelled = task.agent.horde.beta[blueprint.bank_of(spec.demons[member, ENDS])]
        assert (values[spec.registers.endings[member]], modelled) == (beta, beta)


@pytest.mark.parametrize("first", [0, 1000, np.nan])
def test_the_long_run_average_owes_nothing_to_the_first_reward(first):
    rig = Rig("models: {m: {options: [left], beta: 0.1, reward: wall, state: [wall]}}")
    for wall in [first, *[4, 8] * 100, np.nan, 4, 8]:
        rig.step(wall=wall)
    assert rig.signal("m.average_reward") == pytest.approx(6, abs=0.02)


def test_a_large_model_gets_few_backups_between_two_looks_at_the_clock():
    text = (CORRIDOR % "home, onward").replace("bins: 8}]\nlearners", "bins: 1000}]\nlearners")
    task = Task(text.replace("model: m}", "model: m, backups: 256}"), ["cell"], ["home", "onward"], 1)
    task.step(0)
    assert task.agent.learners.by_name["it"].think(256) == 100


def test_planning_takes_only_the_time_that_is_left_and_its_split_does_not_matter():
    def planned(*counts):
        task = Task(CORRIDOR % "home, onward", ["cell"], ["home", "onward"], 1)
        for cell in [*range(8)] * 30:
            task.step(cell)
        it = task.agent.learners.by_name["it"]
        for count in counts:
            while count:
                count -= it.think(count)
        return task.agent, it

    assert planned(700)[1].evaluation.tolist() == planned(1, 299, 400)[1].evaluation.tolist()
    agent, it = planned()
    before = it.plan["backups"].item()
    agent.act()
    agent.learn(Deadline(time.monotonic_ns() - 1, time.monotonic_ns))
    assert (it.plan["backups"].item(), agent.notes["backups0"]) == (before, 0)
    assert agent.blueprint.banks.essential.sum() == 2


def test_an_evaluation_that_diverges_starts_again():
    """An element that is predicted to double has no fixed point that backups can reach."""
    plan, evaluation = np.zeros(1, planner.PLAN), np.zeros(1)
    plan["remembered"] = 1
    memory = (np.ones((1, 1), np.float32), np.array([[[1, 1, 1, 2]]], np.float32), np.ones((1, 1), bool))
    planner.back_up(plan, evaluation, *memory, np.zeros((1, 1)), 2000, 0.3, 0.0, planner.NO_HOPE, 0)
    assert plan["resets"].item() > 0 and np.isfinite(evaluation).all()
