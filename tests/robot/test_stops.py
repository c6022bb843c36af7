"""Each protective stop, and its way out."""

import math

import pytest

from robotd.protocol.profile import MODELS
from robotd.robot.open_interface.commands import START
from robotd.status_text import motion
from tests.support.rig import BACK, FORWARD, LEDGE_AHEAD, LEFT, WALL_AHEAD, Rig


def reversed_mm(rig, seconds=3):
    before = rig.truth.pose[:2]
    return math.dist(before, rig.run(seconds, BACK).truth.pose[:2])


def test_speed_is_capped_and_the_curve_kept():
    assert Rig().drive_off((500, 250)).truth.commanded == (300, 150)
    assert Rig(safety={"max_speed_mm_s": 450}).drive_off((500, 500)).truth.commanded == (450, 450)


@pytest.mark.parametrize("model", MODELS)
def test_a_bumped_robot_may_turn_or_back_off_and_the_agent_stays_in_charge(model):
    rig = Rig(WALL_AHEAD, model=model).drive_off()
    rig.until(lambda: rig.truth.bumped, FORWARD)
    for _ in rig.run(0.05, FORWARD).ticks(1, FORWARD):
        assert rig.truth.commanded == (0, 0)
        assert (rig["bump"], rig["reflex"], rig.robot.fresh, rig.robot.autonomous) == (1, 1, True, True)
    assert 50 < reversed_mm(rig) <= 100
    assert rig.run(0.2, LEFT).driving()
    assert rig["reflex"] == 0


def test_a_robot_that_backs_off_each_bump_never_gets_stuck():
    rig = Rig(WALL_AHEAD).drive_off()
    rig.until(lambda: rig.truth.bumped, FORWARD)
    for _ in range(60):
        rig.until(lambda: rig["bump"], FORWARD, within_s=1)
        rig.until(lambda: not rig["bump"], BACK, within_s=1)


def test_a_virtual_wall_is_a_bump():
    rig = Rig({"virtual_walls": [{"points": [[600, -900], [600, 900]]}]}).run(6, FORWARD)
    assert (rig.stopped(), rig["bump"], rig["bump_left"]) == (True, 1, 0)
    assert rig.truth.pose.x_mm < 600


def test_reversing_needs_floor_just_crossed():
    assert reversed_mm(Rig().run(1), 1) == 0
    assert reversed_mm(Rig().drive_off().run(0.3, LEFT).run(0.3), 1) == 0
    assert reversed_mm(Rig().drive_off().run(11), 1) == 0
    assert reversed_mm(Rig(safety={"max_reverse_mm": 0}).drive_off().run(0.3), 1) == 0
    rig = Rig().run(1).run(0.35, FORWARD).run(0.3)
    assert 15 < reversed_mm(rig, 1) <= rig.truth.metres * 1000 / 2


@pytest.mark.parametrize("model", MODELS)
def test_at_a_ledge_it_retraces_and_carries_on_learning(model):
    rig = Rig(LEDGE_AHEAD, model=model).drive_off()
    rig.until(lambda: rig.truth.mode == "passive", FORWARD)
    places = []
    for _ in rig.run(0.05, FORWARD).ticks(1.5, (0, 0)):
        places.append(rig.truth.pose.x_mm)
        assert (rig.robot.fresh, rig.robot.autonomous) == (True, True)
        assert rig["reflex"] or not any(rig.truth.commanded)
    assert 50 < max(places) - places[-1] <= 100
    assert (rig.truth.mode, rig.truth.cliff, rig.faults("ended")) == ("safe", False, ["ledge"])


@pytest.mark.parametrize("aside_mm", [50, 75, 100])
@pytest.mark.parametrize("turn", [(-120, 120), (120, -120)])
def test_no_wheel_drops_into_a_corner_that_fits_between_the_cliff_sensors(aside_mm, turn):
    rig = Rig({"ledges": [{"polygon": [[400, aside_mm], [1400, aside_mm], [400, 1000]]}]}).drive_off()
    rig.until(lambda: rig.truth.pose.x_mm > 322, (100, 100))
    for wish, seconds in ((turn, 7), (FORWARD, 0.5), (turn, 7)):
        for _ in rig.ticks(seconds, wish):
            assert not rig.truth.wheel_drop
    assert "ledge" in rig.faults()


