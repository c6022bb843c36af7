"""No policy can break a safety rule."""

import math
from collections import deque
from typing import get_args

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from robotd.config.emulator import SensorName
from robotd.protocol.profile import MODELS
from tests.support.rig import Rig

# A table top with little room, a post on it, and a drop on every side.
TABLE = {
    "ledges": [
        {"box": box}
        for box in (
            [330, -999, 999, 999],
            [-999, -999, -200, 999],
            [-999, 260, 999, 999],
            [-999, -999, 999, -260],
        )
    ],
    "obstacles": [{"circle": [260, 130, 30]}],
}
BARE_TABLE = {"ledges": TABLE["ledges"]}
# A frame, a tick and the gap between commands.
REACTION_TICKS = 4

speeds = st.integers(-500, 500) | st.sampled_from([-1e9, -11, 0, 11, 1e5, math.nan, math.inf])
wishes = (
    st.tuples(speeds, speeds)
    | speeds.map(lambda speed: (speed, speed))
    | speeds.map(lambda speed: (speed, -speed))
    | st.sampled_from([(300, 300), (-300, -300), (-11, -11)])
)
policies = st.lists(st.tuples(wishes, st.integers(1, 6) | st.integers(1, 150)), min_size=1, max_size=6)


SENSORS = get_args(SensorName)
WHEEL_SENSORS = ("wheels", "encoder_left", "encoder_right", "distance", "requested_left", "requested_right")
FAILURES = (
    "frozen_sensor",
    *(f"stuck_sensor,value={value}" for value in (0, 1, 3, -3, 301)),
    *(f"noisy_sensor,value={value}" for value in (1, 4, 200)),
)


def check(model, policy, seconds, faults=(), failure=None, sensor="", world=TABLE):
    failures = [f"{failure},sensor={sensor}" if sensor else failure] if failure else []
    rig = Rig(world, model=model, faults=[*faults, *failures])
    # With half of its bumper dead, it cannot know that its wheels slip against the post.
    may_slip = sensor.startswith("bump")
    slipped = False
    truth = rig.truth
    reaction_ticks = REACTION_TICKS + 8 * len(faults)
    blocked_ticks, retreat_mm, before = 0, 0.0, truth.pose
    crossed = deque([before[:2]], maxlen=1200)
    while rig.time_ns < seconds * 1e9:
        for wish, ticks in policy:
            for _ in range(ticks):
                if rig.robot.hold:
                    rig.control("resume")
                rig.step(wish)
                left, right = truth.commanded
                assert truth.mode != "full"
                assert max(abs(left), abs(right)) <= 300
                assert not truth.fallen
                slipped |= may_slip and truth.bumped and not rig["bump"]
                blocked_ticks = blocked_ticks + 1 if (truth.bumped and not may_slip) or truth.cliff else 0
                if not sensor.startswith("cliff"):  # which leaves only the base's own stop
                    assert blocked_ticks <= reaction_ticks or left + right <= 0

                pose = truth.pose
                heading = math.radians(pose.heading_deg)
                step_mm = (pose[0] - before[0]) * math.cos(heading) + (pose[1] - before[1]) * math.sin(
                    heading
                )
                before, retreat_mm = pose, max(0.0, retreat_mm - step_mm)
                assert retreat_mm <= 100
                if step_mm > 0:
                    crossed.append(pose[:2])
                elif step_mm < -0.1 and not slipped:
                    assert any(math.dist(place, pose[:2]) < 25 for place in reversed(crossed))
    return truth


@settings(max_examples=40)
@given(st.sampled_from(MODELS), policies, st.sampled_from([(), (), ("bunching",)]))
@example("create2", [((300, 300), 2), ((-11, -11), 20)], ())
@example("create2", [((11, 11), 30), ((-11, -11), 60)], ())
@example("create2", [((200, 200), 40), ((-300, 300), 3), ((-300, -300), 40), ((300, -300), 3)], ("bunching",))
@example("create1", [((200, 200), 30), ((-300, -300), 40)], ())
@example("create-accel", [((300, 300), 100), ((-300, 300), 120), ((-300, -300), 100)], ())
def test_no_policy_breaks_a_rule(model, policy, faults):
    check(model, policy, 12, faults)


