import json
import shutil

import numpy as np
import pytest

from robotd.config.loader import PACKAGED
from robotd.offline.replay.command import Replay, replay
from robotd.offline.replay.recordings import RecordingPlayback
from robotd.offline.replay.substitute import DifferenceError
from robotd.persistence import recording
from robotd.persistence.recording import input_crc
from robotd.robot.devices import Control
from tests.support.recordings import LARGE, SMALL, Run, rewrite, ticks_in, weights_by_name
from tests.support.replays import verify

ROTATING = "record: {max_file_mb: 0.04}\n"


def logged(capsys):
    return [json.loads(line)["event"] for line in capsys.readouterr().out.splitlines()]


def replayed_weights(*paths):
    playback = RecordingPlayback(paths)
    list(playback)
    return weights_by_name(playback.agent)


@pytest.mark.parametrize("robot", ["", "{model: create2}", "{model: create-accel}"])
def test_a_run_verifies_bit_for_bit(tmp_path, robot):
    run = Run(tmp_path, SMALL + (robot and f"robot: {robot}"), seed=3).run(4).close()
    summary = verify(*run.files)
    assert (summary["verified"], summary["ticks"], summary["demons"]) == ("exact", 400, 3)
    assert summary["compared_predictions"] == 3 * sum(tick.learning for tick in ticks_in(*run.files)) > 600
    assert replayed_weights(*run.files) == weights_by_name(run.core.agent)


def test_each_rotated_file_of_an_overloaded_run_verifies_by_itself_and_all_together(tmp_path, capsys):
    run, skipped = Run(tmp_path, LARGE + ROTATING).run(2), 0
    for limit in np.random.default_rng(0).integers(1, 6, 800).tolist():
        run.step(limit=limit)
        skipped += run.core.agent.horde.skipped
    run.close()
    assert skipped > 10_000
    assert len(run.files) >= 4
    assert verify(*run.files)["ticks"] == 1000
    assert "starting_weights_gone" not in logged(capsys)
    assert replayed_weights(*run.files) == weights_by_name(run.core.agent)
    for path in run.files[1:-1]:
        assert verify(path)["verified"] == "exact"
        assert "starting_weights_gone" in logged(capsys)
    verify(run.files[0], run.files[2])
    assert "recording_gap" in logged(capsys)


@pytest.mark.parametrize("fits", [True, False])
def test_a_planners_later_file_verifies_by_itself_or_says_what_it_could_not(tmp_path, monkeypatch, fits):
    if not fits:
        monkeypatch.setattr("robotd.persistence.recording.MAX_PLANNER_BYTES", 0)
    run = Run(tmp_path, (PACKAGED / "planner.yaml").read_text() + ROTATING).run(5).close()
    assert verify(*run.files)["uncompared_decisions"] == 0
    alone = verify(run.files[1])
    assert (alone["compared_decisions"] > 0, alone["uncompared_decisions"] > 0) == (fits, not fits)


def test_a_resumed_run_verifies_with_or_without_its_checkpoint(tmp_path, capsys):
    Run(tmp_path, LARGE).run(3).close()
    run = Run(tmp_path, LARGE, seed=1).run(3).close()
    assert replayed_weights(run.files[1]) == weights_by_name(run.core.agent)
    assert verify(*run.files)["ticks"] == 600
    assert "starting_weights_gone" not in logged(capsys)
    shutil.rmtree(run.files[1].with_suffix(".start"))
    assert verify(run.files[1])["demon_updates"] > 164 * 100
    assert "starting_weights_gone" in logged(capsys)


def test_runs_with_other_configs_and_fresh_starts_verify_in_a_row(tmp_path):
    for text in (
        SMALL,
        SMALL + "checkpoints: {enabled: false}",
        SMALL + "checkpoints: {enabled: false}",
        LARGE,
    ):
        Run(tmp_path, text).run(2.5).close()
    assert verify(tmp_path)["ticks"] == 1000


def test_a_long_pause_is_left_out_and_the_rest_verifies(tmp_path):
    run = Run(tmp_path).run(3)
    run.step([Control("pause", ("test",))])
    run.run(60).step([Control("resume")])
    run.run(3).close()
    ticks = ticks_in(*run.files)
    assert 1600 <= len(ticks) <= 1750
    assert sum(tick.learning for tick in ticks) == run.core.agent.steps
    assert ticks[-1].learning
    verify(*run.files)
    assert replayed_weights(*run.files) == weights_by_name(run.core.agent)


