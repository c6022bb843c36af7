import errno
import shutil

import numpy as np
import pytest

from robotd.config.schema import Config
from robotd.config.storage import CheckpointConfig
from robotd.errors import InputError
from robotd.store import checkpoint_file
from robotd.store.checkpoint_file import CheckpointFile, Header, writing
from robotd.store.checkpoint_writer import CheckpointWriter
from tests.support.checkpoints import ROWS, keys_of, load, save

HOUR_S = 3600


def names(state_dir, lineage="robot"):
    return sorted(path.name for path in (state_dir / "checkpoints" / lineage).iterdir())


def test_weights_follow_their_key_and_not_their_place(tmp_path):
    save(tmp_path, {1: 10, 2: 20, 3: 30})
    assert load(tmp_path, 3, 9, 1)[0] == [30, 0, 10]


def test_numpy_alone_opens_a_checkpoint(tmp_path):
    save(tmp_path, {1: 10, 2: 20})
    with np.load(tmp_path / "checkpoints/robot/00000001.npz", allow_pickle=False) as archive:
        assert archive["weights"].shape == (2, 2, ROWS)
        assert archive["keys"].tolist() == [[1, 0], [2, 0]]


def test_two_checkpoints_are_kept(tmp_path):
    for value in range(1, 6):
        save(tmp_path, {1: value})
    assert names(tmp_path) == ["00000004.npz", "00000005.npz"]


def test_a_changed_method_keeps_the_newest_weights_and_sets_none_aside(tmp_path):
    save(tmp_path, {(1, 7): 10})
    for value in (11, 12, 13):
        save(tmp_path, {(1, 8): value})
    assert load(tmp_path, (1, 7))[0] == [13]
    assert len(names(tmp_path)) == 2


def test_demons_with_one_question_keep_their_own_weights(tmp_path):
    save(tmp_path, {(1, 7): 10, (1, 8): 20})
    assert load(tmp_path, (1, 8), (1, 7))[0] == [20, 10]
    assert load(tmp_path, (1, 9), (1, 7))[0] == [20, 10]
    for value in (11, 12, 13):
        save(tmp_path, {(1, 7): value})
    assert load(tmp_path, (1, 7), (1, 8))[0] == [13, 20]


def test_unused_weights_come_back_until_their_time_is_up(tmp_path):
    save(tmp_path, {1: 10, 2: 20})
    for hours in (1, 2, 3, 169):
        save(tmp_path, {1: hours}, running_s=hours * HOUR_S)
    assert load(tmp_path, 1, 2)[0] == [169, 20]
    assert CheckpointFile(tmp_path / "checkpoints/robot/00000001.unused.npz").keys.tolist() == [[2, 0]]
    events = save(tmp_path, {1: 171}, running_s=171 * HOUR_S)
    assert "unused_weights_deleted" in [event.name for event in events]
    assert load(tmp_path, 1, 2)[0] == [171, 0]


def test_weights_handed_over_at_a_reload_outrank_the_last_checkpoint(tmp_path):
    save(tmp_path, {1: 10, 2: 20})
    save(tmp_path, {2: 25}, unused=True)
    for value in (11, 12, 13):
        save(tmp_path, {1: value})
    assert load(tmp_path, 1, 2)[0] == [13, 25]
    for value in (26, 27):
        save(tmp_path, {1: 14, 2: value})
    assert not any("unused" in name for name in names(tmp_path))


def test_a_demon_does_not_take_the_weights_of_a_removed_twin(tmp_path):
    save(tmp_path, {(1, 7): 10, (1, 8): 20})
    save(tmp_path, {(1, 8): 25}, unused=True)
    assert load(tmp_path, (1, 7))[0] == [10]


