"""Learners as behaviors: what b says, who gets the credit, and how options are followed."""

from collections import Counter

import numpy as np
import pytest

from robotd.behavior import reinforcement
from robotd.behavior.learner import VALUE
from scripts.experiments.support.tasks import Task
from tests.support.agents import Rig

STATE = "features: [{tiles: {s: [0, 1]}, tilings: 1, bins: 2}]\n"
KINDS = ["automaton", "search-unit", "team", "actor-critic"]


def task_of(text, seed=0):
    return Task(STATE + text, ["s", "r"], ["a", "b", "c"], seed)


def chances(task, name="it"):
    return task.agent.learners.status()[name]["chances"]


def learned(agent):
    return {name: array.tolist() for name, array in agent.states.arrays(transient=False).items()}


def test_the_automaton_follows_the_lectures_rule():
    p = np.array([0.5, 0.3, 0.2])
    reinforcement.reinforce_automaton(p, 1, 1.0, 0.1, 0.2)
    assert p == pytest.approx([0.45, 0.37, 0.18])
    reinforcement.reinforce_automaton(p, 1, 0.0, 0.1, 0.0)
    assert p == pytest.approx([0.45, 0.37, 0.18])
    reinforcement.reinforce_automaton(p, 1, 0.0, 0.1, 0.2)
    assert p == pytest.approx([0.46, 0.296, 0.244])


def test_a_bandit_sorts_many_choices_in_a_few_trials_each_and_follows_a_change():
    def best_shares(kind):
        text = f"features: []\nlearners: {{it: {{kind: {kind}, reward: r}}}}\n"
        task = Task(text + "behavior: {policy: it, decide_every: 1, explore: 0}", ["r"], [*"abcdefghijkl"], 0)
        chosen = [0]
        for tick, noise in enumerate(np.random.default_rng(0).normal(0, 0.4, 1500)):
            chosen.append(task.step(noise + (chosen[-1] == (3 if tick < 500 else 8))))
        return np.mean(np.equal(chosen[60:160], 3)), np.mean(np.equal(chosen[1000:], 8))

    assert min(best_shares("bandit")) > 0.85 > 0.4 > best_shares("automaton")[0]


STACKED = """
policies:
  mostly_a: {a: 0.7, c: 0.3}
  top: [{if: s, do: {c: 0.5, outer: 0.5}}, {do: outer}]
options:
  long: {pi: mostly_a, beta: 0.3}
learners:
  inner: {kind: team, over: [b, c], reward: r}
  outer: {kind: actor-critic, over: [long, inner, a], reward: r, doubt: 0.5}
behavior: {policy: top, decide_every: 2, repeat: 0.2}
"""


def test_b_is_the_chance_that_was_used():
    task, rng = task_of(STACKED), np.random.default_rng(0)
    stated, taken, action = [], [], 0
    for s in rng.integers(2, size=12_000):
        action = task.step(s, action == 1)
        if task.agent.choice.behavior is not None:
            stated.append(task.agent.choice.behavior.copy())
            taken.append(np.eye(3)[action])
    stated, taken = np.ravel(stated), np.ravel(taken)
    assert stated.reshape(-1, 3).sum(axis=1) == pytest.approx(1)
    assert stated.min() == pytest.approx(0.8 * 0.05 / 3)
    for part in np.array_split(np.argsort(stated), 8):
        spread = np.sqrt(np.sum(stated[part] * (1 - stated[part])))
        assert abs(np.sum(taken[part] - stated[part])) < 3.5 * spread


def test_a_choice_is_credited_as_often_as_it_has_its_say():
    task = task_of("""
policies: {top: {a: 0.5, it: 0.5}, either: {a: 0.5, b: 0.5}}
learners: {it: {kind: automaton, over: [a, either], reward: r}}
behavior: {policy: top, decide_every: 1, explore: 0.2}
""")
    seen = Counter((task.step(0, 0), task.agent.learners.status()["it"]["choice"]) for _ in range(4000))
    shares = {pair: count / 4000 for pair, count in seen.items()}
    alone = 0.2 / 3
    expected = {(0, "a"): 0.2, (0, "either"): 0.1, (1, "either"): 0.1}
    expected |= {(0, None): 0.4 + alone, (1, None): alone, (2, None): alone}
    assert shares == pytest.approx(expected, abs=0.025)


@pytest.mark.parametrize("kind", KINDS)
def test_a_learner_takes_no_credit_for_what_a_rule_did(kind):
    """The rule's `a` earns much. When it is up to the learner, `b` is the better."""
    task = task_of(
        f"""
policies: {{top: [{{if: s, do: a}}, {{do: it}}]}}
learners: {{it: {{kind: {kind}, over: [a, b], reward: r}}}}
behavior: {{policy: top, decide_every: 1}}
""".replace("actor-critic", "actor-critic, beta: 1")
    )
    reward = 0
    for s in [*np.random.default_rng(0).integers(2, size=2000), 0]:
        action = task.step(s, reward)
        reward = 2 if s else action == 1
    assert chances(task)["b"] > 0.9
    assert chances(task)["a"] >= 0.01


