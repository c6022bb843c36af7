"""The emulator as a child process, for a daemon or a test to drive. Imports numba only in the child."""

import contextlib
import os
import pickle
import signal
import socket
from functools import partial
from pathlib import Path
from typing import Self

from robotd.config.loader import ConfigFile
from robotd.errors import RobotdError
from robotd.processes import Child
from robotd.protocol.profile import load_profile
from robotd.sim.remote import BASE_LINK, IMU_LINK, MAX_MESSAGE_BYTES, Remote

EXIT_WAIT_S = 5


class SimProcess:
    """Loads in the background: call `wait_ready` before opening a port. It ends with its parent."""

    def __init__(self, config: ConfigFile, seed: int, folder: Path) -> None:
        self.base_port = str(folder / BASE_LINK)
        self.imu_port = str(folder / IMU_LINK) if config.value.robot.imu else None
        self.remote = Remote(folder)
        self._folder = folder
        self._child = Child("emulator", partial(_emulate, config, seed, folder, os.getpid()))
        self.pid = self._child.pid

    def port_of(self, device: str) -> str:
        return str(self._folder / device)

    def wait_ready(self) -> None:
        if self._child.channel.fileno() < 0:
            return
        with self._child.channel as channel:
            news = channel.recv(MAX_MESSAGE_BYTES)
        error = (
            pickle.loads(news) if news else RobotdError("the emulator's process ended before it was ready")
        )
        if error:
            self.close()
            raise error

    def close(self) -> None:
        self._child.send_signal(signal.SIGUSR1)
        self._child.end(EXIT_WAIT_S)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_exception: object) -> None:
        self.close()


def _emulate(config: ConfigFile, seed: int, folder: Path, parent: int, channel: socket.socket) -> None:
    from robotd.sim.emulator import build_emulator
    from robotd.sim.terminals import Server

    def tell(error: RobotdError | None) -> None:
        with contextlib.suppress(OSError):  # The parent has gone.
            channel.send(pickle.dumps(error))

    closing: list[int] = []
    try:
        emulator = build_emulator(
            config, load_profile(config.value.robot.model, Path(config.file).parent), seed
        )
        signal.signal(signal.SIGUSR1, lambda number, _frame: closing.append(number))
        if os.getppid() == parent:
            with Server(emulator, folder) as server:
                tell(None)
                server.serve(lambda: not closing and os.getppid() == parent)
    except RobotdError as error:
        tell(error)