@pytest.mark.parametrize(
    ("fault", "wish", "retraces"),
    [
        ("unplugged,for_s=2", FORWARD, True),
        ("asleep", FORWARD, True),
        ("reboot", FORWARD, True),
        ("unplugged,for_s=2", (230, 170), False),
        ("unplugged,for_s=9", FORWARD, False),
    ],
)
def test_the_way_in_outlives_a_gap_only_if_it_was_brief_and_the_course_was_held(fault, wish, retraces):
    rig = Rig(LEDGE_AHEAD).drive_off()
    rig.until(lambda: rig.truth.pose.x_mm > 300, FORWARD)
    rig.run(0.1, wish)
    if "unplugged" not in fault:
        rig.until(lambda: rig.truth.cliff, wish)
    rig.emulator.inject(fault)
    rig.run(0.5, wish).until(lambda: rig.robot.fresh, within_s=10)
    assert rig.truth.cliff
    edge_mm = rig.truth.pose.x_mm
    assert (edge_mm - rig.run(2).truth.pose.x_mm > 50) == retraces


def test_a_long_reverse_of_a_deaf_base_does_not_cost_it_the_next_retrace():
    rig = Rig({"ledges": [{"box": [-5000, 300, 5000, 5000]}]}).drive_off().run(0.5, FORWARD).run(0.2, BACK)
    rig.emulator.inject("deaf,for_s=4")
    rig.run(6).until(lambda: rig.truth.pose.heading_deg > 85, LEFT)
    rig.until(lambda: rig.truth.cliff, FORWARD)
    edge_mm = rig.truth.pose.y_mm
    assert edge_mm - rig.run(2).truth.pose.y_mm > 50


def test_an_outage_during_a_retrace_is_no_failure_at_the_ledge():
    rig = Rig(LEDGE_AHEAD).drive_off()
    rig.until(lambda: rig.truth.cliff, FORWARD)
    rig.run(0.1).emulator.inject("silence,for_s=10")
    rig.run(16)
    assert (rig.robot.hold, rig.truth.cliff, rig.robot.fresh) == (None, False, True)


def test_turning_in_place_is_allowed_at_a_cliff():
    rig = Rig(faults=["false_cliff"]).run(1, FORWARD)
    assert rig.truth.metres == 0
    assert rig.run(0.3, LEFT).truth.commanded == LEFT


def test_three_failures_at_a_ledge_pause_it():
    rig = Rig().drive_off()
    rig.emulator.inject("false_cliff,for_s=11")
    rig.run(12, FORWARD)
    assert (rig.stopped(), rig.robot.latched) == (True, "ledge")
    assert "dark floor" in rig.robot.status()["why"]
    rig.control("resume")
    rig.until(rig.driving, FORWARD)


def test_a_base_that_drops_to_passive_at_every_move_gets_exactly_three_tries():
    rig = Rig().drive_off()
    rig.emulator.inject("false_cliff")
    rig.until(lambda: rig.truth.mode == "passive", FORWARD)
    tries = 0
    for _ in rig.ticks(5, FORWARD):
        if any(rig.truth.commanded):
            tries += 1
            rig.emulator.receive(START)
    assert (tries, rig.robot.latched) == (3, "ledge")


def test_waiting_for_the_imu_is_no_failure_at_a_ledge():
    rig = Rig(LEDGE_AHEAD, imu={}, wanted=["accel_norm"]).drive_off()
    rig.until(lambda: rig.truth.cliff, FORWARD)
    rig.emulator.inject("imu_silent,for_s=10")
    rig.run(13)
    assert (rig.robot.hold, rig.truth.cliff, rig.robot.fresh) == (None, False, True)


def test_an_overload_backs_off_and_the_third_pauses():
    rig = Rig({"stall_spots": [{"circle": [600, 0, 200], "overcurrent_after_s": 0.5}]}).drive_off()
    rig.until(lambda: rig.truth.overcurrent, FORWARD)
    stuck_mm = rig.truth.pose.x_mm
    assert rig.run(1.1, FORWARD).truth.pose.x_mm < stuck_mm - 50
    rig.run(8, FORWARD)
    assert rig.faults() == ["overcurrent"] * 3
    assert (rig.truth.commanded, rig.robot.latched) == ((0, 0), "overcurrent")


def test_overloads_far_apart_never_pause():
    rig = Rig(faults=["overcurrent,at_s=1,for_s=0.7,every_s=5"]).run(18, FORWARD)
    assert (rig.faults(), rig.robot.hold) == (["overcurrent"] * 4, None)


