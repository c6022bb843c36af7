"""Motion and sensing, against closed forms and plain geometry."""

import copy
import math
import random
import struct

import numpy as np
import pytest

from robotd.config.loader import parse_config
from robotd.errors import InputError
from robotd.protocol.profile import load_profile
from robotd.sim.emulator import build_emulator
from robotd.sim.mechanics.world import load_world
from tests.support.sim import FULL, WALL_AHEAD, Bench

RADIUS_MM, WHEEL_BASE_MM = 174, 235
LEDGE_AHEAD = {"ledges": [{"box": [500, -5000, 5000, 5000]}]}
LEVEL = {"imu_mounting_deg": [0, 0, 0]}


def packaged(name):
    return load_world(parse_config(f"sim: {{world: {name}}}", "robot.yaml")).value.model_dump(
        exclude_unset=True
    )


def accelerations(bench):
    return np.array([row[:3] for row in struct.iter_unpack("<9x3h4s", bench.imu)]) * 0.00980665


def test_unequal_wheels_drive_the_circle_that_geometry_predicts():
    bench = Bench()
    bench.drive(114, 228, 1)
    x, y, heading = bench.truth.pose
    radius = WHEEL_BASE_MM / 2 * (228 + 114) / (228 - 114)
    center = x - radius * math.sin(math.radians(heading)), y + radius * math.cos(math.radians(heading))
    bench.run(20)
    final = math.radians(heading) + 20 * (228 - 114) / WHEEL_BASE_MM
    expected = center[0] + radius * math.sin(final), center[1] - radius * math.cos(final)
    assert bench.truth.pose[:2] == pytest.approx(expected, abs=0.01)
    assert math.radians(bench.truth.pose.heading_deg) == pytest.approx(math.remainder(final, math.tau))


def test_wheels_have_inertia():
    bench = Bench()
    bench.drive(285, 285, 0.115)  # one frame's wait, then 0.1 s at 1.5 m/s²
    assert bench.truth.wheels == pytest.approx((150, 150))
    bench.run(0.995)
    before = bench.truth.pose.x_mm
    bench.drive(0, 0, 0.2)
    assert bench.truth.wheels == (0, 0)
    assert bench.truth.pose.x_mm - before == pytest.approx(285 * 0.015 + 285**2 / 6000, abs=1.5)


@pytest.mark.parametrize(("heading", "bits"), [(0, 3), (45, 1), (-45, 2)])
def test_a_wall_stops_the_robot_and_closes_the_bumper_on_its_side(heading, bits):
    bench = Bench({**WALL_AHEAD, "start": {"at": [0, 0], "heading_deg": heading}})
    bench.drive(500, 500, 2)
    assert bench.truth.pose.x_mm == pytest.approx(500 - RADIUS_MM, abs=1e-3)
    assert (bench.poll(7), bench.truth.bumps, bench.truth.mode) == (bits, 1, "safe")


def test_there_is_no_bumper_behind():
    bench = Bench({**WALL_AHEAD, "start": {"at": [0, 0], "heading_deg": 180}})
    bench.drive(-300, -300, 2)
    assert (bench.truth.pose.x_mm, bench.poll(7)) == (pytest.approx(500 - RADIUS_MM), 0)


@pytest.mark.parametrize("name", ["room", "playroom"])
def test_wild_driving_never_sinks_into_anything(name):
    world = packaged(name)
    bench, chance = Bench(world), random.Random(1)
    x2, y2 = world["walls"][0]["points"][2]
    for _ in range(600):
        bench.drive(chance.randint(-200, 500), chance.randint(-200, 500))
        for _ in range(10):
            bench.run(0.1)
            x, y, _ = bench.truth.pose
            gaps = [x, y, x2 - x, y2 - y]
            for obstacle in world["obstacles"]:
                if circle := obstacle.get("circle"):
                    gaps.append(math.dist(circle[:2], (x, y)) - circle[2])
                elif box := obstacle.get("box"):
                    gaps.append(math.hypot(max(box[0] - x, 0, x - box[2]), max(box[1] - y, 0, y - box[3])))
            assert min(gaps) > RADIUS_MM - 0.01
            if ball := bench.truth.ball:
                assert bench.truth.ball_gap_mm > -0.01
                assert min(*ball, x2 - ball[0], y2 - ball[1]) > 110 - 0.01
    assert bench.truth.bumps > 30
    assert bench.truth.metres > 25


