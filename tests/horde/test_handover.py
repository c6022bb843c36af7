import copy
import weakref

import numpy as np
import pytest

from robotd.horde import handover as handover_module
from robotd.horde.banks import GREEDY
from robotd.horde.handover import Handover, plan_handover
from robotd.horde.horde import Horde
from tests.support.gq import OracleDemon
from tests.support.hordes import Stream, all_weights, make_banks, make_shape

SHAPE = make_shape(n_targets=1100)
OLD = {"sizes": [70, 2, 5, 1, 1000], "policy": [0, 1, 2, GREEDY, 2]}


def trained(ticks=150, **stream):
    horde, stream = Horde(make_banks(**OLD, first_target=10), SHAPE), Stream(SHAPE, 3, **stream)
    stream.run(ticks, horde)
    return horde, stream


def same_questions(old, new):
    """Each new slot's old slot: the one with its bank key and its target."""

    def questions(banks):
        return [
            (k, t + j)
            for k, t, n in zip(banks.key, banks.first_target, banks.size, strict=True)
            for j in range(n)
        ]

    known = {question: slot for slot, question in enumerate(questions(old))}
    return np.array([known.get(question, -1) for question in questions(new)])


def begin(old, banks, sources):
    return Handover(old, banks, SHAPE, plan_handover(old.banks, banks, sources))


@pytest.mark.parametrize("spread", [0, 7, 40])
@pytest.mark.parametrize("long_traces", [False, True])
@pytest.mark.parametrize(
    "edit",
    [
        {**OLD, "first_target": 10},
        {**OLD, "sizes": [71, 3, 2, 1, 1003], "first_target": [9, 10, 12, 10, 8]},
        {
            "sizes": [4, 1, 64, 1],
            "policy": [0, GREEDY, 0, 1],
            "key": [7, 3, 0, 1],
            "first_target": [0, 10, 13, 11],
        },
    ],
    ids=["nothing", "neighbours", "banks"],
)
def test_untouched_demons_go_on_bit_for_bit(edit, long_traces, spread):
    old, stream = trained(long_traces=long_traces)
    undisturbed, banks = copy.deepcopy(old), make_banks(**edit)
    sources = same_questions(old.banks, banks)
    handover = begin(old, banks, sources)
    for _ in range(spread):
        handover.advance(deadline_ns=0)
        stream.run(1, old, undisturbed)
    handover.finish()
    assert handover.release()
    new, kept = handover.horde, sources >= 0
    assert not all_weights(new)[~kept].any()
    for _ in range(100):
        assert np.array_equal(new.predictions[kept], undisturbed.predictions[sources[kept]])
        stream.run(1, new, undisturbed)
    assert np.array_equal(all_weights(new)[kept], all_weights(undisturbed)[sources[kept]])
    assert all_weights(new).any(axis=(1, 2)).all()


@pytest.mark.parametrize("change", [{"alpha": 0.003}, {"eta": 0.7}])
def test_a_changed_step_size_keeps_the_weights_and_applies_from_then_on(change):
    old, stream = trained(long_traces=True, ticks=0)
    oracle = OracleDemon(old, 3)

    def run(horde):
        for _ in range(100):
            action, decision = stream.feed(horde)
            horde.step(action, decision)
            oracle.step(action, decision)

    run(old)
    before = all_weights(old)
    handover = begin(old, make_banks(**OLD, first_target=10, **change), np.arange(len(before)))
    handover.finish()
    new = oracle.horde = handover.horde
    assert np.array_equal(new.table["head"], old.table["head"])
    assert np.array_equal(all_weights(new), before)
    vars(oracle).update(change)
    if "eta" in change:
        oracle.cut()
    run(new)
    for actual, expected in zip(all_weights(new)[3], (oracle.w, oracle.v), strict=True):
        np.testing.assert_allclose(actual, expected, atol=2e-3 * np.abs(expected).max())


def test_demons_that_join_another_bank_or_are_copied_keep_their_weights():
    old, stream = trained(long_traces=True)
    sources = np.array([72, 73, 5, 6, 70, 74, 0, 0, 1])
    handover = begin(old, make_banks([6, 1, 2], key=[2, 8, 9], policy=2), sources)
    while not handover.advance(deadline_ns=0):
        stream.run(1, old)
    stream.run(5, old)
    before = all_weights(old)[sources]
    handover.finish()
    assert np.array_equal(all_weights(handover.horde)[:, 0], before[:, 0])
    np.testing.assert_allclose(all_weights(handover.horde)[:, 1], before[:, 1], atol=1e-6)


def test_learning_pauses_when_copying_cannot_catch_up(monkeypatch):
    monkeypatch.setattr(handover_module, "PATIENCE", 3)
    shape = make_shape(n_targets=1100, n_features=96, n_active=24)
    old, stream = Horde(make_banks([1000]), shape), Stream(shape, 0)
    banks = make_banks([1001])
    handover = Handover(old, banks, shape, plan_handover(old.banks, banks, [*range(1000), -1]))
    limits = []
    while not handover.advance(deadline_ns=0) and len(limits) < 200:
        limits.append(old.step(*stream.feed(old)))
    assert limits[0] == old.full_limit
    assert 0 < limits.count(0) < 20
    before = all_weights(old)
    handover.finish()
    assert np.array_equal(all_weights(handover.horde)[:1000], before)
    stream.run(1, handover.horde)
    assert handover.horde.updated == 1001


def test_a_handover_under_way_leaves_no_mark_on_the_old_horde():
    old, stream = trained()
    undisturbed, banks = copy.deepcopy(old), make_banks([69, 2], first_target=10, policy=[0, 1])
    handover = begin(old, banks, same_questions(old.banks, banks))
    handover.advance()
    stream.run(50, old, undisturbed)
    assert np.array_equal(all_weights(old), all_weights(undisturbed))


def test_removed_demons_can_be_read_until_their_memory_is_released():
    old, _ = trained()
    before, memory = all_weights(old), weakref.ref(old.chunks[0])
    handover = begin(old, make_banks([3]), [-1] * 3)
    handover.finish()
    assert np.array_equal(all_weights(old), before)
    with pytest.raises(ValueError, match="handed over"):
        old.step(0, True)
    assert handover.release()
    assert memory() is None
    with pytest.raises(ValueError, match="given up"):
        all_weights(old)


def test_other_features_start_afresh():
    old, _ = trained()
    banks, shape = make_banks([3]), make_shape(n_features=8, n_active=2)
    with pytest.raises(ValueError, match="other features"):
        Handover(old, banks, shape, plan_handover(old.banks, banks, [0, 1, 2]))
    handover = Handover(old, banks, shape, plan_handover(old.banks, banks, [-1] * 3))
    handover.finish()
    Stream(shape, 0).run(2, handover.horde)
    assert handover.horde.updated == 3
