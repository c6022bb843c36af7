"""Bases that speak in lines, against mocks of their firmware on a virtual clock."""

import json
import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from robotd.compiler.advice import advise
from robotd.core.meter import Meter
from robotd.errors import InputError
from robotd.offline.simulate import Simulation
from robotd.protocol.profile import load_profile
from robotd.robot.devices import Control
from robotd.robot.hardware import hardware_from_json
from robotd.status_text import motion
from tests.support.agents import blueprint_of
from tests.support.line_bases import MOCKS, PROFILES, SPOILERS, MockRig, profile_file
from tests.support.recordings import Run
from tests.support.replays import verify
from tests.support.rig import Rig

each_base = pytest.mark.parametrize("name", MOCKS)
SHIPPED = ("ros-arduino-bridge", "waveshare-ugv")
HOME_BUILT = PROFILES["home-built"]


@each_base
def test_it_drives_once_the_base_has_started(tmp_path, name):
    rig = MockRig(tmp_path, name)
    assert rig.until(rig.driven, (500, -250)) < rig.mock.BOOT_S + 1.2
    rig.run(3, (500, -250))
    assert rig.mock.wheels == pytest.approx([300, -150], abs=2) and max(rig.mock.wheels) <= 300.01
    assert rig.robot.fresh and not [event for event in rig.robot.events if event.level != "info"]
    if name in SHIPPED:
        assert [rig["wheel_left"], rig["wheel_right"]] == pytest.approx([300, -150], abs=3)
        assert rig["odometer"] == pytest.approx(sum(rig.mock.travel_mm) / 2, abs=15)
        assert rig.run(0.5, (0, 0)).robot.status()["moving"] is False
    else:
        assert rig["sonar"] == 512 and rig.run(0.5, (0, 0)).robot.status()["moving"] is None
    assert hardware_from_json(json.loads(json.dumps(rig.hardware.to_json()))) == rig.hardware


@each_base
@pytest.mark.parametrize("fault", [*SPOILERS, "reboot"])
def test_without_sound_lines_the_wheels_stop_in_time_and_then_go_on(tmp_path, name, fault):
    for phase in (0, 0.01):
        rig = MockRig(tmp_path, name).drive_off().run(phase)
        rig.mock.reboot() if fault == "reboot" else rig.mock.faults.add(fault)
        assert rig.until(rig.stopped) <= 0.25
        for _ in range(130):
            assert rig.run(0.01).stopped() and not rig.robot.fresh
        assert math.isnan(rig["wheel_left" if name in SHIPPED else "sonar"])
        rig.mock.faults.clear()
        assert rig.until(rig.driven) < 1.5
        assert not rig.run(0.5).robot.hold and "stale_sensors" not in rig.faults


@each_base
def test_a_few_lost_lines_hardly_hold_it_up(tmp_path, name):
    rig = MockRig(tmp_path, name).drive_off()
    rig.mock.lose_share = 0.05
    assert sum(rig.run(0.01).robot.fresh for _ in range(1000)) > 970


@each_base
def test_the_stop_works_in_the_middle_of_any_command(tmp_path, name):
    rig = MockRig(tmp_path, name).drive_off()
    profile = rig.hardware.profile
    command = profile.drive_command(-300, 300)
    for cut in range(len(command)):
        rig.mock.receive(command + command[:cut] + profile.stop_command)
        assert rig.mock.commanded == [0, 0]


def test_a_waveshare_stops_by_itself_even_after_a_restart(tmp_path):
    rig = MockRig(tmp_path, "waveshare-ugv").drive_off()
    rig.mock.reboot()
    rig.run(1).drive_off().mock.faults.add("deaf")
    assert rig.until(lambda: rig.mock.commanded == [0, 0]) <= 0.21


