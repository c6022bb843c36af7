"""`robotd scores`, on a loop that runs on the virtual clock."""

import json
from concurrent.futures import ThreadPoolExecutor, wait

import pytest

from robotd.cli.scores import scores_command
from robotd.errors import InputError
from tests.support.dashboards import VirtualLoop
from tests.support.recordings import SMALL

CONFIG = f"""{SMALL}
  flat: {{beta: 0.1, z: 1}}
"""


def test_the_daemon_and_its_checkpoint_tell_the_same_scores(tmp_path, capsys):
    def scores(config=None):
        scores_command(config, tmp_path, as_json=True)
        return {line["demon"]: line for line in map(json.loads, capsys.readouterr().out.splitlines())}

    (config := tmp_path / "robot.yaml").write_text(CONFIG)
    with pytest.raises(InputError, match="no checkpoint"):
        scores(config)
    loop = VirtualLoop(tmp_path, CONFIG)
    loop.run.run(90)
    with ThreadPoolExecutor(1) as pool:
        asked = pool.submit(scores)
        while wait([asked], timeout=0.002).not_done:  # Only the feed goes on, so the scores hold still.
            loop.run.simulation.time_ns += 10**7
            loop.telemetry.tick(loop.run.simulation.time_ns)
    live, watched = asked.result(), loop.core.agent.scoreboard.report()
    loop.close()

    assert live["speed[beta=0.1]"]["explained"] == watched["speed[beta=0.1]"]["explained"] > 0.5
    assert "wheel" in live["speed[beta=0.1]"]["question"]
    assert live["flat"]["explained"] is live["flat"]["reading"] is None
    assert scores() == scores(config) == live
    scores_command(None, tmp_path)
    rows = capsys.readouterr().out.splitlines()[3:]
    assert rows[0].split()[4] == max(live, key=lambda name: live[name]["explained"] or 0)
    assert rows[-1].split()[::2][:2] == ["untested", "flat"]
