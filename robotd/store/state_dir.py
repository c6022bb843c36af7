"""Where robotd keeps its state, and the names of what lies there. Standard library only."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Literal

SERVICE_STATE_DIR = Path("/var/lib/robotd")

TRACES = "traces"
CHECKPOINTS = "checkpoints"
EMULATOR = "sim"
CONTROL_SOCKET = "control.sock"
TELEMETRY_SOCKET = "telemetry.sock"


def own_state_dir(given: Path | None) -> Path:
    """Where a run writes. It is never the service's by default, so a trial cannot disturb the robot's."""
    if given is not None:
        return given
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state") / "robotd"


def known_state_dirs(given: Path | None) -> list[Path]:
    """Where a daemon may be running: the user's own folder, then the installed service's."""
    if given is None and SERVICE_STATE_DIR.is_dir():
        return [own_state_dir(None), SERVICE_STATE_DIR]
    return [own_state_dir(given)]


def hold_file(state_dir: Path, *, emulated: bool) -> Path:
    """Says why the robot must stand still after a restart. Absent if it need not."""
    return state_dir / ("hold-sim" if emulated else "hold")


def port_file(state_dir: Path, *, emulated: bool) -> Path:
    """Names the base's port, for `robotd stop`."""
    return state_dir / ("port-sim.json" if emulated else "port.json")


Lineage = Literal["robot", "emulator", "table"]


def combined(lineages: Iterable[Lineage]) -> Lineage:
    """The lineage of weights that learned from all of these: the least trusted one."""
    least_trusted_first: tuple[Lineage, ...] = ("emulator", "table", "robot")
    return min(lineages, key=least_trusted_first.index)
