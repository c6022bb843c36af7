import numpy as np
import pytest

from robotd.api import Demons, Horde
from tests.support.gq import GQ

B = [0.5, 0.5]


def test_each_kind_of_policy_learns_its_exact_values():
    """Two states. The action picks the next one, and state 1 pays 1."""
    policies = ["behavior", 0, [0.1, 0.9], "greedy"]
    horde = Horde(
        [Demons(2, beta=0.5, pi=pi, rate=0.05) for pi in policies], n_features=2, n_active=1, n_actions=2
    )
    state = 0
    for action in np.random.default_rng(0).integers(2, size=3000):
        horde.step([state], r=[state, -state] * 4, action=action, behavior=B)
        state = action
    # With p the chance of action 1, q(a) = a + p.
    exact = [sign * np.array([p, 1 + p]) for p in (0.5, 0, 0.9) for sign in (1, -1)] + [[1, 2], [0, -1]]
    assert horde.predict([0]) == pytest.approx(np.array(exact), abs=0.12)
    assert horde.take_resets() == []


def test_real_valued_features_follow_the_plain_rule_across_banks_and_cuts():
    rng = np.random.default_rng(1)
    groups = [Demons(1030, beta=0.1, alpha=0.02, eta=0.5), Demons(beta=0.3, lam=0.5, alpha=0.01, eta=0.5)]
    horde = Horde(groups, n_features=3, n_active=3)
    oracles, last = {1029: (GQ(3, 0.02, 0.5), 0.9), 1030: (GQ(3, 0.01, 0.5), 0.5)}, None
    for tick in range(100):
        x, z, beta = rng.normal(size=3), rng.normal(size=1031), rng.random(2)
        if tick == 50:
            horde.cut()
        predictions = horde.step(range(3), values=x, z=z, r=1, beta=beta, interest=0.5)
        for group, (demon, (gq, lam)) in enumerate(oracles.items()):
            if tick in (0, 50):
                gq.e[:] = 0
            else:
                gq.learn(last, x, 0.5, 1, beta[group], z[demon], 1, lam)
            assert predictions[demon] == pytest.approx(gq.w @ x, abs=1e-4)
        last = x
    twin = Horde(groups, n_features=3, n_active=3)
    twin.set_weights(horde.get_weights())
    assert twin.predict(range(3), values=x)[:, 0] == pytest.approx(predictions, abs=1e-5)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"active": [0, 4]}, "from 0 to 3"),
        ({"active": [0, 2**32 + 1]}, "from 0 to 3"),
        ({"active": [1, 1]}, "distinct"),
        ({"active": [0.5, 1.5]}, "whole numbers"),
        ({"active": [0]}, "must hold 2"),
        ({"behavior": None}, "give `behavior`"),
        ({"behavior": [0.5, 0.4]}, "sum to 1"),
        ({"behavior": [0, 1]}, "above 0"),
        ({"action": -1}, "below 2"),
        ({"beta": 1.5}, "from 0 to 1"),
        ({"z": [1, 2]}, "shape"),
        ({"values": [1, np.nan]}, "finite"),
    ],
)
def test_a_bad_step_is_refused(arguments, message):
    horde = Horde([Demons(beta=0.1)], n_features=4, n_active=2, n_actions=2)
    with pytest.raises(ValueError, match=message):
        horde.step(**{"active": [0, 1], "behavior": B} | arguments)


@pytest.mark.parametrize(
    "keys", [{"pi": 2}, {"pi": "left"}, {"pi": [1]}, {"lam": 2}, {"alpha": 0}, {"ratio": "x"}]
)
def test_a_bad_demon_is_refused(keys):
    with pytest.raises(ValueError):
        Horde([Demons(beta=0.1, **keys)], n_features=4, n_active=2, n_actions=2)


@pytest.mark.parametrize("action", [1.0, True, np.True_])
def test_an_action_may_come_from_an_array_of_any_type(action):
    horde = Horde([Demons(beta=1)], n_features=1, n_active=1, n_actions=2, shared=0)
    for _ in range(5):
        horde.step([0], action=action, behavior=[0.5, 0.5], z=1)
    assert (horde.predict([0]) > 0).tolist() == [[False, True]]
    with pytest.raises(ValueError, match="finite"):
        horde.set_weights(horde.get_weights() * np.nan)
