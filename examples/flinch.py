"""Turns the robot away whenever it expects a bump. It has to hit a few walls before it expects any.

robotd run examples/flinch.yaml --sim
python examples/flinch.py [STATE_DIR]    # in another terminal
"""

import sys

from robotd import api

try:
    with api.connect(*sys.argv[1:]) as robot:
        ticks = robot.stream("bump_ahead", "bump", "speed", latest=True)
        print("Watching bump_ahead.", flush=True)
        for tick in ticks:
            # An unknown value is NaN, which fails every comparison.
            if tick["bump_ahead"] > 0.5 and tick["speed"] > 100 and not tick["bump"]:
                print(f"Tick {tick['tick']}: bump_ahead is {tick['bump_ahead']:.2f}. Turning.", flush=True)
                robot.drive(-200, 200)  # The agent gets the wheels back after 0.3 s.
except api.RobotdError as error:
    sys.exit(str(error))
except KeyboardInterrupt:
    pass
