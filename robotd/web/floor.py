"""Where the robot is: truly, in the built-in emulator, and otherwise by its odometry."""

import contextlib
from pathlib import Path
from typing import Any

from robotd.config.emulator import Furnishing
from robotd.config.loader import ConfigFile
from robotd.errors import RobotdError
from robotd.sim.remote import Remote
from robotd.sim.world import load_world, scenes_of
from robotd.store.state_dir import EMULATOR


class Floor:
    KEYS = ("x_mm", "y_mm", "heading_deg", "ball_x_mm", "ball_y_mm")

    def __init__(self, state_dir: Path, config: ConfigFile) -> None:
        self.world: dict[str, Any] | None = None  # None on a robot
        self._truth = Remote(state_dir / EMULATOR).truth
        self._config = config
        self._worlds: list[tuple[int, dict[str, Any]]] = []

    def places(self, status: dict[str, Any]) -> dict[str, float]:
        """Values for KEYS, as far as they are known."""
        if not status["emulated"]:
            return {key: status["pose"][key] for key in self.KEYS[:3]}
        try:
            truth = self._truth()
        except RobotdError:
            return {}
        self._worlds = self._worlds or self._load_worlds()
        self.world = next(world for from_ns, world in reversed(self._worlds) if from_ns <= truth["time_ns"])
        return dict(zip(self.KEYS, [*truth["pose"], *(truth["ball"] or ())], strict=False))

    def _load_worlds(self) -> list[tuple[int, dict[str, Any]]]:
        """A world file that has gone since the start leaves a bare floor."""
        with contextlib.suppress(RobotdError):
            scenes = scenes_of(load_world(self._config).value)
            return [(scene.from_ns, scene.things.model_dump(exclude={"changes"})) for scene in scenes]
        return [(0, Furnishing().model_dump())]