def test_a_waveshares_battery_and_frozen_imu_stop_it(tmp_path):
    rig = MockRig(tmp_path, "waveshare-ugv", wanted=["accel_norm"]).drive_off()
    assert rig["voltage"] == 11400 and rig["accel_norm"] < 0.2
    rig.mock.faults.add("frozen_imu")
    assert 2 < rig.until(rig.stopped) < 2.3 and math.isnan(rig["accel_norm"])
    rig.mock.faults.clear()
    rig.drive_off().mock.centivolts = 980
    rig.until(rig.stopped)
    assert rig.robot.hold == "low_battery"


@pytest.mark.parametrize("name", SHIPPED)
def test_wheels_that_turn_unasked_or_not_at_all_are_noticed(tmp_path, name):
    rig = MockRig(tmp_path, name).drive_off().run(1, (0, 0))
    rig.mock.drive, rig.mock.loop = lambda left, right: None, _with_speeds(rig.mock, [100, 100])
    rig.until(lambda: "uncommanded_motion" in rig.faults, (0, 0), within_s=0.5)

    rig = MockRig(tmp_path, name)
    rig.mock.loop = _with_speeds(rig.mock, [-200, 200])
    rig.mock.BOOT_S = 0
    rig.until(lambda: rig.robot.hold == "left_encoder", (200, 200), within_s=9)
    assert "scale of -1" in rig.faults["left_counts_backward"]


def _with_speeds(mock, speeds):
    loop = mock.loop

    def stubborn():
        loop()
        if any(mock.commanded) or speeds[0] > 0:
            mock.commanded = speeds

    return stubborn


def test_polled_pins_stand_in_for_a_bumper_and_a_cliff_sensor(tmp_path):
    profile = """
extends: ros-arduino-bridge
mm_per_count: 0.06
lines:
  - {ask: e, pattern: "{encoder_left} {encoder_right}"}
  - {ask: a 0, pattern: "{ir}"}
  - {ask: a 1, pattern: "{drop}"}
stand_in: {bump: ir > 600, cliff: drop > 800}
"""
    rig = MockRig(tmp_path, "ros-arduino-bridge", profile).drive_off().run(1)
    rig.mock.pins[0] = 700
    assert rig.until(lambda: rig.mock.commanded == [0, 0]) <= 0.04 and rig["bump"] == 1 and rig["cliff"] == 0
    assert rig.run(0.3, (-100, 100)).mock.commanded[1] > 90
    rig.mock.pins[0] = "nan"
    assert rig.until(rig.stopped, (-100, 100)) <= 0.25
    rig.mock.pins[0] = 0
    rig.drive_off().run(1).mock.pins[1] = 900
    rig.until(lambda: max(rig.mock.wheels) < -90, within_s=0.5)
    assert "ledge" in rig.faults


@pytest.mark.parametrize(("every_s", "fault"), [(0.1, None), (0.5, "only every 500 ms")])
def test_a_slow_base_is_told_so(tmp_path, every_s, fault):
    rig = MockRig(tmp_path, "home-built")
    rig.mock.every_s = every_s
    rig.run(5)
    if fault:
        assert rig.stopped() and fault in rig.robot.status()["why"]
    else:
        assert all(rig.run(0.01).robot.fresh for _ in range(100))
        assert "after 240 ms" in next(e for e in rig.robot.events if e.name == "base_slow").fields["message"]


def test_a_base_that_slows_down_later_is_told_so_too(tmp_path):
    rig = MockRig(tmp_path, "home-built").drive_off()
    assert "base_slow" not in str(rig.robot.events)
    rig.mock.every_s = 0.1
    assert "after 240 ms" in str(rig.run(1).robot.events)


def test_a_base_that_comes_back_is_not_called_unsteady(tmp_path):
    rig = MockRig(tmp_path, "home-built").drive_off()
    rig.mock.every_s = 4
    rig.until(lambda: "base_silent" in rig.faults)
    rig.mock.every_s = 0.02
    assert "no_frames" not in str(rig.drive_off().robot.events)


