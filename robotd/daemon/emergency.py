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
from robotd.daemon.notes import PortNote, read_port, write_note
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
    hung_ports: list[PortNote] = []
    idle_ports: list[PortNote] = []
    for state_dir in known_state_dirs(given_state_dir):
        try:
            with ControlClient(state_dir, _ANSWER_PATIENCE_S) as daemon:
                paused_ports.add(os.path.realpath(daemon.ask("pause")["port"]))
            done.append(f"Paused the daemon in {state_dir}. `robotd resume` starts it again.")
        except NoAnswerError:
            done.append(f"The daemon in {state_dir} does not answer. It will be paused when it next runs.")
            hung_ports += _hold_hung_daemon(state_dir, failures)
        except RobotdError as error:
            if not isinstance(error, NotRunningError):
                failures.append(error)
            idle_ports += filter(None, [read_port(port_file(state_dir, emulated=False))])

    noted = {os.path.realpath(note.path): note for note in [*idle_ports, *hung_ports]}
    paths = [port] if port else [] if paused_ports else [note.path for note in idle_ports]
    for path in dict.fromkeys([*(note.path for note in hung_ports), *paths]):
        if (device := os.path.realpath(path)) in paused_ports:
            continue
        rates = (baud,) if baud else (noted[device].baud,) if device in noted else USUAL_BAUD_RATES
        try:
            _write_stop(path, rates, owner_known=any(note.path == path for note in hung_ports))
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


def _hold_hung_daemon(state_dir: Path, failures: list[RobotdError]) -> list[PortNote]:
    """Its port. The pause is also put on disk, since the daemon may be killed before it reads its socket."""
    for emulated in (True, False):  # A real run removes the note of an emulated one.
        if note := read_port(port_file(state_dir, emulated=emulated)):
            hold = hold_file(state_dir, emulated=emulated)
            if not hold.exists() and write_note(hold, "user"):
                cause = f"the pause could not be noted in {state_dir}, so a restarted daemon may drive again"
                failures.append(RobotdError(cause, "Run `robotd stop` again, with sudo."))
            return [note]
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
