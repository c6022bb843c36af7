import json
import os
import subprocess
import sys

import numpy as np
import pytest

from robotd.console import render
from robotd.events import Event

HOSTILE = "bump\x1b[2J\x9b\r\n\u202e"


def refuse(constant):
    raise AssertionError(f"{constant} is not JSON")


def test_a_line_is_strict_json_and_no_field_replaces_its_head():
    fields = {"level": 3, "name": HOSTILE, "values": np.array([1.5, np.nan]), "rate": np.float32("inf")}
    line = render(Event("status", "warning", fields), 86400.25)
    assert line.isprintable()
    assert json.loads(line, parse_constant=refuse) == {
        "event": "status",
        "level": "warning",
        "timestamp": "1970-01-02T00:00:00.250Z",
        "name": HOSTILE,
        "values": [1.5, None],
        "rate": None,
    }


def test_a_terminal_gets_columns_and_none_of_a_users_escapes(monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.setenv("NO_COLOR", "1")
    line = render(Event("reset", "error", {"demons": {HOSTILE: 0.123456}, "message": f"β {HOSTILE}"}), 0)
    assert all(part.isprintable() for part in line.split("\n" + " " * 17))
    assert line.split()[1:4] == ["error", "reset", "β"]
    assert r"bump\x1b[2J" in line and "=0.123}" in line


STATUS = {
    "wheels_mm_s": [200, 200], "action": "forward", "why": None, "manual": False, "learning": True,
    "moving": False,
    "battery_percent": 81.6, "ticks": 1200, "missed_ticks": 2, "recently_missed": 0, "tick_ms_p99": 0.5,
    "demons": 3, "skipped_share": 0.0, "pose": {"x_mm": 1.0},
    "predictions": {
        "near": {"prediction": 1234.5, "explained": 0.9},
        "new": {"prediction": 0.0, "explained": -6262.0},
        "if_left": {"prediction": 0.25},
    },
}  # fmt: skip


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({}, "Driving (forward) at 200, 200 mm/s. On time (p99 0.50 ms). 3 demons learning. Battery 82%."),
        ({"recently_missed": 1, "skipped_share": 0.25}, "LATE: 1 tick missed. 3 demons learning; OVERLOADED"),
        ({"scores": {"tested_share": 0.0}}, "3 demons learning; none is tested yet."),
        ({"scores": {"tested_share": 0.5, "explained": 0.9, "reading": -1.0, "span_s": 61.2}},
         "50% are tested, and their median explains 90% over 61 s (the reading: none)."),
        ({"skipped_share": 0.01}, "3 demons learning; 1% of updates skipped."),
        ({"skipped_share": 0.0004}, "3 demons learning; 0.04% of updates skipped."),
        ({"skipped_share": 0.011}, "3 demons learning; OVERLOADED: 1.1% of updates skipped."),
        ({"wheels_mm_s": [0, 0], "why": "Lifted.", "learning": False}, "Lifted. On time (p99 0.50 ms). B"),
        ({"wheels_mm_s": [0, 0], "action": "stop"}, "Standing still by choice (stop)."),
    ],
)  # fmt: skip
def test_a_status_says_at_a_glance_how_the_robot_fares(changes, words):
    assert words in json.loads(render(Event("status", "info", STATUS | changes), 0))["message"]


@pytest.mark.parametrize(("moving", "words"), [(True, "WHEELS STILL TURN"), (None, "no sensor confirms")])
def test_a_stop_that_the_sensors_do_not_show_is_not_called_one(moving, words):
    status = STATUS | {"wheels_mm_s": [0, 0], "moving": moving, "why": "The port is gone."}
    message = json.loads(render(Event("status", "info", status), 0))["message"]
    assert words in message and "Lift the robot" in message and "Standing still" not in message


def test_a_status_fits_a_terminal_and_lists_the_predictions(monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.setenv("NO_COLOR", "1")
    monkeypatch.setenv("COLUMNS", "80")
    lines = render(Event("status", "info", STATUS), 0).splitlines()
    assert max(map(len, lines)) <= 80
    table = [["demon", "prediction", "explained"], ["near", "1234", "90%"], ["new", "0", "none"]]
    assert [line.split() for line in lines[-4:]] == [*table, ["if_left", "0.25", "untested"]]


@pytest.mark.parametrize(("is_journal", "opening"), [(True, "<4>{"), (False, "{")])
def test_only_the_journal_itself_gets_a_priority_prefix_and_a_short_status(tmp_path, is_journal, opening):
    script = f"from robotd.console import *; log(Event('status', 'warning', {STATUS}))"
    with (tmp_path / "out").open("w") as out:
        stream = os.fstat(out.fileno())
        journal = f"{stream.st_dev}:{stream.st_ino if is_journal else 0}"
        subprocess.run(
            [sys.executable, "-c", script], stdout=out, env={**os.environ, "JOURNAL_STREAM": journal}
        )
    line = (tmp_path / "out").read_text()
    assert line.startswith(opening)
    entry = json.loads(line.removeprefix("<4>"))
    assert {"event", "level", "timestamp", "message"} <= entry.keys()
    assert ("pose" in entry) != is_journal
