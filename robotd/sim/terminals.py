"""Serves an emulator in real time, on pseudo-terminals behind stable symlinks."""

import fcntl
import gc
import json
import os
import select
import socket
import time
from collections import deque
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, Self

from robotd.errors import InputError
from robotd.sim.adapter import Adapter
from robotd.sim.emulator import Emulator
from robotd.sim.remote import BASE_LINK, IMU_LINK, MAX_MESSAGE_BYTES, SOCKET
from robotd.sim.wire import misread
from robotd.sockets import socket_address

POLL_NS = 2_500_000
KEPT_CHANGES = 500
MAX_CALLERS = 64
# A real robot does not stop moving when its host is busy, so this outranks the daemon and its guard.
PRIORITY = 98


class Server:
    """Owns a folder with the links `base` and `imu`, and the socket that a Remote talks to."""

    def __init__(self, emulator: Emulator, folder: Path) -> None:
        self._emulator = emulator
        self._folder = folder
        self.base = Adapter(folder / BASE_LINK, emulator.profile.baud)
        self.imu = Adapter(folder / IMU_LINK, emulator.imu.baud if emulator.imu else 115200)
        self._callers: list[socket.socket] = []
        self._changes: deque[dict[str, Any]] = deque(maxlen=KEPT_CHANGES)
        self._last_seen: tuple[Any, ...] = ()
        self._began_ns = 0
        self._requests: dict[str, Callable[..., Any]] = {
            "truth": lambda: emulator.truth.as_dict() | {"monotonic_ns": self._monotonic_ns()},
            "changes": lambda: list(self._changes),
            "inject": emulator.inject,
            "clear": emulator.clear,
            "press": emulator.press,
            "set_brc": emulator.set_brc,
            "place": emulator.place,
        }

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            try:
                self._claim_folder(stack)
            except OSError as error:
                cause = f"cannot put the emulator's ports in {self._folder}: {error.strerror}"
                raise InputError(cause, "Choose another folder.") from None
            stack.callback(self._hang_up)
            self._plug()
            self._cleanup = stack.pop_all()
        return self

    def __exit__(self, *_exception: object) -> None:
        self._cleanup.close()

    def _claim_folder(self, stack: ExitStack) -> None:
        self._folder.mkdir(parents=True, exist_ok=True)
        lock = os.open(self._folder, os.O_RDONLY)
        stack.callback(os.close, lock)
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(
                f"another emulator is using {self._folder}", "Stop it, or choose another folder."
            ) from None
        # Only what a killed emulator left behind may be replaced.
        paths = [self._folder / name for name in (BASE_LINK, IMU_LINK, SOCKET)]
        for path in paths:
            ours = path.readlink().parent == Path("/dev/pts") if path.is_symlink() else path.is_socket()
            if os.path.lexists(path) and not ours:
                raise InputError(f"{path} is in the way", "Move it, or choose another folder.")
        for path in paths:
            path.unlink(missing_ok=True)
        self._listener = stack.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET))
        with socket_address(self._folder / SOCKET) as address:
            self._listener.bind(address)
        stack.callback((self._folder / SOCKET).unlink, missing_ok=True)
        (self._folder / SOCKET).chmod(0o660)
        self._listener.listen(MAX_CALLERS)
        self._listener.setblocking(False)

    def serve(self, keep_going: Callable[[], bool]) -> None:
        with suppress(OSError):
            os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(PRIORITY))
        gc.freeze()
        self._began_ns = time.monotonic_ns() - self._emulator.truth.time_ns
        while keep_going():
            ports = [port.master for port in (self.base, self.imu) if port.has_client and port.wants_input]
            waiting: list[Any] = [*ports, self._listener, *self._callers]
            ready = select.select(waiting, [], [], POLL_NS / 1e9)[0]
            self._exchange()
            for caller in ready:
                if caller is self._listener:
                    self._accept()
                elif caller in self._callers:
                    self._answer(caller)
        self._exchange()

    def _exchange(self) -> None:
        emulator = self._emulator
        if self.base.master is not None:
            emulator.set_baud(self.base.baud())
        opened = [name for name, adapter in (("base", self.base), ("imu", self.imu)) if adapter.collect()]
        # Only now, so that a command is never stamped earlier than it was written.
        now_ns = time.monotonic_ns()
        base, imu = emulator.advance(now_ns - self._began_ns)
        self._note_changes()
        for name in opened:
            emulator.open_port(name)
        for baud, data in self.base.deliver(now_ns + POLL_NS):
            emulator.set_baud(baud)
            emulator.receive(data)
            self._note_changes()
        list(self.imu.deliver(now_ns + POLL_NS))  # the IMU takes no commands
        self.base.write(base)
        if imu and emulator.imu and self.imu.has_client:
            self.imu.write(misread(imu, emulator.imu.baud, self.imu.baud()))
        self._plug()

    def _plug(self) -> None:
        self.base.plug(self._emulator.plugged)
        self.imu.plug(self._emulator.imu_plugged)

    def _hang_up(self) -> None:
        self.base.plug(False)
        self.imu.plug(False)
        for caller in self._callers:
            caller.close()

    def _monotonic_ns(self) -> int:
        return self._began_ns + self._emulator.truth.time_ns

    def _note_changes(self) -> None:
        truth = self._emulator.truth
        seen = (truth.mode, truth.commanded, truth.wheels == (0, 0))
        if seen != self._last_seen:
            self._last_seen = seen
            names = ("monotonic_ns", "mode", "commanded", "wheels_still")
            self._changes.append(dict(zip(names, (self._monotonic_ns(), *seen), strict=True)))

    def _accept(self) -> None:
        with suppress(OSError):
            caller = self._listener.accept()[0]
            caller.setblocking(False)
            self._callers.append(caller)
        if len(self._callers) > MAX_CALLERS:
            self._callers.pop(0).close()

    def _answer(self, caller: socket.socket) -> None:
        self._callers.remove(caller)
        with caller, suppress(OSError):
            reply: dict[str, Any]
            try:
                verb, *arguments = json.loads(caller.recv(MAX_MESSAGE_BYTES))
                reply = {"result": self._requests[verb](*arguments)}
            except InputError as error:
                reply = {"cause": error.cause, "next_step": error.next_step}
            except (ValueError, TypeError, KeyError, AttributeError):
                reply = {"cause": "the emulator does not understand the request", "next_step": ""}
            self._plug()
            caller.send(json.dumps(reply).encode())
