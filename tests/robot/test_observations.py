import json
import math
import pickle
from statistics import fmean

import pytest

from robotd.errors import InputError
from robotd.protocol.profile import MODELS
from robotd.robot.hardware import hardware_from_json
from robotd.robot.imu import Accelerometer
from tests.support.rig import FORWARD, LEFT, WALL_AHEAD, Rig, hardware_from

ACCEL = ["accel_x", "accel_y", "accel_z", "accel_norm"]


def mean_of(rig, signal, seconds, wish=(0, 0)):
    return fmean(rig[signal] for _ in rig.ticks(seconds, wish))


@pytest.mark.parametrize("model", MODELS)
def test_any_one_signal_can_be_streamed_and_the_hardware_survives_a_recording(model):
    hardware = hardware_from(robot={"model": model})
    for copy in (
        hardware_from_json(json.loads(json.dumps(hardware.to_json()))),
        pickle.loads(pickle.dumps(hardware)),
    ):
        assert copy.signals == hardware.signals
        assert copy.plan_stream(["wall"]) == hardware.plan_stream(["wall"])
    rig = Rig(model=model)
    for signal in hardware.signals:
        rig.wanted = [signal]
        rig.restart()
        assert signal in rig.robot.signal_names
        assert {"voltage", "battery_charge", "docked"} <= set(rig.robot.signal_names) <= set(hardware.signals)


def test_what_the_hardware_lacks_is_explained():
    create1 = hardware_from(robot={"model": "create1"})
    assert "no such sensor" in create1.missing("ir_left")
    assert "encoders" in create1.missing("wheel_left")
    assert "accelerometer" in create1.missing("accel_norm")
    assert create1.missing("bump") is create1.missing("banana") is None


@pytest.mark.parametrize(
    ("text", "words"),
    [("without: [cliff_left]", "safety depends"), ("packets: {bump: {id: 70, type: u8}}", "already taken")],
)
def test_a_profile_that_is_unsafe_or_ambiguous_is_refused(tmp_path, text, words):
    (tmp_path / "mine.yaml").write_text(f"extends: create2\n{text}\n")
    with pytest.raises(InputError, match=words):
        hardware_from(robot={"model": str(tmp_path / "mine.yaml")})


def test_the_side_of_a_bump():
    rig = Rig({"obstacles": [{"circle": [400, 150, 50]}]}).run(3, FORWARD)
    assert (rig["bump"], rig["bump_left"], rig["bump_right"]) == (1, 1, 0)
    assert rig["ir_front_left"] > rig["ir_front_right"]


def test_swapped_encoders():
    rig = Rig(faults=["swapped_encoders"], swap_encoders=True).drive_off((100, 250))
    assert (rig["wheel_left"], rig["wheel_right"]) == pytest.approx(rig.truth.wheels, abs=10)


def test_wheel_speeds_follow_the_truth_through_reversals_and_lost_frames():
    rig = Rig(faults=["line_noise,value=0.1"]).drive_off()
    for wish in [(-200, 200), (200, -200), (0, 0), FORWARD, LEFT]:
        for _ in rig.run(0.45, wish).ticks(0.5, wish):
            assert (rig["wheel_left"], rig["wheel_right"]) == pytest.approx(rig.truth.wheels, abs=20)
    assert rig.run(0.3).robot.status()["pose"]["heading_deg"] == pytest.approx(
        rig.truth.pose.heading_deg, abs=6
    )


def test_a_create_1s_distance_is_counted_once():
    rig = Rig(model="create1", wanted=["distance"])
    rig.until(lambda: rig.robot.fresh)
    assert sum(rig["distance"] for _ in rig.ticks(2, FORWARD)) == rig["odometer"] > 200


