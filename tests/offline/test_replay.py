import csv
from pathlib import Path

import numpy as np
import pytest

from robotd.errors import InputError
from robotd.offline.replay import export as export_columns
from robotd.offline.replay.command import Replay, replay
from robotd.offline.replay.recordings import RecordingPlayback
from robotd.store.checkpoint.file import CheckpointFile
from tests.support.recordings import AGENT, LARGE, SMALL, Run, ticks_in, weights_by_name

NEW_DEMON = "  turning: {pi: left, beta: 0.1, z: wheel_right}\n"


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def written(name, text):
    Path(name).write_text(text)
    return Path(name)


def exported(*inputs, **options):
    replay(Replay(inputs, export=Path("out.csv"), **options))
    with Path("out.csv").open(newline="") as file:
        header, *rows = csv.reader(file)
    return dict(zip(header, zip(*rows, strict=True), strict=True))


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_new_question_of_old_data_learns_what_it_would_have_live():
    """The recorded behavior reads a demon that the new config lacks, and the new one is uniform."""
    run = Run(Path("state"), LARGE + "record: {max_file_mb: 0.04}").run(6).close()
    live = Run(Path("other"), LARGE.replace("  pool:", NEW_DEMON + "  pool:")).run(6).close()
    config = written("new.yaml", AGENT + "demons:\n" + NEW_DEMON)
    replay(Replay(run.files, config, save_checkpoint=Path("trained.npz")))
    with np.load("trained.npz") as trained:
        assert trained["weights"].any()
        expected = weights_by_name(live.core.agent)["turning"]
        np.testing.assert_allclose(trained["weights"][0], expected, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("actions: {go: [50, 50]}", "new.yaml:1: .*other actions"),
        ("loop: {rate_hz: 50}", "made with 100"),
        ("demons:\n  shake: {beta: 0.1, z: accel_norm}", "new.yaml:2: .*accel"),
    ],
)
def test_a_config_that_does_not_fit_the_recording_is_refused(text, complaint):
    run = Run(Path("state"), SMALL + "robot: {model: create2}").run(1).close()
    with pytest.raises(InputError, match=complaint):
        replay(Replay(run.files, written("new.yaml", text)))


def test_a_trained_demon_joins_the_robot_and_replaces_nothing():
    state = Path("state")
    Run(state, lineage="robot").run(3).close()
    before = contents(state)
    replay(Replay([state], written("new.yaml", SMALL + NEW_DEMON), save_checkpoint=Path("trained.npz")))
    assert contents(state) == before
    meanwhile = weights_by_name(Run(state, lineage="robot", seed=1).run(3).close().core.agent)

    (state / "checkpoints/import").mkdir()
    Path("trained.npz").rename(state / "checkpoints/import/trained.npz")
    weights = weights_by_name(Run(state, SMALL + NEW_DEMON, lineage="robot").close().core.agent)
    assert np.any(weights.pop("turning"))
    assert weights == meanwhile


def test_a_trained_checkpoint_is_no_more_trusted_than_anything_it_learned_from():
    Run(Path("state"), lineage="robot").run(2).close()
    robot, emulator = Run(Path("state")).run(2).close().files
    replay(Replay([robot, emulator], save_checkpoint=Path("mixed.npz")))
    replay(Replay([robot], start_from=Path("mixed.npz"), save_checkpoint=Path("later.npz")))
    assert [CheckpointFile(Path(f"{n}.npz")).header.lineage for n in ("mixed", "later")] == ["emulator"] * 2


def test_a_replay_goes_on_from_a_checkpoint():
    # Adapting steps also go by how rare each row is, which a restart counts anew.
    run = Run(Path("state"), SMALL + "learning: {rate: 0.03}").run(3).close()
    playback = RecordingPlayback(run.files * 2, as_recorded=False)
    list(playback)
    replay(
        Replay(
            run.files,
            start_from=Path("state/checkpoints/emulator/00000001.npz"),
            save_checkpoint=Path("b.npz"),
        )
    )
    with np.load("b.npz") as twice:
        np.testing.assert_allclose(
            twice["weights"], playback.agent.horde.read_weights(np.arange(3))[0], atol=1e-3
        )


def test_an_export_holds_the_signals_and_the_recorded_predictions():
    run = Run(Path("state")).run(3).close()
    columns = exported(*run.files, from_s=2)
    names = list(columns)
    assert (names[0], names[-3:]) == ("tick", ["speed[beta=0.1]", "speed[beta=0.02]", "ahead"])
    assert columns["tick"] == tuple(map(str, range(200, 300)))
    recorded = [np.frombuffer(tick.predictions, np.float32)[2] for tick in ticks_in(*run.files)[200:]]
    assert np.array(columns["ahead"], np.float32).tolist() == recorded
    left, right, both = (
        np.array(columns[name], float) for name in ("ir_center_left", "ir_center_right", "ir")
    )
    assert (np.maximum(left, right) == both).all()


