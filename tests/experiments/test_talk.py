"""Short versions of the experiments on the talk's demons. The bounds suit minutes of learning."""

import numpy as np
import pytest

from robotd.compiler.build import build_for_robot
from scripts.experiments import avoid, baird, ball, bump, exact, near, rattle, stable, stuck, talk
from scripts.experiments.support.detectors import area_under_roc
from scripts.experiments.support.mdps import random_mdp, random_policy
from scripts.experiments.support.robots import configured, simulation_of, ticks


def test_exact():
    figures = exact.measure(1, short=True)
    assert figures["worst_error"] < 0.15
    assert figures["worst_error_repeating"] < 0.3


def test_baird():
    figures = baird.measure(1, short=True)
    assert (figures["tuned_resets"], figures["watkins_caught"]) == (0, 2)
    assert figures["tuned_value_error_0.9"] < 0.15
    assert figures["tuned_bellman_error_0.99"] < 0.01
    assert figures["default_resets"] == 0
    assert figures["default_value_error_0.9"] < 0.15
    assert figures["default_bellman_error_0.99"] < 0.01
    # With a fixed step and no bounds, GQ diverges here as Watkins's rule does. Only the reset holds it.
    assert figures["gq_growth"] < 200


def test_bump():
    figures = bump.measure(1, True, bump.prepare(short=True))
    assert figures["over_constant_0.1"] < 0.8
    assert figures["forward_explained"] > 0.4


def test_the_talk_as_written():
    figures = talk.measure(1, short=True)
    assert figures["bumped_share"] < 0.1
    assert figures["approaches"] >= 5
    assert min(figures["rises_0.1"], figures["rises_0.02"]) >= 0.8


def test_near():
    assert near.measure(1, short=True)["success"] > 0.6


def test_ball():
    figures = ball.measure(1, short=True)
    assert min(figures["auc"], figures["auc_against_walls"]) > 0.7


def test_stuck():
    figures = stuck.measure(1, short=True)
    assert min(figures["auc"], figures["auc_while_not_straining"]) > 0.9


def test_rattle():
    figures = rattle.measure(1, short=True)
    assert figures["auc"] > 0.7
    assert figures["times_as_often"] > 2


def test_avoid():
    figures = avoid.measure(1, short=True)
    assert figures["fewer_bumps_per_metre"] > 0.3
    assert figures["distance_ratio"] > 0.5


def test_every_robot_config_runs_in_the_stability_experiment():
    figures = stable.measure(1, short=True)
    assert (figures["resets"], figures["out_of_range"], figures["configs"]) == (0, 0, len(stable.SUBJECTS))
    assert figures["least_share_learning"] > 0.8
    assert {"default", "near", "rewards"} <= set(stable.SUBJECTS)


def test_the_stability_experiment_counts_the_resets_of_every_config_on_a_robot():
    sound, wild = (
        build_for_robot(configured("constant", learning={"rate": rate, "bounds": False}))
        for rate in (0.03, 100)
    )
    lines = stable.run_together({"driver": wild, "sound": sound, "passenger": wild}, 1, 5)
    assert [line["config"] for line in lines if line["resets"]] == ["driver", "passenger"]


def test_the_longest_off_policy_questions_of_nexting_do_not_diverge():
    """Divergence takes hours of driving, so the horde alone goes over three minutes of it for an hour."""
    shipped = configured("nexting").value.model_dump(by_alias=True, exclude_unset=True)
    far = {"pi": "left", "beta": min(shipped["demons"]["sensor"]["beta"]), "z": ["wheel_left", "wheel_right"]}
    simulation = simulation_of(
        "nexting",
        1,
        demons=dict.fromkeys(shipped["demons"]) | {"far": far},
        features=[group | {"tilings": 5} for group in shipped["features"]],
        watch=None,
    )
    agent, horde = simulation.core.agent, simulation.core.agent.horde
    drive = [
        (horde.active.copy(), horde.z.copy(), horde.behavior.copy(), agent.choice)
        for ran in ticks(simulation, 180)
        if ran
    ]
    largest = 0
    for _ in range(20):
        horde.cut()
        for horde.active[:], horde.z[:], horde.behavior[:], (action, behavior) in drive:
            horde.step(action, behavior is not None)
            if behavior is not None:
                largest = max(largest, *np.abs(horde.predictions))
    assert not len(horde.take_resets())
    assert 10 < largest <= max(np.abs(z).max() for _, z, *_ in drive)


def test_the_exact_values_are_those_of_sampled_returns():
    rng = np.random.default_rng(0)
    mdp = random_mdp(rng, 4, 2)
    policy, total = random_policy(rng, mdp), 0.0
    for _ in range(4000):
        state, action = 0, 1
        while True:
            state = mdp.next_state(state, action, rng.random())
            total += mdp.r[state]
            if rng.random() < mdp.beta[state]:
                total += mdp.z[state]
                break
            action = action if rng.random() < 0.6 else int(rng.random() < policy[state, 1])
    assert total / 4000 == pytest.approx(mdp.action_values(policy, repeat=0.6)[0, 1], abs=0.15)
    assert np.all(mdp.optimal_action_values() >= mdp.action_values(policy) - 1e-9)


def test_the_area_under_the_curve_counts_pairs():
    assert area_under_roc([0, 1, 1, 2], [False, False, True, True]) == 3.5 / 4
