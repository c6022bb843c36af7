"""Demons' names. A million demons have no million strings: a name is derived from its number."""

from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from robotd.config.agent import DemonConfig, Generator, Span

GENERATED_LABEL = "random"
# The keys that decide the trace come first, so that the demons of a bank are neighbours.
AXIS_FIELDS = {
    "pi": "pi", "goal": "goal", "beta": "beta", "horizon_s": "horizon_s", "lambda": "lam",
    "interest": "interest", "r": "r", "z": "z",
}  # fmt: skip


def span_values(span: Span) -> list[float]:
    # Rounded, so that a name states the value exactly, and every platform agrees on it.
    return [float(f"{value:.7g}") for value in np.geomspace(span.first, span.last, span.count)]


def beta_of_horizon(horizon_s: float, rate_hz: float) -> float:
    # The ticks are rounded, so that 0.07 s at 100 Hz is exactly 1 / 7.
    return 1 / float(f"{horizon_s * rate_hz:.12g}")


def label_of(value: float | str) -> str:
    return value.strip() if isinstance(value, str) else repr(value).removesuffix(".0")


def _comparable(label: str) -> str:
    try:
        return label_of(float(label))
    except ValueError:
        return label.replace(" ", "")


@dataclass(frozen=True)
class Axis:
    """A key that holds several values. Generated values have numbers in place of labels."""

    key: str
    size: int
    labels: tuple[str, ...] = ()

    def label(self, position: int) -> str:
        return self.labels[position] if self.labels else f"{GENERATED_LABEL}{position}"

    def position(self, label: str) -> int | None:
        if self.labels:
            wanted = _comparable(label)
            return next((i for i, known in enumerate(self.labels) if _comparable(known) == wanted), None)
        number = label.removeprefix(GENERATED_LABEL)
        return int(number) if number != label and number.isdecimal() and int(number) < self.size else None


@dataclass(frozen=True)
class Family:
    """One declaration: the demons numbered from `first`."""

    name: str
    first: int
    axes: tuple[Axis, ...]

    @property
    def size(self) -> int:
        return prod(axis.size for axis in self.axes)

    def positions(self, demon: int) -> dict[str, int]:
        places = np.unravel_index(demon - self.first, [axis.size for axis in self.axes]) if self.axes else ()
        return {axis.key: int(place) for axis, place in zip(self.axes, places, strict=True)}

    def member_name(self, demon: int) -> str:
        if not self.axes:
            return self.name
        positions = self.positions(demon)
        return (
            f"{self.name}[{','.join(f'{axis.key}={axis.label(positions[axis.key])}' for axis in self.axes)}]"
        )

    def find(self, name: str) -> int | None:
        if not self.axes:
            return self.first if name == self.name else None
        if not (name.startswith(f"{self.name}[") and name.endswith("]")):
            return None
        rest = "," + name[len(self.name) + 1 : -1].replace(" ", "").replace("β=", "beta=")
        member, stride = 0, 1
        for axis in reversed(self.axes):
            rest, found, label = rest.rpartition(f",{axis.key}=")
            if not found or (position := axis.position(label)) is None:
                return None
            member += position * stride
            stride *= axis.size
        return None if rest else self.first + member


def _axes(declared: DemonConfig) -> Iterator[Axis]:
    for key, field in AXIS_FIELDS.items():
        values = getattr(declared, field)
        if isinstance(values, Span):
            values = span_values(values)
        if isinstance(values, Generator):
            yield Axis(key, values.random)
        elif isinstance(values, list):
            yield Axis(key, len(values), tuple(map(label_of, values)))


class Catalog:
    """Demons are numbered in the order of their declaration."""

    def __init__(self, demons: Mapping[str, DemonConfig]) -> None:
        self._declared = demons
        self.families: dict[str, Family] = {}
        self.count = 0
        for name, declared in demons.items():
            self.families[name] = family = Family(name, self.count, tuple(_axes(declared)))
            self.count += family.size
        self._in_order = list(self.families.values())

    def family_of(self, demon: int) -> Family:
        return self._in_order[bisect_right(self._in_order, demon, key=lambda family: family.first) - 1]

    def name(self, demon: int) -> str:
        return self.family_of(demon).member_name(demon)

    def setting(self, demon: int, key: str) -> Any:
        """Its own value of a key of AXIS_FIELDS, or the generator that draws it."""
        family = self.family_of(demon)
        values = getattr(self._declared[family.name], AXIS_FIELDS[key])
        if isinstance(values, Span):
            values = span_values(values)
        return values[family.positions(demon)[key]] if isinstance(values, list) else values

    def find(self, name: str) -> int | None:
        # A declared name may itself hold a bracket, so every bracket is a possible start of the axes.
        stems = [name, *(name[:at] for at, letter in enumerate(name) if letter == "[")]
        found = (self.families[stem].find(name) for stem in stems if stem in self.families)
        return next((demon for demon in found if demon is not None), None)

    def some_names(self) -> list[str]:
        """The first few of each family, for "did you mean"."""
        return [
            family.member_name(family.first + member)
            for family in self._in_order
            for member in range(min(family.size, 8))
        ]


def spread(demons: Sequence[int] | NDArray[np.integer], most: int) -> list[int]:
    """All of them, or `most` at even steps."""
    return [int(demons[round(at)]) for at in np.linspace(0, len(demons) - 1, min(len(demons), most))]
