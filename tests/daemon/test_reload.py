import signal

from tests.support.live import SPINNING, Daemon, robotd


def test_a_running_daemon_takes_a_good_edit_and_refuses_a_bad_one(tmp_path, base):
    config = tmp_path / "config.yaml"
    with Daemon(tmp_path, "--port", base.port) as daemon:
        daemon.wait_for_status(lambda status: status["learning"])
        config.write_text(SPINNING + "  typo: {bta: 0.1}\n")
        bad = robotd("reload", "--state-dir", daemon.state_dir)
        assert (bad.returncode, bad.stderr.count("\n")) == (2, 1)
        assert f"{config}:6: " in bad.stderr and "Did you mean 'beta'?" in bad.stderr
        assert daemon.ask("status")["demons"] == 1

        config.write_text(SPINNING.replace("wall_soon", "renamed") + "  new: {beta: 0.5, z: bump}\n")
        good = robotd("reload", "--state-dir", daemon.state_dir)
        assert "1 kept, 0 restored, 1 fresh, 0 removed" in good.stdout and "fresh (new)" in good.stdout

        config.write_text(SPINNING)
        daemon.signal(signal.SIGHUP)
        daemon.wait_for_event("reloaded", kept=1, removed=1)
        daemon.signal(signal.SIGTERM)
        assert daemon.wait() == 0
    assert (daemon.stderr, len(daemon.events("reload_rejected"))) == ("", 1)
    assert robotd("replay", daemon.state_dir, "--verify").returncode == 0
