"""The keys of a profile whose base speaks in lines, and what they mean for its wheels and its protections."""

import math
import re
from collections.abc import Iterator
from difflib import get_close_matches
from functools import cached_property
from typing import Annotated, Literal, get_args

from pydantic import Field

from robotd.config.lines import PLACEHOLDER, Command, LineProtocol
from robotd.config.section import Positive
from robotd.config.yaml_reader import KeyPath
from robotd.errors import suggest
from robotd.expressions.syntax import ExpressionError, Op, parse

Protection = Literal["bump", "cliff", "wheel_drop", "encoders", "battery"]

ENCODERS, WHEEL_SPEEDS = ("encoder_left", "encoder_right"), ("wheel_left", "wheel_right")
# The built-in signals that safety reads, by what any one of them says. Anything but 0 is true.
FLAGS = {
    "bump": ("bump", "bump_left", "bump_right"),
    "cliff": ("cliff", "cliff_left", "cliff_front_left", "cliff_front_right", "cliff_right"),
    "wheel_drop": ("wheel_drop", "wheel_drop_left", "wheel_drop_right", "wheel_drop_caster"),
    "overcurrent": ("overcurrent_left", "overcurrent_right"),
    "charger": ("docked", "plugged_in"),
    "virtual_wall": ("virtual_wall",),
}
_GIVEN_BY: dict[str, tuple[str, ...]] = FLAGS | {"encoders": ENCODERS + WHEEL_SPEEDS, "battery": ("voltage",)}
LONGEST_SILENCE_MS = 300
_COARSEST_STEP_MM_S = 35  # The slowest move of an escape must not round to a standstill.

GONE: dict[str, str] = {
    "bump": "it keeps driving into whatever it hits",
    "cliff": "it drives over any edge, so keep it away from stairs",
    "wheel_drop": "its wheels keep turning when it is lifted",
    "encoders": "no stop is confirmed, no jam or runaway is seen, and only the commands bound its reversing",
    "battery": "it runs its battery flat",
}


