import copy
import json
from itertools import pairwise

import pytest

from robotd.protocol.profile import MODELS
from robotd.robot.open_interface import commands
from tests.support.rig import BACK, FORWARD, LEDGE_AHEAD, LEFT, Rig

TRANSIENT = [
    "unplugged", "silence", "deaf", "backlog", "line_noise", "slow_baud", "asleep", "reboot", "passive",
    "cleaning", "left_streaming", "half_command", "imu_unplugged", "imu_silent", "imu_noise", "imu_reset",
]  # fmt: skip


def with_imu(*world, **settings):
    return Rig(*world, imu={}, wanted=["accel_norm"], **settings)


@pytest.mark.parametrize("fault", TRANSIENT)
def test_it_heals_and_tells_once(fault):
    rig = with_imu().drive_off()
    rig.emulator.inject(f"{fault},for_s=2")
    rig.until(lambda: not rig.truth.faults, LEFT)
    rig.run(2.5, FORWARD)
    assert rig.driving()
    assert rig.truth.commanded == FORWARD
    began = [name for name in rig.faults() if name != "bad_frames"]
    assert len(began) == len(set(began))
    assert set(began) <= set(rig.faults("ended"))


def test_a_pulse_for_one_outage_does_not_delay_the_waking_in_the_next():
    rig = Rig().drive_off()
    rig.emulator.inject("slow_baud")
    rig.run(1.38).emulator.inject("asleep")
    assert rig.run(0.2).until(lambda: rig.robot.fresh) < 1.5


@pytest.mark.parametrize("model", MODELS)
def test_a_port_absent_at_boot(model):
    rig = Rig(model=model, faults=["unplugged,for_s=2"]).run(1.9, FORWARD)
    assert rig.sent == []
    assert "USB cable" in rig.robot.status()["why"]
    assert rig.until(rig.driving, FORWARD) < 1


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("bunching", [[], ["bunching"]])
def test_the_wheels_are_still_within_250_ms_of_silence(model, bunching):
    rig = Rig(model=model, faults=bunching)
    for phase_ms in range(0, 80, 9):
        rig.drive_off((500, 500))
        rig.emulator.inject(f"silence,at_s={phase_ms / 1000},for_s=0.3")
        assert rig.until(rig.stopped, (500, 500)) - phase_ms / 1000 <= (0.25 if bunching else 0.23)
        assert not rig.robot.fresh


def test_the_create_accel_base_stops_by_itself_when_the_cable_is_pulled():
    rig = Rig(model="create-accel").drive_off()
    rig.emulator.inject("unplugged")
    assert rig.until(rig.stopped, FORWARD) <= 0.25


def test_a_link_can_run_at_another_rate_than_the_base_starts_at():
    assert Rig(baud=57600).drive_off().truth.baud == 57600


def test_the_guards_stop_holds_until_a_fresh_connect():
    rig = Rig().drive_off()
    rig.emulator.receive(commands.EMERGENCY_STOP)
    rig.control("guard_stopped")
    for _ in rig.ticks(0.2, FORWARD):
        assert (rig.truth.commanded, rig.robot.fresh) == ((0, 0), False)
    rig.until(rig.driving, FORWARD)
    assert [event.name for event in rig.robot.events].count("connected") == 2


def test_a_cleaning_run_in_passive_is_stopped():
    rig = Rig(faults=["low_battery"]).run(1)
    rig.emulator.inject("cleaning")
    assert rig.run(1).stopped()
    assert (rig.truth.mode, rig.truth.cleaning) == ("passive", False)
    assert 0 < rig.truth.metres < 0.06
    assert "uncommanded_motion" in rig.faults()


@pytest.mark.parametrize("wanted", [[], ["accel_x"]])
def test_a_silent_imu_stops_only_a_robot_that_depends_on_it(wanted):
    rig = Rig(imu={}, wanted=wanted).drive_off().run(1.5, FORWARD)
    rig.emulator.inject("imu_silent")
    rig.run(0.3, FORWARD)
    assert (rig.stopped(), rig.robot.fresh) == (bool(wanted), not wanted)
    assert rig.faults() == ["imu_silent"]


def test_speeds_are_sent_at_most_once_a_frame():
    rig = Rig().drive_off()
    rig.sent.clear()
    for speed in range(50, 100):
        rig.step((speed, speed))
    times = [time_ns for time_ns, _ in rig.sent]
    assert min(later - earlier for earlier, later in pairwise(times)) >= 15_000_000