def test_the_tick_of_a_lift_is_fresh_and_then_it_waits():
    rig = Rig().drive_off()
    rig.emulator.inject("lifted,for_s=1")
    rig.until(lambda: rig["wheel_drop"], FORWARD)
    assert (rig.robot.fresh, rig.robot.autonomous) == (True, False)
    rig.control("resume")
    for _ in rig.ticks(0.9, FORWARD):
        assert not rig.robot.fresh
    assert "resume_refused" in [event.name for event in rig.robot.events]
    rig.run(1, FORWARD).control("drive", 100, 100)
    assert (rig.run(0.2, FORWARD).stopped(), rig.robot.latched) == (True, "lifted")
    rig.emulator.press("clean")
    rig.until(rig.driving, FORWARD)


def test_a_low_battery_lets_the_base_sleep():
    rig = Rig(rate_hz=25).drive_off()
    rig.emulator.inject("low_battery,for_s=1")
    assert rig.run(2, FORWARD).driving()
    rig.emulator.inject("low_battery")
    rig.run(2.5, FORWARD)
    assert (rig.stopped(), rig.truth.mode, rig.robot.latched) == (True, "passive", "low_battery")
    rig.emulator.press("clean")
    assert rig.run(0.5, FORWARD).stopped()
    assert not rig.robot.silent_since_rest
    assert rig.run(310).truth.asleep
    assert rig.pulses == []
    assert motion(rig.robot.status() | {"action": None}).startswith("The base was last seen at rest")
    rig.control("port_lost")
    assert "Lift the robot" in motion(rig.run(0.1).robot.status() | {"action": None})


@pytest.mark.parametrize(("model", "button"), [("create1", "play"), ("create2", "clean")])
def test_the_button_starts_and_pauses(model, button):
    rig = Rig(model=model, started=False).run(2, FORWARD)
    assert (rig.truth.metres, rig.robot.hold, rig.robot.latched) == (0, "not_started", None)
    rig.emulator.press(button)
    assert rig.run(1, FORWARD).driving()
    rig.emulator.press(button)
    assert rig.run(0.25, FORWARD).stopped()
    assert rig.robot.latched == "button"


def test_a_long_pause_rests_in_passive_where_the_button_must_not_clean():
    rig = Rig(started=False, rate_hz=20).run(605)
    assert rig.truth.mode == "passive"
    rig.emulator.press("clean")
    assert rig.truth.cleaning
    rig.run(0.5)
    assert (rig.truth.cleaning, rig.truth.mode, rig.robot.autonomous) == (False, "safe", True)


@pytest.mark.parametrize("reason", ["user", "ledge", "lifted"])
def test_a_hold_is_restored_by_a_pause_on_the_first_tick(reason):
    rig = Rig()
    rig.control("pause", reason)
    assert (rig.run(1, FORWARD).truth.metres, rig.robot.latched) == (0, reason)


def test_manual_drive_is_vetoed_too_and_ends_with_the_keys():
    rig = Rig(WALL_AHEAD, started=False).run(1)
    rig.control("drive", 500, 500)
    assert rig.run(0.2, LEFT).truth.commanded == (300, 300)
    assert not rig.robot.autonomous
    assert rig.run(0.3, LEFT).stopped()
    for _ in rig.ticks(3):
        rig.control("drive", 200, 200)
    assert (rig.truth.bumped, rig.truth.commanded) == (True, (0, 0))


def test_ordinary_braking_raises_no_alarm_but_a_base_that_drives_on_does():
    def words(rig, seconds):
        return {motion(rig.robot.status() | {"action": None}) for _ in rig.ticks(seconds, (0, 0))}

    rig = Rig().run(2, FORWARD)
    assert words(rig, 1) == {"Slowing to a stop.", "Standing still by choice."}
    rig.run(1, FORWARD).emulator.inject("deaf")
    rig.run(0.3)
    assert all("Lift the robot" in each for each in words(rig, 1))


def test_a_charger_is_seen_where_the_profile_names_none_of_its_bits(tmp_path):
    profile = tmp_path / "plain.yaml"
    profile.write_text("extends: create2\npackets: {charging_sources: {id: 34, type: u8, bits: {}}}\n")
    rig = Rig(model=str(profile)).run(2, FORWARD)
    rig.emulator.inject("charger")
    assert rig.run(0.1, FORWARD).robot.latched == "charger"
