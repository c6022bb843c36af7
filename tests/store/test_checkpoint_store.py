import errno
import shutil
from types import SimpleNamespace

import numpy as np
import pytest

from robotd.config.schema import CheckpointConfig, Config, RecordConfig
from robotd.errors import InputError
from robotd.store import files
from robotd.store.checkpoint import file as checkpoint_file
from robotd.store.checkpoint.file import CheckpointFile, Header, writing
from robotd.store.checkpoint.writer import CheckpointWriter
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
    header = Header(format=3, robotd="9", id="", lineage="robot", running_s=0, rows=ROWS)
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


def imported(state_dir, values, name="a.npz", lineage="robot", **options):
    save(state_dir / name, values, lineage=lineage, **options)
    (state_dir / "checkpoints/import").mkdir(parents=True, exist_ok=True)
    (state_dir / name / f"checkpoints/{lineage}/00000001.npz").rename(state_dir / "checkpoints/import" / name)


@pytest.mark.parametrize(
    ("own_s", "imported_s", "value", "told"),
    [
        (1, 900, 10, ["import_used", "replaced_weights_kept"]),
        (900, 1, 11, ["import_not_used"]),
        (900, 900, 11, ["import_not_used"]),
        (None, 900, 11, ["import_not_compared"]),
        (np.nan, 900, 11, ["import_not_compared"]),
        (1, None, 11, ["import_not_compared"]),
    ],
)
def test_an_import_adds_demons_and_replaces_those_known_to_be_less_trained(
    tmp_path, own_s, imported_s, value, told
):
    imported(tmp_path, {1: 10, 2: 20}, trained_s=imported_s)
    save(tmp_path, {1: 11, 3: 31}, trained_s=own_s)
    values, events = load(tmp_path, 1, 2, 3)
    assert (values, [event.name for event in events]) == ([value, 20, 31], told)


def test_the_best_of_several_imports_wins_but_the_emulators_never_replace_a_robots(tmp_path):
    save(tmp_path, {1: 11}, trained_s=1)
    for name, seconds in {"a.npz": 20, "b.npz": 30, "c.npz": 10}.items():
        imported(tmp_path, {1: seconds, 2: seconds}, name, trained_s=seconds)
    imported(tmp_path, {1: 99}, "d.npz", "emulator", trained_s=99)
    asked = Config(checkpoints=CheckpointConfig(use_emulator_weights=True))
    assert load(tmp_path, 1, 2, config=asked)[0] == [30, 30]


def edit_often(state_dir, config, trainings_s):
    """Each edit starts 100 demons afresh. Gives the events."""
    writer, events = CheckpointWriter(state_dir, config), []
    for edit, seconds in enumerate(trainings_s, 1):
        values = dict.fromkeys(range(100 * edit, 100 * edit + 100), edit)
        events += save(state_dir, values, writer=writer, trained_s=seconds)
    return events


def small_disk(monkeypatch, folder, size):
    def usage(_path=None):
        return SimpleNamespace(free=size - sum(path.stat().st_size for path in folder.rglob("*.npz*")))

    def sync(file):
        file.flush()
        if usage().free < 0:
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(shutil, "disk_usage", usage)
    monkeypatch.setattr(files, "sync_file", sync)


@pytest.mark.parametrize("limit", ["cap", "floor"])
def test_the_least_trained_weights_go_first_at_the_cap_or_the_floor(tmp_path, monkeypatch, limit):
    config = Config()
    if limit == "cap":
        config = Config(checkpoints=CheckpointConfig(max_unused_mb=0.1))
    else:
        small_disk(monkeypatch, tmp_path, 200e6 + 200_000)
    events = edit_often(tmp_path, config, [900, 5, None, 7, 6, 1, 1])
    assert load(tmp_path, *range(100, 800, 100))[0] == [1, 0, 3, 0, 0, 6, 7]
    deleted = [event.fields["file"] for event in events if event.name == "unused_weights_deleted"]
    assert [name[-12] for name in deleted] == ["2", "4", "5"]


def test_saving_the_current_weights_comes_before_keeping_any_aside(tmp_path, monkeypatch):
    config = Config(record=RecordConfig(min_free_mb=0))
    edit_often(tmp_path, config, [9] * 6)
    small_disk(monkeypatch, tmp_path, 150_000)
    events = edit_often(tmp_path, config, [9] * 8)
    assert "checkpoint_failed" not in [event.name for event in events]
    assert load(tmp_path, 800)[0] == [8]


@pytest.mark.parametrize(
    ("first", "kept"), [(0, ["00000003.npz", "00000004.npz"]), (1, ["00000001.npz", "00000002.npz"])]
)
def test_a_disk_for_two_checkpoints_drops_an_older_one_unless_it_holds_other_demons(
    tmp_path, monkeypatch, first, kept
):
    save(tmp_path, dict.fromkeys(range(first, 1000 + first), 1))
    small_disk(monkeypatch, tmp_path, 2.5 * (tmp_path / "checkpoints/robot/00000001.npz").stat().st_size)
    events = [
        event.name for value in (2, 3, 4) for event in save(tmp_path, dict.fromkeys(range(1000), value))
    ]
    assert names(tmp_path) == kept
    assert events.count("checkpoint_failed") == 2 * first
    assert load(tmp_path, 5)[0] == [2 if first else 4]


def test_named_extra_arrays_travel_with_the_weights(tmp_path):
    header = Header(robotd="", id="", lineage="robot", running_s=0, rows=ROWS)
    with writing(tmp_path / "a.npz", header, keys_of(), {"actor/preferences": np.arange(3.0)}):
        pass
    assert CheckpointFile(tmp_path / "a.npz").extras({"actor"})["actor/preferences"].tolist() == [0, 1, 2]
