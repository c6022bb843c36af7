"""The verbs that talk to a running daemon. They load no numerical code, so that `stop` starts fast."""

import json
import os
import re
import select
import sys
import termios
import tty
from typing import Annotated, Any

import typer

from robotd.cli.options import StateDir
from robotd.console import printable
from robotd.daemon.control.client import ControlClient, connect
from robotd.daemon.control.emergency import confirm_pause, stop_wheels
from robotd.daemon.state_files import SavedPort
from robotd.errors import InputError, RobotdError
from robotd.status_text import motion, status_lines

# A Pi may have gigabytes of weights to read back from an SD card.
_RELOAD_PATIENCE_S = 600.0
_DRIVE_HELP = "Hold the arrow keys or W A S D to drive. Space stops; Q quits."
_KEY = re.compile(rb"\x1b[\[O][0-9;]*[A-Za-z~]|.", re.DOTALL)
_ARROWS = {b"A": b"w", b"B": b"s", b"C": b"d", b"D": b"a"}
# Left and right wheel, as shares of the speed.
_WHEELS = {b"w": (1, 1), b"s": (-0.5, -0.5), b"a": (-0.6, 0.6), b"d": (0.6, -0.6), b" ": (0, 0)}
_QUIT = (b"q", b"\x04")


def stop_command(
    state_dir: StateDir = None,
    port: Annotated[str | None, typer.Option(help="The base's port; the last one used if unset.")] = None,
    baud: Annotated[int | None, typer.Option(min=300, max=4_000_000, help="Found if unset.")] = None,
    model: Annotated[
        str | None,
        typer.Option(help="With --port: the base's model or profile, if no run has used that port."),
    ] = None,
) -> None:
    """Stop the wheels: pause the daemon, or write to the port if it is hung or gone."""
    named = None
    if model:
        if not port:
            raise InputError("--model describes the base on --port", "Add --port.")
        from robotd.robot.hardware import bare_hardware

        named = SavedPort.of(port, bare_hardware(model))
    for line in stop_wheels(state_dir, port, baud, named):
        print(printable(line))


def status_command(
    state_dir: StateDir = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Say whether the robot is safe, on time and learning, and if it stands still, why."""
    with connect(state_dir) as daemon:
        status = daemon.ask("status")
    print(json.dumps(status) if as_json else "\n".join(map(printable, status_lines(status))))


def pause_command(state_dir: StateDir = None) -> None:
    """Stop the robot until it is resumed. The pause survives a restart."""
    with connect(state_dir) as daemon:
        print(printable(confirm_pause(daemon, daemon.ask("pause"))))


def resume_command(state_dir: StateDir = None) -> None:
    """Start the robot: at first, after a pause, or after a protective stop."""
    with connect(state_dir) as daemon:
        status = daemon.ask("resume")
    if status["hold"]:
        raise RobotdError("the robot cannot start yet", status["why"])
    print(printable(f"Resumed the daemon in {daemon.state_dir}. {status['why'] or ''}".rstrip()))


def reload_command(state_dir: StateDir = None) -> None:
    """Make the running daemon take up its edited config. Unchanged demons keep what they learned."""
    with connect(state_dir, _RELOAD_PATIENCE_S) as daemon:
        reply = daemon.ask("reload")
    if "rejected" in reply:
        print(printable(f"robotd: {reply['rejected']} The old config runs on."), file=sys.stderr)
        raise typer.Exit(reply["exit_status"])
    done, *remarks = reply["events"]
    counts = "{kept:,} kept, {restored:,} restored, {fresh:,} fresh, {removed:,} removed".format(**done)
    print(printable(f"Reloaded {done['config']}. Demons: {counts}."))
    for remark in remarks:
        names = f" ({', '.join(remark['names'])})" if "names" in remark else ""
        print(printable(f"{remark['message'].rstrip('.')}{names}."))


def drive_command(
    state_dir: StateDir = None,
    speed: Annotated[int, typer.Option(min=30, max=500, help="Forward speed in mm/s.")] = 150,
) -> None:
    """Drive with the keyboard, behind the safety layer. The wheels stop when the keys do."""
    with connect(state_dir) as daemon:
        if not sys.stdin.isatty():
            raise InputError("drive reads keys from a terminal, and has none", "Over SSH, use `ssh -t`.")
        _drive_by_keys(daemon, sys.stdin.fileno(), speed)


def last_key(typed: bytes) -> bytes | None:
    """Only the newest key counts, so that keys that piled up on a slow link do not drive on."""
    keys = [_ARROWS.get(key[-1:]) if len(key) > 1 else key.lower() for key in _KEY.findall(typed)]
    if any(key in _QUIT for key in keys):
        return b"q"
    return next((key for key in reversed(keys) if key in _WHEELS), None)


def _drive_by_keys(daemon: ControlClient, terminal: int, speed_mm_s: int) -> None:
    settings = termios.tcgetattr(terminal)
    try:
        tty.setcbreak(terminal)
        # Paused first, or the agent would take the wheels back between two keys.
        daemon.ask("pause")
        print(_DRIVE_HELP, flush=True)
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
