import json

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from robotd.horde.banks import GREEDY, Baseline, Rule
from robotd.horde.horde import TRAITS, Horde
from tests.support.gq import GQ, OracleDemon, feature_vectors
from tests.support.hordes import Stream, make_banks, make_shape


def assert_close(actual, expected):
    assert np.abs(actual - expected).max() <= 1e-3 * np.abs(expected).max() + 1e-9


def assert_same_weights(horde, oracles):
    for slot, oracle in oracles.items():
        w, v = horde.read_weights([slot])[0][0]
        assert_close(w, oracle.w)
        assert_close(v, oracle.v)


def test_the_oracle_matches_rllib_and_rlpark(shared):
    cases = json.loads((shared / "data/gq-reference-steps.json").read_text())["cases"]
    assert len(cases) == 3
    for case in cases:
        gq = GQ(case["n"], case["alpha"], case["eta"])
        scalars = ("I", "rho", "beta", "z", "r", "lambda")
        deltas = [
            gq.learn(np.array(step["x"]), np.array(step["x_bar"]), *(step[name] for name in scalars))
            for step in case["steps"]
        ]
        for name, actual in (("delta", deltas), ("w", gq.w), ("v", gq.v)):
            np.testing.assert_allclose(actual, case["expected"][name], atol=1e-12)


def test_with_a_fixed_step_and_raw_ratios_the_oracle_is_the_listing():
    shape = make_shape(shared=0)
    horde = Horde(make_banks([1], policy=2, rule=Rule.RAW, alpha=0.002, eta=1), shape)
    stream, oracle, listing = Stream(shape, 0, hold=1), OracleDemon(horde, 0), GQ(shape.n_rows, 0.002, 1)
    last = None
    for _ in range(200):
        action, decision = stream.feed(horde)
        oracle.step(action, decision)
        x, pi = feature_vectors(horde), horde.policies[2]
        if last:
            targets = float(horde.z[0]), float(horde.r[0])
            listing.learn(last[0], pi @ x, *last[1:], horde.beta[0], *targets, horde.lam[0])
        last = x[action], horde.interest[0], pi[action] / horde.behavior[action]
    np.testing.assert_allclose([oracle.w, oracle.v], [listing.w, listing.v], atol=1e-12)
    assert listing.v.any()


@settings(max_examples=120)
@given(
    seed=st.integers(0, 2**32),
    size=st.sampled_from([1, 2, 3, 21, 83]),
    policy=st.sampled_from([0, 1, 2, GREEDY]),
    rule=st.sampled_from(Rule),
    shared=st.sampled_from([0.0, 2.0]),
    hold=st.sampled_from([1, 2, 10]),
    eta=st.sampled_from([0.001, 0.5]),
    real_values=st.booleans(),
    long_traces=st.booleans(),
    trouble=st.booleans(),
    adapts=st.booleans(),
    baseline=st.sampled_from(Baseline),
    clips=st.booleans(),
)
def test_every_path_follows_the_rule(
    seed, size, policy, rule, shared, hold, eta, real_values, long_traces, trouble, adapts, baseline, clips
):
    size = 1 if policy == GREEDY else size
    shape = make_shape(shared=shared)
    alpha = 0.01 / (shape.n_active * (1 + shared**2))
    method = {"rule": rule, "alpha": 0 if adapts else alpha, "eta": eta, "baseline": baseline, "clips": clips}
    method |= {"sets_lambda": adapts and seed % 2, "horizon": 3 * (seed % 3), "excluded": seed % 7}
    horde = Horde(make_banks([size], policy=policy, first_target=5, **method), shape)
    stream = Stream(shape, seed, hold=hold, real_values=real_values, long_traces=long_traces)
    oracles = {slot: OracleDemon(horde, slot) for slot in {0, size - 1}}
    rng, actual, expected = np.random.default_rng(seed), [], []
    if policy == GREEDY:  # Rounding may break an exact tie, which zero weights are full of.
        oracles[0].w[:] = rng.normal(0, 0.01, shape.n_rows)
        horde.write_weights(
            [0], [[oracles[0].w, oracles[0].v]], np.array([(1,) + (0,) * (len(TRAITS) - 1)], TRAITS)
        )
    for tick in range(200):
        action, decision = stream.feed(horde)
        if trouble and rng.random() < 0.02:
            for learner in (horde, *oracles.values()):
                learner.cut()
        if trouble and rng.random() < 0.1:
            spoiled = (horde.r, horde.z, horde.beta, horde.lam, horde.interest)[rng.integers(5)]
            spoiled[:] = np.nan
        skipped = trouble and tick % 53 in (30, 31, 47)
        horde.step(action, decision, limit=0 if skipped else None)
        for slot, oracle in oracles.items():
            oracle.step(action, decision, skipped)
            actual.append(horde.predictions[slot])
            expected.append(oracle.prediction)
    assume(oracles[0].closest_call > 1e-6)  # float32 may rank such actions the other way
    assert_close(np.array(actual), np.array(expected))
    assert_same_weights(horde, oracles)
    values = np.zeros((1, shape.n_actions))
    horde.action_values(np.zeros(1, np.int32), values)
    oracle = oracles[0]
    assert_close(
        values[0], [oracle.clip(oracle.value(x, oracle.last.reading)) for x in feature_vectors(horde)]
    )
    assert len(horde.take_resets()) == 0