def test_light_bumpers_have_a_real_one_s_scale_and_range():
    bench = Bench(WALL_AHEAD)

    def readings(gap_mm):
        bench.emulator.place(500 - RADIUS_MM - gap_mm, 0, 0)
        bench.run(0.015)
        return np.array([bench.poll(106, "6H") for _ in range(40)])

    assert readings(400).max() <= 15
    assert readings(400).std(axis=0).min() > 1
    centre = [readings(gap)[:, 2].mean() for gap in (200, 100, 50, 5)]
    assert centre == sorted(centre)
    assert centre[0] < 40 < centre[1] < 200
    assert 1200 < centre[3] < 1500


def test_a_finely_drawn_pillar_looks_like_a_round_one():
    corners = [
        [400 + 200 * math.cos(at * math.tau / 900), 200 * math.sin(at * math.tau / 900)] for at in range(900)
    ]
    drawn, exact = (
        Bench({"obstacles": [shape]}) for shape in ({"polygon": corners}, {"circle": [400, 0, 200]})
    )
    assert drawn.poll(106, "6H") == pytest.approx(exact.poll(106, "6H"), abs=3)
    assert drawn.poll(48, "H") > 500


def test_a_wall_on_the_right_is_seen_on_the_right():
    bench = Bench({**WALL_AHEAD, "start": {"at": [300, 0], "heading_deg": 90}})
    left, *_, right = bench.poll(106, "6H")
    assert left <= 15 < 300 < right
    assert (bench.poll(8), bench.poll(45) & 0b100001) == (1, 0b100000)
    assert 100 < bench.poll(27, "H") <= 1023


def test_safe_mode_stops_at_a_ledge_ahead_but_not_behind():
    bench = Bench(LEDGE_AHEAD)
    assert min(bench.poll(packet, "H") for packet in (28, 29, 30, 31)) > 770
    bench.drive(300, 300, 3)
    assert (bench.truth.mode, bench.truth.fallen, bench.poll(1, "10B")[2:6]) == (
        "passive",
        False,
        (0, 1, 1, 0),
    )
    assert 500 - 150 < bench.truth.pose.x_mm < 500 - 120
    bench.send(131)
    bench.drive(100, -100, 0.1)
    bench.drive(-100, -100, 1)
    assert bench.truth.mode == "safe"

    bench.emulator.place(0, 0, 180)
    bench.drive(-200, -200, 4)
    assert bench.truth.fallen
    assert bench.truth.pose.x_mm == pytest.approx(500, abs=2)


def test_full_mode_drives_off_a_ledge():
    bench = Bench(LEDGE_AHEAD, mode=FULL)
    bench.drive(200, 200, 4)
    assert (bench.truth.fallen, bench.poll(7)) == (True, 0b1100)


def test_one_wheel_can_drop_without_a_fall():
    bench = Bench({**LEDGE_AHEAD, "start": {"at": [400, 0], "heading_deg": 90}})
    bench.run(0.05)
    assert (bench.poll(7), bench.truth.mode, bench.truth.fallen) == (0b0100, "passive", False)


def test_a_dark_floor_reads_as_a_cliff_and_is_none():
    world = {"dark_floor": [{"box": [500, -5000, 900, 5000]}]}
    bench = Bench(world)
    bench.drive(200, 200, 3)
    assert bench.truth.mode == "passive"
    assert 36 <= bench.poll(29, "H") <= 81
    bench.send(FULL)
    bench.drive(200, 200, 5)
    assert (bench.truth.pose.x_mm > 1200, bench.truth.fallen) == (True, False)


def test_a_virtual_wall_is_seen_and_stops_nothing():
    bench = Bench({"virtual_walls": [{"points": [[500, -1000], [500, 1000]]}]})
    bench.drive(200, 200, 1.8)
    assert (bench.poll(13), bench.poll(17)) == (1, 162)
    bench.run(2)
    assert (bench.poll(13), bench.poll(17)) == (0, 0)


