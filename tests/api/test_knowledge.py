import csv
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

from robotd import api
from robotd.compiler.questions import question_of
from robotd.offline.knowledge import maps
from robotd.offline.knowledge.command import MapRequest, draw_map
from robotd.offline.replay.command import Replay, replay
from robotd.offline.replay.playback import open_playback, play
from tests.support.recordings import LARGE, SMALL, Run

CYCLE = np.tile([0, 1, 2, 7, 8, 9], 700)
TABLE = """
features: [{tiles: {"a<b>": [0, 9]}, tilings: 1, bins: 10}]
demons:
  next: {beta: 1, z: lamp}
"""


@pytest.fixture(scope="module", params=[SMALL, LARGE, "demons: {soon: {beta: 0.05, z: wheel_left}}"])
def run(request, tmp_path_factory):
    return Run(tmp_path_factory.mktemp("state"), request.param).run(6).close()


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    """The lamp comes on after 2, and at no other time."""
    folder = tmp_path_factory.mktemp("table")
    rows = "".join(f"{cell},{int(cell == 7)}\n" for cell in CYCLE)
    (folder / "log.csv").write_text(f"a<b>,lamp\n{rows}")
    (folder / "my.yaml").write_text(TABLE)
    replay(Replay([folder / "log.csv"], folder / "my.yaml", save_checkpoint=folder / "saved.npz"))
    return folder


def test_a_checkpoint_predicts_what_the_robot_would_in_its_last_state(run):
    known, past, agent = api.load_checkpoint(run.state_dir), api.load_recording(run.state_dir), run.core.agent
    expected = np.zeros((agent.blueprint.n_demons, len(known.actions)))
    agent.horde.action_values(agent.blueprint.slot_of, expected)
    assert np.ptp(expected) > 0.1
    for number, action in enumerate(known.actions[:2]):
        predicted = known.predict(past.signals, action=action)
        assert [predicted[name][-1] for name in known.demons] == pytest.approx(expected[:, number], abs=1e-2)
    assert known.features(past.signals)[-1].tolist() == agent.horde.active.tolist()
    assert 3 < known.trained_s()[known.demons[0]] < 6
    assert "what will wheel_left be" in known.questions()[known.demons[0]]


def test_a_map_averages_the_checkpoints_predictions_in_the_states_met(run, tmp_path):
    known, past = api.load_checkpoint(run.state_dir), api.load_recording(run.state_dir)
    name = "ahead" if "ahead" in known.demons else "soon"
    drawn = draw_map(
        MapRequest(name, "wheel_left", "wheel_right", tmp_path / "map.svg", state_dir=run.state_dir)
    )
    predicted = known.predict(past.signals, name, None if name == "ahead" else past.action)[name]
    met = np.isfinite(predicted)
    places = past.signals["wheel_right"][met], past.signals["wheel_left"][met]
    counts, sums = (np.histogram2d(*places, drawn.edges[::-1], weights=w)[0] for w in (None, predicted[met]))
    assert drawn.counts.tolist() == counts.tolist() and 1 < (counts > 0).sum() < counts.size
    assert np.isnan(drawn.values[counts == 0]).all()
    assert drawn.values[counts > 0] == pytest.approx(sums[counts > 0] / counts[counts > 0], abs=1e-3)
    assert len(ElementTree.parse(tmp_path / "map.svg").findall(".//{*}title")) == (counts > 0).sum()


def test_a_tables_map_shows_the_true_answer_and_leaves_the_rest_blank(table):
    request = MapRequest("next", "a<b>", None, table / "map.csv", [table / "log.csv"], table / "saved.npz")
    draw_map(request)
    cells = [row["prediction"] for row in csv.DictReader((table / "map.csv").read_text().splitlines())]
    assert cells[3:7] == [""] * 4
    assert [float(cell) for cell in cells if cell] == pytest.approx([0, 0, 1, 0, 0, 0], abs=0.05)
    for _ in range(2):
        draw_map(request._replace(output=table / "map.svg"))
    assert "a<b>" in ElementTree.parse(table / "map.svg").getroot().itertext()
    (table / "mine.svg").write_text("<svg/>")
    for change, told in [
        ({"output": table / "mine.svg"}, "exists already"),
        ({"demon": "nxt"}, "next"),
        ({"x": "lmp"}, "lamp"),
        ({"inputs": (), "state_dir": table}, "no recording goes with"),
    ]:
        with pytest.raises(api.InputError, match=told):
            draw_map(request._replace(**change))


