"""A scripted trainer for examples/clicker.yaml, as a process of its own.

It watches one robot, and clicks a moment after it has seen the trick. Every robot that is named hears it.
"""

import argparse
import math
from collections import deque
from collections.abc import Sequence

from robotd.daemon.control.connection import Tick, connect

# In the order of the actions' numbers.
TRICKS = {"spin_left": (-120, 120), "sit": (0, 0), "spin_right": (120, -120)}


def is_trick(trick: str, wheels_mm_s: Sequence[float]) -> bool:
    return math.dist(wheels_mm_s, TRICKS[trick]) < 60


def shows(trick: str, tick: Tick, *, by_action: bool) -> bool:
    if by_action:
        return tick["last_action"] == list(TRICKS).index(trick)
    return is_trick(trick, (tick["wheel_left"], tick["wheel_right"]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trick", choices=TRICKS)
    parser.add_argument("state_dirs", nargs="+", help="it watches the first")
    parser.add_argument("--quick", action="store_true", help="see the action itself, and click at once")
    given = parser.parse_args()
    reaction_ticks, ticks_between = (0, 10) if given.quick else (30, 100)
    robots = [connect(state_dir) for state_dir in given.state_dirs]
    ticks = robots[0].stream("wheel_left", "wheel_right", "last_action", latest=True)
    due: deque[int] = deque()
    noticed = -ticks_between
    for tick in ticks:
        if tick["tick"] >= noticed + ticks_between and shows(given.trick, tick, by_action=given.quick):
            noticed = tick["tick"]
            due.append(noticed + reaction_ticks)
        if due and due[0] <= tick["tick"]:
            due.popleft()
            for robot in robots:
                robot.set(treat=1)


if __name__ == "__main__":
    main()
