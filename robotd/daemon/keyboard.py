"""`robotd drive`: turns keys into requests that the daemon lets expire."""

import os
import re
import select
import termios
import tty
from typing import Any

from robotd.daemon.control_client import ControlClient
from robotd.daemon.emergency import confirm_pause
from robotd.headlines import motion
from robotd.logs import printable

HELP = "Hold the arrow keys or W A S D to drive. Space stops; Q quits."
_KEY = re.compile(rb"\x1b[\[O][0-9;]*[A-Za-z~]|.", re.DOTALL)
_ARROWS = {b"A": b"w", b"B": b"s", b"C": b"d", b"D": b"a"}
# Left and right wheel, as shares of the speed.
_WHEELS = {b"w": (1, 1), b"s": (-0.5, -0.5), b"a": (-0.6, 0.6), b"d": (0.6, -0.6), b" ": (0, 0)}
_QUIT = (b"q", b"\x04")


def last_key(typed: bytes) -> bytes | None:
    """Only the newest key counts, so that keys that piled up on a slow link do not drive on."""
    keys = [_ARROWS.get(key[-1:]) if len(key) > 1 else key.lower() for key in _KEY.findall(typed)]
    if any(key in _QUIT for key in keys):
        return b"q"
    return next((key for key in reversed(keys) if key in _WHEELS), None)


def drive(daemon: ControlClient, terminal: int, speed_mm_s: int) -> None:
    settings = termios.tcgetattr(terminal)
    try:
        tty.setcbreak(terminal)
        # Paused first, or the agent would take the wheels back between two keys.
        daemon.ask("pause")
        print(HELP, flush=True)
        _follow_keys(daemon, terminal, speed_mm_s)
    except KeyboardInterrupt:
        pass
    finally:
        termios.tcsetattr(terminal, termios.TCSAFLUSH, settings)
        print()
    confirm_pause(daemon, daemon.ask("pause"))
    print("The robot is paused. `robotd resume` hands it back to the agent.")


def _follow_keys(daemon: ControlClient, terminal: int, speed_mm_s: int) -> None:
    while True:
        if select.select([terminal], [], [], 0.5)[0]:
            key = last_key(os.read(terminal, 4096) or b"q")
            if key == b"q":
                return
            if key is None:
                continue
            left, right = (round(share * speed_mm_s) for share in _WHEELS[key])
            status = daemon.ask("drive", left=left, right=right)
        else:
            status = daemon.ask("status")
        line = printable(_state(status))
        print(f"\r\x1b[K{line[: (os.get_terminal_size(terminal).columns or 80) - 1]}", end="", flush=True)


def _state(status: dict[str, Any]) -> str:
    """The pause is this command's own, so it is no news."""
    in_the_way = status["link"] != "online" or status["manual"] or status["hold"] not in ("user", "button")
    if (
        any(status["wheels_mm_s"])
        or status["moving"] is not False
        or (status["why"] and (in_the_way or status["faults"]))
    ):
        return motion(status)
    return "Standing still. Hold a key."
