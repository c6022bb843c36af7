"""The emulator as a child process, for a daemon or a test to drive. Imports numba only in the child."""

import os
import pickle
import signal
import subprocess
import sys
from pathlib import Path
from typing import Self

from robotd.config.loader import ConfigFile
from robotd.errors import RobotdError
from robotd.protocol.profile import load_profile
from robotd.sim.remote import BASE_LINK, IMU_LINK, Remote

EXIT_WAIT_S = 5


class SimProcess:
    """Loads in the background: call `wait_ready` before opening a port. It ends with its parent."""

    def __init__(self, config: ConfigFile, seed: int, folder: Path) -> None:
        self.base_port = str(folder / BASE_LINK)
        self.imu_port = str(folder / IMU_LINK) if config.value.robot.imu else None
        self.remote = Remote(folder)
        # In a file, so that a long config cannot make this wait for the child to start reading.
        with os.fdopen(os.memfd_create("robotd-sim"), "w+b") as orders:
            pickle.dump((config, seed, folder, os.getpid()), orders)
            orders.seek(0)
            # In a session of its own: Ctrl-C must not end it before the daemon has stopped its wheels.
            self._child = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__],
                stdin=orders,
                stdout=subprocess.PIPE,
                start_new_session=True,
            )
        self.pid = self._child.pid

    def wait_ready(self) -> None:
        assert self._child.stdout
        if self._child.stdout.closed:
            return
        with self._child.stdout as news:
            try:
                error = pickle.load(news)
            except EOFError:
                error = RobotdError("the emulator's process ended before it was ready")
        if error:
            self.close()
            raise error

    def close(self) -> None:
        self._child.send_signal(signal.SIGUSR1)
        try:
            self._child.wait(EXIT_WAIT_S)
        except subprocess.TimeoutExpired:
            self._child.kill()
            self._child.wait()
        assert self._child.stdout
        self._child.stdout.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_exception: object) -> None:
        self.close()


def _main() -> None:
    # A service manager signals all its processes, and the robot must outlive the daemon's last bytes.
    for ignored in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(ignored, signal.SIG_IGN)
    config, seed, folder, parent = pickle.load(sys.stdin.buffer)

    from robotd.sim.emulator import build_emulator
    from robotd.sim.terminals import Server

    def tell(error: RobotdError | None) -> None:
        if os.getppid() == parent:
            os.write(sys.stdout.fileno(), pickle.dumps(error))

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


if __name__ == "__main__":
    _main()
