"""The compiled loop against the agent's own `act` and `learn`, and a skipping replay against a whole one."""

import numpy as np
import pytest

from robotd import api
from robotd.api.runs import _Collector
from robotd.config.loader import parse_config
from robotd.core.many_ticks import ManyTicks
from robotd.horde import progress
from robotd.offline.replay import blocks, seeking
from robotd.offline.replay.command import Replay, replay
from robotd.offline.replay.playback import open_playback, play
from robotd.offline.replay.scores import Scores
from robotd.robot.devices import Control
from robotd.store.table.log import TableOptions
from tests.support.recordings import LARGE, SMALL, Run, ticks_in

# It brings out every event of the parts: a demon diverges, one is not covered, and a range is off.
TABLE = """
signals: {smooth: "average(x, 0.1)", went: "prev(x) + last_action + ticks_to_decision"}
features:
  - {tiles: {x: [0, 1]}, tilings: 4, bins: 3}
  - {tiles: {smooth: [5, 6]}, tilings: 2, bins: 2}
demons:
  soon: {beta: [0.5, 0.05], z: [y, went]}
  going: {pi: go, beta: 0.1, r: y}
  never: {pi: jump, beta: 0.1, z: y}
  best: {pi: greedy, beta: 0.1, z: y}
  wild: {pi: go, beta: 0.001, r: y, lambda: 1, alpha: 1, ratio: raw, bounds: false}
  quick: {beta: 0.5, z: y, rate: 0.3}
  pool: {beta: 0.1, z: {random: 5}}
"""


def write_table(path, rows=10_000):
    rng = np.random.default_rng(0)
    times = np.cumsum(rng.choice([0.01, 0.02, 9], rows, p=[0.9, 0.0995, 0.0005]))
    x = 0.5 + 0.45 * np.sin(np.arange(rows) / 30)
    y = np.where(np.arange(rows) < 0.9 * rows, x, 1 - x)
    x[[700, 701, 2500]] = y[[710, 1100, 4900]] = np.nan
    actions = rng.choice(["go", "wait"], rows, p=[0.2, 0.8])
    lines = [
        f"{t:.2f},{a:.4f},{b:.4f},{c},0.2,0.8,0\n" for t, a, b, c in zip(times, x, y, actions, strict=True)
    ]
    path.write_text("time,x,y,action,b_go,b_wait,b_jump\n" + "".join(lines))
    return path


class Tracks:
    def __init__(self):
        self.seen = []

    def follow(self, block):
        fixed = block.agent.blueprint.catalog.find("going") or block.agent.blueprint.catalog.find("ahead")
        self.places = block.keep_tracks([0, fixed])

    def add(self, block):
        self.seen.append(block.tracks(self.places).copy())


def outcome(opened):
    playback, scores, tracks = opened(), Scores(), Tracks()
    collector = _Collector(playback, ())
    play(playback, [collector, scores, tracks], signals=None)
    agent = playback.agent
    slots = np.arange(agent.blueprint.n_demons)
    return {
        **vars(collector.run()),
        "scores": {name: score.windows for name, score in scores.finish().items()},
        "tracks": np.concatenate(tracks.seen, axis=2),
        "learned": [array.tobytes() for array in agent.horde.read_weights(slots)],
        "kept": [agent.snapshot(), agent.states.arrays(transient=True), agent.read_traits(slots)],
        "watched": agent.scoreboard.report(),
    }


def both_ways(monkeypatch, opened):
    spans, run = [], ManyTicks.run
    monkeypatch.setattr(ManyTicks, "run", lambda self, *span: spans.append(span) or run(self, *span))
    compiled = outcome(opened)
    assert sum(end - first for first, end in spans) == (compiled["action"] != "").sum()
    monkeypatch.setattr(blocks, "can_run", lambda *_: False)
    np.testing.assert_equal(compiled, outcome(opened))
    return compiled


