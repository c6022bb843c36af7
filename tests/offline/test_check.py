"""`robotd check`, and the mistakes that `check` and `run` must each tell in one message."""

import re
import sys

import pytest

from robotd.cli.main import main
from robotd.config.loader import PACKAGED
from robotd.offline.check.summary import recording_bytes_per_day
from robotd.persistence.checkpoints import checkpoint_cost
from tests.support.recordings import LARGE, SMALL, Run

DRIVER = "learners: {driver: {kind: automaton, reward: wheel_left}}\nbehavior: {policy: driver}"


@pytest.fixture
def robotd(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def call(verb, text, *options):
        (tmp_path / "a.yaml").write_text(text)
        monkeypatch.setattr(sys, "argv", ["robotd", verb, "a.yaml", "--state-dir", "state", *options])
        with pytest.raises(SystemExit) as ended:
            main()
        return ended.value.code, *capsys.readouterr()

    return call


def test_it_shows_the_demons_and_their_costs_and_writes_nothing(robotd, tmp_path):
    status, out, err = robotd("check", SMALL)
    assert (status, err) == (0, "")
    assert re.search(r"speed\[beta=0.02\] +behavior +0.5 s +z = wheel_left", out)
    for line in (
        "at the peak",
        "written in a day",
        "every 5 minutes",
        "the budget is 6 ms",
        "all start fresh",
    ):
        assert line in out
    assert [path.name for path in tmp_path.iterdir()] == ["a.yaml"]


def test_it_tells_what_an_edit_will_keep_and_reset(robotd, tmp_path):
    Run(tmp_path / "state", SMALL).run(2).close()
    edit = SMALL.replace("speed:", "renamed:").replace("0.05", "0.06")
    out = robotd("check", edit)[1]
    for line in ("of the emulator, in state", "kept: 2 of 3", "start fresh: 1 (ahead)", "no longer used: 1"):
        assert line in out
    assert "of the robot" not in out
    assert Run(tmp_path / "state", edit).logged("fresh_start")[0]["names"] == ["ahead"]

    assert "learners that start fresh: driver" in robotd("check", SMALL + DRIVER)[1]
    Run(tmp_path / "state", SMALL + DRIVER).run(1).close()
    assert "fresh" not in robotd("check", SMALL + DRIVER)[1]


def test_the_bytes_that_it_foretells_are_those_written(tmp_path):
    run = Run(tmp_path, LARGE).run(30).close()
    blueprint = run.core.blueprint
    assert recording_bytes_per_day(blueprint) == pytest.approx(run.files[0].stat().st_size * 2880, rel=0.2)
    assert checkpoint_cost(run.core.agent).file_bytes == pytest.approx(
        run.logged("checkpoint")[0]["bytes"], rel=0.2
    )


def test_a_config_for_tables_is_checked_too(robotd):
    status, out, _ = robotd("check", (PACKAGED / "critterbot.yaml").read_text())
    assert status == 0 and "ranger (20 demons)" in out


@pytest.mark.parametrize("command", [("check",), ("run", "--port", "port")], ids=["check", "run"])
@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("demons:\n  d: {beta: 0.1, lamda: 0.5}", "unknown key 'lamda'.*Did you mean 'lambda'"),
        ("demons:\n  d: {beta: 0.1, z: bumb}", "unknown signal 'bumb'.*Did you mean 'bump'"),
        ("demons:\n  d: {β: 1.5}", "1.5"),
        ("policies:\n  p: {left: 0.5, right: 0.4}", "0.9"),
    ],
)
def test_a_mistake_gets_one_message_before_any_port_is_opened(robotd, monkeypatch, command, text, message):
    monkeypatch.setattr("signal.signal", lambda *_: None)
    monkeypatch.setattr("faulthandler.enable", lambda: None)
    monkeypatch.setattr("robotd.daemon.live.run_live", lambda *_: pytest.fail("the run began"))
    status, out, err = robotd(command[0], text, *command[1:])
    assert (status, out) == (2, "")
    assert re.fullmatch(f"robotd: a.yaml:2: .*{message}.*\n", err)


def test_a_damaged_recording_gets_one_message(tmp_path, monkeypatch, capsys):
    (path,) = Run(tmp_path).run(4).close().files
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 0x10
    path.write_bytes(data)
    monkeypatch.setattr(sys, "argv", ["robotd", "replay", str(path)])
    with pytest.raises(SystemExit, match="2"):
        main()
    assert re.fullmatch(f"robotd: {path}: the recording is damaged near byte .*\n", capsys.readouterr().err)
