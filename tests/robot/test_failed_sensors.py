"""A dead sensor breaks no limit, and an imperfect one stops no healthy robot."""

import math

import pytest

from tests.support.rig import BACK, FORWARD, LEDGE_AHEAD, LEFT, Rig

FROZEN = [
    ("create2", "wheels", "encoders"),
    ("create2", "encoder_left", "left_encoder"),
    ("create2", "encoder_right", "right_encoder"),
    ("create-accel", "wheels", "encoders"),
    ("create1", "wheels", "encoders"),
]


@pytest.mark.parametrize(("model", "sensor", "hold"), FROZEN)
@pytest.mark.parametrize("after_s", [0, 0.5])
def test_a_retrace_with_a_frozen_encoder_stays_short_and_ends_in_a_pause(model, sensor, hold, after_s):
    rig = Rig(LEDGE_AHEAD, model=model).drive_off()
    rig.until(lambda: rig.truth.cliff, FORWARD)
    rig.emulator.inject(f"frozen_sensor,sensor={sensor},at_s={after_s}")
    edge_m = rig.run(0.15).truth.metres
    rig.run(2)
    assert rig.truth.metres - edge_m <= 0.1
    assert rig.stopped()
    rig.until(lambda: rig.robot.latched == hold, FORWARD, within_s=20)


@pytest.mark.parametrize(("model", "sensor", "hold"), FROZEN)
def test_a_dead_encoder_is_named_and_what_it_would_show_is_unknown(model, sensor, hold):
    rig = Rig(model=model).drive_off()
    rig.emulator.inject(f"frozen_sensor,sensor={sensor}")
    status = rig.run(8.5 if hold == "encoders" else 3.5, FORWARD).robot.status()
    assert (rig.stopped(), rig.robot.latched, status["moving"]) == (True, hold, None)
    assert "did not count" in status["why"]
    rig.emulator.clear("frozen_sensor")
    rig.control("resume")
    assert rig.run(10, FORWARD).driving()
    assert rig.run(0.5).robot.status()["moving"] is False


def test_stopping_and_going_does_not_hide_a_dead_encoder():
    rig = Rig(faults=["frozen_sensor,sensor=encoder_left"])
    for _ in range(14):
        rig.run(1, FORWARD).run(0.2)
    assert rig.robot.latched == "left_encoder"


def test_encoders_that_count_too_little_do_not_lengthen_a_retrace():
    rig = Rig(LEDGE_AHEAD).drive_off()
    rig.until(lambda: rig.truth.cliff, FORWARD)
    edge_mm = rig.run(0.15).truth.pose.x_mm
    rig.emulator._body.record.mm_per_count *= 2
    assert 50 < edge_mm - rig.run(3).truth.pose.x_mm <= 100


def test_a_long_stall_is_an_overload_and_no_dead_encoder():
    rig = Rig({"stall_spots": [{"circle": [600, 0, 200], "overcurrent_after_s": 5}]}).drive_off()
    rig.until(lambda: rig.truth.overcurrent, FORWARD, within_s=9)
    stuck_mm = rig.truth.pose.x_mm
    assert rig.run(1.1, FORWARD).truth.pose.x_mm < stuck_mm - 50
    assert rig.robot.hold is None


def test_an_encoder_that_flickers_at_rest_is_no_motion():
    rig = Rig(faults=["noisy_sensor,sensor=encoder_left"]).run(1)
    for _ in rig.ticks(10):
        assert rig.robot.fresh
    assert rig.robot.status()["moving"] is False
    rig.emulator.inject("pushed")
    rig.until(lambda: "uncommanded_motion" in rig.faults(), within_s=0.3)


@pytest.mark.parametrize("scale", [0.9, 1.1])
def test_wheels_of_another_size_drive_and_reverse(scale):
    rig = Rig(faults=[f"wheel_size,value={scale}"]).drive_off().run(10, FORWARD).run(0.3)
    before = rig.truth.pose[:2]
    assert 50 < math.dist(before, rig.run(2, BACK).truth.pose[:2]) <= 100
    assert rig.faults() == []


@pytest.mark.parametrize(("sensor", "value"), [("charge", 0), ("charge", 65000), ("capacity", 65535)])
def test_a_gauge_that_reads_empty_on_a_charged_pack_leaves_the_voltage_to_judge(sensor, value):
    rig = Rig(faults=[f"stuck_sensor,sensor=battery_{sensor},value={value}"]).run(5, FORWARD)
    assert (rig.driving(), rig.robot.status()["battery_percent"]) == (True, None)
    rig.emulator.inject("low_battery,value=0.01")
    assert rig.run(3, FORWARD).robot.latched == "low_battery"


def test_a_frozen_voltage_leaves_the_gauge_to_judge():
    rig = Rig().drive_off()
    rig.emulator.inject("frozen_sensor,sensor=voltage")
    rig.emulator.inject("low_battery,value=0.14")
    assert rig.run(3, FORWARD).robot.latched == "low_battery"


@pytest.mark.parametrize("model", ["create1", "create2"])
def test_moving_is_what_the_wheels_show(model):
    rig = Rig(model=model)
    assert rig.robot.status()["moving"] is None
    assert rig.run(1).robot.status()["moving"] is False
    rig.drive_off().emulator.inject("deaf,for_s=1")
    assert rig.run(0.8).robot.status()["moving"] is True
    rig.run(2).emulator.inject("silence")
    assert rig.run(0.2).robot.status()["moving"] is None


def test_a_create_1_does_not_retrace_after_a_turn_that_its_frozen_imu_missed():
    rig = Rig(model="create1", imu={}).drive_off().run(0.5, FORWARD)
    rig.emulator.inject("imu_frozen")
    turned_m = rig.run(2, LEFT).run(0.05, FORWARD).truth.metres
    rig.emulator.inject("false_cliff,for_s=1")
    assert rig.run(2).truth.metres - turned_m < 0.01
    assert "ledge" in rig.faults()
