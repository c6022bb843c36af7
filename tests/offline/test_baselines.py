"""The baselines, against their definitions written out on an export."""

import csv

import numpy as np
import pytest

from robotd.horde.banks import Shape
from robotd.offline.replay import blocks, sample
from robotd.offline.replay.command import Replay, replay
from robotd.scoring import ridge
from tests.support.dashboards import discounted_future
from tests.support.recordings import LARGE, Run

TICKS = 4000
PHASE = np.arange(TICKS) % 100
WAVE = np.sin(2 * np.pi * PHASE / 100)
ON_PHASE = "features: [{tiles: {phase: [0, 100]}, tilings: 4, bins: 26}]\n"


def rows_of(file):
    return list(csv.DictReader(file.read_text().splitlines()))


def scored(folder, config, options=(), **columns):
    table = np.column_stack(list(columns.values()))
    np.savetxt(folder / "log.csv", table, "%.6f", ",", header=",".join(columns), comments="")
    (folder / "ask.yaml").write_text(config)
    replay(Replay([folder / "log.csv"], folder / "ask.yaml", scores=folder / "scores.csv", **dict(options)))
    return {row["demon"]: row for row in rows_of(folder / "scores.csv")}


@pytest.mark.parametrize(("rows", "n_actions"), [(200, 3), (200, 1), (5, 3)])
def test_the_ridge_fit_is_the_plain_one(rows, n_actions):
    rng, shape = np.random.default_rng(0), Shape(6, 2, n_actions, 1, 1, shared=0)
    active = np.column_stack([rng.integers(3, size=rows), rng.integers(3, 6, size=rows)]).astype(np.int32)
    actions = rng.integers(n_actions, size=rows).astype(np.int32)
    examples = ridge.Examples(active, actions, rng.normal(size=(rows, 1)))
    x = np.zeros((rows, n_actions + 1, 6))
    for row, features, action in zip(x, active, actions, strict=True):
        row[action, features], row[-1, features] = 1, 2
    x = x.reshape(rows, -1)
    weights = np.linalg.solve(x.T @ x + 5 * np.eye(x.shape[1]), x.T @ examples.returns).reshape(-1, 6, 1)
    assert ridge.fit([examples], shape, [5])[0] == pytest.approx(weights[:-1] + 2 * weights[-1])


@pytest.mark.parametrize("stride", [1, 16])
def test_errors_are_against_the_defined_returns_however_thin_the_sample(tmp_path, monkeypatch, stride):
    monkeypatch.setattr(sample, "MOST_ROWS", 4096 // stride)
    monkeypatch.setattr(blocks, "MOST_TICKS", 333)
    wave = 3 + WAVE + np.random.default_rng(0).normal(0, 0.3, TICKS)
    config = ON_PHASE + "demons: {soon: {beta: [0.1, 0.05], z: wave}}"
    options = {"export": tmp_path / "all.csv", "curves": tmp_path / "curves.csv"}
    row = scored(tmp_path, config, options, phase=PHASE, wave=wave)["soon[beta=0.1]"]
    predictions = np.array([float(tick["soon[beta=0.1]"]) for tick in rows_of(tmp_path / "all.csv")])
    ticks = np.arange(TICKS // 2, TICKS - 44, stride)
    returns = discounted_future(np.append(wave, np.zeros(200)), 0.1, 200)[ticks]
    means = np.cumsum(wave) / np.arange(1, TICKS + 1)
    for key, guesses in (("", predictions), ("reading_", wave), ("mean_", means)):
        error = np.sqrt(np.mean((guesses[ticks] - returns) ** 2))
        assert float(row[f"{key}error"]) == pytest.approx(error, rel=0.002)
        assert float(row[f"{key}explained"]) == pytest.approx(1 - error**2 / returns.var(), abs=0.005)
    assert float(row["ridge_explained"]) > 0.9 and row["span"] == "20 to 40 s"
    points = rows_of(tmp_path / "curves.csv")
    assert {point["time_scale_s"] for point in points} == {"0.1", "0.2"}
    assert float(points[0]["explained"]) < float(points[-1]["explained"])


def test_the_running_mean_is_of_the_returns_where_an_event_ends_the_question(tmp_path):
    config = ON_PHASE + "demons: {hit: {beta: 1 if bump else 0.05, z: bump}}"
    row = scored(tmp_path, config, phase=PHASE, bump=PHASE >= 85)["hit"]
    assert float(row["mean_explained"]) == pytest.approx(0, abs=0.02)  # as the best constant's


def test_the_ridge_never_sees_the_rows_that_judge_it(tmp_path):
    flicker, ticks = (-1.0) ** PHASE, np.arange(TICKS)
    turns, late = np.where(ticks < TICKS // 2, flicker, -flicker), np.where(ticks < 1500, np.nan, flicker)
    config = "features: [{tiles: {odd: [0, 1]}}]\ndemons: {it: {beta: 1, z: [turns, late, rises, 7]}}"
    rows = scored(tmp_path, config, odd=PHASE % 2, turns=turns, late=late, rises=ticks)
    # It gives the opposite answer, so its squared error is four times the variance.
    assert float(rows["it[z=turns]"]["ridge_explained"]) == pytest.approx(-3, abs=0.1)
    assert min(float(rows[f"it[z={z}]"]["ridge_explained"]) for z in ("late", "rises")) > 0.95
    assert rows["it[z=7]"]["explained"] == rows["it[z=7]"]["ridge_explained"] == ""


def test_a_fit_that_is_too_large_says_so_and_a_slow_question_is_untested(tmp_path, monkeypatch):
    monkeypatch.setattr(ridge, "MOST_CELLS", 1000)
    config = ON_PHASE + 'demons: {"=now": {beta: 0.5, z: wave}, slow: {beta: 0.003, z: wave}}'
    rows = scored(tmp_path, config, phase=PHASE, wave=WAVE)
    assert (rows["'=now"]["ridge_error"], rows["'=now"]["no_ridge"]) == ("", ridge.TOO_LARGE)
    assert float(rows["'=now"]["reading_explained"]) > 0.9 and rows["slow"]["error"] == ""


def test_every_demon_of_a_recording_has_a_row(tmp_path):
    files = Run(tmp_path, LARGE).run(30).close().files
    summary = replay(Replay(files, scores=tmp_path / "scores.csv"))
    rows = {row["demon"]: row for row in rows_of(tmp_path / "scores.csv")}
    assert len(rows) == 164 and rows["speed[beta=0.1]"]["ridge_error"] and not rows["ahead"]["ridge_error"]
    tested = [row for row in rows.values() if row["explained"]]
    worse = sum(float(row["error"]) > float(row["reading_error"]) for row in tested)
    assert len(tested) > 2 and summary.fields["baselines"]["reading"] == {
        "compared": len(tested),
        "worse": worse,
    }