def test_an_export_holds_no_formula():
    table = written("table.csv", "x,@y,z;=2\n1,2,3\n0,2,3\n")
    config = "features: []\nsignals: {big: -1e200 * 1e200 * x}\ndemons: {'=cmd|\"a\"': {beta: 0.5, z: x}}"
    columns = exported(table, config=written("table.yaml", config))
    assert list(columns) == ["tick", "x", "'@y", "z;=2", "big", '\'=cmd|"a"']
    assert '"z;=2"' in Path("out.csv").read_text()
    assert not any("n" in cell for cell in columns["big"])


def test_an_export_gains_columns_where_the_config_changed():
    Run(Path("state")).run(2).close()
    Run(Path("state"), AGENT + "demons:\n" + NEW_DEMON).run(2).close()
    columns = exported(Path("state/traces"))
    assert (columns["turning"][199], columns["ahead"][399]) == ("", "")
    assert "" not in (columns["ahead"][199], columns["turning"][399])


def test_a_huge_horde_is_exported_by_name(monkeypatch):
    monkeypatch.setattr(export_columns, "MAX_DEMONS", 100)
    files = Run(Path("state"), LARGE).run(1).close().files
    with pytest.raises(InputError, match="--demon"):
        exported(*files)
    with pytest.raises(InputError, match="Did you mean 'ahead'"):
        exported(*files, demons=["ahed"])
    assert sorted(Path().iterdir()) == [Path("state")]
    assert list(exported(*files, demons=["speed", "ahead"]))[-4:-2] == ["smooth", "speed[beta=0.1]"]


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"inputs": [Path("none.mcap")]}, "no such file"),
        ({"inputs": [Path()]}, "holds no .mcap"),
        ({"inputs": [Path("a.csv")]}, "add --config"),
        (
            {"inputs": [Path("a.csv")], "config": Path("a.yaml"), "export": Path("state/../a.csv")},
            "already uses",
        ),
        ({"export": Path("a.yaml")}, "must end in .csv or .mcap"),
        ({"export": Path("o.parquet")}, "must end in .csv or .mcap"),
        ({"export": Path("-"), "cut": Path("-")}, "already uses"),
        ({"export": Path("a.csv")}, "exists already"),
        ({"export": Path(300 * "x" + ".csv")}, "cannot use this path"),
        ({"inputs": [Path(300 * "x")]}, "cannot use this path"),
        ({"export": Path("nowhere/a.csv")}, "folder does not exist"),
        ({"save_checkpoint": Path("state/checkpoints/emulator/00000009.npz")}, "own files"),
        ({"verify": True, "start_from": Path("a.npz")}, "Leave one of them out"),
        ({"cut": Path("b.mcap"), "from_s": 50}, "ends at 1 s"),
        ({"cut": Path("b.mcap"), "from_s": 0.5, "to_s": 0.2}, "is empty"),
        ({"start_from": Path("a.csv")}, "damaged checkpoint, or none"),
        ({"start_from": Path("none.npz")}, "cannot open"),
    ],
)
def test_a_mistake_gets_one_message_and_changes_no_file(options, complaint):
    written("a.csv", "x\n1\n")
    written("a.yaml", "demons: {d: {beta: 0.5, z: x}}")
    Run(Path("state")).run(1).close()
    before = contents(Path())
    with pytest.raises(InputError, match=complaint):
        replay(Replay(**{"inputs": [Path("state")], **options}))
    assert contents(Path()) == before


def test_an_on_policy_demon_values_a_state_by_the_recorded_behavior():
    run = Run(Path("state"), SMALL + "behavior: {policy: forward}").run(3).close()
    reading = "signals:\n  state: d\n  driving: d(forward)\n  standing: d(stop)"
    config = AGENT.replace("signals:", reading) + "demons: {d: {beta: 0.1, z: wheel_left}}"
    columns = exported(*run.files, config=written("new.yaml", config), from_s=2)
    assert columns["state"] == columns["driving"] != columns["standing"]


def test_a_folder_replays_despite_hidden_files_and_an_export_is_replaced():
    Run(Path("state")).run(1).close()
    written("state/traces/._00000001-emulator.mcap", "Finder's notes")
    assert [len(exported(Path("state"), to_s=to_s)["tick"]) for to_s in (1, 0.5)] == [100, 50]


def test_a_table_that_only_looks_like_an_export_is_kept():
    Run(Path("state")).run(1).close()
    exported(Path("state"))
    for text in (Path("out.csv").read_text() + "my notes\n", "tick,mine\n1,2\n"):
        for name in ("out.csv", "other.csv"):
            with pytest.raises(InputError, match="not as robotd wrote it"):
                replay(Replay([Path("state")], export=written(name, text)))
            assert Path(name).read_text() == text


def test_a_prediction_that_has_not_been_made_is_an_empty_cell():
    *_, predictions = exported(*Run(Path("state")).run(1).close().files).values()
    assert predictions[0] == "" != predictions[-1]


def test_a_reading_that_has_not_arrived_is_an_empty_cell():
    voltage = exported(*Run(Path("state")).run(1).close().files)["voltage"]
    assert voltage[0] == "" != voltage[-1] and "0" not in voltage
