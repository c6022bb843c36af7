"""What the daemon does with a request from its control socket."""

from collections.abc import Callable
from typing import Any

from robotd.daemon.control_server import ControlServer, Request
from robotd.robot.devices import Control

_FASTEST_MM_S = 500


class Desk:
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
        self._controls = controls
        self._unanswered: list[Request] = []

    def take_controls(self) -> list[Control]:
        controls, self._controls = self._controls, []
        return controls

    def serve(self) -> None:
        """Call it after each tick."""
        if self._unanswered:
            status = self._status()
            for request in self._unanswered:
                request.reply(status)
            self._unanswered.clear()
        for request in self._server.poll():
            self.handle(request)

    def handle(self, request: Request) -> None:
        if handler := self.handlers.get(str(request.fields.get("command"))):
            handler(request)
        else:
            request.reply({"error": "unknown request", "next_step": f"Use {', '.join(self.handlers)}."})

    def _apply(self, request: Request, control: Control) -> None:
        # Whoever was told that the daemon does not answer is not expecting the robot to set off later.
        if control.kind != "pause" and request.abandoned:
            return
        self._controls.append(control)
        self._unanswered.append(request)

    def _drive(self, request: Request) -> None:
        speeds: tuple[Any, ...] = (request.fields.get("left"), request.fields.get("right"))
        if all(type(speed) is int and abs(speed) <= _FASTEST_MM_S for speed in speeds):
            self._apply(request, Control("drive", speeds))
        else:
            request.reply({"error": f"drive takes left and right, in whole mm/s up to {_FASTEST_MM_S}"})
