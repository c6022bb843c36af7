"""`robotd stop`: stops the wheels whether the daemon is well, hung or dead. It loads no numerical code."""

import contextlib
import fcntl
import os
import termios
import time
from pathlib import Path

import serial

from robotd.daemon.control_client import ControlClient, NoAnswerError, NotRunningError
from robotd.daemon.guard_process import write_all
from robotd.daemon.notes import read_port, write_note
from robotd.daemon.serial_line import USUAL_BAUD_RATES, answers_as_passive, open_line
from robotd.errors import RobotdError
from robotd.protocol.commands import EMERGENCY_STOP
from robotd.store.state_dir import hold_file, known_state_dirs, port_file

_ANSWER_PATIENCE_S = 0.3
_LOCK_PATIENCE_S = 1.0


def stop_wheels(given_state_dir: Path | None, port: str | None, baud: int | None) -> list[str]:
    """Stops every robot that it can find, and says what it did. One failure does not spare the others."""
    done: list[str] = []
    failures: list[RobotdError] = []
    paused_ports: set[str] = set()
    unwatched_paths: list[str] = []  # of daemons that are hung or warming up
    idle_paths: list[str] = []
    noted_bauds: dict[str, int] = {}
    for state_dir in known_state_dirs(given_state_dir):
        if note := read_port(port_file(state_dir, emulated=False)):
            noted_bauds[os.path.realpath(note.path)] = note.baud
        try:
            with ControlClient(state_dir, _ANSWER_PATIENCE_S) as daemon:
                reply = daemon.ask("pause")
            if not reply.get("warming_up"):
                paused_ports.add(os.path.realpath(reply["port"]))
            elif reply["port"]:  # The base may be on a cleaning run that its button started.
                unwatched_paths.append(reply["port"])
            done.append(f"Paused the daemon in {state_dir}. `robotd resume` starts it again.")
        except NoAnswerError:
            done.append(f"The daemon in {state_dir} does not answer. It will be paused when it next runs.")
            unwatched_paths += _hold_hung_daemon(state_dir, failures)
        except RobotdError as error:
            if not isinstance(error, NotRunningError):
                failures.append(error)
            idle_paths += [note.path] if note else []

    paths = [port] if port else [] if paused_ports else idle_paths
    for path in dict.fromkeys([*unwatched_paths, *paths]):
        if (device := os.path.realpath(path)) in paused_ports:
            continue
        rate = baud or noted_bauds.get(device)
        try:
            _write_stop(path, (rate,) if rate else USUAL_BAUD_RATES, owner_known=path in unwatched_paths)
            done.append(f"Sent the stop to {path}.")
        except RobotdError as error:
            failures.append(error)
    if failures:
        raise failures[0]
    if not done:
        raise RobotdError(
            "found no running daemon and no noted port, so nothing was stopped",
            "Name the robot's port with --port, or the daemon's folder with --state-dir.",
        )
    return done


def _hold_hung_daemon(state_dir: Path, failures: list[RobotdError]) -> list[str]:
    """Its port. The pause is also put on disk, since the daemon may be killed before it reads its socket."""
    for emulated in (True, False):  # A real run removes the note of an emulated one.
        if note := read_port(port_file(state_dir, emulated=emulated)):
            hold = hold_file(state_dir, emulated=emulated)
            if not hold.exists() and write_note(hold, "user"):
                cause = f"the pause could not be noted in {state_dir}, so a restarted daemon may drive again"
                failures.append(RobotdError(cause, "Run `robotd stop` again, with sudo."))
            return [note.path]
    return []


def _write_stop(path: str, rates: tuple[int, ...], *, owner_known: bool) -> None:
    with open_line(path, rates[0], exclusive=False) as line:
        try:
            # Bytes at a wrong rate are noise to the base. So the search ends at the first answer,
            # and without one the likeliest rate has the last word.
            for rate in (*rates, rates[0]):
                line.baudrate = rate
                if not write_all(line.fileno(), EMERGENCY_STOP):
                    raise TimeoutError
                time.sleep(10 * len(EMERGENCY_STOP) / rate + 0.02)
                if len(rates) > 1 and answers_as_passive(line):
                    break
        except (OSError, termios.error):
            raise RobotdError(f"the port {path} did not take the stop", "Lift the robot.") from None
        if not owner_known and _is_locked(line):
            raise RobotdError(
                f"the stop was sent, but another program holds {path} and may drive again",
                "If that is a robotd, name its folder with --state-dir.",
            )


def _is_locked(line: serial.Serial) -> bool:
    deadline = time.monotonic() + _LOCK_PATIENCE_S  # A dead daemon's guard holds the lock for a moment.
    while time.monotonic() < deadline:
        with contextlib.suppress(BlockingIOError):
            fcntl.flock(line, fcntl.LOCK_SH | fcntl.LOCK_NB)
            return False
        time.sleep(0.02)
    return True
