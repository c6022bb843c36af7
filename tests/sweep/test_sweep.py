import csv
import json
import signal
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import psutil
import pytest

from robotd.api import run_config
from robotd.compiler.build import build_for_robot
from robotd.config.loader import load_config
from robotd.errors import InputError, RobotdError
from robotd.offline.sweep import cluster as sweep_cluster
from robotd.offline.sweep.results import SweepFolder
from robotd.offline.sweep.run import Sweep, sweep
from robotd.sim.mechanics.world import load_world
from tests.support.cluster import cluster
from tests.support.recordings import SMALL, Run

WAVES = """\
# Two waves, in very different units.
features:
  - {tiles: {small: [-1, 1], slope: [-1, 1]}, tilings: 4}
learning:
  rate: 0.01    # to be tuned
demons:
  small_soon: {beta: 0.2, z: small}
  large_soon: {beta: 0.2, z: large}
"""
RATES = "learning.rate=0.0001,0.1,0.003"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("waves.yaml").write_text(WAVES)
    write_waves("waves.csv")


def write_waves(name, rows=600, scale=1e4):
    phase = np.arange(rows) / 9
    columns = np.column_stack([np.sin(phase), np.cos(phase), scale * np.cos(phase) ** 3])
    np.savetxt(name, columns, header="small,slope,large", delimiter=",", comments="")


def swept(*grid, config="waves.yaml", inputs=("waves.csv",), output="out", serial=True, **options):
    sweep(Sweep(Path(config), grid, Path(output), [*map(Path, inputs)], serial=serial, **options))
    return table(output)


def table(output="out"):
    with Path(output, "results.csv").open(newline="") as file:
        return list(csv.DictReader(file))


def logged(capsys, name):
    events = map(json.loads, capsys.readouterr().out.splitlines())
    return [event for event in events if event["event"] == name]


def test_the_error_is_that_against_true_returns_over_the_second_half():
    write_waves("waves.csv", rows=2000)
    [row] = swept("learning.rate=0.01")
    run, errors = run_config("waves.yaml", "waves.csv"), []
    for name in ("small", "large"):
        weights = 0.2 * 0.8 ** np.arange(200)
        returns = np.array(
            [
                np.average(z := run.signals[name][t + 1 : t + 201], weights=weights[: len(z)])
                for t in range(1000, 1979)
            ]
        )
        errors.append(np.mean((run.predictions[f"{name}_soon"][1000:1979] - returns) ** 2) / returns.var())
        assert float(row[f"of {name}_soon"]) == pytest.approx(errors[-1], rel=1e-3)
    assert float(row["error"]) == pytest.approx(np.sqrt(np.prod(errors)), rel=1e-3)


def test_the_best_config_keeps_its_comments_and_units_do_not_matter():
    rows = swept(RATES)
    assert [(row["rank"], row["learning.rate"]) for row in rows] == [
        ("1", "0.1"),
        ("2", "0.003"),
        ("3", "0.0001"),
    ]
    assert Path("out/best.yaml").read_text() == WAVES.replace("0.01 ", "0.1  ")
    write_waves("waves.csv", scale=1e-3)
    for before, after in zip(rows, swept(RATES), strict=True):
        assert float(after["error"]) == pytest.approx(float(before["error"]), rel=1e-3)


def test_other_questions_are_ranked_apart(capsys):
    rows = swept("demons.small_soon.β=0.9,0.2", "learning.rate=0.001,0.1")
    found = [" ".join(list(row.values())[:4]) for row in rows]
    assert found == ["1 1 0.2 0.1", "1 2 0.2 0.001", "2 1 0.9 0.1", "2 2 0.9 0.001"]
    assert logged(capsys, "questions_differ")
    betas = [
        load_config(Path("out", name)).value.demons["small_soon"].beta
        for name in ("best.yaml", "best-2.yaml")
    ]
    assert betas == [0.2, 0.9]
    rows = swept("demons.small_soon.β=0.9,0.2", demons=["large_soon"])
    assert [row["group"] for row in rows] == ["1", "1"]
    assert not Path("out/best-2.yaml").exists()


