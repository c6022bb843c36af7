"""The daemon's end of the control socket, and what answers there during the warm-up and in the loop."""

import contextlib
import json
import os
import select
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable, Container, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from robotd.console import plain, printable
from robotd.daemon.control.client import MAX_REQUEST_BYTES
from robotd.daemon.ports.serial_line import halt_port
from robotd.daemon.state_files import SavedPort, is_saved, read_hold, write_state_file
from robotd.processes import listen
from robotd.robot.bare_port import UnseenStopError
from robotd.robot.devices import MS, Control
from robotd.status_text import NO_WHEEL_SENSORS
from robotd.store.state_dir import CONTROL_SOCKET

MAX_CLIENTS = 16
_BYTES_PER_POLL = 4096
_POLLS_WHILE_WAITING = 4  # a tick, so that a flood cannot keep a real-time loop from sleeping
_FASTEST_MM_S = 500
ENDING_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGQUIT)
# An ordinary start is over sooner, and the loop then gives the real answer. Clients wait for 5 s.
_WAIT_FOR_LOOP_S = 3.0
_POLL_S = 0.02
_WARMING_UP = {
    "error": "the daemon is warming up, and drives nothing yet",
    "next_step": "Try again soon. The first start after an install compiles the learning code, "
    "which can take minutes.",
}


def encode_line(fields: dict[str, Any]) -> bytes:
    return json.dumps(plain(fields)).encode() + b"\n"


def refusal(cause: str, next_step: str = "", **more: Any) -> dict[str, Any]:
    """The reply to a request that is wrong in itself."""
    return {"error": cause, "next_step": next_step, "invalid": True, **more}


class Request(NamedTuple):
    client: socket.socket
    fields: dict[str, Any]

    @property
    def abandoned(self) -> bool:
        """Whether its client has given up waiting."""
        if self.client.fileno() < 0:
            return True
        poller = select.poll()
        poller.register(self.client, select.POLLHUP)
        return bool(poller.poll(0))

    def reply(self, fields: dict[str, Any]) -> None:
        line = encode_line(fields)
        with contextlib.suppress(OSError):
            try:
                whole = self.client.send(line) == len(line)
            except BlockingIOError:
                whole = False
            if not whole:  # It does not read its replies. The next poll finds it closed.
                self.client.shutdown(socket.SHUT_RDWR)


class ControlServer:
    """Polled between ticks. It waits only as long as it is told to, and for no client in particular."""

    def __init__(self, state_dir: Path) -> None:
        self._path = state_dir / CONTROL_SOCKET
        self._listener = listen(self._path, socket.SOCK_STREAM)
        self._poller = select.poll()
        self._poller.register(self._listener, select.POLLIN)
        # By descriptor, with what each has sent so far; the one that spoke longest ago comes first.
        self._clients: dict[int, tuple[socket.socket, bytearray]] = {}

    def poll(self, patience_ms: int = 0, but: Container[socket.socket] = ()) -> list[Request]:
        """At most one request a client, so that a flood costs a tick no more than a trickle does."""
        requests = []
        for descriptor, _ in self._poller.poll(patience_ms):
            if descriptor == self._listener.fileno():
                descriptor = self._accept()
            heard = descriptor in self._clients and self._clients[descriptor][0] not in but
            if heard and (request := self._read(descriptor)):
                requests.append(request)
        return requests

    def detach(self, client: socket.socket) -> bool:
        """Its socket is the caller's from now on. False if it was dropped already."""
        if found := self._clients.pop(client.fileno(), None) is not None:
            self._poller.unregister(client)
        return found

    def close(self) -> None:
        for descriptor in list(self._clients):
            self._drop(descriptor)
        self._listener.close()
        with contextlib.suppress(OSError):
            self._path.unlink()

    def _accept(self) -> int:
        try:
            client, _ = self._listener.accept()
        except OSError:
            return -1
        if len(self._clients) == MAX_CLIENTS:
            self._drop(next(iter(self._clients)))  # Idle clients must not lock out `robotd stop`.
        client.setblocking(False)
        self._clients[client.fileno()] = (client, bytearray())
        self._poller.register(client, select.POLLIN)
        return client.fileno()

    def _read(self, descriptor: int) -> Request | None:
        client, line = self._clients[descriptor] = self._clients.pop(descriptor)
        try:
            # Later lines stay with the kernel, whose buffer then holds the client back.
            waiting = client.recv(_BYTES_PER_POLL, socket.MSG_PEEK)
            line += client.recv(waiting.find(b"\n") + 1 or len(waiting))
        except BlockingIOError:
            return None
        except OSError:
            waiting = b""
        if len(line) > MAX_REQUEST_BYTES:
            Request(client, {}).reply(refusal(f"a request may take {MAX_REQUEST_BYTES:,} bytes at most"))
        if not (waiting or line) or len(line) > MAX_REQUEST_BYTES:
            self._drop(descriptor)
            return None
        if waiting and not line.endswith(b"\n"):  # A client's last request needs no line end.
            return None
        try:
            fields = json.loads(line)
        except (ValueError, RecursionError):
            fields = None
        line.clear()
        return Request(client, fields if isinstance(fields, dict) else {})

    def _drop(self, descriptor: int) -> None:
        self._poller.unregister(descriptor)
        self._clients.pop(descriptor)[0].close()