def test_the_accelerometer_feels_gravity_as_it_is_mounted():
    bench = Bench(imu={}, imu_mounting_deg=[30, 0, 0])
    bench.run(2)
    assert accelerations(bench).mean(axis=0) == pytest.approx([0, 9.807 / 2, 9.807 * 0.866], abs=0.16)
    assert accelerations(bench).std(axis=0) == pytest.approx([0.02] * 3, rel=0.3)
    bench = Bench(imu={"axes": ["z", "y", "-x"]}, **LEVEL)
    bench.run(1)
    assert accelerations(bench).mean(axis=0) == pytest.approx([-9.807, 0, 0], abs=0.16)


def test_the_accelerometer_integrates_to_the_speed_and_feels_turns_and_impacts():
    bench = Bench({"walls": [{"points": [[1500, -5000], [1500, 5000]]}]}, imu={}, **LEVEL)
    bench.run(1)
    rest = accelerations(bench).mean(axis=0)
    bench.drive(285, 285, 0.4)
    assert (accelerations(bench) - rest)[:, 0].sum() * 0.01 == pytest.approx(0.285, abs=0.05)
    bench.run(3)
    assert 0.2 < accelerations(bench)[:, 2].std() < 0.4
    bench.run(2)
    assert (accelerations(bench) - rest)[:, 0].min() < -8

    bench.emulator.place(-3000, 0, 0)
    bench.drive(114, 456, 1)
    bench.run(20)
    centripetal = 0.285 * (456 - 114) / WHEEL_BASE_MM
    assert (accelerations(bench) - rest)[:, 1].mean() == pytest.approx(centripetal, abs=0.03)


def test_a_pushed_ball_rolls_as_far_as_momentum_and_drag_say_and_is_brought_back():
    bench = Bench({"ball": {"at": [600, 0], "return_after_s": 10}})
    bench.drive(228, 228)
    while not bench.truth.ball_pushes:
        bench.run(0.005)
    assert bench.poll(7) == 3
    bench.drive(-228, -228, 2)
    bench.drive(0, 0, 3)
    speed = 1.6 * 228 * 3.5 / (3.5 + 0.4)
    assert bench.truth.ball == pytest.approx((600 + speed**2 / (2 * 120), 0), abs=3)
    bench.run(10)
    assert bench.truth.ball == (600, 0)


@pytest.mark.parametrize("escape", [[(-100, -100, 1)], [(-120, 120, 3), (200, 200, 1)]])
def test_wheels_stall_then_trip_and_the_robot_can_escape(escape):
    bench = Bench({"stall_spots": [{"circle": [600, 0, 300]}]})
    bench.drive(200, 200, 1)
    assert 50 < bench.poll(54, "h") < 200
    bench.run(1.5)
    assert (bench.truth.stalled, bench.truth.wheels, bench.poll(14)) == (True, (0, 0), 0)
    assert bench.poll(54, "h") > 850
    bench.run(1.5)
    assert bench.poll(14) == 0b11000
    for move in escape:
        bench.drive(*move)
    assert (bench.truth.in_stall_spot, bench.poll(14)) == (False, 0)


@pytest.mark.parametrize(
    ("moves", "rattles"),
    [
        ([(-120, 120, 0.5), (120, -120, 0.5)], 1),
        ([(120, -120, 0.5), (-120, 120, 0.5)] * 2, 3),
        ([(-120, 120, 3)], 0),
        ([(-120, 120, 0.2), (120, -120, 0.5)], 0),
        ([(-120, 120, 0.5), (120, -120, 0.2), (0, 0, 0.5)], 0),
        ([(-120, 120, 0.5), (0, 0, 0.4), (120, -120, 0.5)], 0),
    ],
)
def test_the_rattle_sounds_only_after_a_prompt_sustained_reversal(moves, rattles):
    bench = Bench({"rattle": {}}, imu={})
    for move in moves:
        bench.drive(*move)
    assert (bench.truth.rattles, bench.poll(15) >= 80) == (rattles, rattles > 0)
    bench.run(0.15)
    assert (accelerations(bench)[:, 2].std() > 0.8) == (rattles > 0)


