"""Answers the control socket until the loop does. The first start compiles for minutes."""

import threading
import time
from pathlib import Path

from robotd.daemon.control_server import ControlServer, Request
from robotd.daemon.notes import read_hold, write_note

# An ordinary start is over sooner, and the loop then gives the real answer. Clients wait for 5 s.
_PATIENCE_S = 3.0
_POLL_S = 0.02
_WARMING_UP = {
    "error": "the daemon is warming up, and drives nothing yet",
    "next_step": "Try again soon. The first start after an install compiles the learning code, "
    "which can take minutes.",
}


class Reception:
    """A pause is taken at once. Any other request waits briefly for the loop, and is then refused."""

    def __init__(self, server: ControlServer, hold_file: Path, port: str | None) -> None:
        """`port` is None for the built-in emulator."""
        self.server, self.hold_file = server, hold_file
        self._port = port and str(Path(port).absolute())  # `robotd stop` runs in another folder.
        self._paused = False
        self._waiting: list[tuple[float, Request]] = []
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._serve, name="reception")
        self._thread.start()

    def hand_over(self) -> tuple[str | None, list[Request]]:
        """Why the robot must stand still, if it must, and the requests that still wait."""
        self.close()
        held = read_hold(self.hold_file) or ("user" if self._paused else None)
        return held, [request for _, request in self._waiting]

    def close(self) -> None:
        self._closing.set()
        self._thread.join()

    def _serve(self) -> None:
        while not self._closing.wait(_POLL_S):
            for request in self.server.poll():
                if request.fields.get("command") == "pause":
                    self._pause(request)
                else:
                    self._waiting.append((time.monotonic(), request))
            self._refuse(asked_before=time.monotonic() - _PATIENCE_S)

    def _pause(self, request: Request) -> None:
        self._refuse(asked_before=time.monotonic())  # An earlier resume must not undo it.
        self._paused = True
        write_note(self.hold_file, read_hold(self.hold_file) or "user")  # If this fails, so says the loop.
        request.reply({"warming_up": True, "port": self._port})

    def _refuse(self, asked_before: float) -> None:
        while self._waiting and self._waiting[0][0] <= asked_before:
            self._waiting.pop(0)[1].reply(_WARMING_UP)
