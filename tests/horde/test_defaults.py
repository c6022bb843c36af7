"""What the default rule promises, on a walk around a ring whose true values are known."""

import numpy as np
import pytest

from robotd import api
from robotd.horde.banks import GREEDY, Banks, Method, Shape
from robotd.horde.horde import Horde
from tests.support.hordes import Stream, all_weights, make_shape

CELLS, BETA = 12, 0.1
SIGNAL = np.sin(2 * np.pi * np.arange(CELLS) / CELLS) + (np.arange(CELLS) == 3)


def ring_horde(size=1, policy=0, beta=BETA):
    """A state is its cell, and coarser tiles that it shares with its neighbours."""
    banks = Banks.of(size, 0, policy, [Method.of(constant_beta=beta)])
    horde = Horde(banks, Shape(CELLS + 4, 3, 2, 2, size, 0.0))
    horde.beta[:], horde.policies[:] = beta, [[0.5, 0.5], [0, 1]]
    return horde


def features(cells):
    return np.column_stack([cells, CELLS + cells // 4, np.full_like(cells, CELLS + 3)])


def walk(horde, steps, seed, target=lambda signal: signal, moving=True, name="z"):
    actions = np.random.default_rng(seed).integers(2, size=steps)
    cells = np.cumsum(np.r_[0, 2 * actions[:-1] - 1] * moving) % CELLS
    size = len(horde.predictions)
    targets = {name: np.broadcast_to(target(SIGNAL[cells, None]), (steps, size))}
    return horde.step_many(
        actions, True, np.arange(steps) == 0, range(size), active=features(cells), **targets
    )


def errors(horde, signal=SIGNAL):
    """Each demon's root mean square error under random actions, as a share of the values' spread."""
    ahead = np.roll(np.eye(CELLS), 1, axis=1)
    chain = (ahead + ahead.T) / 2
    arriving = np.linalg.solve(np.eye(CELLS) - (1 - BETA) * chain, BETA * signal)
    truth = np.column_stack([ahead.T @ arriving, ahead @ arriving])
    slots = np.arange(len(horde.predictions), dtype=np.int32)
    values = np.zeros((CELLS, len(slots), 2))
    for cell, active in enumerate(features(np.arange(CELLS)).astype(np.int32)):
        horde.z[:] = signal[cell]
        horde.action_values(slots, values[cell], active)
    return np.sqrt(((values - truth[:, None]) ** 2).mean(axis=(0, 2))) / truth.std()


@pytest.mark.parametrize("name", ["z", "r"])
@pytest.mark.parametrize("policy", [0, 1])
def test_a_target_s_units_and_offset_do_not_matter(name, policy):
    units, offsets = np.array([1, 1e-6, 1e6, 8, -1]), np.array([0, 0, 0, 15_800, 3])
    predictions = walk(ring_horde(5, policy), 3000, 0, lambda signal: units * signal + offsets, name=name)
    plain = (predictions - offsets / (BETA if name == "r" else 1)) / units
    assert np.abs(plain - plain[:, :1]).max() < 0.005 * np.ptp(plain[:, 0])


@pytest.mark.parametrize("policy", [0, 1, GREEDY])
@pytest.mark.parametrize("beta", [0.1, 0.001, 0])
def test_a_probability_is_answered_as_one(policy, beta):
    horde = ring_horde(1, policy, beta)
    predictions = walk(horde, 20_000, 1, lambda signal: signal > 1.5)
    assert predictions.min() >= 0
    assert predictions.max() <= 1
    assert not len(horde.take_resets())


def test_steps_shrink_until_the_answer_is_exact():
    horde = ring_horde()
    walk(horde, 1000, 2)
    assert errors(horde) < 0.4
    walk(horde, 200_000, 3)
    assert errors(horde) < 0.05


def test_a_demon_that_joins_an_old_bank_learns_as_fast_as_in_a_new_one():
    ratios = []
    for seed in range(5):
        old, new = ring_horde(2), ring_horde(2)
        walk(old, 100_000, 99)
        old.write_weights([1], *new.read_weights([1]))
        for horde in (old, new):
            walk(horde, 1000, seed)
        ratios.append(errors(old)[1] / errors(new)[1])
    assert np.median(ratios) < 1.1


def test_a_long_stay_in_one_state_leaves_the_others_alone():
    """The stay comes among ever new features, as on a robot."""
    horde = Horde(Banks.of(1, 0, 0, [Method.of(constant_beta=BETA)]), Shape(404, 3, 1, 1, 1, 0.0))
    horde.beta[:], horde.policies[:] = BETA, 1

    def experience_after(places):
        active = np.column_stack([places, 400 + places % 2, 402 + places // 200])
        horde.step_many(0 * places, True, False, [], active=active, z=np.sin(places / 20)[:, None])
        return horde.read_weights([0])[1]["experience"].item()

    before = experience_after(np.arange(60_000) // 5 % 400)
    assert before == pytest.approx(60_000 * BETA, rel=0.02)
    assert experience_after(np.zeros(60_000, int)) - before < 0.02 * before


def test_a_demon_recovers_from_a_change_in_its_world():
    horde, changed = ring_horde(), -2 * SIGNAL + 5
    walk(horde, 100_000, 4)
    walk(horde, 5000, 5, lambda signal: -2 * signal + 5)
    assert errors(horde, changed) < 0.25


@pytest.mark.parametrize("threads", [1, 2])
def test_late_banks_learn_the_same_bits(threads):
    shape, methods = make_shape(), [Method.of()] * 4
    prompt, late = (Banks.of([40, 1, 3, 1], 0, [0, GREEDY, 1, 2], methods) for _ in range(2))
    late.period[:] = 10
    hordes, stream = (Horde(prompt, shape), Horde(late, shape, threads=threads)), Stream(shape, 0, hold=10)
    for tick in range(305):
        if tick % 47 == 0:
            for horde in hordes:
                horde.cut()
        if tick == 200:
            hordes[1].make_prompt([40])
        stream.run(1, *hordes)
        assert tick < 200 or hordes[0].predictions[40] == hordes[1].predictions[40]
    assert not np.array_equal(*map(all_weights, hordes))
    hordes[1].catch_up()
    assert np.array_equal(*map(all_weights, hordes))
    assert np.array_equal(*(horde.predictions for horde in hordes))


def test_bursts_of_error_do_not_cost_a_greedy_demon_its_experience():
    rng, steps = np.random.default_rng(0), 100_000
    horde = api.Horde(
        [api.Demons(beta=0.02, pi=pi) for pi in ("greedy", "behavior")],
        n_features=4000,
        n_active=1,
        n_actions=2,
    )
    bursts = np.arange(steps) % 9000 > 8900
    states, actions = rng.integers(4000, size=(steps, 1)), rng.integers(2, size=steps)
    horde.run(states, z=np.tile(bursts[:, None], 2), action=actions, behavior=[0.5, 0.5])
    greedy, on_policy = horde.get_state()["traits"]["experience"]
    assert greedy > 1000 > on_policy
