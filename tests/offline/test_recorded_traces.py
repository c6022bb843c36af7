"""Files in the repository: the regression traces, and one sample of every format version."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from mcap.reader import make_reader

from robotd.offline.replay.command import Replay, replay
from robotd.offline.replay.substitute import DifferenceError
from robotd.store.checkpoint import file as checkpoint_file
from robotd.store.checkpoint.file import CheckpointFile
from robotd.store.recording import format as recording_format
from robotd.store.recording.reader import RecordingReader
from tests.conftest import ROOT
from tests.support.recordings import Run, rewrite, ticks_in

TRACES, FORMATS = ROOT / "tests" / "traces", ROOT / "tests" / "formats"
OLD = [path for path in sorted(FORMATS.glob("*.mcap")) if next(iter(RecordingReader(path))).is_outdated]


@pytest.mark.parametrize("path", sorted(TRACES.glob("*.mcap")) or [TRACES], ids=lambda path: path.stem)
def test_a_recording_replays_as_it_did(path):
    """If the change is meant: python -m tests.traces.refresh"""
    summary = replay(Replay([path], verify=True)).fields
    assert summary["compared_predictions"] > 0
    assert summary["uncompared_commands"] == 0


@pytest.mark.parametrize("path", OLD, ids=lambda path: path.stem)
def test_a_recording_of_an_earlier_version_gives_the_predictions_that_it_holds(path):
    ticks = ticks_in(path)
    summary = replay(Replay([path], verify=True)).fields
    assert summary["compared_ticks"] == summary["uncompared_commands"] == len(ticks)
    assert (summary["uncompared_decisions"] > 0) == ("planner" in path.name)
    assert summary["compared_predictions"] == sum(len(t.predictions) // 4 for t in ticks if t.learning) > 0


def test_a_changed_prediction_in_an_earlier_version_is_found(tmp_path):
    path = Path(shutil.copy(FORMATS / "recording-v1-default.mcap", tmp_path))
    rewrite(path, tick=lambda t: t._replace(predictions=bytes(len(t.predictions))) if t.number == 900 else t)
    with pytest.raises(DifferenceError, match=r"at tick 900 .*prediction"):
        replay(Replay([path], verify=True))


def test_versions_follow_each_other_in_one_replay_and_an_old_clip_stands_by_itself(tmp_path):
    old, clip = FORMATS / "recording-v1-create1.mcap", tmp_path / "clip.mcap"
    replay(Replay([old], cut=clip, from_s=9, to_s=20))
    assert [tick.sent for tick in ticks_in(clip)] == [tick.sent for tick in ticks_in(old)[900:2000]]
    assert replay(Replay([clip], verify=True)).fields["verified"] == "exact"
    both = [FORMATS / "recording-v1-default.mcap", TRACES / "default.mcap"]
    summary = replay(Replay(both, verify=True)).fields
    assert (summary["compared_ticks"], summary["uncompared_commands"]) == (2400, 1200)


@pytest.mark.parametrize("version", range(1, recording_format.FORMAT_VERSION + 1))
def test_every_recording_format_opens_whole(version):
    path = FORMATS / f"recording-v{version}.mcap"
    with path.open("rb") as file:
        ticks = sum(1 for _ in make_reader(file).iter_messages(topics=["/robotd/tick"]))
    summary = replay(Replay([path])).fields
    assert (summary["ticks"], summary["bad_frames"]) == (ticks, 0)
    assert summary["demon_updates"] > 3 * 300


@pytest.mark.parametrize("version", range(1, checkpoint_file.FORMAT_VERSION + 1))
def test_every_checkpoint_format_opens_whole(version, tmp_path):
    path = FORMATS / f"checkpoint-v{version}.npz"
    (tmp_path / "checkpoints/emulator").mkdir(parents=True)
    shutil.copyfile(path, tmp_path / "checkpoints/emulator/00000001.npz")
    text = CheckpointFile(path).header.config
    if version == 1:  # That of the run that made it, with rows that need no conversion.
        text = next(iter(RecordingReader(FORMATS / "recording-v1.mcap"))).config + "learning: {shared: 2}"
    run = Run(tmp_path, text)
    assert [event.name for event in run.events] == ["weights_loaded"]
    with np.load(path) as saved:
        loaded = run.core.agent.horde.read_weights(np.arange(3))[0]
        assert sorted(loaded.tolist()) == sorted(saved["weights"].tolist())
        assert loaded.any()
        extras = {name: saved[name] for name in saved if name.startswith("extras/") and "visits" not in name}
    # A part's key may have changed since, but not the hash of its arrays' shapes that follows it.
    np.testing.assert_equal(
        {name.partition("-")[2]: a for name, a in run.core.agent.states.arrays(transient=False).items()},
        {name.partition("-")[2]: a for name, a in extras.items()},
    )