def test_a_held_button_on_a_line_of_its_own_starts_nothing(tmp_path):
    profile = HOME_BUILT.replace('{bump}"', '{bump}", "B,{go}"') + "start_button: go\n"
    rig = MockRig(tmp_path, "home-built", profile)
    rig.controls.append(Control("pause"))
    rig.run(2)

    def hold_after(*reports):
        for line in reports:
            for _ in range(60):
                rig.mock.out += line
                rig.run(0.01)
        return rig.robot.hold

    assert hold_after(b"B,1\n") == hold_after(b"", b"B,1\n") == "user"
    assert hold_after(b"B,0\n", b"B,1\n") is None


def test_without_encoders_it_stands_unseen_only_once_it_has_had_the_time_and_still_reports(tmp_path):
    rig = MockRig(tmp_path, "home-built").drive_off().run(0.5)
    for seconds, wish, unseen in [(0, (300, 300), False), (0.1, (0, 0), False), (0.4, (0, 0), True)]:
        assert rig.run(seconds, wish).robot.status()["stands_unseen"] is unseen
    rig.mock.every_s = 9
    assert not rig.run(0.1, (0, 0)).robot.status()["stands_unseen"]


def test_lines_that_fit_no_pattern_are_shown(tmp_path):
    rig = MockRig(tmp_path, "home-built", HOME_BUILT.replace("S,", "S;")).run(4)
    assert "such as 'S,512,0'" in rig.robot.status()["why"] and rig.stopped()


@pytest.mark.parametrize(
    ("name", "shown"), [("home-built", "'S,512,0'"), ("waveshare-ugv", """'{"T":1001""")]
)
def test_text_where_a_create_was_expected_is_shown(tmp_path, name, shown):
    rig = MockRig(tmp_path, name, profile="")
    rig.mock.take = lambda character: None
    why = rig.run(12).robot.status()["why"]
    assert shown in why and "robot.model" in why and "Clean" not in str(rig.faults)


@each_base
@settings(max_examples=15)
@given(st.lists(st.binary(max_size=60) | st.text('0123456789 ,.-eS\r\n{}":TLR', max_size=60).map(str.encode)))
def test_no_garbage_makes_it_drive_or_fail(tmp_path_factory, name, pieces):
    rig = MockRig(tmp_path_factory.mktemp("base"), name)
    rig.controls.append(Control("pause"))
    rig.run(2)
    for piece in pieces:
        rig.mock.out += piece
        assert rig.run(0.01).stopped()
    rig.controls.append(Control("resume"))
    rig.drive_off()


@each_base
def test_it_learns_on_the_emulator_and_its_recording_verifies(tmp_path, name):
    faults = "[{name: line_noise}, {name: reboot, at_s: 3}, {name: unplugged, at_s: 7, for_s: 0.5}]"
    text = f"""
robot: {{model: {profile_file(tmp_path, name)}}}
demons: {{all: {{horizon_s: 0.5, z: {{each: "*"}}}}}}
behavior: {{policy: forward}}
record: {{max_file_mb: 0.08}}
sim: {{faults: {faults}}}
"""
    run = Run(tmp_path, text).run(10).close()
    assert run.core.learning and run.simulation.emulator.truth.metres > 0.3 and run.core.robot.bad_frames
    assert len(run.files) > 1
    verify(*run.files)
    verify(run.files[-1])


def test_what_it_lacks_is_said_and_is_no_signal(tmp_path):
    robot = f"robot: {{model: {profile_file(tmp_path, 'home-built')}}}\n"
    blueprint = blueprint_of(robot)
    simulation = Simulation(blueprint, seed=0, started=False)
    meter = Meter(simulation.core)
    simulation.run(1)
    meter.tick(1000, 0)
    assert meter.status().fields["distance_m"] is None
    assert motion(simulation.core.status()).endswith(
        "no encoders to show it. The robot has not been started: run `robotd resume`."
    )
    said = [advice.message.split(":")[0] for advice in advise(blueprint)]
    assert said == [f"the base lacks {name}" for name in ("cliff", "wheel_drop", "encoders", "battery")]
    assert {"bump", "sign(sonar) * log(1 + abs(sonar))"} <= {
        axis.signal.text for axis in blueprint.features.axes
    }
    for signal, lacked in (("cliff", "cliff"), ("odometer", "encoders")):
        with pytest.raises(InputError, match=f"names {lacked} under lacks"):
            blueprint_of(f"{robot}signals: {{a: {signal}}}")
    for seeming in ("inputs: {cliff: {}}", 'devices: {meter: {lines: ["V {voltage}"]}}'):
        with pytest.raises(InputError, match="belongs to the base"):
            blueprint_of(robot + seeming)