class LineTable(LineProtocol):
    """One file. What it leaves out comes from the profile that it extends."""

    extends: str | None = None
    protocol: Literal["lines"] = "lines"
    drive: Command | None = None
    speed_scale: float = Field(1, ge=-1e6, le=1e6, description="The number that is sent for 1 mm/s")
    speed_decimals: int = Field(0, ge=0, le=6)
    speed_in_counts: bool = Field(False, description="speed_scale is for 1 encoder count a second instead")
    lacks: list[Protection] = []
    stand_in: dict[Literal["bump", "cliff"], str] = {}
    start_button: str | None = None
    low_battery_mv: Annotated[int, Field(ge=6000, le=30000)] | None = None
    command_timeout_ms: Annotated[float, Field(ge=100)] | None = None
    wheel_base_mm: float = Field(235, ge=50, le=1000)
    body_radius_mm: float = Field(174, ge=50, le=1000)
    mm_per_count: Positive | None = None

    @property
    def line_end(self) -> str:
        drive = self.drive or ""
        return drive[len(drive.rstrip("\r\n")) :] or "\n"

    def gives(self, protection: str) -> list[str]:
        return [name for name in _GIVEN_BY[protection] if name in self.names]

    @property
    def gone(self) -> list[str]:
        """The protections that have neither a sensor nor a stand-in."""
        return [name for name in GONE if not self.gives(name) and name not in self.stand_in]

    @cached_property
    def stand_in_inputs(self) -> list[str]:
        terms = (term for text in self.stand_in.values() for term in parse(text))
        return list(dict.fromkeys(term.name for term in terms if term.name))

    @property
    def urgent_names(self) -> list[str]:
        """The wheels stop while one is unknown. A held button would otherwise come back as a press."""
        sensed = (name for flag in (*FLAGS, "encoders") for name in self.gives(flag))
        return [*sensed, *self.stand_in_inputs, *filter(None, [self.start_button])]

    @property
    def urgent_kinds(self) -> list[int]:
        """Without any such signal, the first line shows that the base is there."""
        return self.kinds_with(self.urgent_names) or [0]

    @cached_property
    def step_mm_s(self) -> float:
        """Between two neighbouring speeds that a command can carry."""
        unit_mm_s = (self.mm_per_count or 1) if self.speed_in_counts else 1
        return unit_mm_s / abs(self.speed_scale) / 10.0**self.speed_decimals

    def sendable(self, speed_mm_s: int) -> int:
        """The nearest that is no faster."""
        steps = math.floor(abs(speed_mm_s) / self.step_mm_s + 1e-3)
        return speed_mm_s if self.step_mm_s < 1 else round(math.copysign(steps * self.step_mm_s, speed_mm_s))

    def drive_command(self, left_mm_s: int, right_mm_s: int) -> bytes:
        def number(speed_mm_s: int) -> str:
            steps = round(speed_mm_s / math.copysign(self.step_mm_s, self.speed_scale))
            return f"{steps / 10**self.speed_decimals:.{self.speed_decimals}f}"

        text = (self.drive or "").replace("{left}", number(left_mm_s)).replace("{right}", number(right_mm_s))
        return self.on_the_wire(text)

    @property
    def stop_command(self) -> bytes:
        """It first ends any command that was half sent."""
        return self.line_end.encode() + self.drive_command(0, 0)

    def flaws(self) -> Iterator[tuple[KeyPath, str, str]]:
        yield from super().flaws()
        if (self.every_ms or 0) >= LONGEST_SILENCE_MS:
            cause = f"safety needs a report more often than every {LONGEST_SILENCE_MS} ms"
            yield ("every_ms",), cause, "Have the base report every 30 ms or less."
        if self.start_button and self.start_button not in self.names:
            cause = f"no line gives '{self.start_button}'"
            yield ("start_button",), cause, suggest(self.start_button, self.names)
        yield from self._wheel_flaws()
        yield from self._stand_in_flaws()
        for index, name in enumerate(self.lacks):
            if given := self.gives(name):
                yield ("lacks", index), f"a line gives '{given[0]}'", f"Take {name} out of the list."
        if unnamed := [name for name in get_args(Protection) if name in self.gone and name not in self.lacks]:
            cause = f"no line gives {' or '.join(unnamed)}. Without {unnamed[0]}, {GONE[unnamed[0]]}"
            next_step = f"If you accept that, write lacks: [{', '.join(self.gone)}]."
            yield ("lacks",), cause, self._misnamed(unnamed) + next_step

    def _misnamed(self, protections: list[str]) -> str:
        """Whoever has the sensor should not be sent to give up its protection."""
        for protection in protections:
            known = _GIVEN_BY[protection]
            for name in self.names:
                if close := get_close_matches(name.lower(), known, 1, 0.75):
                    return f"If '{name}' is that sensor, name it '{close[0]}'. "
        return ""

    def _wheel_flaws(self) -> Iterator[tuple[KeyPath, str, str]]:
        if set(PLACEHOLDER.findall(self.drive or "")) != {"left", "right"}:
            cause = "the command needs {left} and {right}, and no other field"
            yield ("drive",), cause, 'Write it as in drive: "m {left} {right}\\n".'
        elif re.search(r"\{(left|right)\}[\d.]*\{(left|right)\}", self.drive or ""):
            cause = "nothing shows where one speed ends and the next begins"
            yield ("drive",), cause, "Put a blank or a comma between them."
        for pair in (ENCODERS, WHEEL_SPEEDS):
            if set(pair) & set(self.names) and not any(set(pair) <= set(line.names) for line in self.kinds):
                yield ("lines",), f"{' and '.join(pair)} must come in one line", "Give both, or neither."
        if (ENCODERS[0] in self.names or self.speed_in_counts) and not self.mm_per_count:
            next_step = "Add that key: the wheel's circumference in mm, over the counts in one turn."
            yield ("lines",), "counts mean nothing without mm_per_count", next_step
        if not self.speed_scale:
            yield ("speed_scale",), "a scale of 0 would never drive", "Give the number that means 1 mm/s."
        elif self.step_mm_s > _COARSEST_STEP_MM_S:
            cause = f"speeds would come in steps of {self.step_mm_s:.0f} mm/s, which is too coarse to be safe"
            yield ("speed_scale",), cause, "Raise speed_decimals, if the base takes fractions."

    def _stand_in_flaws(self) -> Iterator[tuple[KeyPath, str, str]]:
        for name, text in self.stand_in.items():
            path = ("stand_in", name)
            try:
                terms = parse(text)
            except ExpressionError as error:
                yield path, error.cause, error.next_step
                continue
            if not any(term.name for term in terms):
                yield path, "it reads no sensor", f"Name {name} under lacks instead."
            if any(term.op >= Op.AVERAGE or term.argument for term in terms):
                yield path, "a stop must not wait on the past", "Use only the present readings."
            for term in terms:
                if term.name and term.name not in self.names:
                    yield path, f"no line of the base gives '{term.name}'", suggest(term.name, self.names)
            if terms[-1].op not in (Op.LT, Op.LE, Op.EQ, Op.NE, Op.AND, Op.OR, Op.NOT, Op.INPUT, Op.SELECT):
                yield path, "it is no condition", "Compare it with something, as in sonar < 100."