@pytest.mark.parametrize(
    ("robot", "mounting_deg"),
    [
        ({"imu": {}}, [0, 0, 0]),
        ({"imu": {}}, [180, 0, 0]),
        ({"imu": {}}, [25, -30, 0]),
        ({"imu": {"model": "witmotion"}}, [90, 0, 0]),
        ({"imu": {"axes": ["-y", "x", "z"]}}, [3, 0, 0]),
        ({"model": "create-accel"}, [2, -1.5, 0]),
    ],
)
def test_gravity_and_bias_go_and_real_accelerations_stay(robot, mounting_deg):
    rig = Rig(WALL_AHEAD, wanted=ACCEL, sim={"imu_mounting_deg": mounting_deg}, **robot)
    rig.until(lambda: rig.robot.fresh)
    for axis in ACCEL[:3]:
        assert abs(mean_of(rig, axis, 0.5)) < 0.06
    assert mean_of(rig, "accel_x", 0.4, FORWARD) * 400 == pytest.approx(200, abs=60)
    assert min(rig["accel_x"] for _ in rig.ticks(2.5, FORWARD)) < -5


def test_a_sensor_on_its_end_still_reads_zero_at_rest():
    rig = Rig(imu={}, wanted=ACCEL, sim={"imu_mounting_deg": [0, 90, 0]}).run(1)
    assert rig.robot.fresh
    assert mean_of(rig, "accel_norm", 0.5) < 0.2


def test_a_long_curve_keeps_its_centripetal_acceleration():
    rig = Rig(model="create-accel", wanted=ACCEL).run(1).run(20, (100, 300))
    assert mean_of(rig, "accel_y", 3, (100, 300)) == pytest.approx(0.2 * 200 / 235, abs=0.06)


def test_drift_is_followed_but_a_push_and_one_samples_impact_are_kept():
    sensor = Accelerometer("xyz")
    sensor.feed([(0, 0, 9.8)] * 15, still=True, steady=True)
    for _ in range(200):
        sensor.feed([(2, 0, 9.8)], still=True, steady=True)
    assert sensor.value[0] > 1.9
    for _ in range(3000):
        sensor.feed([(0, 0.3, 9.8)], still=True, steady=True)
    assert sensor.value[3] < 0.01
    sensor.feed([(-12, 0.3, 9.8), (0, 0.3, 9.8)], still=True, steady=True)
    assert sensor.value[3] == pytest.approx(12, abs=0.01)


def test_axes_say_which_way_the_sensor_points():
    sensor = Accelerometer(["-y", "-x", "-z"])
    sensor.feed([(0, 0, -9.8)] * 15, still=True, steady=True)
    sensor.feed([(1, 2, -9.8 + 3)], still=False, steady=False)
    assert sensor.value[:3] == pytest.approx([-2, -1, -3])


@pytest.mark.parametrize("robot", [{"imu": {}}, {"model": "create-accel"}])
def test_a_config_that_never_stands_still_or_reads_the_accelerometer_records_it(robot):
    rig = Rig(**robot)
    rig.until(rig.driving, FORWARD)
    assert 0.05 < mean_of(rig, "accel_norm", 1, FORWARD) < 2
    rig.emulator.inject("lifted,for_s=1")
    rig.run(1.05).control("resume")
    assert math.isnan(rig["accel_norm"])
    rig.until(rig.driving, FORWARD)
    assert 0.05 < mean_of(rig, "accel_norm", 1, FORWARD) < 2


@pytest.mark.parametrize(
    "fault", ["imu_silent", "imu_unplugged", "imu_silent,at_s=0.3", "imu_noise,value=0.97"]
)
def test_a_dead_imu_that_nothing_reads_does_not_hold_the_robot(fault):
    rig = Rig(imu={}, faults=[fault])
    rig.until(rig.driving, FORWARD, within_s=1.5)


def test_unknown_readings_are_nan():
    def known():
        return {name for name in rig.robot.signal_names if not math.isnan(rig[name])}

    rig = Rig(imu={})
    rig.step()
    assert known() == {"reflex", "odometer"}
    everything = set(rig.robot.signal_names)
    rig.run(2)
    assert known() == everything
    rig.emulator.inject("imu_silent,for_s=1")
    rig.run(0.5)
    assert known() == everything - set(ACCEL)
    rig.run(1).emulator.inject("silence,for_s=1")
    rig.run(0.5)
    assert known() == {"reflex", "odometer", *ACCEL}
    json.dumps([rig.robot.snapshot(), rig.robot.status()], allow_nan=False)
    rig.run(3)
    assert known() == everything