@pytest.mark.parametrize("drive", ['"m {left} {right}\\n"', "'m {left} {right}\\n'", "m {left} {right}"])
def test_a_command_may_be_typed_in_any_way(tmp_path, drive):
    text = HOME_BUILT.replace('"m {left} {right}\\n"', drive)
    assert load_profile(profile_file(tmp_path, "", text)).drive_command(100, -5) == b"m 100 -5\n"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("cliff, ", "", r"no line gives cliff.*lacks: \[cliff, wheel_drop, encoders, battery\]"),
        ("cliff", "bump, cliff", "a line gives 'bump'"),
        ('["S,{sonar},{bump}"]', "[S,{sonar},{bump}]", "in quotes"),
        ("protocol: lines", "protocol: line", "Did you mean 'lines'"),
        ("baud: 115200", "every_ms: 500", "every 30 ms or less"),
        ("cliff", "clif", "Did you mean 'cliff'"),
        ("{bump}", "{Bumper}", "If 'Bumper' is that sensor, name it 'bump'"),
        ("{left} ", "{left}", "where one speed ends"),
        ("{right}", "{rigth}", "needs {left} and {right}"),
        ("{sonar}", "{encoder_left}", "must come in one line"),
        ("{sonar}", "{encoder_left},{encoder_right}", "mm_per_count"),
        ("baud: 115200", "speed_scale: 0.001", "Raise speed_decimals"),
        ("baud: 115200", "packets: {}", "unknown key 'packets'"),
        ("baud: 115200", "extends: create2", "does not speak in lines"),
        ("baud: 115200", "stand_in: {cliff: sonr < 5}", "Did you mean 'sonar'"),
        ("baud: 115200", "stand_in: {cliff: 1 > 2}", "reads no sensor"),
        ("baud: 115200", "stand_in: {cliff: sonar - 5}", "no condition"),
        ("baud: 115200", "stand_in: {cliff: duration(sonar < 5) > 1}", "must not wait"),
    ],
)
def test_a_mistake_in_a_profile_is_named(tmp_path, old, new, message):
    with pytest.raises(InputError, match=message) as caught:
        load_profile(profile_file(tmp_path, "", HOME_BUILT.replace(old, new)))
    assert caught.value.location.line


@pytest.mark.parametrize("drive", ["m {left} {right} {left} {right}", "L{left}\\nR{right}"])
def test_the_emulator_takes_any_drive_command(tmp_path, drive):
    rig = Rig(model=profile_file(tmp_path, "", HOME_BUILT.replace("m {left} {right}", drive)))
    assert rig.run(0.3, (100, 200)).truth.commanded == (100, 200)


@pytest.mark.parametrize("name", SHIPPED)
@pytest.mark.parametrize("rate_hz", [10, 200])
def test_it_learns_on_every_tick_at_any_rate(tmp_path, name, rate_hz):
    rig = Rig(model=profile_file(tmp_path, name), rate_hz=rate_hz).run(4, (200, 200))
    assert all(rig.robot.fresh for _ in rig.ticks(1, (200, 200))) and rig["wheel_left"] == pytest.approx(
        200, abs=15
    )


def test_no_size_of_wheel_is_assumed():
    with pytest.raises(InputError, match="extends: ros-arduino-bridge, mm_per_count"):
        load_profile("ros_arduino_bridge")