def test_an_option_is_followed_to_a_decision_after_its_end_and_b_is_conditional_on_it():
    rig = Rig("""
        options:
          out: {pi: forward, beta: bump, initiation: not wall}
          away: {pi: left, beta: 0, initiation: wall}
        learners: {it: {kind: automaton, over: [out, away], reward: 0}}
        signals: {going: it.out}
        behavior: {policy: it, explore: 0}
    """)
    assert {rig.step() for _ in range(15)} == {"forward"}
    assert {rig.step(wall=1) for _ in range(16)} == {"forward"}
    assert (rig.behavior()["forward"], rig.signal("going")) == (1, 1)
    assert [rig.step(bump=1), *(rig.step(bump=0) for _ in range(9))] == ["forward"] * 9 + ["left"]
    rig.step()
    assert rig.signal("going") == 0


def test_a_held_choice_keeps_five_percent_exploration():
    rig = Rig("""
        learners: {it: {kind: automaton, over: [left, right], reward: 0, hold_s: 0.3}}
        behavior: {policy: it}
    """)
    tops = []
    for tick in range(31):
        rig.step()
        if tick % 10 == 0:
            tops.append(max(rig.behavior().values()))
    assert tops == pytest.approx([0.485, 0.96, 0.96, 0.485])


def test_the_automaton_prefers_the_better_rate_to_the_larger_sum():
    task = task_of("""
options: {slow: {pi: a, beta: 0.1}, quick: {pi: b, beta: 0.5}}
learners: {it: {kind: automaton, over: [slow, quick], reward: r}}
behavior: {policy: it, decide_every: 1, explore: 0}
""")
    action = 0
    for _ in range(8000):
        action = task.step(0, [1, 2][action])
    assert chances(task)["quick"] > 0.9


def test_the_critic_learns_the_discounted_sum():
    task = task_of("learners: {it: {kind: critic, reward: r, beta: 0.5}}\nbehavior: {decide_every: 1}")
    values = {}
    for s in [0, 1] * 300:
        task.step(s, s)
        values[s] = task.agent.learners.by_name["it"].reports[VALUE]
    assert values == pytest.approx({0: 4 / 3, 1: 2 / 3}, abs=1e-3)


def test_a_critics_error_can_reinforce_a_search_unit():
    """`b` leads to the state that pays, one step later."""
    task = task_of("""
learners:
  judge: {kind: critic, reward: r, beta: 0.5, lambda: 0}
  it: {kind: search-unit, over: [a, b], reward: judge.error, delay_s: 0.01}
behavior: {policy: it, decide_every: 1, explore: 0}
""")
    before = s = 0
    for _ in range(3000):
        before, s = s, task.step(s, before)
    assert chances(task)["b"] > 0.9


@pytest.mark.parametrize("kind", KINDS)
def test_units_of_reward_do_not_matter_and_unknown_values_do_no_harm(kind):
    def actions(scale):
        learner = f"learners: {{it: {{kind: {kind}, over: [a, b], reward: r}}}}\n"
        task = task_of(learner + "behavior: {policy: it, decide_every: 1}")
        taken = [0]
        for tick in range(600):
            reward = {7: np.nan, 8: np.inf}.get(tick % 50, scale * (taken[-1] == 1))
            taken.append(task.step(np.nan if tick % 50 == 20 else tick % 2, reward))
        assert np.isfinite(list(chances(task).values())).all()
        return taken

    assert actions(2.0**-20) == actions(2.0**20)
    assert actions(1)[-200:].count(1) > 130


def test_acting_alone_changes_nothing_that_was_learned():
    task = task_of(STACKED)
    for tick in range(200):
        task.step(tick % 2, tick % 3)
    before = learned(task.agent)
    assert len({task.agent.act() for _ in range(200)}) == 3
    assert learned(task.agent) == before


def test_a_demon_learns_about_a_learners_policy_off_policy():
    task = task_of("""
policies: {top: {it: 0.3, a: 0.7}}
learners: {it: {kind: automaton, over: [a, b], reward: r, rate: 0.1, explore: 0.2}}
behavior: {policy: top, decide_every: 1}
signals: {expected: paid}
demons: {paid: {pi: it, beta: 1, z: r, rate: 0.1}}
""")
    action = 0
    for _ in range(2000):
        action = task.step(0, action == 1)
    assert chances(task)["b"] == pytest.approx(0.9, abs=0.02)
    expected = task.agent.machine.values[task.agent.blueprint.signals["expected"]]
    assert expected == pytest.approx(0.9, abs=0.03)


def test_a_family_of_greedy_demons_stands_for_its_members():
    def learner(over):
        text = "demons: {make: {pi: greedy, beta: 0.1, z: [s, r]}}\n"
        text += f"learners: {{pick: {{kind: automaton, reward: r, over: [{over}]}}}}"
        return task_of(text).agent.blueprint.learners[0]

    whole, listed = learner("a, make"), learner('a, "make[z=r]", "make[z=s]"')
    assert sorted(whole.choices) == ["a", "make[z=r]", "make[z=s]"] and whole.key == listed.key