@pytest.mark.parametrize(("beta", "lam", "n_active"), [(0.02, 0.9, 200), (0.0, 1.0, 4), (0.002, 0.99, 4)])
def test_rounding_errors_do_not_build_up(beta, lam, n_active):
    shape = make_shape(n_features=4 * n_active, n_active=n_active)
    alpha = min(0.03, 0.3 * (1.001 - (1 - beta) * lam)) / (5 * n_active)
    horde = Horde(make_banks([4], alpha=alpha, eta=0.001), shape)
    stream, oracle = Stream(shape, 1, hold=10), OracleDemon(horde, 3)
    actual, expected = [], []
    for _ in range(2500):
        action, decision = stream.feed(horde)
        horde.beta[:], horde.lam[:] = beta, lam
        horde.step(action, decision)
        oracle.step(action, decision)
        actual.append(horde.predictions[3])
        expected.append(oracle.prediction)
    assert_close(np.array(actual), np.array(expected))
    assert_same_weights(horde, {3: oracle})


def test_a_greedy_demon_splits_ties_evenly():
    horde = Horde(make_banks([1], policy=GREEDY, rule=Rule.RAW), make_shape(shared=0))
    oracle = OracleDemon(horde, 0)
    horde.lam[:] = horde.r[:] = 1
    for tick in range(6):  # Each state is new, so all of its actions are worth 0.
        horde.active[:] = 4 * tick + np.arange(4)
        horde.step(tick % 3, True)
        oracle.step(tick % 3, True)
    assert oracle.w[0] == pytest.approx(5 * horde.banks.alpha[0])  # ρ = 1 throughout
    assert_same_weights(horde, {0: oracle})


def test_updated_counts_only_demons_that_learned_a_transition():
    horde = Horde(make_banks([3, 1]), make_shape())
    counts = []
    for prepare in (None, None, horde.cut, None, lambda: horde.beta.put(0, np.nan)):
        if prepare:
            prepare()
        horde.step(0, True)
        counts.append(horde.updated)
    assert counts == [0, 4, 0, 4, 1]


@pytest.mark.parametrize(
    ("array", "value", "action"),
    [("active", 24, 0), ("active", -1, 0), ("active", 1, 0), ("values", np.nan, 0), ("values", 1, 3)],
)
def test_a_state_that_would_corrupt_memory_is_refused(array, value, action):
    horde = Horde(make_banks([3]), make_shape())
    getattr(horde, array)[0] = value
    with pytest.raises(ValueError, match="in range"):
        horde.step(action, True)


def test_misuse_is_refused():
    with pytest.raises(ValueError, match="targets"):
        Horde(make_banks([3], first_target=98), make_shape())
    horde = Horde(make_banks([3]), make_shape())
    with pytest.raises(AttributeError, match="in place"):
        horde.r = np.zeros(100)
    with pytest.raises(IndexError):
        horde.read_weights([3])


def test_a_horde_without_demons_steps():
    horde = Horde(make_banks([]), make_shape())
    horde.warm_up()
    assert [horde.step(0, True) for _ in range(400)] == [0] * 400
