"""Features that need no ranges: on a robot, for a question's timers, and from a table's data."""

import re

import numpy as np
import pytest

from robotd.config.loader import parse_config
from robotd.errors import InputError
from robotd.offline.check.summary import range_lines
from robotd.offline.replay.table import TablePlayback
from robotd.offline.simulate import Simulation
from robotd.persistence.checkpoints import save_now, start_from
from robotd.store.checkpoint.file import CheckpointFile
from tests.support.agents import blueprint_of
from tests.support.replays import played

EVERYTHING = 'demons: {soon: {horizon_s: 0.1, z: {each: "*"}}}\n'


def ranges(blueprint):
    return {axis.signal.text: (low, high) for axis, low, high in blueprint.features.automatic_ranges()}


def table(path, config=EVERYTHING, **columns):
    rows = zip(*columns.values(), strict=True)
    path.write_text("\n".join(",".join(map(str, row)) for row in (columns, *rows)) + "\n")
    return TablePlayback(path, parse_config(config, "test.yaml"))


def wave(rows, low=0, high=1):
    return low + (high - low) * (1 + np.sin(np.arange(rows) / 20)) / 2


def test_on_a_robot_ranges_come_from_the_profile():
    config = """
features:
  - {tiles: {voltage: auto, "max(ir_left, wall) / 10": auto}}
  - {each: "wheel_[lr]*"}
"""
    assert ranges(blueprint_of(config)) == {
        "voltage": (12_000, 17_000),
        "max(ir_left, wall) / 10": (0, 150),
        **dict.fromkeys(["wheel_left", "wheel_right"], (-300, 300)),
        **dict.fromkeys(["the average of wheel_left", "the average of wheel_right"], (-300, 300)),
        **dict.fromkeys(["the trend of wheel_left", "the trend of wheel_right"], (-75, 75)),
    }


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ("features: [{tiles: {odometer: auto}}]", "no range is known"),
        ("features: [{each: odometer}]", "no range is known for 'odometer'"),
        ("features: [{each: 'sonar*'}]", r"no numeric signal matches 'sonar\*'"),
        ("features: [defualt]", "Did you mean"),
        (
            "models: {m: {options: [left], beta: 0.1, reward: 0, state: [{tiles: {wall: auto}}]}}",
            "each range",
        ),
    ],
)
def test_what_cannot_be_resolved_is_refused(config, cause):
    with pytest.raises(InputError) as raised:
        blueprint_of(config)
    assert re.search(cause, f"{raised.value.cause} {raised.value.next_step}")


@pytest.mark.parametrize(
    ("question", "expected"),
    [
        ("beta: 0.1, z: duration(wall > 400) >= 0.5", [(0, 0.5)]),
        ("beta: 0.1, goal: 10 < since(cliff)", [(0, 10)]),
        ("beta: 0.1, z: wall, interest: duration(bump) > 0", [(0, 3)]),
        ("beta: 0.1, z: wall, pi: patient", [(0, 2)]),
        ("beta: 0.1, r: 'average(wall, 1) > 100'", [(0, 200)]),
        ("beta: 0.1, z: 'average(voltage, 1) < 14000'", [(12_000, 17_000)]),
        ("beta: 0.1, z: bump and not prev(bump)", [(0, 1)]),
        ("beta: 0.1, z: bumps > 4", [(0, 8), (0, 1)]),
        ("beta: 0.1, z: since(bump)", []),  # A default group has it.
        ("beta: 0.1, z: 'average(d, 1) > 2'", []),
        ("beta: 0.1, z: wall", []),
    ],
)
def test_the_timers_and_memories_that_a_question_reads_are_tiled(question, expected):
    config = f"""
signals: {{unread: since(wall), bumps: prev(bumps) + (bump and not prev(bump))}}
policies: {{patient: [{{if: duration(bump) > 2, do: back}}, {{do: forward}}]}}
demons: {{d: {{{question}}}}}
"""
    found = [(low, high) for _, low, high in blueprint_of(config).features.automatic_ranges()]
    assert sorted(found) == sorted(expected)
    assert not blueprint_of(f"{config}features: [basic]").features.automatic_ranges()


