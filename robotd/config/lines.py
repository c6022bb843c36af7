"""How a board or a base that speaks in lines of text is described. docs/boards.md is the manual."""

import re
from collections.abc import Collection, Iterator
from functools import cached_property
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, AliasChoices, Field, model_validator

from robotd.config.agent import Range
from robotd.config.section import Section, Verbatim, one_of
from robotd.config.yaml_reader import KeyPath
from robotd.errors import suggest

PLACEHOLDER = re.compile(r"\{([A-Za-z_]\w*)\}", re.ASCII)
SKIPPED = "_"
MAX_LINE_BYTES = 1024
MAX_FIELDS = 64
GRAVITY_M_S2 = 9.80665
RAW_ACCEL = ("accel_x", "accel_y", "accel_z")
_WORKED_OUT = (
    "reflex", "odometer", "accel_norm", "tick", "action", "last_action", "ticks_to_decision", "curiosity",
)  # fmt: skip

# Built-in signals keep their own unit. These are the factors into it.
_UNITS = {
    "voltage": {"mV": 1.0, "V": 1000.0},
    **{name: {"mm/s": 1.0, "cm/s": 10.0, "m/s": 1000.0} for name in ("wheel_left", "wheel_right")},
    **{name: {"m/s²": 1.0, "m/s2": 1.0, "g": GRAVITY_M_S2, "mg": GRAVITY_M_S2 / 1000} for name in RAW_ACCEL},
}

Name = Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")]
Axis = Literal["x", "y", "z", "-x", "-y", "-z"]


def _each_axis_once(axes: list[Axis]) -> list[Axis]:
    if sorted(axis[-1] for axis in axes) != ["x", "y", "z"]:
        raise ValueError("name each of the sensor's axes once, as in [y, -x, z]")
    return axes


Axes = Annotated[list[Axis], AfterValidator(_each_axis_once)]


def _with_line_ends(text: str) -> str:
    """Only between double quotes does YAML itself turn `\\n` into a line end."""
    return text.replace("\\n", "\n").replace("\\r", "\r")


def _readable_pattern(text: str) -> str:
    text = _with_line_ends(text).strip()
    literals = PLACEHOLDER.split(text)[::2]
    if "\n" in text or "\r" in text:
        raise ValueError("a pattern is one line. List each line on its own")
    if odd := re.search(r"\{[^{}\"]*\}", "".join(literals)):
        raise ValueError(f"{odd[0]} is no field. Write {{name}}, with only letters, digits and _")
    if not set(PLACEHOLDER.findall(text)) - {SKIPPED}:
        raise ValueError(f"'{text}' has no field. Put {{name}} where a number stands, and quote the pattern")
    if any(re.fullmatch(r"[\d.]*", between) for between in literals[1:-1]):
        raise ValueError(f"in '{text}', nothing shows where one number ends and the next begins")
    return text


Pattern = Annotated[str, Field(max_length=MAX_LINE_BYTES), AfterValidator(_readable_pattern)]
Command = Annotated[Verbatim, Field(min_length=1, max_length=256), AfterValidator(_with_line_ends)]
Label = Annotated[float | str, one_of(number=float, text=str, expected="a number or text")]


class Line(Section):
    """One kind of line: a pattern or JSON, which the board sends by itself or when asked."""

    pattern: Pattern | None = None
    fields: dict[str, Name] = Field(
        {}, validation_alias=AliasChoices("json", "fields"), description="The signal that each key gives"
    )
    when: dict[str, Label] = Field({}, description="Keys whose values tell this JSON line from others")
    ask: Command | None = Field(None, description="The command that this line answers")

    @property
    def names(self) -> list[str]:
        found = PLACEHOLDER.findall(self.pattern) if self.pattern else self.fields.values()
        return [name for name in found if name != SKIPPED]

    @model_validator(mode="after")
    def _is_of_one_kind(self) -> Self:
        if bool(self.pattern) == bool(self.fields):
            raise ValueError("give exactly one of pattern and json")
        if self.when and self.pattern:
            raise ValueError("'when' goes with json. A pattern holds its own label")
        return self


LineEntry = Annotated[str | Line, one_of(text=Pattern, mapping=Line, expected="a pattern in quotes")]


class LineSignal(Section):
    scale: float = Field(1, description="The signal is the number in the line times this, plus offset")
    offset: float = 0
    unit: str = Field("", description="After scaling. A built-in signal is converted from it")
    range: Range | None = Field(None, description="Where its values usually lie, for automatic features")
    feature: bool = Field(True, description="Whether the default features tile it")
    frozen_s: float | None = Field(None, ge=0.1, description="It is unknown once unchanged for this long")
    emulated: Label | None = Field(None, description="What it reads on the emulator: a name or a number")

    @model_validator(mode="after")
    def _is_not_scaled_away(self) -> Self:
        if not self.scale:
            raise ValueError("a scale of 0 would hide the reading")
        return self