def test_a_table_gives_the_same_in_blocks_as_row_by_row(tmp_path, monkeypatch):
    monkeypatch.setattr(progress, "GAP_S", 0.3)  # A surprise needs many looks before it.
    path, config = write_table(tmp_path / "log.csv"), parse_config(TABLE, "c.yaml")
    result = both_ways(monkeypatch, lambda: open_playback([path], config, TableOptions("time")))
    told = {event.name for event in result["events"]}
    assert "range_does_not_fit" in told
    assert told >= {"signal_not_finite", "signals_finite", "demon_reset", "policy_not_covered", "surprise"}


def test_a_recording_gives_the_same_in_blocks_as_tick_by_tick(tmp_path, monkeypatch):
    run = Run(tmp_path).run(4).run(1, limit=1)
    run.step([Control("pause")])
    run.run(2).step([Control("resume")])
    files = run.run(3).reload(SMALL + "  more: {beta: 0.2, z: ir}\n").run(3).close().files
    result = both_ways(monkeypatch, lambda: open_playback(files, None))
    recorded = [np.frombuffer(tick.predictions, np.float32)[0] for tick in ticks_in(*files) if tick.learning]
    assert next(iter(result["predictions"].values()))[result["action"] != ""].tolist() == recorded


ROTATING = "record: {max_file_mb: 0.1}\n"


def assert_is_the_end_of(whole, part, from_s):
    late = whole.time_s >= from_s
    for field in ("tick", "time_s", "action"):
        np.testing.assert_array_equal(getattr(part, field), getattr(whole, field)[late])
    for field in ("signals", "predictions", "behavior"):
        for name, values in getattr(part, field).items():
            np.testing.assert_array_equal(values, getattr(whole, field)[name][late])


def told(run):
    return [event.name for event in run.events if event.name.startswith("earlier_files")]


def test_a_late_start_skips_files_and_changes_nothing(tmp_path):
    Run(tmp_path, SMALL + ROTATING).run(9).close()
    run = Run(tmp_path, SMALL + ROTATING).run(3)
    run.step([Control("pause")])
    run.run(8).step([Control("resume")])
    files = run.run(5).close().files
    # The first has lost its summary, as in a power cut, so its ticks have to be counted.
    files[0].write_bytes(files[0].read_bytes()[:-2000])
    assert [seeking._indexed_ticks(file) for file in files[:2]] == [None, len(ticks_in(files[1]))]
    whole = api.load_recording(files)
    for from_s in np.cumsum([len(ticks_in(file)) for file in files[:-1]]) / 100:
        part = api.load_recording(files, from_s=from_s)
        assert told(part) == ["earlier_files_skipped"]
        assert_is_the_end_of(whole, part, from_s)

    replay(Replay(files, export=tmp_path / "all.csv"))
    summary = replay(Replay(files, export=tmp_path / "end.csv", from_s=24))
    header, *rows = (tmp_path / "all.csv").read_text().splitlines()
    assert (tmp_path / "end.csv").read_text().splitlines() == [header, *rows[2400:]]
    assert summary.fields["ticks"] < 1000


def test_earlier_files_are_replayed_for_demons_that_a_file_does_not_hold(tmp_path):
    files = Run(tmp_path, LARGE + ROTATING).run(12).close().files
    whole = api.load_recording(files)
    for demons, event in (("fastest", "skipped"), ("pool", "needed"), ((), "needed")):
        part = api.load_recording(files, demons=demons, signals="ir", from_s=11)
        assert told(part) == [f"earlier_files_{event}"] and list(part.signals) == ["ir"]
        assert_is_the_end_of(whole, part, 11)
    with pytest.raises(api.InputError, match="ends at 12 s"):
        api.load_recording(files, demons="fastest", from_s=13)
    with pytest.raises(api.InputError, match="Did you mean 'bump'"):
        api.load_recording(files, signals=["bumpp"])
