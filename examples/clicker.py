"""Press Enter whenever the robot does the trick that you want, about once a second. Ctrl-D ends it.

robotd run examples/clicker.yaml --sim    # `robotd dashboard` shows the emulated robot
python examples/clicker.py [STATE_DIR]    # in another terminal
"""

import sys

from robotd import api

try:
    with api.connect(*sys.argv[1:]) as robot:
        print("Press Enter to give a treat.", flush=True)
        for treats, _ in enumerate(sys.stdin, 1):
            robot.set(treat=1)
            print(f"Treat {treats}, during {robot.status()['action'] or 'a pause'}.", flush=True)
except api.RobotdError as error:
    sys.exit(str(error))
except KeyboardInterrupt:
    pass
