"""The commands, the API, the examples and a client that knows only the manual, against a real daemon."""

import json
import math
import signal
import subprocess
import sys
import time

import pytest
import yaml

from robotd import api
from robotd.sim.remote import Remote
from tests.conftest import ROOT
from tests.support.live import PATIENCE_S, Daemon, robotd, wait_for
from tests.support.recordings import Run

EXAMPLES = ROOT / "examples"
OUTSIDER = """
import json, os, socket, sys
os.chdir(sys.argv[1])
def opened():
    connection = socket.socket(socket.AF_UNIX)
    connection.connect("control.sock")
    return connection.makefile("rw", encoding="utf-8")
def ask(file, **request):
    print(json.dumps(request), file=file, flush=True)
    return json.loads(file.readline())
stream, requests = opened(), opened()
names = ask(stream, command="stream", names=["treat", "treat_soon"])["names"]
tick = ask(requests, command="set", values={"treat": 2.5})["tick"]
lines = (json.loads(line) for line in stream)
print(json.dumps(dict(zip(names, next(line for line in lines if line["tick"] == tick)["values"]))))
"""


def python(*arguments, **options):
    return subprocess.run(
        [sys.executable, *arguments], capture_output=True, text=True, timeout=PATIENCE_S, **options
    )


def test_every_kind_of_client_on_one_daemon_whose_recording_then_verifies(tmp_path):
    config = yaml.safe_load((EXAMPLES / "clicker.yaml").read_text())
    config["inputs"]["mood"] = {}
    with Daemon(tmp_path, "--sim", config=yaml.safe_dump(config)) as daemon:
        daemon.wait_for_status(lambda status: status["learning"])
        folder, robot = daemon.state_dir, api.connect(str(daemon.state_dir))
        slow, steering = robot.stream(["tick", "treat", "mood"]), robot.stream("mood", latest=True)

        outsider = python("-I", "-S", "-c", OUTSIDER, folder)
        assert json.loads(outsider.stdout)["treat"] == 2.5, outsider.stderr
        clicker = python(EXAMPLES / "clicker.py", folder, input="\n\n\n")
        assert clicker.returncode == 0 and "Treat 3" in clicker.stdout, clicker.stderr
        assert robotd("set", "treat=1", "mood=-1e-3", "--state-dir", folder).returncode == 0
        watched = robotd("watch", "mood", "treat_soon", "--json", "--seconds", 0.2, "--state-dir", folder)
        lines = [json.loads(line) for line in watched.stdout.splitlines()]
        assert 1 <= len(lines) <= 21 and list(lines[0]) == ["tick", "mood", "treat_soon"]
        assert lines[0]["mood"] == -0.001
        for arguments, message in [
            (("set", "mod=1"), "Did you mean 'mood'"),
            (("set", "mood=0,5"), "a point"),
        ]:
            refused = robotd(*arguments, "--state-dir", folder)
            assert refused.returncode == 2 and message in refused.stderr

        set_at = robot.set(mood=math.nan)
        time.sleep(0.1)
        newest = next(steering)
        assert (
            newest["tick"] >= set_at and math.isnan(newest["mood"]) and newest["missed"] == newest.missed > 0
        )
        first = next(slow)["tick"]
        daemon.signal(signal.SIGTERM)
        assert daemon.wait() == 0
        assert len(list(slow)) + slow.missed == daemon.events("summary")[0]["ticks"] - first - 1
        with robot, pytest.raises(api.RobotdError, match="no daemon is running"):
            robot.set(treat=1)
    assert api.verify(folder / "traces")["verified"] == "exact"
    assert api.load_recording(folder / "traces").signals["treat"].sum() == 6.5


def test_the_flinching_example_turns_the_robot_before_a_wall(tmp_path):
    config = (EXAMPLES / "flinch.yaml").read_text() + f"sim: {{world: {ROOT}/config/worlds/pen.yaml}}\n"
    Run(tmp_path / "state", config).run(60).close()
    with Daemon(tmp_path, "--sim", config=config) as daemon:
        daemon.wait_for_status(lambda status: status["learning"])
        base, command = (
            Remote(daemon.state_dir / "sim"),
            [sys.executable, EXAMPLES / "flinch.py", daemon.state_dir],
        )
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as example:
            try:
                assert "Watching" in example.stdout.readline()
                base.place(1100, 600, 0)
                # No action of the agent's has these speeds.
                wait_for(lambda: any(c["commanded"] == [-200, 200] for c in base.changes()), "a flinch")
                assert "Turning" in example.stdout.readline()
                assert example.poll() is None
            finally:
                example.kill()