class LineProtocol(Section):
    """What boards and bases share."""

    baud: int = Field(115200, ge=1200, le=4_000_000)
    lines: list[LineEntry] = Field([], max_length=16)
    signals: dict[str, LineSignal] = {}
    start: list[Command] = Field([], max_length=16, description="Sent at each connection, and repeated")
    every_ms: float | None = Field(None, ge=5, le=60_000, description="How often it reports, or is asked")
    ignore: list[str] = Field(
        [], max_length=16, description="Shell-style patterns of lines that are no fault"
    )
    axes: Axes = Field(
        ["x", "y", "z"], description="Its accelerometer's axes that point forward, left and up"
    )

    @cached_property
    def kinds(self) -> list[Line]:
        return [Line(pattern=entry) if isinstance(entry, str) else entry for entry in self.lines]

    @cached_property
    def names(self) -> list[str]:
        return [name for line in self.kinds for name in line.names]

    def kinds_with(self, names: Collection[str]) -> list[int]:
        return [kind for kind, line in enumerate(self.kinds) if any(name in names for name in line.names)]

    @property
    def has_accelerometer(self) -> bool:
        return RAW_ACCEL[0] in self.names

    @property
    def line_end(self) -> str:
        """For a command that is written without one."""
        return "\n"

    def on_the_wire(self, command: str) -> bytes:
        return (command if command.endswith(("\n", "\r")) else command + self.line_end).encode()

    def signal(self, name: str) -> LineSignal:
        return self.signals.get(name) or LineSignal()

    def unit_of(self, name: str) -> str:
        return next(iter(_UNITS[name])) if name in _UNITS else self.signal(name).unit

    def conversion(self, name: str) -> tuple[float, float]:
        """The scale and the offset from a line's number to the signal."""
        signal = self.signal(name)
        factor = _UNITS.get(name, {}).get(signal.unit, 1.0)
        return factor * signal.scale, factor * signal.offset

    def flaws(self) -> Iterator[tuple[KeyPath, str, str]]:
        """Each with its place, its cause and the next step."""
        names = self.names
        if not names:
            yield ("lines",), "no line is described", 'Add one, as in lines: ["S,{sonar},{bump}"].'
        if len(names) > MAX_FIELDS:
            yield (
                ("lines",),
                f"these are {len(names)} fields, and the limit is {MAX_FIELDS}",
                "Skip some: {_}.",
            )
        for name in names:
            if name in _WORKED_OUT:
                yield ("lines",), f"'{name}' is a signal that robotd works out", "Choose another name."
            if names.count(name) > 1:
                yield ("lines",), f"'{name}' is given twice", "Rename one, or skip it with {_}."
        shapes = [
            (line.pattern and PLACEHOLDER.sub("{}", line.pattern), line.ask)
            for line in self.kinds
            if line.pattern
        ]
        for shape, ask in shapes:
            if not ask and sum(shape == other for other, _ in shapes) > 1:
                yield ("lines",), f"two lines look alike ('{shape}')", "Have the board print a label in each."
        accel = set(RAW_ACCEL)
        if accel & set(names) and not any(accel <= set(line.names) for line in self.kinds):
            yield (
                ("lines",),
                "an accelerometer needs accel_x, accel_y and accel_z in one line",
                "Add the rest.",
            )
        for name, signal in self.signals.items():
            if name not in names:
                yield ("signals", name), f"no line gives '{name}'", suggest(name, names)
            if signal.unit and signal.unit not in _UNITS.get(name, (signal.unit,)):
                cause = f"'{name}' is built in, and '{signal.unit}' is no unit of it"
                yield ("signals", name, "unit"), cause, f"Choose from: {', '.join(_UNITS[name])}."


def _fit_for_a_device(name: str) -> str:
    """It also names the device's events, and its port in the emulator's folder."""
    reserved = ("base", "imu", "port", "control")
    if name in reserved or not re.fullmatch(r"[A-Za-z][\w-]{0,31}", name, re.ASCII):
        raise ValueError(f"a device's name has letters, digits and _, and is none of {', '.join(reserved)}")
    return name


DeviceName = Annotated[str, AfterValidator(_fit_for_a_device)]


class DeviceConfig(LineProtocol):
    """A board beside the base."""

    port: str | None = None
    stale_s: float | None = Field(
        None,
        ge=0.02,
        le=86_400,
        description="A value is unknown after this; three of its usual gaps if unset",
    )
