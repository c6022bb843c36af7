"""`robotd pause` and `robotd stop`. They report only what was seen, and load no numerical code."""

import contextlib
import fcntl
import os
import time
from pathlib import Path
from typing import Any

import serial

from robotd.daemon.control.client import ControlClient, NoAnswerError, NotRunningError
from robotd.daemon.ports.serial_line import PortError, open_line
from robotd.daemon.state_files import SavedPort, is_saved, read_port, write_state_file
from robotd.errors import RobotdError
from robotd.protocol import OPEN_INTERFACE
from robotd.robot.bare_port import Stop, UnseenStopError
from robotd.robot.protocols import PROTOCOLS
from robotd.sim.mark import leads_to_emulator
from robotd.status_text import NO_WHEEL_SENSORS, SILENT_SINCE_REST
from robotd.store.state_dir import EMULATOR, hold_file, known_state_dirs, port_file

_ANSWER_PATIENCE_S = 0.3
_LOCK_PATIENCE_S = 1.0
# Time enough to brake, and for a loop that has just lost its base to connect afresh.
_REST_PATIENCE_S = 2.0
_HALT_PATIENCE_S = 10.0
_LOOK_EVERY_S = 0.1
_AT_REST = "The wheels are at rest."


def confirm_pause(daemon: ControlClient, reply: dict[str, Any]) -> str:
    """Given the reply to a pause, waits until the wheels are at rest and the pause is on the disk."""
    hold = daemon.state_dir / reply.get("hold_file", "hold")  # A daemon from before an upgrade names none.
    deadline = time.monotonic() + _REST_PATIENCE_S
    daemon.set_patience(_HALT_PATIENCE_S)
    while True:
        time.sleep(_LOOK_EVERY_S)
        try:
            wheels = daemon.ask("confirm_stop")
        except RobotdError as error:
            wheels = {"moving": None, "why": error.cause}
        blind = wheels.get("stands_unseen")
        if ((wheels["moving"] is False or blind) and is_saved(hold)) or time.monotonic() >= deadline:
            break
    failures: list[RobotdError] = []
    asleep = wheels.get("silent_since_rest")  # Had it woken, it would have answered by now.
    if wheels["moving"] is not False and not asleep and not blind:
        why = "they still turn" if wheels["moving"] else wheels["why"] or "their sensors cannot tell"
        failures.append(UnseenStopError(why.rstrip(".")))
    if not is_saved(hold):
        failures.append(_unsaved(daemon.state_dir))
    _raise_all(failures)
    seen = SILENT_SINCE_REST if asleep else NO_WHEEL_SENSORS if blind else _AT_REST
    return f"Paused the daemon in {daemon.state_dir}. {seen} `robotd resume` starts it again."


def stop_wheels(
    given_state_dir: Path | None, port: str | None, baud: int | None, named: SavedPort | None = None
) -> list[str]:
    """Stops every robot that it can find, and says what it did. One failure does not spare the others.

    `named` says what is on `port`, where the user has said so.
    """
    done: list[str] = []
    failures: list[RobotdError] = []
    paused: list[tuple[ControlClient, dict[str, Any]]] = []
    hung_paths: list[str] = []
    idle_paths: list[str] = []
    saved_ports: dict[str, SavedPort] = {}
    with contextlib.ExitStack() as clients:
        for state_dir in known_state_dirs(given_state_dir):
            last_ports = _last_ports(state_dir)
            saved_ports |= {os.path.realpath(last.path): last for last in last_ports}
            try:
                daemon = clients.enter_context(ControlClient(state_dir, _ANSWER_PATIENCE_S))
                paused.append((daemon, daemon.ask("pause")))
            except NoAnswerError:
                done.append(
                    f"The daemon in {state_dir} does not answer. It will be paused when it next runs."
                )
                hung_paths += (found := _hold_hung_daemon(state_dir, failures))
                if not found and not port:
                    failures.append(UnseenStopError(f"the hung daemon in {state_dir} has noted no port"))
            except RobotdError as error:
                if not isinstance(error, NotRunningError):
                    failures.append(error)
                idle_paths += [last.path for last in last_ports]

        paused_ports = {os.path.realpath(reply["port"]) for _, reply in paused if reply["port"]}
        paths = [port] if port else [] if paused_ports else idle_paths
        for path in dict.fromkeys([*hung_paths, *paths]):
            if (device := os.path.realpath(path)) in paused_ports:
                continue
            try:
                stop, rates = _how_to_stop(named if named and path == port else saved_ports.get(device), baud)
                _halt_directly(path, stop, rates, owner_known=path in hung_paths)
                done.append(f"Sent the stop to {path}. {_AT_REST if stop.sees_wheels else NO_WHEEL_SENSORS}")
            except RobotdError as error:
                failures.append(error)
        for daemon, reply in paused:
            try:
                done.append(confirm_pause(daemon, reply))
            except RobotdError as error:
                failures.append(error)
    _raise_all(failures)
    if not done:
        raise RobotdError(
            "found no running daemon and no noted port, so nothing was stopped",
            "Name the robot's port with --port, or the daemon's folder with --state-dir.",
        )
    return done


