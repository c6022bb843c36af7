import io
import json
from dataclasses import replace

import numpy as np
import pytest
from rich.console import Console

from robotd.cli import offline as cli
from robotd.errors import InputError
from robotd.offline.bench import figures as bench
from robotd.offline.bench.workloads import PlainKernel, Workload, least_bytes_per_step, step_times_ns

TINY = Workload(24, 4, n_banks=5, bank_size=3, listing=True)


@pytest.mark.parametrize("dense", [False, True])
@pytest.mark.parametrize(("targets", "hold"), [("fixed", 1), ("soft", 1), ("soft", 4)])
def test_the_baselines_learn_what_the_horde_learns(dense, targets, hold):
    workload = replace(TINY, targets=targets, hold=hold)
    stream, horde, baseline = workload.stream(200), workload.horde(), PlainKernel(workload, dense=dense)
    step_times_ns(horde, stream)
    baseline.step_times_ns(stream)
    w = horde.read_weights(np.arange(workload.n_demons))[0][:, 0]
    assert w.max() > 0
    np.testing.assert_allclose(baseline.w, w, atol=1e-3 * w.max())


def test_tiles_change_at_the_rate_asked_for():
    active = replace(TINY, n_features=4000, tile_change=0.2).stream(2000).active
    assert (np.diff(active, axis=0) != 0).mean() == pytest.approx(0.2, abs=0.02)


def test_rows_that_stay_open_move_no_bytes_and_those_of_other_actions_do():
    still = replace(TINY, hold=1000, tile_change=0).stream(1000)._replace(decisions=np.arange(1000) % 10 == 0)
    alone, every = (least_bytes_per_step(still, 24, np.full((1, 5), weighed)) for weighed in (False, True))
    assert every - alone == pytest.approx(4 * 4 * 8 * 2 / 10)  # actions, rows, bytes, both ways, ticks
    assert alone < 25


def test_the_command_reports_every_figure_and_keeps_within_its_memory(monkeypatch, capsys):
    monkeypatch.setattr(bench, "COMPARED", [TINY])
    monkeypatch.setattr(bench, "FILLED", [])
    cli.bench_command(as_json=True)
    (compared,) = json.loads(capsys.readouterr().out)["steps"]
    assert min(compared[name] for name in ("robotd_ns", "sparse_ns", "dense_ns")) > 0

    filled = bench.fill(replace(TINY, n_banks=1, hold=bench.HOLD), budget_ms=10_000, most_bytes=200_000)
    assert 100_000 < filled["measured_demons"] * filled["bytes_per_demon"] <= 200_000
    console = Console(file=io.StringIO(), width=200)
    console.print(bench.comparison_table([compared]), bench.capacity_table([filled], 6))
    assert f"{filled['demons_in_budget']:,}" in console.file.getvalue()


@pytest.mark.parametrize("options", [{"budget_ms": float("nan")}, {"budget_ms": 0}, {"memory_mb": 10**9}])
def test_impossible_options_are_refused(options):
    with pytest.raises(InputError):
        cli.bench_command(**options)
