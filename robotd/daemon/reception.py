"""Answers the control socket and signals until the loop does. The first start compiles for minutes."""

import contextlib
import os
import signal
import socket
import sys
import threading
import time
from pathlib import Path

from robotd.daemon.control_server import ControlServer, Request
from robotd.daemon.notes import PortNote, is_noted, read_hold, write_note
from robotd.logs import printable
from robotd.robot.open_interface.bare_port import UnseenStopError, halt_port

ENDING_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGQUIT)
# An ordinary start is over sooner, and the loop then gives the real answer. Clients wait for 5 s.
_PATIENCE_S = 3.0
_POLL_S = 0.02
_WARMING_UP = {
    "error": "the daemon is warming up, and drives nothing yet",
    "next_step": "Try again soon. The first start after an install compiles the learning code, "
    "which can take minutes.",
}


class Reception:
    """A pause or a signal stops the base, whose button may have started a cleaning run.

    Any other request waits briefly for the loop, and is then refused.
    """

    def __init__(self, server: ControlServer, hold_file: Path, port: PortNote | None) -> None:
        """`port` is None for the built-in emulator."""
        self.server, self.hold_file = server, hold_file
        self.can_save_pause = _can_make(hold_file)
        self.port_lock = threading.Lock()
        self.late_signal: str | None = None  # One that came too late to be obeyed here.
        self._port = port
        self._paused = False
        self._waiting: list[tuple[float, Request]] = []
        self._signals, self._signal_writer = socket.socketpair(type=socket.SOCK_STREAM | socket.SOCK_NONBLOCK)
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._serve, name="reception")
        # A handler would wait for the compiler to return. This socket hears of a signal at once.
        signal.set_wakeup_fd(self._signal_writer.fileno())
        self._thread.start()

    def obey_signals(self) -> None:
        def note(number: int, _frame: object) -> None:
            self.late_signal = signal.Signals(number).name

        for number in ENDING_SIGNALS:
            signal.signal(number, note)

    def hand_over(self) -> tuple[str | None, list[Request]]:
        """Why the robot must stand still, if it must, and the requests that still wait."""
        self.close()
        held = read_hold(self.hold_file) or ("user" if self._paused else None)
        return held, [request for _, request in self._waiting]

    def close(self) -> None:
        self._closing.set()
        self._thread.join()
        signal.set_wakeup_fd(-1)
        self._signals.close()
        self._signal_writer.close()

    def _serve(self) -> None:
        while not self._closing.wait(_POLL_S):
            with contextlib.suppress(BlockingIOError):
                if any(number in ENDING_SIGNALS for number in self._signals.recv(64)):
                    self._end_process()
            for request in self.server.poll():
                if (command := request.fields.get("command")) == "pause":
                    self._pause(request)
                elif command == "confirm_stop":
                    unseen = self._halt()
                    request.reply({"moving": None, "why": unseen.why} if unseen else {"moving": False})
                else:
                    self._waiting.append((time.monotonic(), request))
            self._refuse(asked_before=time.monotonic() - _PATIENCE_S)

    def _end_process(self) -> None:
        """There is nothing to save yet."""
        unseen = self._halt()
        with contextlib.suppress(OSError):
            if unseen:
                print(f"robotd: {printable(str(unseen))}", file=sys.stderr, flush=True)
        os._exit(unseen.exit_status if unseen else 0)

    def _halt(self) -> UnseenStopError | None:
        try:
            with self.port_lock:
                if self._port:
                    halt_port(self._port.path, (self._port.baud,))
        except UnseenStopError as unseen:
            return unseen
        return None

    def _pause(self, request: Request) -> None:
        self._refuse(asked_before=time.monotonic())  # An earlier resume must not undo it.
        self._paused = True
        write_note(self.hold_file, read_hold(self.hold_file) or "user")  # The client looks for the file.
        request.reply({"hold_file": self.hold_file.name, "port": self._port and self._port.path})

    def _refuse(self, asked_before: float) -> None:
        while self._waiting and self._waiting[0][0] <= asked_before:
            self._waiting.pop(0)[1].reply(_WARMING_UP)


def _can_make(hold_file: Path) -> bool:
    """Tried with the file itself. If the power fails halfway, the robot is merely paused."""
    if read_hold(hold_file):
        return True
    write_note(hold_file, "user")
    if made := is_noted(hold_file):
        write_note(hold_file, None)
    return made
