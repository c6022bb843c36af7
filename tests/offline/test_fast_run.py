import json
import os
import signal
import subprocess
import sys

import pytest

from robotd.errors import RobotdError
from robotd.offline import fast_run
from robotd.offline.fast_run import run_fast
from tests.support.agents import blueprint_of
from tests.support.recordings import SMALL, rewrite, ticks_in

ROBOTD = [sys.executable, "-m", "robotd"]


def test_ctrl_c_ends_a_fast_run_cleanly_and_the_command_line_verifies_it(tmp_path):
    (tmp_path / "a.yaml").write_text(SMALL)
    command = [*ROBOTD, "run", "a.yaml", "--sim", "--fast", "--state-dir", "state"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as run:
        try:
            events = map(json.loads, run.stdout)
            next(event for event in events if event["event"] == "status")
            run.send_signal(signal.SIGINT)
            *_, checkpoint, summary = events
            assert run.wait(60) == 0
        finally:
            run.kill()
    assert (checkpoint["event"], summary["event"]) == ("checkpoint", "summary")

    def verify():
        command = [*ROBOTD, "replay", "state/traces", "--verify"]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=300)

    replayed = json.loads(verify().stdout.splitlines()[-1])
    assert all(replayed[key] == summary[key] for key in ("event", "ticks", "demon_updates", "bad_frames"))
    rewrite(tmp_path / "state/traces/00000001-emulator.mcap", tick=lambda tick: tick._replace(imu=b"?"))
    failed = verify()
    assert (failed.returncode, failed.stderr.count("\n")) == (1, 1)
    assert "first difference at tick 0" in failed.stderr


def test_a_fast_run_gives_advice_and_its_recording_replays_up_to_a_cut(tmp_path, capsys):
    run_fast(blueprint_of(SMALL + "learning: {rate: 1}"), seconds=10, seed=0, state_dir=tmp_path)
    assert "config_warning" in capsys.readouterr().out
    path = tmp_path / "traces/00000001-emulator.mcap"
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    assert 300 <= len(ticks_in(path)) <= 500


def test_a_run_whose_last_checkpoint_fails_has_failed(tmp_path, capsys):
    (tmp_path / "checkpoints").touch()
    with pytest.raises(RobotdError, match="last checkpoint could not be saved") as failure:
        run_fast(blueprint_of(SMALL), seconds=2, seed=0, state_dir=tmp_path)
    assert failure.value.exit_status == 1
    events = [json.loads(line)["event"] for line in capsys.readouterr().out.splitlines()]
    assert events[-2:] == ["checkpoint_failed", "summary"]


def test_a_run_that_was_mostly_paused_says_so(tmp_path, capsys):
    lifted = SMALL + "sim: {faults: [{name: lifted, at_s: 2, for_s: 1}]}"
    for text, level in ((SMALL, "info"), (lifted, "warning")):
        run_fast(blueprint_of(text), seconds=20, seed=0, state_dir=tmp_path)
        summary = json.loads(capsys.readouterr().out.splitlines()[-1])
        assert (summary["level"], "NOTHING WAS LEARNED" in summary["message"]) == (level, text == lifted)
    assert summary["idle_ticks"]["lifted"] == pytest.approx(1800, abs=5)
    assert "ended paused (lifted)" in summary["message"]


@pytest.mark.parametrize(("inherited", "ticks"), [(signal.SIG_DFL, 500), (signal.SIG_IGN, 700)])
def test_a_closed_terminal_ends_a_run_cleanly_unless_under_nohup(tmp_path, monkeypatch, inherited, ticks):
    events = []

    def log(event):
        events.append(event)
        if event.name == "status":
            assert signal.getsignal(signal.SIGHUP) is not signal.SIG_DFL
            os.kill(os.getpid(), signal.SIGHUP)

    monkeypatch.setattr(fast_run, "log", log)
    earlier = signal.signal(signal.SIGHUP, inherited)
    try:
        run_fast(blueprint_of(SMALL), seconds=7, seed=0, state_dir=tmp_path)
    finally:
        signal.signal(signal.SIGHUP, earlier)
    assert [event.name for event in events[-2:]] == ["checkpoint", "summary"]
    (reason,) = [event.fields["reason"] for event in events if event.name == "stopping"]
    assert reason == ("SIGHUP" if inherited == signal.SIG_DFL else "time is up")
    assert events[-1].fields["ticks"] == pytest.approx(ticks, abs=1)
