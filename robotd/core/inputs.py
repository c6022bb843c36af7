"""The signals that other programs set, as readings that follow the robot's own."""

import math
from array import array
from collections.abc import Mapping, Sequence
from typing import Any

from robotd.config.inputs import InputConfig
from robotd.robot.devices import SECOND, Control
from robotd.robot.robot import Robot

SET = "set"  # a control, whose values are an input's name and a number, or None for unknown


class Inputs:
    """Each tick: `obey`, then `publish`. The agent listens to `readings`."""

    def __init__(self, declared: Mapping[str, InputConfig], robot: Robot) -> None:
        self.declared, self._sensed = declared, robot.readings
        self.signal_names = (*robot.signal_names, *declared)
        self.readings = (
            robot.readings + array("d", [math.nan] * len(declared)) if declared else robot.readings
        )
        self._whole, self._first = memoryview(self.readings), len(robot.readings)
        self._values: dict[str, float | None] = {}  # of the held inputs that have been set
        self._since_ns: dict[str, int] = {}  # when each got its value, or else its default
        self.waiting: dict[str, float] = {}  # pulses that no step has seen yet

    def obey(self, now_ns: int, controls: Sequence[Control]) -> None:
        for control in controls:
            if control.kind == SET and (name := str(control.values[0])) in self.declared:
                value = None if control.values[1] is None else float(control.values[1])
                if not self.declared[name].pulse:
                    self._values[name], self._since_ns[name] = value, now_ns
                elif value:
                    self.waiting[name] = self.waiting.get(name, 0.0) + value

    def publish(self, now_ns: int, *, with_pulses: bool) -> None:
        if not self.declared:
            return
        readings = self._whole
        readings[: self._first] = self._sensed
        for at, (name, declared) in enumerate(self.declared.items(), self._first):
            if declared.pulse:
                value: float | None = self.waiting.pop(name, 0.0) if with_pulses else 0.0
            elif declared.stale_s is None:
                value = self._values.get(name, declared.default or 0.0)
            elif now_ns - self._since_ns.setdefault(name, now_ns) < declared.stale_s * SECOND:
                value = self._values.get(name, declared.default)
            else:
                value = None
            readings[at] = math.nan if value is None else value  # type: ignore[call-overload]

    def status(self) -> dict[str, float]:
        return dict(zip(self.declared, self.readings[self._first :], strict=True))

    def snapshot(self) -> dict[str, Any]:
        return {"values": dict(self._values), "since_ns": dict(self._since_ns), "waiting": dict(self.waiting)}

    def restore(self, snapshot: Mapping[str, Any]) -> None:
        """It may be of another config. An input keeps its state while it keeps its name and kind."""

        def kept(part: str, *, pulse: bool) -> dict[str, Any]:
            states = snapshot.get(part, {}).items()
            return {
                name: x for name, x in states if name in self.declared and self.declared[name].pulse == pulse
            }

        self._values, self._since_ns = kept("values", pulse=False), kept("since_ns", pulse=False)
        self.waiting = kept("waiting", pulse=True)
