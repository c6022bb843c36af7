"""The shipped unit and the installer. scripts/benchmarks/service.py runs the unit under a real systemd."""

import os
import shutil
import subprocess
import sys
import sysconfig

import pytest

from robotd.config.loader import load_config
from tests.conftest import ROOT

UNIT = ROOT / "systemd" / "robotd.service"
needs_systemd = pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="systemd is not installed")


def analyze(*arguments):
    return subprocess.run(["systemd-analyze", *arguments], capture_output=True, text=True)


@needs_systemd
def test_the_unit_verifies_cleanly(tmp_path):
    unit = tmp_path / UNIT.name
    unit.write_text(UNIT.read_text().replace("/opt/robotd/venv/bin", sysconfig.get_path("scripts")))
    result = analyze("verify", "--recursive-errors=no", unit)
    assert (result.returncode, result.stdout + result.stderr) == (0, "")


@needs_systemd
def test_the_units_exposure_is_at_most_three():
    result = analyze("security", "--offline=true", "--threshold=30", UNIT)
    assert result.returncode == 0, result.stdout + result.stderr


def test_install_lays_out_a_working_service_and_an_upgrade_keeps_the_config(tmp_path):
    root = tmp_path / "a root"
    # robotd itself is really built and installed. What it needs is borrowed from here, to stay offline.
    borrowed = {"PYTHONPATH": sysconfig.get_path("purelib")}
    offline = {
        **os.environ,
        **borrowed,
        "PIP_NO_DEPS": "1",
        "PIP_NO_INDEX": "1",
        "PIP_NO_BUILD_ISOLATION": "0",
    }

    def install():
        command = [ROOT / "scripts" / "install", "--root", root, "--python", sys.executable]
        result = subprocess.run(command, env=offline, capture_output=True, text=True)
        assert result.returncode == 0, result.stderr

    install()
    config = root / "etc/robotd/robotd.yaml"
    robot = load_config(config).value.robot
    assert (robot.port, robot.autostart) == ("/dev/robotd-base", False)
    assert 'SYMLINK+="robotd-base"' in (root / "etc/udev/rules.d/70-robotd.rules").read_text()

    config.write_text("# mine\n")
    (unit := root / "etc/systemd/system/robotd.service").write_text("old")
    install()
    assert config.read_text() == "# mine\n"
    assert unit.read_text() == UNIT.read_text()
    command = [root / "usr/local/bin/robotd", "status", "--state-dir", tmp_path]
    assert b"no daemon is running" in subprocess.run(command, env=offline, capture_output=True).stderr
