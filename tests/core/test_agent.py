from collections import Counter

import numpy as np
import pytest

from robotd.scoring.returns import true_returns
from tests.support.agents import Rig

ONE_FEATURE = "features: []\n"


def test_actions_are_held_and_drawn_with_the_stated_probabilities():
    rig = Rig("""
        policies: {wander: {forward: 0.7, left: 0.3}}
        behavior: {policy: wander, decide_every: 3, repeat: 0.5, explore: 0.1}
        signals: {countdown: ticks_to_decision}
    """)
    taken, expected, last = Counter(), Counter(), "stop"
    for tick in range(30_000):
        action = rig.step()
        assert rig.signal("countdown") == -tick % 3
        if tick % 3:
            assert (action, rig.agent.choice.behavior) == (last, None)
            continue
        policy = {"forward": 0.7, "left": 0.3}
        exact = {a: 0.5 * (a == last) + 0.5 * (0.9 * policy.get(a, 0) + 0.02) for a in rig.blueprint.actions}
        assert max(abs(share - exact[a]) for a, share in rig.behavior().items()) < 1e-12
        expected.update(exact)
        taken[action] += 1
        last = action
    for action, count in expected.items():
        assert abs(taken[action] - count) < 4 * count**0.5


def test_the_first_rule_that_holds_decides():
    rig = Rig("""
        policies:
          turn: {left: 0.5, right: 0.5}
          rules: [{if: bump, do: back}, {if: wall > 10, do: turn}, {do: forward}]
        behavior: {policy: rules, decide_every: 1}
    """)
    assert rig.step() == "forward"
    assert rig.step(bump=1, wall=20) == "back"
    rig.step(bump=0)
    assert rig.behavior() == {"left": 0.5, "back": 0, "stop": 0, "right": 0.5, "forward": 0}
    assert rig.step(wall=np.nan) == "stop"


def test_off_policy_demons_reach_the_exact_values():
    """The wall reading is 1 after a tick of driving forward, so the values follow by hand."""
    rig = Rig("""
        actions: {stop: [0, 0], forward: [100, 100]}
        features: []
        behavior: {decide_every: 1}
        learning: {rate: 0.005}
        policies: {mostly: {forward: 0.8, stop: 0.2}}
        signals: {always: go, mixed: mix, best: seek, best_after_stop: seek(stop), copied: copy}
        demons:
          go: {pi: forward, beta: 0.25, r: wall}
          mix: {pi: mostly, beta: 0.25, r: wall}
          seek: {pi: greedy, beta: 0.25, r: wall}
          copy: {pi: seek, beta: 0.25, z: wall}
    """)
    action, seen = "stop", []
    for _ in range(40_000):
        action = rig.step(wall=action == "forward")
        seen.append([rig.signal(name) for name in ("always", "mixed", "best", "best_after_stop", "copied")])
    assert np.mean(seen[20_000:], axis=0) == pytest.approx([4, 3.2, 4, 3, 1], rel=0.02)


def test_expressions_see_a_prediction_one_tick_late():
    text = "actions: {stop: [0, 0]}\nsignals: {seen: d}\ndemons: {d: {beta: 1, z: wall, rate: 0.03}}"
    rig, predictions, seen = Rig(ONE_FEATURE + text), [], []
    for tick in range(20):
        rig.step(wall=100 * (tick > 0))
        predictions.append(rig.prediction("d"))
        seen.append(rig.signal("seen"))
    # At tick t it is the value of state t - 1, from before the update of that tick.
    assert seen[2:] == pytest.approx(predictions[:-2])
    assert predictions[-1] > predictions[-2] > 0


def test_a_behavior_that_follows_an_option_keeps_exploring():
    rig = Rig(
        ONE_FEATURE
        + "behavior: {policy: seek, decide_every: 1}\ndemons: {seek: {pi: greedy, beta: 0.5, r: wall}}"
    )
    action = "stop"
    for _ in range(5000):
        action = rig.step(wall=2 * (action == "left") - 1)
    assert rig.behavior() == pytest.approx(
        {"left": 0.96, "back": 0.01, "stop": 0.01, "right": 0.01, "forward": 0.01}
    )


def test_interest_may_test_the_action():
    rig = Rig(
        ONE_FEATURE + "signals: {left_value: d(left), right_value: d(right)}\n"
        "demons: {d: {beta: 1, z: 1, interest: action == left, baseline: zero, bounds: false}}"
    )
    for _ in range(5000):
        rig.step()
    assert (rig.signal("left_value"), rig.signal("right_value")) == (pytest.approx(1, abs=0.01), 0)