def test_an_interrupted_sweep_resumes_but_never_from_another_config_or_other_data(monkeypatch, capsys):
    remember = SweepFolder.remember

    def interrupt(*arguments):
        remember(*arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(SweepFolder, "remember", interrupt)
        swept(RATES)

    def jobs_run():
        capsys.readouterr()
        swept(RATES)
        return len(logged(capsys, "job_done"))

    assert jobs_run() == 2
    assert table() == swept(RATES, output="whole")
    Path("waves.yaml").write_text(f"{WAVES}# a remark\n")
    assert jobs_run() == 0
    next(Path("out/jobs").iterdir()).write_text("[[")
    assert jobs_run() == 1
    Path("waves.yaml").write_text(WAVES.replace("tilings: 4", "tilings: 2"))
    assert jobs_run() == 3
    write_waves("waves.csv", rows=500)
    assert jobs_run() == 3


def test_failed_jobs_lose_no_other():
    Path("broken.csv").write_text("small,slope,large\n1,2,3\n1,2,3\n1,high,3\n")
    Path("waves.yaml").write_text(WAVES.replace("slope:", "s:") + "signals: {s: slope}\n")
    with pytest.raises(RobotdError, match="3 of 4 jobs failed") as failure:
        swept("signals.s=slop,slope", inputs=["waves.csv", "broken.csv"])
    assert failure.value.exit_status == 1
    good, bad = table()
    assert (good["rank"], good["on broken.csv"], bad["rank"], bad["error"]) == ("1", "", "", "")
    assert good["failure"].startswith("broken.csv:4: ")
    assert bad["failure"].startswith("waves.yaml:9: ") and "Did you mean 'slope'" in bad["failure"]


def test_the_users_text_stays_text():
    Path("waves.yaml").write_text(WAVES + 'signals: {"<b>&": 1}\n')
    write_waves("=1+1.csv")
    rows = swept('signals."<b>&"=-small,-1,small<1', inputs=["=1+1.csv"])
    assert [row['signals."<b>&"'] for row in rows] == ["'-small", "-1", "small<1"]
    assert "on =1+1.csv" in rows[0]
    picture = ElementTree.parse("out/plot.svg")
    assert {'signals."<b>&"', "small<1"} <= {text.text for text in picture.iterfind(".//{*}text")}
    assert len(picture.findall(".//{*}circle")) == 3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"seeds": 2}, "for the emulator"),
        ({"workers": 2}, "Give only one"),
        ({"demons": ["smal_soon"]}, "Did you mean 'small_soon'"),
        ({"inputs": ["nothing.csv"]}, "no such file"),
        ({"inputs": [], "seconds": float("inf")}, "above 0"),
        ({"inputs": [], "seeds": 10**9}, "the limit is 50,000"),
        ({"inputs": [], "seeds": 1}, "no setting could be ranked. waves.yaml:3"),
        ({"output": "."}, "other files"),
        ({"output": "-"}, "standard output"),
        ({"output": "waves.csv"}, "cannot make"),
        ({"serial": False, "scheduler": "nonsense://127.0.0.1"}, "cannot reach"),
    ],
)
def test_a_mistake_gets_one_message(options, message):
    with pytest.raises(InputError, match=message):
        swept(RATES, **options)


def test_a_sweep_never_replaces_its_own_config():
    swept(RATES)
    with pytest.raises(InputError, match="this sweep's config"):
        swept("learning.eta=0,1", config="out/best.yaml")


def test_without_dask_the_message_says_how_to_get_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(InputError, match=r"pip install .*\[sweep\].* --serial"):
        swept(RATES, serial=False)


def test_off_policy_demons_and_greedy_ones_are_ranked_or_named_as_unscored(capsys):
    greedy = "  fastest: {pi: greedy, beta: 0.1, z: wheel_left}"
    Path("robot.yaml").write_text(SMALL.replace("pi: forward", "pi: left") + greedy)
    best, worst = swept("demons.ahead.rate=1e-6,0.1", config="robot.yaml", inputs=[], seeds=1, seconds=60)
    assert best["demons.ahead.rate"] == "0.1"
    assert float(best["of ahead"]) < float(worst["of ahead"]) / 2
    assert float(best["of fastest"]) > 0
    assert not logged(capsys, "demons_not_scored")
    Run(Path("day"), SMALL + "behavior: {policy: uniform, repeat: 0.7}").run(90).close()
    best, worst = swept("demons.fastest.rate=1e-6,0.1", config="robot.yaml", inputs=["day"])
    assert float(best["of fastest"]) < float(worst["of fastest"]) / 2
    capsys.readouterr()
    Run(Path("night")).run(4).close()
    swept("learning.rate=0.1", config="robot.yaml", inputs=["night"])
    assert logged(capsys, "demons_not_scored")[0]["demons"] == ["ahead", "fastest"]