class RequestHandler:
    """A request becomes a control of the next tick, and is answered with the status after that tick.

    A request that is no control, or that takes longer, gets a handler which keeps it and replies later.
    """

    def __init__(
        self, server: ControlServer, status: Callable[[], dict[str, Any]], controls: list[Control]
    ) -> None:
        self.handlers: dict[str, Callable[[Request], None]] = {
            "status": lambda request: request.reply(status()),
            "pause": lambda request: self._apply(request, Control("pause", ("user",))),
            "confirm_stop": lambda request: request.reply(status()),  # which has `moving` and `why`
            "resume": lambda request: self._apply(request, Control("resume")),
            "drive": self._drive,
        }
        self._server = server
        self._status = status
        self.controls = controls  # for the next tick
        self._unanswered: list[tuple[Request, Callable[[], dict[str, Any]]]] = []

    def take_controls(self) -> list[Control]:
        controls, self.controls = self.controls, []
        return controls

    def serve(self) -> None:
        """Call it after each tick."""
        for request, answer in self._unanswered:
            request.reply(answer())
        self._unanswered.clear()
        for request in self._server.poll():
            self.handle(request)

    def serve_until(self, due_ns: int) -> None:
        """In place of most of the sleep, so that a request need not wait a tick to be read."""
        for _ in range(_POLLS_WHILE_WAITING):
            if (patience_ms := (due_ns - time.monotonic_ns()) // MS - 1) <= 0:
                return
            # Replies go out in the order of their requests.
            for request in self._server.poll(
                patience_ms, but=[request.client for request, _ in self._unanswered]
            ):
                self.handle(request)

    def handle(self, request: Request) -> None:
        if handler := self.handlers.get(str(request.fields.get("command"))):
            handler(request)
        else:
            commands = ", ".join(self.handlers)
            request.reply(
                refusal("unknown request", f"Send a JSON object whose command is one of {commands}.")
            )

    def apply(
        self, request: Request, controls: Sequence[Control], answer: Callable[[], dict[str, Any]]
    ) -> None:
        """`answer` gives the reply, once the next tick has obeyed the controls."""
        self.controls += controls
        self._unanswered.append((request, answer))

    def _apply(self, request: Request, control: Control) -> None:
        # Whoever was told that the daemon does not answer is not expecting the robot to set off later.
        if control.kind != "pause" and request.abandoned:
            return
        self.apply(request, [control], self._status)

    def _drive(self, request: Request) -> None:
        speeds: tuple[Any, ...] = (request.fields.get("left"), request.fields.get("right"))
        if all(type(speed) in (int, float) and abs(speed) <= _FASTEST_MM_S for speed in speeds):
            self._apply(request, Control("drive", speeds))
        else:
            request.reply(refusal(f"drive takes left and right, in mm/s up to {_FASTEST_MM_S}"))


class StartupHandler:
    """Answers the socket and signals until the loop does, since the first start compiles for minutes.

    A pause or a signal stops the base, whose button may have started a cleaning run.
    Any other request waits briefly for the loop, and is then refused.
    """

    def __init__(self, server: ControlServer, hold_file: Path, port: SavedPort | None) -> None:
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
        self._thread = threading.Thread(target=self._serve, name="startup")
        # A handler would wait for the compiler to return. This socket hears of a signal at once.
        signal.set_wakeup_fd(self._signal_writer.fileno())
        self._thread.start()

    def obey_signals(self) -> None:
        def remember(number: int, _frame: object) -> None:
            self.late_signal = signal.Signals(number).name

        for number in ENDING_SIGNALS:
            signal.signal(number, remember)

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
                    seen: dict[str, Any] = {"moving": False}
                    if self._port and not self._port.stop.sees_wheels:
                        seen = {"moving": None, "stands_unseen": True}
                    request.reply({"moving": None, "why": unseen.why} if unseen else seen)
                else:
                    self._waiting.append((time.monotonic(), request))
            self._refuse(asked_before=time.monotonic() - _WAIT_FOR_LOOP_S)

    def _end_process(self) -> None:
        """There is nothing to save yet."""
        unseen = self._halt()
        with contextlib.suppress(OSError):
            if unseen:
                print(f"robotd: {printable(str(unseen))}", file=sys.stderr, flush=True)
            elif self._port and not self._port.stop.sees_wheels:
                print(f"robotd: {NO_WHEEL_SENSORS}", file=sys.stderr, flush=True)
        os._exit(unseen.exit_status if unseen else 0)

    def _halt(self) -> UnseenStopError | None:
        try:
            with self.port_lock:
                if self._port:
                    halt_port(self._port.path, self._port.baud, self._port.stop)
        except UnseenStopError as unseen:
            return unseen
        return None

    def _pause(self, request: Request) -> None:
        self._refuse(asked_before=time.monotonic())  # An earlier resume must not undo it.
        self._paused = True
        write_state_file(
            self.hold_file, read_hold(self.hold_file) or "user"
        )  # The client looks for the file.
        request.reply({"hold_file": self.hold_file.name, "port": self._port and self._port.path})

    def _refuse(self, asked_before: float) -> None:
        while self._waiting and self._waiting[0][0] <= asked_before:
            self._waiting.pop(0)[1].reply(_WARMING_UP)


def _can_make(hold_file: Path) -> bool:
    """Tried with the file itself. If the power fails halfway, the robot is merely paused."""
    if read_hold(hold_file):
        return True
    write_state_file(hold_file, "user")
    if made := is_saved(hold_file):
        write_state_file(hold_file, None)
    return made
