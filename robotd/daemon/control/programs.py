"""The requests by which programs act on the robot: setting inputs, and taking the wheels."""

import socket
from typing import Any

from robotd.config.inputs import LARGEST_INPUT
from robotd.core.core import Core
from robotd.core.inputs import SET
from robotd.daemon.control.server import Request, RequestHandler, refusal
from robotd.robot.devices import Control

_PAUSED = {
    "error": "the robot is paused, so this program may not drive it",
    "next_step": "`robotd resume` starts it. To drive in place of the agent, pause from the same connection.",
}


class InputSetter:
    def __init__(self, core: Core, handler: RequestHandler) -> None:
        self._core, self._handler = core, handler

    def request(self, request: Request) -> None:
        """All values or none. They count even if the client has left, which need not wait for a reply."""
        values = request.fields.get("values")
        if not (isinstance(values, dict) and values):
            request.reply(refusal("set takes values, an object of inputs and their numbers"))
        elif fault := self._fault(values):
            request.reply(fault)
        else:
            controls, core = [Control(SET, pair) for pair in values.items()], self._core
            if pulses := [
                name for name, value in values.items() if value and core.inputs.declared[name].pulse
            ]:
                # The wait gives each of a client's pulses a tick of its own.
                self._handler.apply(request, controls, lambda: self._answer(pulses))
            else:  # At once, so that a program that answers every tick can catch up after a stall.
                self._handler.controls += controls
                request.reply({"tick": core.tick, "waiting": []})

    def _fault(self, values: dict[str, Any]) -> dict[str, Any] | None:
        declared = self._core.inputs.declared
        for name, value in values.items():
            if not declared:
                return refusal("the running config has no inputs", "Declare them under `inputs`, and reload.")
            if name not in declared:
                return refusal(f"no input is named '{name}'", unknown=name, known=list(declared))
            if value is None and declared[name].pulse:
                return refusal(f"'{name}' is a pulse, which cannot be unknown", "Give it a number.")
            if value is not None and not (isinstance(value, int | float) and abs(value) <= LARGEST_INPUT):
                return refusal(f"'{name}' takes a number of at most {LARGEST_INPUT:g} in size")
        return None

    def _answer(self, pulses: list[str]) -> dict[str, Any]:
        inputs = self._core.inputs
        if gone := [name for name in pulses if name not in inputs.declared]:
            return {"error": f"a reload has just removed '{gone[0]}'", "next_step": "Any others were set."}
        return {"tick": self._core.tick - 1, "waiting": [name for name in pulses if name in inputs.waiting]}


class DriveGate:
    """A paused robot is driven only by the client that paused it last, so a stop holds against a program."""

    def __init__(self, core: Core, handler: RequestHandler) -> None:
        self._core, self._handler = core, handler
        self._pause, self._drive = handler.handlers["pause"], handler.handlers["drive"]
        self._paused_by: tuple[socket.socket, int] | None = None  # with the button's last press before that

    def pause(self, request: Request) -> None:
        self._paused_by = request.client, self._core.robot.button_pressed_ns
        self._pause(request)

    def drive(self, request: Request) -> None:
        robot = self._core.robot
        paused = robot.hold or any(control.kind == "pause" for control in self._handler.controls)
        if paused and self._paused_by != (request.client, robot.button_pressed_ns):
            request.reply(_PAUSED)
        else:
            self._drive(request)