@pytest.mark.parametrize("hold_s", [0, 0.3])
def test_a_noise_source_has_the_stated_correlation_and_reach(hold_s):
    bench = Bench({"noise": [{"circle": [0, 0, 500], "amplitude": 1000, "hold_s": hold_s}]})
    values = np.array([bench.poll(46, "H") for _ in range(4000)], float)
    assert values.std() == pytest.approx(1000 / math.sqrt(12), rel=0.15)
    expected = math.exp(-0.15 / hold_s) if hold_s else 0
    assert np.corrcoef(values[10:], values[:-10])[0, 1] == pytest.approx(expected, abs=0.1)
    bench.emulator.place(600, 0, 0)
    bench.run(0.015)
    assert (bench.truth.in_noise, bench.poll(46, "H") <= 15) == (False, True)


def test_a_change_replaces_only_what_it_names_and_moves_the_robot_out_of_the_way():
    changes = [{"at_s": 2, "ball": None}, {"at_s": 1, "obstacles": [{"box": [-900, -600, 400, 600]}]}]
    bench = Bench({**WALL_AHEAD, "ball": {"at": [0, -2000]}, "changes": changes})
    bench.run(0.9)
    assert bench.truth.pose == (0, 0, 0)
    bench.run(0.2)
    assert abs(bench.truth.pose.y_mm) >= 600 + RADIUS_MM
    assert (bench.truth.pose.x_mm < 500, bench.truth.ball) == (True, (0, -2000))
    bench.run(1)
    assert (bench.truth.ball, bench.emulator.has_room(0, 0)) == (None, False)


def test_a_run_depends_on_its_seed_and_not_on_how_it_is_cut_up():
    def output(seed, steps):
        bench = Bench(packaged("playroom"), imu={}, seed=seed)
        bench.stream(100)
        bench.drive(300, 250)
        pieces = [bench.emulator.advance(10**10 * (step + 1) // steps) for step in range(steps)]
        return [b"".join(port) for port in zip(*pieces, strict=True)]

    assert output(1, 1) == output(1, 1000) == output(1, 7919) != output(2, 1)


def test_a_copy_is_independent_and_has_the_same_future_until_reseeded():
    bench = Bench(packaged("playroom"), imu={}, random_faults={"mean_gap_s": 2})
    bench.stream(100)
    bench.drive(200, 180, 1.003)
    twin, stranger, stopped = (copy.deepcopy(bench.emulator) for _ in range(3))
    stranger.reseed(5)
    stopped.receive(bytes([128]))
    stopped.inject("lifted")
    stopped.advance(30 * 10**9)
    assert bench.emulator.advance(30 * 10**9) == twin.advance(30 * 10**9) != stranger.advance(30 * 10**9)
    assert bench.truth.as_dict() == twin.truth.as_dict() != stopped.truth.as_dict()


@pytest.mark.parametrize(
    ("world", "message"),
    [
        (
            "obstacles: [{box: [-900, -900, 900, 900]}]\nstart: {at: [0, 0]}",
            r"w.yaml:2: start: the robot does not fit",
        ),
        ("ledges:\n  - {box: [0, 0, 1, 1], circle: [0, 0, 1]}", "w.yaml:2: .*exactly one"),
        ("ledges:\n  - {circle: [0, 0, -1]}", "w.yaml:2: .*radius"),
        ("obstacle: []", "Did you mean 'obstacles'"),
        (None, r"robot.yaml:1: sim.world: 'w.yaml' is neither"),
    ],
)
def test_a_bad_world_gets_one_message_with_its_line(tmp_path, world, message):
    if world:
        (tmp_path / "w.yaml").write_text(world)
    config = parse_config("sim: {world: w.yaml}", str(tmp_path / "robot.yaml"))
    with pytest.raises(InputError, match=message):
        build_emulator(config, load_profile("create2"), 0)