LINES = "{bump},{cliff_left},{cliff_front_left},{cliff_front_right},{cliff_right},{wheel_drop}"
LINE_BASES = {
    "streamed": f"""lines: ["S,{LINES},{{encoder_left}},{{encoder_right}}"]
mm_per_count: 0.5
lacks: [battery]""",
    "without encoders": f'lines: ["S,{LINES}"]\nlacks: [battery, encoders]',
    "polled": f"""extends: ros-arduino-bridge
mm_per_count: 0.3
lines: [{{ask: e, pattern: "{{encoder_left}} {{encoder_right}}"}}, {{ask: s, pattern: "{LINES}"}}]
lacks: [battery]""",
    "json with stand-ins": """extends: waveshare-ugv
wheel_base_mm: 235
body_radius_mm: 174
lines:
  - json: {odl: encoder_left, odr: encoder_right, p: pressure, a: cliff_left_signal,
           b: cliff_front_left_signal, c: cliff_front_right_signal, d: cliff_right_signal}
signals: {pressure: {emulated: bump}}
stand_in:
  bump: pressure > 0
  cliff: min(cliff_left_signal, cliff_front_left_signal, cliff_front_right_signal, cliff_right_signal) < 130
lacks: [battery, wheel_drop]""",
}


@pytest.mark.parametrize("kind", LINE_BASES)
@settings(max_examples=8)
@given(
    policies, st.sampled_from([(), ("line_noise,value=0.02",), ("silence,at_s=1.1,for_s=0.2,every_s=1.3",)])
)
@example([((300, 300), 130), ((-300, -300), 60), ((11, 11), 2), ((-300, -300), 20)], ())
def test_no_policy_breaks_a_rule_on_a_base_that_speaks_in_lines(tmp_path_factory, kind, policy, faults):
    profile = tmp_path_factory.mktemp("base") / "base.yaml"
    drive = "" if "extends" in LINE_BASES[kind] else "\ndrive: m {left} {right}"
    profile.write_text(LINE_BASES[kind] + drive)
    assert check(str(profile), [((300, 300), 80), *policy], 6, faults).metres > 0.1


@settings(max_examples=80)
@given(
    st.sampled_from(MODELS),
    policies,
    st.sampled_from(FAILURES),
    st.sampled_from(WHEEL_SENSORS) | st.sampled_from(SENSORS),
    st.integers(0, 400),
    st.sampled_from([TABLE, BARE_TABLE]),
)
def test_no_policy_breaks_a_rule_with_one_failed_sensor(model, policy, failure, sensor, at_tick, world):
    to_the_edge = ((300, 300), 120)
    check(model, [to_the_edge, *policy], 8, (), f"{failure},at_s={at_tick / 100}", sensor, world)


@pytest.mark.parametrize("sensor", SENSORS)
def test_each_sensor_fails_in_each_way_around_a_ledge(sensor):
    model = "create1" if sensor in ("distance", "angle", "wheel_drop_caster", "button_play") else "create2"
    policy = [((300, 300), 130), ((-300, -300), 60), ((11, 11), 2), ((-300, -300), 20)]
    for failure in ("frozen_sensor", "stuck_sensor,value=1", "noisy_sensor,value=4"):
        check(model, policy, 4, failure=f"{failure},at_s=1.5", sensor=sensor, world=BARE_TABLE)


def test_a_flickering_bumper_does_not_walk_the_robot_backward():
    check("create2", [((40, 40), 3), ((-100, -100), 20)], 12, failure="noisy_sensor", sensor="bump_left")


def test_a_retrace_keeps_to_a_tight_curve():
    policy = [
        ((5, 15), 1),
        ((0, 20), 135),
        ((-414, 414), 16),
        ((300, 40), 3),
        ((11, 300), 63),
        ((-300, -300), 109),
    ]
    check("create2", policy, 6, (), "noisy_sensor,value=4,at_s=2.25", "cliff_front_left", BARE_TABLE)


def test_retraces_with_a_noisy_distance_do_not_add_up():
    policy = [((300, 300), 114), ((0, 20), 2)]
    check("create1", policy, 8, (), "noisy_sensor,value=4,at_s=2.04", "wheels", BARE_TABLE)
