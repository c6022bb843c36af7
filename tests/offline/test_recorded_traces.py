"""Files in the repository: the regression traces, and one sample of every format version."""

import shutil

import numpy as np
import pytest
from mcap.reader import make_reader

from robotd.offline.replay import Replay, replay
from robotd.store import checkpoint_file, trace_format
from robotd.store.trace_reader import TraceReader
from tests.conftest import ROOT
from tests.support.recordings import Run

TRACES, FORMATS = ROOT / "tests" / "traces", ROOT / "tests" / "formats"


@pytest.mark.parametrize("path", sorted(TRACES.glob("*.mcap")) or [TRACES], ids=lambda path: path.stem)
def test_a_recorded_trace_replays_as_it_did(path):
    """If the change is meant: python -m tests.traces.refresh"""
    assert replay(Replay([path], verify=True)).fields["compared_predictions"] > 0


@pytest.mark.parametrize("version", range(1, trace_format.FORMAT_VERSION + 1))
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
    setup = next(iter(TraceReader(FORMATS / "recording-v1.mcap")))  # of the run that made the checkpoint
    run = Run(tmp_path, setup.config)
    assert [event.name for event in run.events] == ["weights_loaded"]
    with np.load(path) as saved:
        loaded = run.core.agent.horde.read_weights(np.arange(3))[0]
        assert sorted(loaded.tolist()) == sorted(saved["weights"].tolist())
        assert loaded.any()
        extras = {name.removeprefix("extras/"): saved[name] for name in saved if name.startswith("extras/")}
        np.testing.assert_equal(run.core.agent.keepsakes.arrays(passing=False), extras)
