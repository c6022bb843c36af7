"""`robotd scores`, on a loop that runs on the virtual clock."""

import json
from concurrent.futures import ThreadPoolExecutor, wait

import numpy as np
import pytest

from robotd.cli.scores import scores_command
from robotd.errors import InputError
from robotd.offline.replay.command import Replay, replay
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
    *rows, _, legend = capsys.readouterr().out.splitlines()[3:]
    assert legend.startswith("Untested:")
    assert rows[0].split()[4] == max(live, key=lambda name: live[name]["explained"] or 0)
    assert rows[-1].split()[::2][:2] == ["untested", "flat"]


def test_a_checkpoint_that_a_table_taught_has_scores(tmp_path, capsys):
    table, config, saved = (tmp_path / name for name in ("log.csv", "ask.yaml", "taught.npz"))
    np.savetxt(table, np.sin(np.arange(3000) / 30), header="wave", comments="")
    config.write_text("demons: {soon: {horizon_s: 0.1, z: wave}}")
    replay(Replay([table], config, save_checkpoint=saved))
    capsys.readouterr()
    scores_command(as_json=True, checkpoint=saved)
    line = json.loads(capsys.readouterr().out)
    assert line["explained"] > line["reading"] > 0.5 and "wave" in line["question"]

    for mistaken, flag in ((saved, "--checkpoint"), (tmp_path, "--state-dir")):
        with pytest.raises(InputError, match=f"Put {flag} before it"):
            scores_command(mistaken)
    with pytest.raises(InputError, match="its own config"):
        scores_command(config, checkpoint=saved)