def test_a_long_input_is_thinned_evenly_and_the_telling_signal_is_found(run, monkeypatch):
    monkeypatch.setattr(maps, "MOST_STATES", 100)
    playback, visits = open_playback(run.files, None), maps.Visits()
    play(playback, [visits], signals=None)
    drawn = visits.best_map(0)
    assert drawn.signals[0] == "wheel_left" and len(drawn.signals) <= 2
    assert drawn.counts.sum() in [-(-run.core.agent.steps // stride) for stride in (4, 8)]


def test_no_signal_is_assumed_and_a_given_one_replaces_its_formula(table, tmp_path):
    lamp = api.load_checkpoint(table / "saved.npz")
    assert lamp.predict({"a<b>": [2, 8], "lamp": 0})["next"] == pytest.approx([1, 0], abs=0.05)
    with pytest.raises(api.InputError, match="needs the signals lamp"):
        lamp.predict({"a<b>": 2})

    known = api.load_checkpoint(Run(tmp_path).run(2).close().state_dir)
    with pytest.raises(api.InputError, match="ir_center_left, ir_center_right"):
        known.features({"wheel_left": 0})
    step = {"ir": [0] + [1500] * 200, "wheel_left": 0}
    remembered, held = known.features(step), known.features(step | {"smooth": 1500})
    assert remembered[1].tolist() != held[1].tolist() == remembered[-1].tolist()
    assert known.features(step).tolist() == remembered.tolist()


def test_a_checkpoint_keeps_a_tables_automatic_ranges(table):
    (table / "auto.yaml").write_text("demons: {next: {beta: 1, z: {each: 'l*'}}}")
    replay(Replay([table / "log.csv"], table / "auto.yaml", save_checkpoint=table / "auto.npz"))
    (predicted,) = (
        api.load_checkpoint(table / "auto.npz").predict({"a<b>": CYCLE, "lamp": CYCLE == 7}).values()
    )
    assert predicted[-6:] == pytest.approx([0, 0, 1, 0, 0, 0], abs=0.2)


def test_a_checkpoint_tells_what_its_weeded_demons_have_come_to_ask(tmp_path):
    pool = "{beta: 0.5, z: {random: 3, of: {cliff: [0, 1], wheel_drop: [0, 1]}}, weed: true}"
    run = Run(tmp_path, f"weeding: {{round_s: 2}}\ndemons: {{pool: {pool}}}")
    first = [question_of(run.core.blueprint, demon).caption for demon in range(3)]
    run.run(14).close()
    last = [question_of(run.core.blueprint, demon).caption for demon in range(3)]
    assert list(api.load_checkpoint(tmp_path).questions().values()) == last != first


def test_a_version_1_checkpoint_says_how_to_open_it():
    with pytest.raises(api.InputError, match="save it anew"):
        api.load_checkpoint(Path(__file__).parents[1] / "formats/checkpoint-v1.npz")


def test_true_returns_are_those_worked_by_hand():
    found = api.true_returns(beta=[0, 0.5, 0.5, 1, 0.5], z=[9, 0, 4, 8, 9], r=1)
    assert found[:3].tolist() == [4.75, 7.5, 9] and np.isnan(found[3:]).all()


def test_the_tile_coder_shares_more_tiles_between_nearer_values():
    coder = api.TileCoder([[0, 21]], tilings=4, bins=6)
    active = coder.encode(np.arange(5)[:, None] + 8.5)
    assert (coder.n_features, coder.n_active) == (24, 4)
    assert (active == active[0]).sum(axis=1).tolist() == [4, 3, 2, 1, 0]
    with pytest.raises(ValueError, match="finite"):
        coder.encode([np.nan])
