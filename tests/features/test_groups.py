import numpy as np

from tests.support.agents import blueprint_of

WALL = "{tiles: {wall: [0, 100]}, tilings: 3, bins: 5}"
WHEELS = "{tiles: {wheel_left: [-300, 300], wheel_right: [-300, 300]}, tilings: 2, bins: [3, 4]}"
BUMP = "{tiles: {bump: [0, 1]}, tilings: 1, bins: 2}"


def active_by_group(*groups):
    """For each group's key, its count of rows and its active features, counted from its first row."""
    blueprint = blueprint_of(f"features: [{', '.join(groups)}]")
    features, values = blueprint.features, np.zeros(len(blueprint.program.registers))
    for name, register in blueprint.readings.items():
        values[register] = {"wall": 70, "wheel_left": 200, "wheel_right": -90, "bump": 1}.get(name, 0)
    active = np.zeros(features.n_active, np.int32)
    assert features.encode(values, active)
    assert [row for span in features.spans for row in span.rows] == list(range(features.n_features))
    return {s.key: (len(s.rows), [s.rows.index(row) for row in active[s.active]]) for s in features.spans}


def test_a_group_keeps_its_key_and_its_rows_whatever_stands_beside_it():
    together = active_by_group(WHEELS, BUMP, WALL)
    assert together == active_by_group(WALL) | active_by_group(WHEELS) | active_by_group(BUMP)
    assert sorted((rows, len(active)) for rows, active in together.values()) == [(2, 1), (15, 3), (24, 2)]


def test_another_range_is_another_group():
    assert active_by_group(WALL).keys().isdisjoint(active_by_group(WALL.replace("100", "101")))


def test_no_groups_leave_one_constant_feature():
    assert list(active_by_group().values()) == [(1, [0])]
