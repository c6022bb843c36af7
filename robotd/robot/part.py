"""Snapshots of the robot's parts, so that a recording can start in mid-run."""

from copy import deepcopy
from typing import Any


class Part:
    """Public attributes are state, and hold only what JSON gives back unchanged: so no tuples.

    Underscored attributes follow from the config.
    """

    def snapshot(self) -> dict[str, Any]:
        # After vars(), CPython looks every attribute up the slow way unless the object gets a plain dict.
        attributes = self.__dict__ = dict(vars(self))
        return {name: deepcopy(value) for name, value in attributes.items() if not name.startswith("_")}

    def restore(self, snapshot: dict[str, Any]) -> None:
        for name in self.snapshot().keys() & snapshot.keys():
            setattr(self, name, deepcopy(snapshot[name]))