def test_automatic_groups_change_no_generated_question():
    config = "demons: {many: {beta: 0.1, z: {random: 20}}, d: {beta: 0.1, z: duration(bump) > 1}}\n"
    basic, more = (
        blueprint_of(f"{config}features: {features}")
        for features in ("[basic]", "[default, {tiles: {voltage: auto}}, {each: current}]")
    )
    assert basic.identity.target.tolist() == more.identity.target.tolist()


def test_a_table_gives_robust_ranges_to_its_numeric_columns(tmp_path):
    rows = 30_000
    wild = np.linspace(100, 200, rows)
    wild[[5, 7]] = 1e9, -1e9
    playback = table(
        tmp_path / "a.csv",
        Timestamp=np.arange(rows),
        lap_time=wave(rows),
        wild=wild,
        flag=(np.arange(rows) == 29_000) * 1,
        constant=[7] * rows,
        empty=[""] * rows,
        word=["on"] * rows,
    )
    names = ["lap_time", "wild", "flag", "constant"]
    assert playback.blueprint.catalog.some_names() == [f"soon[z={name}]" for name in names]
    found = ranges(playback.blueprint)
    assert found.keys() == {
        kind + name for kind in ("", "the average of ", "the trend of ") for name in names
    }
    assert found["wild"] == pytest.approx((101, 199), abs=0.3)
    assert (found["flag"], found["constant"]) == ((0, 1), (7, 7))
    assert "flag: [0, 1]" in "\n".join(range_lines(playback.blueprint))


def test_holes_in_one_column_do_not_stop_the_others_demons(tmp_path):
    holes = [1, 2, *([""] * 900), "ERR", *([""] * 97)]
    playback = table(tmp_path / "a.csv", "demons: {d: {beta: 0.5, z: x}}", x=wave(1000), holes=holes)
    assert "holes" in ranges(playback.blueprint)
    assert len(played(playback).tick) == 1000
    assert playback.agent.training.seconds(np.array([0]))[0] == pytest.approx(10, abs=0.05)


def test_saved_demons_go_on_with_the_ranges_that_they_learned_under(tmp_path):
    first = table(tmp_path / "a.csv", x=wave(1000), late=[0] * 1000)
    played(first)
    save_now(first.agent, tmp_path / "a.npz", "table")
    second = table(tmp_path / "b.csv", late=wave(2500, 0, 5), x=wave(2500, 50, 60))
    own = ranges(second.blueprint)
    start_from(second.agent, [CheckpointFile(tmp_path / "a.npz")])
    kept = ranges(second.blueprint)
    assert kept["x"] == ranges(first.blueprint)["x"] != own["x"]
    assert kept["late"] == own["late"]
    saved, loaded = (
        each.agent.horde.read_weights([each.blueprint.slot_of[each.blueprint.catalog.find("soon[z=x]")]])[0]
        for each in (first, second)
    )
    assert saved.any()
    np.testing.assert_allclose(loaded, saved, atol=1e-6)
    assert "x" in [fields["signal"] for fields in told(played(second).events)]


def told(events):
    return [event.fields for event in events if event.name == "range_does_not_fit"]


def test_ranges_in_the_wrong_unit_are_told_once_with_ones_that_fit():
    config = """
features: [{tiles: {wheel_left: [0, 0.3]}}, {tiles: {voltage: [12, 17]}}, {tiles: {since(cliff): [0, 1]}}]
demons: {d: {beta: 0.1, z: wheel_left}}
"""
    simulation = Simulation(blueprint_of(config), 1)
    for _ in range(4500):
        simulation.step()
    assert sorted((fields["signal"], fields["fits"]) for fields in told(simulation.core.events)) == [
        ("voltage", [12_000, 17_000]),
        ("wheel_left", [-300, 300]),
    ]


def test_a_range_of_which_only_a_sliver_is_used_is_told(tmp_path):
    config = "features: [{tiles: {x: [0, 65535]}}, {tiles: {y: [0, 255]}}]"
    playback = table(tmp_path / "a.csv", config, x=wave(12_100, 3.2, 17.5), y=wave(12_100, 0, 270))
    assert [(fields["signal"], fields["fits"]) for fields in told(played(playback).events)] == [
        ("x", [3, 18])
    ]
