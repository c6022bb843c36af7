"""What an agent holds beside its demons' weights, in the one form that is saved, recorded and reloaded."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from robotd.hashing import key_of

Arrays = Mapping[str, NDArray[Any]]


class Keepsake(NamedTuple):
    """The live arrays of a learner or the like. They are read and filled in place, between two ticks."""

    name: str  # for people
    key: int  # its meaning: another config's keepsake with this key takes the arrays over
    learned: Arrays  # these outlive a restart
    passing: Arrays = {}  # these outlive only a reload, like traces and the option being followed


class Keepsakes:
    def __init__(self) -> None:
        self.parts: list[Keepsake] = []
        # A number for each slot, which goes wherever that demon's weights go. A fresh demon's is left alone.
        self.by_demon: dict[str, NDArray[Any]] = {}
        self.after_restore: list[Callable[[], None]] = []

    def arrays(self, *, passing: bool) -> dict[str, NDArray[Any]]:
        """The parts' arrays, named by meaning."""
        return {
            f"{prefix}/{name}": array
            for prefix, part in self.by_prefix().items()
            for name, array in {**part.learned, **(part.passing if passing else {})}.items()
        }

    def by_prefix(self) -> dict[str, Keepsake]:
        named: dict[str, Keepsake] = {}
        for part in self.parts:
            shapes = [(name, array.shape, array.dtype.str) for name, array in sorted(part.learned.items())]
            prefix = f"{int(part.key):016x}-{key_of(shapes) >> 32:08x}"
            while prefix in named:
                prefix += "+"
            named[prefix] = part
        return named

    def fill(self, saved: Arrays) -> list[Keepsake]:
        """Fills each part for which `saved` has all that it learned, and returns those."""
        filled = []
        for prefix, part in self.by_prefix().items():
            pairs = {
                name: (array, found)
                for name, array in {**part.learned, **part.passing}.items()
                if (found := saved.get(f"{prefix}/{name}")) is not None
                and (found.shape, found.dtype) == (array.shape, array.dtype)
            }
            if pairs and pairs.keys() >= part.learned.keys():
                for array, found in pairs.values():
                    np.copyto(array, found)
                filled.append(part)
        return filled

    def restored(self) -> None:
        for refresh in self.after_restore:
            refresh()


class Tape:
    """What a tick did that a replay cannot work out, such as how much planning there was time for."""

    def __init__(self) -> None:
        self.notes: dict[str, Any] = {}  # this tick's, to be recorded: anything that JSON can hold
        self.replayed: dict[str, Any] | None = None  # this tick's recorded notes; None unless they bind
