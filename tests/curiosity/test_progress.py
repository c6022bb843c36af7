"""Learning progress, the `curiosity` signal and surprises."""

import numpy as np
import pytest

from robotd.errors import InputError
from robotd.horde.horde import Horde
from robotd.horde.progress import Progress, memory_bytes
from robotd.offline.replay.command import Replay, replay
from tests.support.agents import Rig, blueprint_of
from tests.support.hordes import Stream, all_weights, make_banks, make_shape
from tests.support.recordings import AGENT, SMALL, Run

TRACKED = [(0, 0, 6), (2, 12, 6)]
ONE_STATE = """
actions: {stop: [0, 0]}
features: []
learning: {rate: 0.003}
signals: {felt: curiosity}
"""
CURIOUS = f"""{AGENT}
demons:
  many: {{pi: [forward, left], beta: 0.05, z: {{random: 40}}}}
learning: {{rate: 0.003}}
learners: {{pick: {{kind: automaton, reward: curiosity, hold_s: 0.3, rate: 0.1}}}}
behavior: {{policy: pick}}
record: {{max_file_mb: 0.2}}
"""


def measured(threads=1, work=None, ticks=1500):
    shape = make_shape()
    horde = Horde(make_banks([1, 5, 70, 100]), shape, threads=threads)
    meter, stream = Progress(176, shape, TRACKED, 10), Stream(shape, 0, long_traces=True)
    meter.clock["work"] = work or meter.clock["work"]
    levels = []
    for _ in range(ticks):
        action, decision = stream.feed(horde)
        before = meter.cells["looks"].copy()
        levels.append(meter.step(horde, action))
        yield horde, meter, np.flatnonzero(meter.cells["looks"] != before), levels
        horde.step(action, decision)


def test_a_look_sees_the_true_weights():
    looks = 0
    for horde, meter, cells, _ in measured(ticks=200):
        for cell in cells:
            tile, action = divmod(cell, 3)
            weights = all_weights(horde)[:, 0, 24 * action + tile + 6 * (tile >= 6)]
            np.testing.assert_allclose(meter.anchors[cell], weights, rtol=1e-4, atol=1e-6)
            looks += weights.any()
    assert looks > 50


def test_threads_change_no_bit():
    (*_, (_, one, _, levels_one)), (*_, (_, two, _, levels_two)) = measured(1), measured(2)
    assert levels_one == levels_two and max(levels_one) > 0
    assert one.progress.tobytes() == two.progress.tobytes()


def test_a_tick_does_no_more_than_its_share():
    *steps, (_, meter, _, _) = measured(work=1)
    assert meter.cells["looks"].sum() <= len(steps) / 4 + 1  # a bank a tick
    assert meter.cells["looks"].min() >= 2
    held = meter.anchors.nbytes + meter.moves.nbytes + meter.demons.nbytes + meter.cells.nbytes
    assert held == memory_bytes(176, 3, TRACKED)


def mean_curiosity(rig, seconds, wall):
    total = 0.0
    for _ in range(100 * seconds):
        rig.step(wall=wall())
        total += rig.signal("felt")
    return total / (100 * seconds)


def test_curiosity_fades_and_returns_with_a_surprise():
    rig, rng = (
        Rig(ONE_STATE + "demons: {d: {beta: 0.05, z: wall}, e: {beta: 0.05, z: bump}}"),
        np.random.default_rng(0),
    )
    first, _, learned = (mean_curiosity(rig, s, lambda: rng.uniform(0, 200)) for s in (40, 140, 40))
    rig.agent.events.clear()
    changed = mean_curiosity(rig, 40, lambda: rng.uniform(800, 1000))
    assert min(first, changed) > 20 * learned and min(first, changed) > 0.05
    assert not rig.agent.curiosity.progress[rig.slot("e")]


def test_surprises_are_few_and_small_however_many_demons():
    demons = "demons: {d: {beta: 0.1, z: {random: 2000, of: {wall: [0, 100]}}}, calm: {beta: 0.1, z: 1}}"
    rig = Rig(ONE_STATE.replace("0.003", "0.1") + demons)
    mean_curiosity(rig, 150, lambda: 0)
    assert not rig.events("surprise")
    mean_curiosity(rig, 20, lambda: 1000)
    events = rig.events("surprise")
    assert 1 <= len(events) <= 2 and 1000 < sum(event["count"] for event in events) <= 2000
    assert len(events[0]["demons"]) == 8 and min(events[0]["demons"].values()) > 1
    assert all(name.startswith("d[") for event in events for name in event["demons"])