def miss_commands_after_each_change_of_mode(rig, for_ns):
    receive, deaf_until_ns = rig.emulator.receive, 0

    def receive_unless_deaf(data):
        nonlocal deaf_until_ns
        for at in range(len(data)):
            if (now_ns := rig.time_ns + at * 10**10 // rig.hardware.baud) >= deaf_until_ns:
                mode = rig.truth.mode
                receive(data[at : at + 1])
                if rig.truth.mode != mode:
                    deaf_until_ns = now_ns + for_ns

    rig.emulator.receive = receive_unless_deaf


@pytest.mark.parametrize("faults", [[], ["mode_offset"], ["left_streaming,value=100"]])
@pytest.mark.parametrize("deaf_ms", [60, 100, 150])
def test_a_base_that_is_slow_to_change_its_mode_is_driven(faults, deaf_ms):
    rig = Rig(faults=faults)
    miss_commands_after_each_change_of_mode(rig, deaf_ms * 10**6)
    rig.drive_off().control("guard_stopped")
    rig.run(0.1).drive_off()
    assert all(rig.driving() for _ in rig.ticks(1, FORWARD))


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("step", [3, 7, 28.5])
def test_a_base_that_rounds_its_echo_is_driven(model, step):
    rig = Rig(model=model, faults=[f"rounded_echo,value={step}"])
    rig.until(lambda: rig.robot.fresh)
    for speed in range(5, 300, 23):
        rig.run(0.3, (speed, speed)).run(0.3, (-speed, speed))
    assert (rig.driving(), rig.faults()) == (True, [])


@pytest.mark.parametrize(("wish", "heard"), [(200, 240), (200, 160), (0, 20), (14, -14)])
def test_a_speed_that_no_rounding_explains_is_a_mismatch(wish, heard):
    rig = Rig().drive_off().run(0.5, (wish, wish))
    rig.emulator.receive(commands.drive_direct(heard, wish))
    rig.emulator.inject("deaf")
    assert rig.run(0.05, (wish, wish)).faults() == ["command_mismatch"]


def test_a_base_that_answers_but_streams_nothing_readable_is_named_and_not_woken():
    rig = Rig()
    rig.robot.driver._parser.feed = lambda data: []
    assert (rig.run(5).faults(), rig.pulses) == (["no_frames"], [])


@pytest.mark.parametrize("faults", [[], ["mode_offset"], ["left_streaming,value=100"]])
def test_a_base_that_misses_what_follows_a_change_of_mode_is_driven(faults):
    rig = Rig(faults=faults)
    miss_commands_after_each_change_of_mode(rig, 20_000_000)
    rig.drive_off().control("guard_stopped")
    assert rig.run(0.1).until(rig.driving, FORWARD) < 0.5
    assert rig.faults() == ["guard_stopped"]


def test_a_base_that_leaves_its_echo_voltage_and_charge_at_zero_is_driven():
    rig = Rig()
    parser = rig.robot.driver._parser
    feed, empty = parser.feed, ("requested_", "voltage", "battery_")
    parser.feed = lambda data: [
        tuple(0 if name.startswith(empty) else value for name, value in zip(parser.names, frame, strict=True))
        for frame in feed(data)
    ]
    rig.drive_off().run(2, FORWARD).run(0.5, BACK).run(0.5)
    assert rig["odometer"] == pytest.approx(rig.truth.pose.x_mm, abs=30) and rig["odometer"] > 300
    assert (rig.faults(), [event.name for event in rig.robot.events].count("no_speed_echo")) == ([], 1)


@pytest.mark.parametrize("stall_s", [0.07, 0.2, 1.5])
def test_a_slow_computer_drives_on_after_each_stop_by_the_guard(stall_s):
    rig = with_imu().drive_off()
    for gap_s in (0.05, 0.15, 0.25, 0.3, 0.5):  # So that one stall falls in each step of connecting.
        rig.emulator.receive(commands.EMERGENCY_STOP)
        rig.control("guard_stopped")
        rig.step(FORWARD, ticks=round(100 * stall_s))
        rig.run(gap_s, FORWARD)
    assert (rig.driving(), rig.robot.hold, rig.robot.status()["faults"]) == (True, None, {})


@pytest.mark.parametrize("model", ["create1", "create2"])
def test_a_snapshot_taken_at_any_moment_goes_on_identically(model):
    faults = ["silence,at_s=5,for_s=1", "flash_text_inside,every_s=1", "overcurrent,at_s=7.5,for_s=0.5"]
    straight = with_imu(LEDGE_AHEAD, model=model, faults=faults)
    resumed = copy.deepcopy(straight)
    for tick in range(900):
        if tick % 37 == 0:
            snapshot = json.loads(json.dumps(resumed.robot.snapshot()))
            resumed.robot = type(resumed.robot)(
                resumed.hardware, resumed.wanted, resumed.period_ns, started=True
            )
            resumed.robot.restore(snapshot)
        straight.step(FORWARD)
        resumed.step(FORWARD)
        assert resumed.robot.readings.tobytes() == straight.robot.readings.tobytes()
    assert resumed.sent == straight.sent
    assert resumed.robot.snapshot() == straight.robot.snapshot()
