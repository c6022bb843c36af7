import shutil

import pytest

from robotd.offline.replay.command import Replay, replay
from tests.support.recordings import LARGE, SMALL, Run


def exported(path, folder):
    replay(Replay([path], export=folder / "run.csv", demons=["pool"]))
    return (folder / "run.csv").read_bytes()


def resumed(folder, text):
    Run(folder, text).run(2.5).close()
    return Run(folder, text).run(2.5).close()


@pytest.mark.parametrize("fits", [True, False])
def test_an_export_stays_the_same_when_checkpoints_rotate_away(tmp_path, capsys, fits):
    text = LARGE + ("" if fits else "record: {max_total_mb: 2, max_file_mb: 0.2}\n")
    run = resumed(tmp_path, text)
    assert bool(run.logged("starting_weights_not_kept")) != fits
    before = exported(run.files[1], tmp_path)
    assert ("starting_weights_gone" in capsys.readouterr().out) != fits
    renamed = run.files[1].rename(tmp_path / "traces/mine.mcap")
    for _ in range(2):
        Run(tmp_path, text).run(2).close()
    assert not (tmp_path / "checkpoints/emulator/00000001.npz").exists()
    assert exported(renamed, tmp_path) == before

    renamed.unlink()
    Run(tmp_path, text).run(0.1).close()
    assert not (tmp_path / "traces/00000002-emulator.start").exists()


def test_starting_weights_count_against_the_cap_and_go_with_their_recording(tmp_path):
    traces = resumed(tmp_path, LARGE).files[0].parent
    (kept,) = traces.glob("*.start/*/*.npz")
    cap_mb = 11 * kept.stat().st_size / 1e6
    for number in range(12):
        shutil.copytree(kept.parent.parent, traces / f"{10 + number:08d}-emulator.start")
        shutil.copy(traces / "00000002-emulator.mcap", traces / f"{10 + number:08d}-emulator.mcap")
    run = Run(tmp_path, LARGE + f"record: {{max_total_mb: {cap_mb}, max_file_mb: 0.1}}").run(0.1).close()
    assert sum(path.stat().st_size for path in traces.rglob("*") if path.is_file()) <= cap_mb * 1e6
    assert {path.stem for path in traces.glob("*.start")} == {path.stem for path in run.files}


def test_a_horde_that_the_recording_holds_keeps_nothing_beside_it(tmp_path):
    assert not list(resumed(tmp_path, SMALL).files[0].parent.glob("*.start"))
