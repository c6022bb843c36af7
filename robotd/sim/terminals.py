"""Serves an emulator in real time, on pseudo-terminals that play USB adapters behind stable symlinks."""

import dataclasses
import errno
import fcntl
import gc
import json
import math
import os
import select
import signal
import socket
import struct
import tempfile
import termios
import time
import tty
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, nullcontext, suppress
from pathlib import Path
from typing import Any, Self

from robotd.config.loader import ConfigFile
from robotd.console import log
from robotd.errors import InputError, suggest
from robotd.events import Event
from robotd.processes import socket_address
from robotd.protocol import OPEN_INTERFACE
from robotd.protocol.profile import load_profile
from robotd.sim.create.faults import parse_fault
from robotd.sim.create.wire import NS_PER_BYTE_AT_1_BAUD, misread
from robotd.sim.emulator import Emulator, build_emulator
from robotd.sim.mark import mark_as_emulator
from robotd.sim.mechanics.world import packaged_worlds
from robotd.sim.remote import BASE_LINK, IMU_LINK, MAX_MESSAGE_BYTES, SOCKET

BUFFER_BYTES = 4096
# The older call cannot tell a rate such as 28800. This number holds on x86-64 and aarch64.
_TCGETS2 = 0x802C542A
_TERMIOS2 = struct.Struct("40xI")


class Adapter:
    """As with a real one, bytes are lost while no program has it open."""

    def __init__(self, link: Path, baud: int) -> None:
        self.link = link
        self.master: int | None = None
        self.has_client = False
        self._baud = baud
        self._written: deque[tuple[int, bytes]] = deque()
        self._wire_free_ns = 0

    def plug(self, plugged: bool) -> None:
        if plugged and self.master is None:
            self.master, slave = os.openpty()
            tty.setraw(slave)
            mark_as_emulator(slave)
            settings = termios.tcgetattr(slave)
            settings[tty.ISPEED] = settings[tty.OSPEED] = getattr(termios, f"B{self._baud}", termios.B38400)
            termios.tcsetattr(slave, termios.TCSANOW, settings)
            os.set_blocking(self.master, False)
            self.link.unlink(missing_ok=True)
            self.link.symlink_to(os.ttyname(slave))
            os.close(slave)
        elif not plugged and self.master is not None:
            self.link.unlink(missing_ok=True)
            os.close(self.master)
            self.master, self.has_client = None, False
            self._written.clear()

    def baud(self) -> int:
        """The rate that the client has set."""
        assert self.master is not None
        return (
            int(_TERMIOS2.unpack(fcntl.ioctl(self.master, _TCGETS2, bytes(_TERMIOS2.size)))[0]) or self._baud
        )

    @property
    def wants_input(self) -> bool:
        return sum(len(data) for _, data in self._written) < BUFFER_BYTES

    def collect(self) -> bool:
        """Takes what the client has written, with its rate. True if the port, unused before, was opened."""
        if self.master is None or not self.wants_input:
            return False
        had_client = self.has_client
        try:
            data = os.read(self.master, BUFFER_BYTES)
        except OSError as error:
            self.has_client = error.errno == errno.EAGAIN
            return self.has_client and not had_client
        if not self._written:
            self._wire_free_ns = max(self._wire_free_ns, time.monotonic_ns())
        self._written.append((self.baud(), data))
        self.has_client = True
        return not had_client

    def deliver(self, until_ns: int) -> Iterator[tuple[int, bytes]]:
        """As much of that as a wire would carry by this time."""
        while self._written and self._wire_free_ns < until_ns:
            baud, data = self._written.popleft()
            byte_ns = NS_PER_BYTE_AT_1_BAUD // baud
            count = min(len(data), (until_ns - self._wire_free_ns) // byte_ns + 1)
            self._wire_free_ns += count * byte_ns
            if count < len(data):
                self._written.appendleft((baud, data[count:]))
            yield baud, data[:count]

    def write(self, data: bytes) -> None:
        if data and self.master is not None and self.has_client:
            with suppress(OSError):  # the client has stopped reading, or has just gone
                os.write(self.master, data)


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
        self.boards = {name: Adapter(folder / name, board.baud) for name, board in emulator.boards.items()}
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
        paths = [self._folder / name for name in (BASE_LINK, IMU_LINK, SOCKET, *self.boards)]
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
        for name, data in emulator.read_boards().items():
            adapter, board = self.boards[name], emulator.boards[name]
            adapter.collect()
            for baud, asked in adapter.deliver(now_ns + POLL_NS):
                board.receive(misread(asked, baud, board.baud))
            if data and adapter.has_client:
                adapter.write(misread(data, board.baud, adapter.baud()))
        self._plug()

    def _plug(self) -> None:
        for adapter in self.boards.values():
            adapter.plug(True)
        self.base.plug(self._emulator.plugged)
        self.imu.plug(self._emulator.imu_plugged)

    def _hang_up(self) -> None:
        for adapter in (self.base, self.imu, *self.boards.values()):
            adapter.plug(False)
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


def _in_world(config: ConfigFile, world: str) -> ConfigFile:
    """A path on the command line is relative to the working directory, not to the config."""
    if world.lower() not in packaged_worlds():
        path = Path(world).expanduser()
        if not path.is_file():
            cause = f"'{world}' is neither a packaged world nor a world file"
            raise InputError(cause, suggest(world, packaged_worlds()))
        world = str(path.absolute())
    update: dict[str, Any] = {"sim": config.value.sim.model_copy(update={"world": world})}
    return dataclasses.replace(config, value=config.value.model_copy(update=update))


def run_alone(
    config: ConfigFile,
    *,
    folder: Path | None,
    model: str | None,
    world: str | None,
    faults: list[str],
    seed: int,
    seconds: float | None,
) -> None:
    scheduled = [parse_fault(fault) for fault in faults]
    profile = (
        load_profile(model) if model else load_profile(config.value.robot.model, Path(config.file).parent)
    )
    emulator = build_emulator(_in_world(config, world) if world else config, profile, seed)
    for fault in scheduled:
        emulator.inject(fault)
    stops: list[int] = []
    for stop in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(stop) is not signal.SIG_IGN or stop is not signal.SIGHUP:  # nohup is obeyed
            signal.signal(stop, lambda number, _frame: stops.append(number))
    end_ns = math.inf if seconds is None else seconds * 1e9
    place = nullcontext(str(folder)) if folder else tempfile.TemporaryDirectory(prefix="robotd-sim-")
    with place as name, Server(emulator, Path(name).absolute()) as server:
        ports = {"port": server.base.link, "imu_port": server.imu.link if emulator.imu else None}
        ports |= {f"{name}_port": adapter.link for name, adapter in server.boards.items()}
        client = "Create client" if profile.protocol == OPEN_INTERFACE else "serial program"
        fields = {**ports, "model": profile.name, "baud": profile.baud}
        log(Event("sim_ready", "info", {"message": f"Any {client} can open the port.", **fields}))
        server.serve(lambda: not stops and emulator.truth.time_ns < end_ns)
    log(Event("sim_ended", "info", emulator.truth.as_dict()))