def test_units_do_not_matter():
    rig = Rig(ONE_STATE + "demons: {d: {beta: 0.05, z: [wall, 1024 * wall, -wall]}}")
    mean_curiosity(rig, 30, lambda: 7)
    progress = rig.agent.curiosity.progress
    assert progress[0] > 0.01 and progress.tolist() == pytest.approx([progress[0]] * 3, rel=0.01)


def test_a_new_tile_promises_progress_until_it_is_familiar_under_any_action():
    def felt(looks):
        *_, (horde, meter, _, _) = measured(ticks=1)
        meter.cells["level"], meter.cells["queued"], meter.clock["promise"] = 1.0, 1, 2.0
        meter.cells["looks"] = np.tile(looks, 12)
        return meter.step(horde, 0)

    by_action = (0, 0, 0), (18, 0, 0), (0, 9, 9), (999, 999, 999)
    assert [felt(looks) for looks in by_action] == pytest.approx([101, 7.25, 7.25, 1], rel=0.001)


def test_the_same_drift_is_less_progress_beside_larger_errors():
    demons = "demons: {d: {beta: 1, z: [wall + ir_left, wall + ir_right]}}"
    rig = Rig(ONE_STATE.replace("0.003", "0.01") + demons)
    for tick in range(6000):  # Both reach the same extremes, so that their scales are equal.
        rig.step(wall=tick / 100, ir_left=100 * (tick == 0), ir_right=100 * (tick == 0) or 40 * (-1) ** tick)
    calm, noisy = (
        rig.agent.curiosity.progress[rig.slot(f"d[z=wall + ir_{side}]")] for side in ("left", "right")
    )
    assert calm > 3 * noisy > 0


def test_curiosity_comes_one_tick_late():
    rig = Rig(ONE_STATE + "demons: {d: {beta: 0.05, z: 1}}")
    pairs = []
    for _ in range(2000):
        value = rig.agent.curiosity.value
        rig.step()
        pairs.append((value, rig.signal("felt")))
    assert all(value == felt for value, felt in pairs) and len(set(pairs)) > 2


def test_a_demon_that_is_reset_makes_no_progress_by_it():
    rig = Rig(ONE_STATE.replace("0.003", "0.1") + "demons: {d: {beta: 0.1, z: wall}}")
    mean_curiosity(rig, 20, lambda: 50)
    rig.agent.horde.reset([0])
    rig.agent.curiosity.meter.forget([0])
    mean_curiosity(rig, 10, lambda: 0)
    assert not rig.agent.curiosity.progress.any() and not rig.agent.curiosity.surprise.any()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("curiosity: {measure: false}\ndemons: {d: {beta: 1, z: curiosity}}", "not measured"),
        ("signals: {a: curiosity}", "there are none"),
        ("signals: {curiosity: 1}", "built-in signal"),
    ],
)
def test_mistakes(text, cause):
    with pytest.raises(InputError, match=cause):
        blueprint_of(text)


def test_any_file_of_a_curious_run_verifies_by_itself(tmp_path):
    run = Run(tmp_path, CURIOUS).run(45).close()
    assert run.core.agent.curiosity.value > 0 and len(run.files) > 2
    assert np.ptp(run.core.agent.learners.by_name["pick"].preferred) > 0.05
    assert replay(Replay(run.files[-2:], verify=True)).fields["verified"] == "exact"


def test_progress_outlives_a_reload_and_a_restart(tmp_path):
    text = SMALL + "learning: {rate: 0.003}\n"
    run = Run(tmp_path, text).run(30)
    looks = run.core.agent.curiosity.meter.cells["looks"].sum()
    before = run.reload(text + "watch: [ahead]").close().core.agent.curiosity
    assert before.meter.cells["looks"].sum() >= looks > 50
    after = Run(tmp_path, text).close().core.agent.curiosity
    assert after.progress.tolist() == before.progress.tolist() and after.progress.any()
    assert np.array_equal(after.meter.moves, before.meter.moves)
