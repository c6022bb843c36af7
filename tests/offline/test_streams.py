"""Commands whose standard output is their result, or is closed, or full."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from robotd.offline.replay.command import Replay, replay
from robotd.web.report.command import Report, report
from tests.support.recordings import SMALL, Run, ticks_in


@pytest.fixture(autouse=True)
def beside_a_recording(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Run(Path("state")).run(5).close()
    Path("a.yaml").write_text(SMALL)


def robotd(words, redirection=""):
    """Without a redirection, its output is a pipe whose reader has left."""
    reader, writer = os.pipe()
    os.close(reader)
    command = ["sh", "-c", f'exec "$0" -m robotd {words} {redirection}', sys.executable]
    with os.fdopen(writer) as pipe:
        return subprocess.run(command, stdout=pipe, stderr=subprocess.PIPE, text=True, timeout=300)


def test_a_dash_is_standard_output_and_the_log_keeps_out_of_it(capsysbinary):
    def printed(command, request):
        command(request)
        out, err = capsysbinary.readouterr()
        assert b'"event"' in err and not Path("-").exists()
        return out

    state, dash = [Path("state")], Path("-")
    table = printed(replay, Replay(state, export=dash))
    Path("clip.mcap").write_bytes(printed(replay, Replay(state, cut=dash)))
    Path("saved.npz").write_bytes(printed(replay, Replay(state, save_checkpoint=dash)))
    assert printed(report, Report(state, dash)).endswith(b"</html>\n")
    replay(Replay(state, export=Path("o.csv")))
    assert table == Path("o.csv").read_bytes() and len(ticks_in(Path("clip.mcap"))) == 500
    with np.load("saved.npz") as saved:
        assert saved["weights"].any()


@pytest.mark.parametrize(("redirection", "failed"), [("", 0), (">&-", 0), (">/dev/full", 1)])
def test_an_export_outlives_its_log(redirection, failed):
    ended = robotd("replay state --export o.csv", redirection)
    assert (ended.returncode, ended.stderr.count("\n")) == (failed, failed)
    assert len(Path("o.csv").read_text().splitlines()) == 501


@pytest.mark.parametrize("words", ["--version", "replay --help", "replay state --export -"])
def test_a_full_output_gets_one_line(words):
    ended = robotd(words, ">/dev/full")
    (line,) = [line for line in ended.stderr.splitlines() if not line.startswith("{")]
    assert ended.returncode == 1 and "standard output could not be written: No space" in line


def test_a_run_whose_output_is_closed_saves_before_it_ends():
    ended = robotd("run a.yaml --sim --fast --state-dir other", "| grep -q status")
    assert ended.stderr == "" and len(list(Path("other").glob("checkpoints/*/*.npz"))) == 1
    assert Path("other/traces/00000001-emulator.mcap").read_bytes().endswith(b"MCAP0\r\n")
