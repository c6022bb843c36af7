"""Where experience came from. What an emulator taught is not knowledge of a real floor."""

from collections.abc import Iterable
from typing import Literal

Lineage = Literal["robot", "emulator", "table"]


def combined(lineages: Iterable[Lineage]) -> Lineage:
    """The lineage of weights that learned from all of these: the least trusted one."""
    least_trusted_first: tuple[Lineage, ...] = ("emulator", "table", "robot")
    return min(lineages, key=least_trusted_first.index)
