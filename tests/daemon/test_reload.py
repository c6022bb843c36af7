import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from robotd.daemon import reload
from tests.support.live import SPINNING, Daemon, robotd, wait_for
from tests.support.recordings import SMALL, Run

# No computer learns 201 banks in 20 µs.
OVERLOADED = (
    "loop: {budget_ms: 0.02}" + SPINNING + "  pool: {beta: {from: 0.5, to: 0.01, count: 200}, z: wall}\n"
)


def test_an_overloaded_daemon_takes_good_edits_refuses_a_bad_one_and_replays(tmp_path, base):
    config = tmp_path / "config.yaml"
    with Daemon(tmp_path, "--port", base.port, config=OVERLOADED) as daemon:
        daemon.wait_for_status(lambda status: status["learning"])
        config.write_text(OVERLOADED + "  typo: {bta: 0.1}\n")
        bad = robotd("reload", "--state-dir", daemon.state_dir)
        assert (bad.returncode, bad.stderr.count("\n")) == (2, 1)
        assert f"{config}:7: " in bad.stderr and "Did you mean 'beta'?" in bad.stderr
        assert daemon.ask("status")["demons"] == 201

        config.write_text(OVERLOADED.replace("wall_soon", "renamed") + "  new: {beta: 0.5, z: bump}\n")
        good = robotd("reload", "--state-dir", daemon.state_dir)
        assert "201 kept, 0 restored, 1 fresh, 0 removed" in good.stdout and "fresh (new)" in good.stdout

        config.write_text(OVERLOADED)
        daemon.signal(signal.SIGHUP)
        daemon.wait_for_event("reloaded", kept=201, removed=1)
        daemon.signal(signal.SIGTERM)
        assert daemon.wait() == 0
    assert (daemon.stderr, len(daemon.events("reload_rejected"))) == ("", 1)
    assert daemon.events("summary")[0]["ticks_with_skips"] > 0
    assert robotd("replay", daemon.state_dir, "--verify").returncode == 0


def test_a_daemon_whose_code_was_updated_under_it_refuses_to_reload(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(reload, "code_id", lambda: "before the update")
    (tmp_path / "test.yaml").write_text(SMALL)
    run = Run(tmp_path)
    with ThreadPoolExecutor(1) as background, closing(reload.Reloader(run.core, run, background)) as reloader:
        reloader.request()
        [event] = wait_for(lambda: reloader.advance(0) or run.core.events, "an answer")
    run.close()
    assert event.name == "reload_rejected" and "code has changed" in event.fields["message"]