def _last_ports(state_dir: Path) -> list[SavedPort]:
    """The robot's, and then that of a separate emulator. One that has gone is missed only if it was alone."""
    robot, emulator = (read_port(port_file(state_dir, emulated=emulated)) for emulated in (False, True))
    if emulator and not leads_to_emulator(emulator.path):
        built_in = Path(emulator.path).parent.resolve() == (state_dir / EMULATOR).resolve()
        emulator = None if robot or built_in else emulator
    return [port for port in (robot, emulator) if port]


def _raise_all(failures: list[RobotdError]) -> None:
    """As one error, with the wheels first."""
    failures.sort(key=lambda failure: not isinstance(failure, UnseenStopError))
    if failures:
        steps = dict.fromkeys(failure.next_step for failure in failures)
        raise RobotdError("; and ".join(failure.cause for failure in failures), " ".join(steps))


def _unsaved(state_dir: Path) -> RobotdError:
    return RobotdError(
        f"the pause could not be saved in {state_dir}, so a restarted daemon may drive again",
        "Check that folder's disk and permissions, and run `robotd stop` again, with sudo if need be.",
    )


def _hold_hung_daemon(state_dir: Path, failures: list[RobotdError]) -> list[str]:
    """Its port. The pause is also put on disk, since the daemon may be killed before it reads its socket."""
    for emulated in (True, False):  # A real run removes the file of an emulated one.
        if saved := read_port(port_file(state_dir, emulated=emulated)):
            hold = hold_file(state_dir, emulated=emulated or leads_to_emulator(saved.path))
            if not is_saved(hold):
                write_state_file(hold, "user")
            if not is_saved(hold):
                failures.append(_unsaved(state_dir))
            return [saved.path]
    failures.append(_unsaved(state_dir))
    return []


def _how_to_stop(saved: SavedPort | None, baud: int | None) -> tuple[Stop, tuple[int, ...]]:
    """And the rates to try. A port that no run has saved is taken for the default model's."""
    name = saved.protocol if saved else OPEN_INTERFACE
    if name not in PROTOCOLS:
        raise UnseenStopError(f"this robotd does not know the base's protocol, '{name}'")
    stop, rate = (
        PROTOCOLS[name].stop(saved.settings if saved else {}),
        baud or (saved.baud if saved else None),
    )
    return stop, (rate,) if rate else stop.usual_bauds


def _halt_directly(path: str, stop: Stop, rates: tuple[int, ...], *, owner_known: bool) -> None:
    try:
        line = open_line(path, rates[0], exclusive=False)
    except PortError as problem:
        raise UnseenStopError(f"{problem.cause}. {problem.next_step}".rstrip(".")) from None
    with line:
        failures: list[RobotdError] = []
        try:
            stop.halt(line, rates)
        except UnseenStopError as unseen:
            failures.append(unseen)
        if not owner_known and _is_locked(line):
            cause = f"the stop was sent, but another program holds {path} and may drive again"
            failures.append(RobotdError(cause, "If that is a robotd, name its folder with --state-dir."))
        _raise_all(failures)


def _is_locked(line: serial.Serial) -> bool:
    deadline = time.monotonic() + _LOCK_PATIENCE_S  # A dead daemon's guard holds the lock for a moment.
    while time.monotonic() < deadline:
        with contextlib.suppress(BlockingIOError):
            fcntl.flock(line, fcntl.LOCK_SH | fcntl.LOCK_NB)
            return False
        time.sleep(0.02)
    return True
