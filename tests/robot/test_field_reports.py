"""Twenty failures that people have met on real robots, each judged from the emulated robot's side."""

import pytest

from robotd.errors import InputError
from robotd.protocol.profile import frame_bytes
from robotd.robot.open_interface.commands import STOP_AND_PAUSE
from tests.support.rig import BACK, FORWARD, LEFT, Rig, hardware_from

IR = ["ir_left", "ir_front_left", "ir_center_left", "ir_center_right", "ir_front_right", "ir_right"]
CLIFF_SIGNALS = [
    "cliff_left_signal",
    "cliff_front_left_signal",
    "cliff_front_right_signal",
    "cliff_right_signal",
]


def pulse_lengths_s(rig):
    return [(up - down) / 1e9 for (down, _), (up, _) in zip(rig.pulses[::2], rig.pulses[1::2], strict=False)]


def test_01_unasked_text_between_and_inside_frames():
    rig = Rig().drive_off()
    rig.emulator.inject("flash_text,every_s=1")
    rig.emulator.inject("flash_text_inside,at_s=0.5,every_s=1")
    for _ in rig.ticks(2.9, FORWARD):
        assert rig.driving()
        assert rig["battery_capacity"] in (2068, 2696)
    assert rig.robot.status()["foreign_bytes"] >= 6 * 37


def test_02_stray_text_never_shifts_values():
    rig = Rig(wanted=IR, faults=["text_before_reply", "flash_text,every_s=0.3", "stray_bytes"])
    rig.until(lambda: rig.robot.status()["frames"])
    for _ in rig.ticks(3):
        assert max(rig[name] for name in IR) < 100
    assert rig.robot.fresh
    assert {data for _, data in rig.sent if data[0] in (142, 149)} == {bytes([142, 35])}  # only to connect


def test_03_frames_stay_within_70_bytes():
    rig = Rig(wanted=[*IR, "wall", *CLIFF_SIGNALS], faults=["long_frames"]).run(4, FORWARD)
    assert rig.driving()
    assert rig.robot.bad_frames == 0
    with pytest.raises(InputError, match="only 70 come reliably"):
        rig.hardware.plan_stream(rig.hardware.signals)
    rig.emulator.inject("line_noise,value=0.2")
    assert 0.1 < rig.run(6.5).robot.status()["bad_frame_share"] < 0.3
    assert rig.faults() == ["bad_frames"]


def test_04_a_list_too_long_for_the_baud_rate_is_refused():
    hardware = hardware_from(robot={"baud": 28800})
    assert frame_bytes(hardware.profile, hardware.plan_stream(())) <= 43
    with pytest.raises(InputError, match=r"only 43 fit in 15 ms at 28800 baud.*ir_left"):
        hardware.plan_stream(["ir_left"])
    with pytest.raises(InputError, match=r"robot.yaml:2: .*raise robot.baud"):
        hardware_from(robot={"baud": 19200})


@pytest.mark.parametrize("bunch_ms", [16, 80])
def test_05_bunched_frames_give_the_true_speed(bunch_ms):
    rig = Rig(faults=[f"bunching,value={bunch_ms}"]).drive_off()
    for _ in rig.ticks(3, FORWARD):
        assert rig.driving()
        assert rig["wheel_left"] == pytest.approx(rig.truth.wheels[0], abs=10)
    assert rig.faults() == []


@pytest.mark.parametrize("count", [2, 32765, 65533])
def test_06_encoders_wrap_both_ways(count):
    rig = Rig(faults=[f"encoders,value={(count - 200) % 65536}"]).drive_off()
    for wish, seconds in ((FORWARD, 0.2), (BACK, 1), (FORWARD, 1)):
        for _ in rig.ticks(seconds, wish):
            assert rig["odometer"] == pytest.approx(rig.truth.pose.x_mm, abs=10)


def test_07_a_wheel_turned_backwards_by_hand_is_not_progress():
    rig = Rig().run(1)
    rig.emulator.inject("pushed,value=-100,for_s=1")
    rig.run(1.5)
    assert rig.truth.pose.x_mm < -80
    assert rig["odometer"] == 0


def test_08_faulty_distance_and_angle_packets_are_not_used():
    rig = Rig(faults=["old_odometry"]).drive_off().run(2, LEFT).run(1, FORWARD).run(0.5)
    pose = rig.robot.status()["pose"]
    assert (pose["x_mm"], pose["y_mm"], pose["heading_deg"]) == pytest.approx(rig.truth.pose, abs=6)


@pytest.mark.parametrize(("imu", "error_deg"), [({}, 2), ({"model": "witmotion"}, 2), (None, 15)])
def test_09_a_create_1_notices_slow_turns(imu, error_deg):
    rig = Rig(model="create1", imu=imu).run(1).run(4, (-60, 60)).run(0.5)
    pose = rig.robot.status()["pose"]
    assert rig.truth.pose.heading_deg > 90
    assert pose["heading_deg"] == pytest.approx(rig.truth.pose.heading_deg, abs=error_deg)
    assert pose["coarse"]


def test_10_a_mode_one_too_high_still_shows_a_drop_to_passive():
    rig = Rig(faults=["mode_offset"]).drive_off()
    assert (rig.faults(), rig["oi_mode"]) == ([], 2)
    rig.emulator.inject("passive")
    rig.run(1, FORWARD)
    assert rig.driving()
    assert rig.faults() == ["left_safe_mode"]


def test_11_ignored_commands_are_noticed_and_retried_with_back_off():
    rig = Rig().run(1)
    rig.emulator.inject("deaf,for_s=6")
    rig.run(1, FORWARD).sent.clear()
    for _ in rig.ticks(4.9, FORWARD):
        assert not rig.robot.fresh
    assert "commands_ignored" in rig.faults()
    assert 4 <= [data for _, data in rig.sent].count(STOP_AND_PAUSE) <= 10
    assert rig.until(rig.driving, FORWARD) < 1.5