def test_generated_questions_vary_with_the_state_and_stay_in_range():
    rig = Rig("demons: {d: {pi: {random: 20}, z: {random: 30, of: {wall: [0, 100], ir_left: [0, 1500]}}}}")
    horde, targets, policies, betas = rig.agent.horde, [], [], []
    for level in np.linspace(0, 1, 100):
        rig.step(
            **dict.fromkeys([name for name in rig.names if name.startswith("ir_")], 1500 * level),
            wall=100 * level,
        )
        targets.append(horde.z.copy())
        policies.append(horde.policies[1:].copy())
        betas.append(horde.beta.copy())
    assert np.ptp(targets, axis=0).min() > 0
    assert len(np.unique(targets, axis=1).T) == 30
    assert np.sum(policies, axis=2) == pytest.approx(1)
    assert np.ptp(policies, axis=0).any()
    assert (np.min(betas) >= 0.005, np.max(betas)) == (True, 1)


@pytest.mark.parametrize("where", ["z: ratio", "z: 1, lambda: ratio", "z: 1, pi: odd"])
def test_a_non_finite_signal_is_told_once_and_harms_nothing(where):
    rig = Rig(
        ONE_FEATURE
        + f"""
signals: {{ratio: wall / wall}}
policies: {{odd: [{{if: ratio > 0, do: left}}, {{do: right}}]}}
demons: {{d: {{beta: 0.5, {where}}}, other: {{beta: 0.5, z: 2}}}}"""
    )
    for tick in range(6000):
        rig.step(wall=0 if tick < 3000 and tick % 7 == 0 else 5)
    assert rig.prediction("d") == pytest.approx(1, abs=0.05)
    assert rig.prediction("other") == pytest.approx(2, abs=0.05)
    (told,) = rig.events("signal_not_finite")
    assert (told["signals"], told["demons"]) == (["ratio"], ["d"])
    assert len(rig.events("signals_finite")) == 1
    assert rig.agent.health.resets == 0


def test_nothing_is_learned_from_a_state_without_features():
    rig = Rig("features: [{tiles: {wall: [0, 1]}}]\ndemons: {d: {beta: 1, z: ir_left}}")
    for tick in range(200):
        rig.step(wall=np.nan if tick % 2 else 0, ir_left=tick % 5)
    weights, traits = rig.agent.horde.read_weights([0])
    assert not weights.any() and (traits["mean"], traits["experience"]) == (0, 1)


def test_a_diverged_demon_is_told_by_name():
    wild = "{beta: 0.5, z: wall, rate: 50, bounds: false}"
    rig = Rig(ONE_FEATURE + f"demons: {{wild: {wild}, calm: {{beta: 0.5, z: wall}}}}")
    for _ in range(900):
        rig.step(wall=1)
    (told,) = rig.events("demon_reset")
    assert told["demons"] == ["wild"]
    assert rig.prediction("calm") == pytest.approx(1, abs=0.1)


def test_a_diverging_demon_that_steers_leaves_b_a_distribution():
    rig = Rig(
        ONE_FEATURE + "behavior: {policy: wild, decide_every: 1}\n"
        "demons: {wild: {pi: greedy, beta: 0.1, r: 1, rate: 50, bounds: false, algorithm: watkins}}"
    )
    for _ in range(500):
        rig.step()
        shares = rig.agent.choice.behavior
        assert (abs(shares.sum() - 1) < 1e-12, shares.min() > 0.0099) == (True, True)
    assert rig.agent.health.resets > 3


def test_an_uncovered_policy_is_told_once():
    rig = Rig("""
        policies: {circle: {left: 0.5, stop: 0.5}}
        behavior: {policy: circle, decide_every: 1}
        demons: {blind: {pi: forward, beta: 0.1, z: wall}, fine: {pi: left, beta: 0.1, z: wall}}
    """)
    for _ in range(1000):
        rig.step()
    assert [(told["demons"], told["share"]) for told in rig.events("policy_not_covered")] == [(["blind"], 1)]


def test_true_returns_match_the_defining_sum():
    rng = np.random.default_rng(0)
    r, z, beta = rng.normal(size=60), rng.normal(size=60), rng.uniform(0, 0.3, 60)
    beta[[20, 59]] = 1
    z[21] = np.nan
    returns = true_returns(r, z, beta)
    for t in [*range(20), *range(21, 59)]:
        end = 21 if t < 20 else 60
        alive = np.cumprod(np.append(1, 1 - beta[t + 1 : end - 1]))
        assert returns[t] == pytest.approx(alive @ (r + beta * z)[t + 1 : end])
    assert np.isnan(returns[[20, 59]]).all()