def write_emulated_config():
    Path("lab").mkdir()
    Path("lab/cell.yaml").write_text(
        "start: {at: [400, 400]}\nwalls: [{points: [[0, 0], [900, 0], [900, 900], [0, 900]], closed: true}]"
    )
    Path("lab/base.yaml").write_text("extends: parent.yaml")
    Path("lab/parent.yaml").write_text("extends: create2")
    Path("lab/robot.yaml").write_text(SMALL + "robot: {model: base.yaml}\nsim: {world: cell.yaml}\n")


# Where no failure is allowed, Dask gives up on every job that the dead worker held.
@pytest.mark.parametrize("allowed_failures", [3, 0])
def test_a_cluster_that_loses_a_worker_gives_the_table_of_the_jobs_run_one_by_one(tmp_path, allowed_failures):
    write_emulated_config()
    for seed in range(2):
        Run(Path(f"night{seed}"), seed=seed).run(4).close()
    recorded = {"config": "lab/robot.yaml", "inputs": ["night0", "night1"]}
    emulated = {"config": "lab/robot.yaml", "inputs": [], "seeds": 2, "seconds": 4}
    with cluster(tmp_path / "cluster", fatal_job=2, allowed_failures=allowed_failures) as (address, workers):
        for name, options in {"recorded": recorded, "emulated": emulated}.items():
            rows = swept(RATES, output=name, serial=False, scheduler=address, **options)
            assert len({row["error"] for row in rows}) == 3
            assert rows == swept(RATES, output=f"{name}-serial", **options)
            assert {worker.exitcode for worker in workers} == {None, -signal.SIGKILL}
    best = load_config(Path("emulated/best.yaml"))
    assert build_for_robot(best).hardware.profile.name == "base"
    assert load_world(best).value.start.at == [400, 400]


def test_the_local_cluster_listens_on_loopback_only_and_lets_no_stranger_in(monkeypatch):
    run_on, listening = sweep_cluster.run_on, set()

    def spy(client, *arguments):
        assert client.scheduler.address.startswith("tls://127.0.0.1:")
        assert client.security.require_encryption
        for process in (psutil.Process(), *psutil.Process().children()):
            listening.update(s.laddr.ip for s in process.net_connections() if s.status == psutil.CONN_LISTEN)
        return run_on(client, *arguments)

    monkeypatch.setattr(sweep_cluster, "run_on", spy)
    assert swept(RATES, serial=False, workers=1) == swept(RATES, output="serial")
    assert listening == {"127.0.0.1"}


def test_ctrl_c_while_the_local_cluster_starts_ends_the_sweep_but_no_worker(monkeypatch):
    start, masks = sweep_cluster._local_cluster, []

    def interrupted(workers):
        signal.raise_signal(signal.SIGINT)
        started = start(workers)
        status = Path(f"/proc/{started.workers[0].pid}/status").read_text()
        masks.append(int(status.partition("SigBlk:")[2].split()[0], 16))
        return started

    monkeypatch.setattr(sweep_cluster, "_local_cluster", interrupted)
    with pytest.raises(KeyboardInterrupt):
        swept(RATES, serial=False, workers=1)
    assert masks[0] & 1 << signal.SIGINT - 1


def test_weeded_demons_do_not_count():
    Path("waves.yaml").write_text(WAVES + "  pool: {beta: 0.2, z: {random: 3}, weed: true}\n")
    (row,) = swept("learning.rate=0.1")
    assert [column for column in row if column.startswith("of ")] == ["of small_soon", "of large_soon"]
    with pytest.raises(InputError, match="weeded"):
        swept("learning.rate=0.1", demons=["pool"])
    assert "of pool[z=random0]" in swept("weeding.paused=true", demons=["pool"])[0]


def test_a_key_that_changes_nothing_is_named(capsys):
    swept("learning.rate=0.01,0.1", "sim.world=pen,hall", "learning.eta=0.001")
    assert [event["key"] for event in logged(capsys, "key_without_effect")] == ["sim.world"]
