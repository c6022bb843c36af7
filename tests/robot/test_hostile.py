"""No policy can break a safety rule."""

import math
from collections import deque

from hypothesis import example, given, settings
from hypothesis import strategies as st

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


def check(model, policy, seconds, faults=()):
    rig = Rig(TABLE, model=model, faults=faults)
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
                blocked_ticks = blocked_ticks + 1 if truth.bumped or truth.cliff else 0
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
                elif step_mm < -0.1:
                    assert any(math.dist(place, pose[:2]) < 25 for place in reversed(crossed))


@settings(max_examples=40)
@given(st.sampled_from(MODELS), policies, st.sampled_from([(), (), ("bunching",)]))
@example("create2", [((300, 300), 2), ((-11, -11), 20)], ())
@example("create2", [((11, 11), 30), ((-11, -11), 60)], ())
@example("create2", [((200, 200), 40), ((-300, 300), 3), ((-300, -300), 40), ((300, -300), 3)], ("bunching",))
@example("create1", [((200, 200), 30), ((-300, -300), 40)], ())
@example("create-accel", [((300, 300), 100), ((-300, 300), 120), ((-300, -300), 100)], ())
def test_no_policy_breaks_a_rule(model, policy, faults):
    check(model, policy, 12, faults)
