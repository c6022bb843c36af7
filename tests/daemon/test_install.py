"""The installer's steps on a system: under a scratch root, with stand-ins for all that would change one."""

import os
import shutil
import subprocess

import pytest

from tests.conftest import ROOT

STAND_IN = """#!/bin/bash
call="$(basename "$0") $*"
echo "$call" >>"$BOX/calls"
[[ -z $FAIL || $call != *"$FAIL"* ]] || exit 1
case $call in
  "python -c "*realpath*) realpath "$0" ;;
  "python -m venv"*) mkdir -p "$4/bin"; ln -s "$0" "$4/bin/python"; ln -s "$0" "$4/bin/robotd" ;;
  "systemctl show"*) [[ -e $BOX/active ]] && echo active || echo inactive ;;
  "systemctl start"*) touch "$BOX/active" ;;
  "systemctl stop"*) rm -f "$BOX/active" ;;
  "systemctl enable"*) touch "$BOX/enabled" ;;
  "systemctl is-enabled"*) test -e "$BOX/enabled" ;;
  "python -P -m robotd.offline.precompile") echo "${NUMBA_CACHE_DIR-beside the code}" >"$BOX/compiled" ;;
esac
"""
COMMANDS = ("python", "systemctl", "udevadm", "getent", "groupadd", "id", "useradd", "usermod")


@pytest.fixture
def install(tmp_path):
    for folder in ("bin", "scripts"):
        (tmp_path / folder).mkdir()
    for name in COMMANDS:
        (tmp_path / "bin" / name).write_text(STAND_IN)
        (tmp_path / "bin" / name).chmod(0o755)
    for folder in ("config", "systemd"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    text = (ROOT / "scripts/install").read_text()
    for check in ("[[ -z $root ]]", "((EUID == 0))", "[[ -d /run/systemd/system ]]"):
        assert check in text
        text = text.replace(check, "true")
    (script := tmp_path / "scripts/install").write_text(text)
    path = f"{tmp_path / 'bin'}:{os.environ['PATH']}"

    def run(fail=""):
        command = ["bash", script, "--root", tmp_path / "root", "--python", tmp_path / "bin/python"]
        environment = {"PATH": path, "BOX": str(tmp_path), "FAIL": fail, "NUMBA_CACHE_DIR": "elsewhere"}
        result = subprocess.run(command, env=environment, capture_output=True, text=True)
        assert bool(result.returncode) == bool(fail), result.stderr
        return result.stdout

    return run


@pytest.mark.parametrize("upgrade", [False, True])
@pytest.mark.parametrize("step", ["--force-reinstall", "udevadm", "daemon-reload", "systemctl start"])
def test_a_rerun_finishes_what_a_failed_run_began(install, tmp_path, upgrade, step):
    if upgrade:
        install()
    install(fail=step)
    assert "Running" in install()
    assert (tmp_path / "enabled").exists() and (tmp_path / "active").exists()


def test_an_upgrade_leaves_a_disabled_service_so_and_says_it(install, tmp_path):
    install()
    for state in ("enabled", "active"):
        (tmp_path / state).unlink()
    assert "It is disabled" in install()
    assert not (tmp_path / "enabled").exists() and not (tmp_path / "active").exists()


def test_the_kernels_are_compiled_where_the_service_and_every_user_look(install, tmp_path):
    install()
    assert (tmp_path / "compiled").read_text() == "beside the code\n"
    assert "NUMBA_CACHE_DIR" not in (tmp_path / "root/etc/systemd/system/robotd.service").read_text()
