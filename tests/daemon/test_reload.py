import signal

from tests.support.live import SPINNING, Daemon, robotd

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
