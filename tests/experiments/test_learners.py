"""Short versions of the experiments on the learners and on planning."""

from scripts.experiments import actor, automaton, model, plan, pole, search_unit, team
from scripts.experiments.support.figures import medians
from scripts.experiments.support.robots import run


def test_automaton():
    figures = automaton.measure(1, short=True)
    assert min(figures["best_share"], figures["best_share_graded"]) > 0.9
    assert 0.3 < figures["best_share_with_penalty"] < 0.5


def test_search_unit():
    figures = search_unit.measure(1, short=True)
    assert figures["right_share"] > 0.9 > figures["right_share_ignoring_delay"]


def test_team():
    figures = team.measure(1, short=True)
    assert figures["worst_pattern_share"] > 0.85
    assert figures["right_share_alone"] < 0.78


def test_pole():
    figures = pole.measure(1, short=True)
    assert figures["first_steps"] < 100
    assert figures["balanced_steps"] == 2000


def test_actor():
    # A single minute's speed can fall to a third of the usual.
    baselines = actor.prepare(short=True)
    assert medians([actor.measure(seed, True, baselines) for seed in (1, 2, 3)])["speed_ratio"] > 2


def test_model():
    figures = model.measure(2, short=True)
    assert figures["value_error"] < 0.25
    assert figures["share_of_best_gain"] > 0.9


def test_plan():
    assert plan.recovery(iter([*range(20, 40), *range(45, 55, 2), *range(55, 70)])) == (1, 13)
    assert plan.best_rate([*plan.deliveries(plan.scripted(1), minutes=5)]) > 0.2
    assert run(plan.rival(1), 5).core.learning
    assert plan.best_rate([*plan.deliveries(plan.courier(1), minutes=20)]) > 1.5