def test_11_a_docked_base_stays_passive():
    rig = Rig(faults=["docked", "dock_silence"])
    for _ in rig.ticks(3, FORWARD):
        assert rig.truth.mode in ("off", "passive")
    assert rig.truth.charging
    assert rig.robot.fresh


def test_12_a_sleeping_base_is_woken_and_its_encoders_rebased():
    rig = Rig(faults=["keep_awake_ignored"]).drive_off()
    rig.emulator.inject("asleep")
    rig.run(0.2, FORWARD)
    assert rig.until(rig.driving, FORWARD) < 2.5
    rig.run(1)
    assert rig["odometer"] == pytest.approx(rig.truth.pose.x_mm, abs=15)
    assert min(pulse_lengths_s(rig)) > 0.5


def test_13_a_base_asleep_on_its_dock_is_left_to_sleep():
    rig = Rig(faults=["docked", "dock_sleep"], rate_hz=25)
    for _ in rig.ticks(70, FORWARD):
        assert not rig.truth.cleaning
    assert rig.truth.asleep
    assert (rig.truth.metres, rig.pulses) == (0, [])
    assert "asleep on its charger" in rig.robot.status()["faults"]["asleep"]


@pytest.mark.parametrize("brc", ["rts", "none"])
def test_14_a_base_that_cannot_be_woken_asks_for_its_button(brc):
    rig = Rig(faults=["brc_disconnected", "asleep"], brc=brc, rate_hz=50).run(30)
    assert len(pulse_lengths_s(rig)) == (3 if brc == "rts" else 0)
    assert "hold it off the floor and press Clean" in rig.robot.status()["why"]
    rig.emulator.press("clean")
    assert rig.until(rig.driving, FORWARD) < 3


def test_15_a_backlog_is_cleared_in_one_tick_and_keeps_flags_and_travel():
    rig = Rig().drive_off()
    rig.emulator.inject("lifted,at_s=1,for_s=0.1")
    rig.step(FORWARD, ticks=300)
    assert not rig.robot.fresh
    assert rig["wheel_drop"] == 1
    assert rig["odometer"] == pytest.approx(rig.truth.pose.x_mm, abs=15)
    assert rig.run(0.03)["wheel_drop"] == 0


def test_16_a_base_that_leaves_the_header_out_of_its_checksum_is_driven(tmp_path):
    rig = Rig(faults=["checksum_without_header"]).drive_off().run(6, FORWARD)
    assert (rig.driving(), rig.faults()) == (True, [])
    profile = tmp_path / "old.yaml"
    profile.write_text("extends: create1\nchecksum_includes_header: false\n")
    assert Rig(model=str(profile)).drive_off().driving()


@pytest.mark.parametrize("damage", ["drop_byte", "flip_byte"])
def test_17_a_damaged_command_never_sends_it_flat_out(damage):
    rig = Rig()
    for wish in [FORWARD, (-120, 120), (0, 0)] * 12:
        rig.until(lambda: rig.robot.fresh and rig.robot.autonomous, wish)
        rig.run(0.2, wish)
        rig.emulator.inject(damage)
        for _ in rig.ticks(0.5, wish):
            assert max(map(abs, rig.truth.wheels)) < 320 or rig.truth.baud < 9600
            assert rig.truth.mode != "full"
            assert not rig.truth.cleaning
    assert "command_mismatch" in rig.faults()
    assert rig.until(rig.driving, FORWARD) < 3


@pytest.mark.parametrize("speed", [[0, 200], [1, 44]])
def test_17_a_base_knocked_to_300_or_600_baud_is_found_and_stopped(speed):
    rig = Rig().drive_off()
    rig.emulator.receive(bytes([145 ^ 16, *speed, *speed]))
    stopped_s = rig.until(rig.stopped, FORWARD)
    assert stopped_s < 2
    assert stopped_s + rig.until(lambda: rig.robot.fresh, FORWARD) < 3


def test_18_a_restart_finds_the_base_driving_streaming_and_in_mid_command():
    rig = Rig(faults=["left_streaming,value=300", "half_command,at_s=0.001"], started=False)
    rig.time_ns = 500_000_000
    rig.emulator.advance(rig.time_ns)
    assert rig.truth.wheels[0] > 250
    assert rig.until(rig.stopped) < 0.2
    rig.until(lambda: rig.robot.fresh)
    assert (rig["voltage"] > 14000, rig["oi_mode"]) == (True, 2)


def test_19_safe_mode_returns_only_after_the_charger_and_from_zero():
    rig = Rig().drive_off()
    rig.emulator.inject("charger,for_s=2")
    rig.run(0.1, FORWARD).control("resume")
    for _ in rig.ticks(1.8, FORWARD):
        assert rig.truth.mode == "passive"
    assert rig.run(1, FORWARD).stopped()
    rig.control("resume")
    assert rig.until(rig.driving, FORWARD) < 0.2


@pytest.mark.parametrize("model", ["create1", "create2"])
def test_20_an_exit_leaves_the_base_free_to_sleep_and_charge(model):
    rig = Rig(model=model).drive_off()
    rig.emulator.receive(STOP_AND_PAUSE)
    rig.emulator.inject("charger,at_s=0.3")
    rig.emulator.advance(rig.time_ns + 250_000_000)
    assert (rig.stopped(), rig.truth.mode, rig.truth.streaming) == (True, "passive", False)
    rig.emulator.advance(rig.time_ns + 500_000_000)
    assert rig.truth.charging
