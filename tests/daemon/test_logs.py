import json
import os
import subprocess
import sys

import numpy as np
import pytest

from robotd.events import Event
from robotd.logs import render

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
    assert line.isprintable()
    assert line.split()[1:4] == ["error", "reset", "β"]
    assert r"bump\x1b[2J" in line and "=0.123}" in line


@pytest.mark.parametrize(("is_journal", "opening"), [(True, "<4>{"), (False, "{")])
def test_only_the_journal_itself_gets_a_priority_prefix(tmp_path, is_journal, opening):
    script = "from robotd.logs import *; log(Event('slow', 'warning', {}))"
    with (tmp_path / "out").open("w") as out:
        stream = os.fstat(out.fileno())
        journal = f"{stream.st_dev}:{stream.st_ino if is_journal else 0}"
        subprocess.run(
            [sys.executable, "-c", script], stdout=out, env={**os.environ, "JOURNAL_STREAM": journal}
        )
    assert (tmp_path / "out").read_text().startswith(opening)
