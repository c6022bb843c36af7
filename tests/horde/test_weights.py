import copy

import numpy as np
import pytest

from robotd.horde import excerpt
from robotd.horde.banks import GREEDY, Rule, memory_bytes
from robotd.horde.horde import Horde
from tests.support.gq import feature_vectors
from tests.support.hordes import Stream, all_weights, make_banks, make_shape

SHAPE = make_shape()
BANKS = make_banks([83, 2, 1, 5], policy=[2, 0, GREEDY, 1])


def trained(ticks=100, banks=BANKS):
    horde, stream = Horde(banks, SHAPE), Stream(SHAPE, 5, long_traces=True)
    stream.run(ticks, horde)
    return horde, stream


def test_reading_changes_nothing():
    read, stream = trained()
    unread, slots = copy.deepcopy(read), np.arange(BANKS.n_demons, dtype=np.int32)
    values = np.zeros((len(slots), SHAPE.n_actions))
    for _ in range(60):
        stream.run(1, read, unread)
        read.warm_up()
        excerpt.take(read, slots[::9])
        read.action_values(slots, values)
        np.testing.assert_allclose(values, all_weights(read)[:, 0] @ feature_vectors(read).T, atol=1e-4)
    assert np.array_equal(all_weights(read), all_weights(unread))


def scales_of(*scales):
    return np.array(list(scales), [("scale", np.float32)])


def test_written_weights_read_back_and_leave_the_neighbours_alone():
    horde, stream = trained()
    undisturbed, slots = copy.deepcopy(horde), [40, 41, 3, 84, 85]
    weights = np.random.default_rng(0).normal(size=(5, 2, SHAPE.n_rows)).astype(np.float32)
    horde.write_weights(slots, weights, scales_of(1, 2, 3, 4, 5))
    read, traits = horde.read_weights(slots)
    assert np.array_equal(read, weights)
    assert traits["scale"].tolist() == [1, 2, 3, 4, 5]
    stream.run(50, horde, undisturbed)
    assert np.array_equal(*(np.delete(all_weights(each), slots, axis=0) for each in (horde, undisturbed)))
    assert len(horde.take_resets()) == 0


@pytest.mark.parametrize("ticks", range(100, 106))
def test_an_excerpt_lets_its_demons_go_on_bit_for_bit_in_another_horde(ticks):
    horde, stream = trained(ticks)
    other, _ = trained(7)
    slots = np.array([1, 70, 84, 85, 88])
    others_before = np.delete(all_weights(other), slots, axis=0)
    excerpt.put(other, slots, excerpt.take(horde, slots))
    np.testing.assert_allclose(np.delete(all_weights(other), slots, axis=0), others_before, atol=1e-6)
    for tick in range(300):
        action, decision = stream.feed(horde, other)
        for each in (horde, other):
            each.step(action, decision, limit=100 if tick > 50 else None)
        assert np.array_equal(horde.predictions[slots], other.predictions[slots])


@pytest.mark.parametrize(
    "part", ["frame_features", "0/last_features", "frame_changed", "turn_optional_start"]
)
def test_an_excerpt_that_would_corrupt_memory_is_refused(part):
    horde, _ = trained(5)
    parts = excerpt.take(horde, np.array([0]))
    with pytest.raises(ValueError, match="out of range"):
        excerpt.put(horde, np.array([0]), parts | {part: parts[part] + 24})


@pytest.mark.parametrize("slot", [17, 84, 85])
@pytest.mark.parametrize("poison", [np.nan, np.inf, 1e20])
def test_a_diverged_demon_starts_afresh_and_its_bank_never_knows(slot, poison):
    horde, stream = trained()
    healthy = copy.deepcopy(horde)
    horde.write_weights([slot], np.full((1, 2, SHAPE.n_rows), poison), scales_of(1))
    stream.run(1, horde, healthy)
    assert horde.take_resets().tolist() == [slot]
    assert horde.predictions[slot] == 0
    assert not all_weights(horde)[slot].any()
    stream.run(100, horde, healthy)
    assert len(horde.take_resets()) == 0
    assert np.array_equal(*(np.delete(all_weights(each), slot, axis=0) for each in (horde, healthy)))
    assert 0 < np.abs(all_weights(horde)[slot]).max() < 10


def test_a_step_size_far_too_large_never_shows_in_the_predictions():
    horde, stream = trained(0, make_banks([5, 1], policy=1, rule=Rule.RAW, alpha=0.5, eta=1))
    resets = set()
    for _ in range(400):
        stream.run(1, horde)
        resets.update(horde.take_resets().tolist())
        assert np.abs(horde.predictions).max() < 1e6
    assert resets == set(range(6))


def test_a_reset_demon_forgets_all():
    horde, stream = trained()
    horde.reset([7, 84])
    for _ in range(40):
        action, decision = stream.feed(horde)
        horde.r[:] = horde.z[:] = 0
        horde.step(action, decision)
    assert np.flatnonzero(~all_weights(horde).any(axis=(1, 2))).tolist() == [7, 84]


def test_memory_is_known_beforehand_and_is_little_more_than_w_and_v():
    banks, shape = make_banks([1000] * 2), make_shape(1000, shared=0, n_features=128, n_active=8)
    mapped = sum(chunk.nbytes for chunk in Horde(banks, shape).chunks)
    assert mapped <= memory_bytes(banks, shape) < 1.07 * 8 * shape.n_rows * banks.n_demons