def test_a_stalled_disk_loses_nothing_at_first_and_then_leaves_a_marked_gap(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(recording, "MAX_BACKLOG_BYTES", 40_000)
    run = Run(tmp_path).run(2)
    for stalled_s, gaps in ((1, 0), (6, 1)):
        run.stalled = True
        run.run(stalled_s).stalled = False
        assert len(run.run(1).logged("recording_gap")) == gaps
    assert 700 < verify(*run.close().files)["ticks"] < 900
    assert logged(capsys).count("recording_gap") == 1


def test_a_killed_run_verifies_up_to_its_last_two_seconds(tmp_path, capsys):
    run = Run(tmp_path).run(5.95)
    assert verify(*run.files)["ticks"] >= 395
    assert "recording_cut" in logged(capsys)
    run.close()


def test_a_replay_that_compared_nothing_fails(tmp_path):
    run = Run(tmp_path)
    run.step([Control("pause", ("test",))])
    with pytest.raises(DifferenceError, match="nothing could be compared"):
        verify(*run.run(2).close().files)


def with_last_sensor_changed(tick):
    frame = bytearray(tick.base)
    assert frame[0] == 19 and sum(frame) % 256 == 0
    frame[-2] ^= 1
    frame[-1] = -sum(frame[:-1]) % 256
    return tick._replace(base=bytes(frame))


def with_every_checksum_mended(tick):
    tick = with_last_sensor_changed(tick)
    return tick._replace(input_crc=input_crc(tick.base, tick.imu, tick.notes))


def scaled(data, dtype, factor):
    return (np.frombuffer(data, dtype) * dtype(factor)).tobytes()


EDITS = {
    "sensor bytes": with_last_sensor_changed,
    "the action": lambda tick: tick._replace(action=(tick.action + 1) % 5),
    "chance of the action": lambda tick: tick._replace(behavior=scaled(tick.behavior, np.float64, 1.01)),
    "bytes sent": lambda tick: tick._replace(sent=tick.sent + b"\x80"),
    "prediction of speed": lambda tick: tick._replace(predictions=scaled(tick.predictions, np.float32, 1.5)),
}


@pytest.fixture
def recorded(tmp_path):
    """A file, and one of its decision ticks that holds one whole frame."""
    (path,) = Run(tmp_path).run(4).close().files
    decisions = (tick for tick in ticks_in(path)[300:] if tick.behavior and tick.base[:1] == b"\x13")
    return path, next(tick.number for tick in decisions if len(tick.base) == tick.base[1] + 3)


@pytest.mark.parametrize("elsewhere", [{}, {"cpu": "aarch64"}], ids=["here", "elsewhere"])
@pytest.mark.parametrize("what", EDITS)
def test_one_changed_value_fails_at_its_tick(recorded, what, elsewhere):
    path, number = recorded
    rewrite(path, tick=lambda tick: EDITS[what](tick) if tick.number == number else tick, **elsewhere)
    with pytest.raises(DifferenceError, match=f"at tick {number} .*{what}"):
        verify(path)


def test_a_changed_sensor_that_no_demon_reads_fails_with_every_checksum_mended(recorded):
    path, number = recorded
    rewrite(path, tick=lambda tick: with_every_checksum_mended(tick) if tick.number == number else tick)
    with pytest.raises(DifferenceError, match=f"at tick {number} .*sensor readings"):
        verify(path)


def test_rounding_passes_only_from_another_build(recorded):
    path, _ = recorded
    rewrite(path, tick=lambda tick: tick._replace(predictions=scaled(tick.predictions, np.float32, 1.00001)))
    with pytest.raises(DifferenceError, match="prediction"):
        verify(path)
    rewrite(path, build="another")
    assert verify(path)["verified"] == "within_tolerance"


@pytest.mark.parametrize("text", [SMALL, LARGE], ids=["small", "large"])
def test_a_clip_verifies_by_itself(tmp_path, text):
    run = Run(tmp_path / "state", text + ROTATING).run(3).run(4, limit=2).close()
    replay(Replay(run.files, cut=tmp_path / "clip.mcap", from_s=3.5, to_s=6))
    assert ticks_in(tmp_path / "clip.mcap") == ticks_in(*run.files)[350:600]
    shutil.rmtree(tmp_path / "state")
    assert verify(tmp_path / "clip.mcap")["verified"] == "exact"