def test_every_damaged_byte_is_harmless_or_falls_back_to_the_previous_checkpoint(tmp_path):
    save(tmp_path, {1: 10})
    save(tmp_path, {1: 11, 2: 21})
    path = tmp_path / "checkpoints/robot/00000002.npz"
    sound = path.read_bytes()
    flipped = [sound[:at] + bytes([sound[at] ^ 0x41]) + sound[at + 1 :] for at in range(0, len(sound), 3)]
    caught = 0
    for data in [*flipped, b"", sound[: len(sound) // 2]]:
        path.write_bytes(data)
        values, events = load(tmp_path, 1, 2)
        if events:
            assert values == [10, 0]
            assert not path.exists()
            assert path.with_name("00000002.npz.damaged").read_bytes() == data
            caught += 1
        else:
            assert values == [11, 21]
    assert caught > len(flipped) * 0.8


def test_a_newer_format_is_refused_and_left_in_place(tmp_path):
    save(tmp_path, {1: 10})
    header = Header(format=2, robotd="9", id="", lineage="robot", running_s=0, rows=ROWS)
    with writing(tmp_path / "checkpoints/robot/00000002.npz", header, keys_of(), {}):
        pass
    with pytest.raises(InputError, match="newer robotd"):
        load(tmp_path, 1)
    assert names(tmp_path) == ["00000001.npz", "00000002.npz"]


def test_an_unfinished_save_changes_nothing(tmp_path):
    writer = CheckpointWriter(tmp_path, Config())
    save(tmp_path, {1: 10}, writer=writer)
    save(tmp_path, {1: 11}, writer=writer, end=False)
    assert load(tmp_path, 1)[0] == [10]
    save(tmp_path, {1: 12}, writer=writer)
    save(tmp_path, {1: 13}, writer=writer, end=False)
    writer.close()
    assert load(tmp_path, 1)[0] == [12]
    assert names(tmp_path) == ["00000001.npz", "00000002.npz"]


def test_a_full_disk_fails_one_save_only(tmp_path, monkeypatch):
    def full(_file):
        raise OSError(errno.ENOSPC, "No space left on device")

    writer = CheckpointWriter(tmp_path, Config())
    save(tmp_path, {1: 10}, writer=writer)
    with monkeypatch.context() as patch:
        patch.setattr(checkpoint_file, "SYNC_EVERY_BYTES", 1)
        patch.setattr(checkpoint_file, "sync_file", full)
        assert [event.name for event in save(tmp_path, {1: 11, 2: 21}, writer=writer)] == [
            "checkpoint_failed"
        ]
    assert names(tmp_path) == ["00000001.npz"]
    save(tmp_path, {1: 12}, writer=writer)
    assert load(tmp_path, 1)[0] == [12]


def test_a_robot_takes_the_emulators_weights_only_when_asked(tmp_path):
    save(tmp_path, {1: 10, 2: 20}, lineage="emulator")
    save(tmp_path, {1: 11})
    assert load(tmp_path, 1, 2)[0] == [11, 0]
    asked = Config(checkpoints=CheckpointConfig(use_emulator_weights=True))
    assert load(tmp_path, 1, 2, config=asked)[0] == [11, 20]

    shutil.copytree(tmp_path / "checkpoints/emulator", tmp_path / "checkpoints/import")
    values, events = load(tmp_path, 1, 2)
    assert (values, [event.name for event in events]) == ([11, 0], ["checkpoint_ignored"])


def test_an_import_adds_demons_and_replaces_none(tmp_path):
    save(tmp_path / "laptop", {1: 10, 2: 20})
    save(tmp_path, {1: 11})
    shutil.copytree(tmp_path / "laptop/checkpoints/robot", tmp_path / "checkpoints/import")
    assert load(tmp_path, 1, 2)[0] == [11, 20]


def test_named_extra_arrays_travel_with_the_weights(tmp_path):
    header = Header(robotd="", id="", lineage="robot", running_s=0, rows=ROWS)
    with writing(tmp_path / "a.npz", header, keys_of(), {"actor/preferences": np.arange(3.0)}):
        pass
    assert CheckpointFile(tmp_path / "a.npz").extras({"actor"})["actor/preferences"].tolist() == [0, 1, 2]
