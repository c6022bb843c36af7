"""Where an agent's readings come from, and what it can do there: a robot or a table."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import ClassVar

from robotd.robot.driver import Hardware


@dataclass(frozen=True)
class Environment(ABC):
    """All that the compiler knows of a source of readings."""

    sensors: Sequence[str]
    actions: dict[str, tuple[int, int]]  # wheel speeds by name, in the order of the actions' numbers
    decide_every: int

    # On a robot the config's behavior chooses the actions. A table brings its own.
    is_robot: ClassVar[bool]

    @property
    @abstractmethod
    def action_meanings(self) -> list[object]:
        """What a demon's identity takes from each action."""

    @property
    def reserved_names(self) -> Collection[str]:
        """The readings whose names a config's own signals may not take."""
        return ()

    def explain_missing(self, name: str) -> str | None:
        """Why a signal that exists elsewhere is not among the sensors."""
        return None


@dataclass(frozen=True)
class RobotEnvironment(Environment):
    """A real, emulated or recorded robot. The sensors of a recorded one are those that were streamed."""

    hardware: Hardware

    is_robot = True

    @property
    def action_meanings(self) -> list[object]:
        return [*self.actions.values()]

    @property
    def reserved_names(self) -> Collection[str]:
        return self.hardware.signals

    def explain_missing(self, name: str) -> str | None:
        if name in self.hardware.signals:
            return "it was not streamed when this was recorded. Record with a config that uses it."
        return self.hardware.missing(name)


class TableEnvironment(Environment):
    """Every row is a decision, and actions have only names."""

    is_robot = False

    def __init__(self, columns: Sequence[str], actions: Sequence[str]) -> None:
        super().__init__(columns, dict.fromkeys(sorted(actions) or ["(the only action)"], (0, 0)), 1)

    @property
    def action_meanings(self) -> list[object]:
        return [*self.actions]
