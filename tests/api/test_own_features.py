import numpy as np
import pytest

from robotd.api import Demons, Horde
from tests.support.gq import GQ

B = [0.5, 0.5]


@pytest.mark.parametrize("rate", [None, 0.05])
def test_each_kind_of_policy_learns_its_exact_values(rate):
    """Two states. The action picks the next one, and state 1 pays 1."""
    policies = ["behavior", 0, [0.1, 0.9], "greedy"]
    horde = Horde(
        [Demons(2, beta=0.5, pi=pi, rate=rate) for pi in policies], n_features=2, n_active=1, n_actions=2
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
    plain = {"eta": 0.5, "bounds": False}
    groups = [Demons(1030, beta=0.1, alpha=0.02, **plain), Demons(beta=0.3, lam=0.5, alpha=0.01, **plain)]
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
    horde = Horde([Demons(beta=1, rate=0.03, bounds=False)], n_features=1, n_active=1, n_actions=2, shared=0)
    for _ in range(5):
        horde.step([0], action=action, behavior=[0.5, 0.5], z=1)
    assert (horde.predict([0]) > 0).tolist() == [[False, True]]
    with pytest.raises(ValueError, match="finite"):
        horde.set_weights(horde.get_weights() * np.nan)


def walk(steps, seed=0):
    rng = np.random.default_rng(seed)
    action = rng.integers(2, size=steps)
    cell = np.cumsum(np.r_[0, 2 * action[:-1] - 1]) % 5
    return {"active": cell[:, None], "action": action, "z": cell[:, None] + rng.normal(size=(steps, 3))}


def three_demons(**keys):
    groups = [Demons(beta=0.1, pi=pi, **keys) for pi in ("behavior", 1, "greedy")]
    return Horde(groups, n_features=5, n_active=1, n_actions=2)


def test_many_steps_at_once_are_the_same_steps():
    rng, stream = np.random.default_rng(1), walk(300)
    stream |= {"behavior": rng.dirichlet([9, 9], 300), "beta": rng.uniform(0, 0.3, (300, 3))}
    cut, one_by_one, at_once = rng.random(300) < 0.05, three_demons(), three_demons()
    expected = []
    for step in range(300):
        if cut[step]:
            one_by_one.cut()
        expected.append(one_by_one.step(r=1, **{name: rows[step] for name, rows in stream.items()}))
    assert np.array_equal(at_once.run(r=1, cut=cut, **stream), expected)
    assert np.array_equal(*(horde.step([2], behavior=B) for horde in (one_by_one, at_once)))


def test_a_bad_row_is_refused_before_any_step():
    horde, stream = three_demons(), walk(50)
    stream["active"][-1] = 5
    with pytest.raises(ValueError, match="from 0 to 4"):
        horde.run(behavior=B, **stream)
    assert not horde.get_weights().any()


@pytest.mark.parametrize("baseline", [None, "reading"])
def test_what_was_learned_can_be_saved_and_restored(baseline, tmp_path):
    horde, twin, stream = three_demons(baseline=baseline), three_demons(baseline=baseline), walk(2000)
    horde.run(behavior=B, **stream | {"z": stream["z"] + 500})
    np.savez(tmp_path / "state.npz", **horde.get_state())
    twin.set_state(np.load(tmp_path / "state.npz"))
    expected = horde.predict([3], z=503)
    assert twin.predict([3], z=503) == pytest.approx(expected, abs=1e-4)
    assert ((expected > 500) & (expected < 505)).all()
    if baseline:
        with pytest.raises(ValueError, match="give the state's z"):
            horde.predict([3])
    else:
        twin.set_weights(horde.get_weights())
        assert twin.predict([3]) == pytest.approx(expected, abs=1e-3)
