import copy
import itertools
import time

import numpy as np
import pytest

from robotd.horde.banks import Shape
from robotd.horde.horde import Horde
from robotd.horde.turns import LONGEST_TURN, SHORTEST_TURN
from tests.support.hordes import Stream, all_weights, make_banks, make_shape


def who_ran(horde, ticks, limit_at):
    """[tick, bank]: whether the bank's prediction moved, as under a rising reward it does on learning."""
    ran, before = [], horde.predictions.copy()
    horde.beta[:] = 1
    for tick in range(ticks):
        horde.r[:] = tick + 1
        horde.step(0, tick % 10 == 0, limit=limit_at(tick))
        ran.append((horde.predictions != before)[horde.banks.first_slot])
        assert tick == 0 or horde.updated == horde.banks.size[ran[-1]].sum() == len(before) - horde.skipped
        before = horde.predictions.copy()
    return np.array(ran)[100:]


def spells(ran):
    """The lengths of a bank's unbroken runs, but for those at the ends."""
    return [len(list(ticks)) for running, ticks in itertools.groupby(ran) if running][1:-1]


def test_under_overload_banks_take_fair_turns_of_random_length():
    horde = Horde(make_banks([4] * 12), make_shape())
    ran = who_ran(horde, 6000, lambda _: horde.full_limit // 3)
    assert np.all(np.abs(ran.mean(axis=0) - 1 / 3) < 0.08)
    lengths = [length for bank in ran.T for length in spells(bank)]
    assert SHORTEST_TURN <= min(lengths) < 150 < 250 < max(lengths) <= LONGEST_TURN


def test_no_bank_runs_only_between_decisions():
    horde = Horde(make_banks([4] * 12), make_shape())
    ran = who_ran(horde, 3000, lambda tick: None if tick % 10 else horde.full_limit // 2)
    assert np.all(ran[::10].mean(axis=0) > 0.3)
    assert np.all(np.abs(ran[::10].mean(axis=0) - ran.mean(axis=0)) < 0.01)


def test_a_hiccup_costs_one_tick_and_an_overload_ends_with_its_cause():
    horde = Horde(make_banks([4] * 12), make_shape())
    ran = who_ran(horde, 1000, lambda tick: 20 if tick == 150 or 300 <= tick < 600 else None)
    assert np.flatnonzero(~ran[:200].all(axis=1)).tolist() == [50]
    assert ran[560:].all()


@pytest.mark.parametrize(("banks_that_fit", "essential_share", "other_share"), [(5, 1, 0.2), (1, 1 / 3, 0)])
def test_essential_banks_are_the_last_to_be_skipped(banks_that_fit, essential_share, other_share):
    essential = np.arange(13) % 5 == 2
    horde = Horde(make_banks([4] * 13, essential=essential), make_shape())
    shares = who_ran(horde, 6000, lambda _: horde.full_limit * banks_that_fit // 13).mean(axis=0)
    assert shares[essential] == pytest.approx(essential_share, rel=0.25 * (essential_share < 1))
    assert shares[~essential] == pytest.approx(other_share, rel=0.4)


@pytest.mark.parametrize("threads", [1, 3])
def test_the_limit_that_a_deadline_gave_repeats_the_step(threads):
    shape = make_shape(n_targets=1024, n_features=160, n_active=40)
    live = Horde(make_banks([1000] * 12, policy=2, alpha=0.001), shape, threads=threads)
    replayed, stream, skipped = Horde(live.banks, shape, threads=1), Stream(shape, 0), set()
    for tick in range(120):
        action, decision = stream.feed(live, replayed)
        # Whatever the clock makes of these, the replay must follow.
        deadline_ns = time.monotonic_ns() + (-1, 10**5, 3 * 10**5, *[10**10] * 8)[tick % 11]
        replayed.step(action, decision, limit=live.step(action, decision, deadline_ns))
        assert np.array_equal(live.predictions, replayed.predictions)
        assert (live.updated, live.skipped) == (replayed.updated, replayed.skipped)
        skipped.add(live.skipped)
    assert {0, 12_000} <= skipped


@pytest.mark.parametrize("threads", [2, 5])
def test_results_do_not_depend_on_the_number_of_threads(threads):
    shape = make_shape(n_targets=600, n_features=80, n_active=20)
    banks = make_banks([600, 1, 300, 2, 17] * 3, policy=[0, -1, 1, 2, 2] * 3, alpha=0.001)
    alone, together = Horde(banks, shape, threads=1), Horde(banks, shape, threads=threads)
    Stream(shape, 0).run(150, alone, together)
    assert np.array_equal(all_weights(alone), all_weights(together))
    together.close()
    Stream(shape, 1).run(5, alone, together, twin := copy.deepcopy(together))
    assert np.array_equal(alone.predictions, together.predictions)
    assert np.array_equal(alone.predictions, twin.predictions)


def test_at_twice_the_load_off_policy_demons_reach_their_true_values():
    """A ring of states. Actions are held for 3 ticks, and decisions are the ticks that do not fit."""
    n_states, hold, beta = 4, 3, 0.15
    policies = np.array([[1, 0], [0, 1], [0.8, 0.2], [0.5, 0.5]])
    banks = make_banks([1] * 8, policy=np.arange(8) % 4, alpha=0.05, eta=0.3)
    horde = Horde(banks, Shape(n_states * hold, 1, 2, n_policies=4, n_targets=1, shared=0))
    horde.policies[:], horde.beta[:], horde.lam[:] = policies, beta, 0.8

    def successor(feature, action):  # Action 1 moves on; action 0 stays.
        state, phase = divmod(feature, hold)
        return (state + action) % n_states * hold + (phase + 1) % hold

    rewards = np.repeat([1.0, 0, -0.5, 0], hold)
    rng, feature, updates, ticks = np.random.default_rng(0), 0, 0, 90_000
    for tick, chance in enumerate(rng.integers(2, size=ticks).tolist()):
        if decision := tick % hold == 0:
            action = chance
        horde.active[0], horde.r[0] = feature, rewards[feature]
        horde.step(action, decision, limit=horde.full_limit // 2 if decision else None)
        feature, updates = successor(feature, action), updates + horde.updated
    assert updates / (8 * ticks) == pytest.approx(0.5, abs=0.01)

    n, truths = n_states * hold, []
    for pi in policies:
        following, expected_reward = np.zeros((2, n, 2, n)), np.zeros((2, n))
        for action, feature in itertools.product(range(2), range(n)):
            after = successor(feature, action)
            following[action, feature, :, after] = np.eye(2)[action] if after % hold else pi
            expected_reward[action, feature] = rewards[after]
        discounted = (1 - beta) * following.reshape(2 * n, 2 * n)
        truths.append(np.linalg.solve(np.eye(2 * n) - discounted, expected_reward.ravel()))
    errors = np.abs(all_weights(horde)[:, 0] - np.tile(truths, (2, 1)))
    assert errors.max() < 0.1
    assert min(np.abs(a - b).max() for a, b in itertools.combinations(truths, 2)) > 1
