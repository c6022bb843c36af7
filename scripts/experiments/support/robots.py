"""Emulated robots for experiments: a shipped config, changed in a few keys, on a virtual clock."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from robotd.compiler.build import build_for_robot
from robotd.config.loader import PACKAGED, ConfigFile, load_config, parse_config
from robotd.offline.simulate import Simulation
from robotd.robot.devices import Control

_RESUME = (Control("resume"),)
_ATTEND_EVERY_TICKS = 100


def _merged(given: Any, changes: Any) -> Any:
    if not (isinstance(given, Mapping) and isinstance(changes, Mapping)):
        return changes
    merged = {**given, **{key: _merged(given.get(key), value) for key, value in changes.items()}}
    return {key: value for key, value in merged.items() if value is not None}


def configured(name: str, **changes: Any) -> ConfigFile:
    """config/NAME.yaml. Mappings in `changes` are merged into it key by key, and None removes a key."""
    config = load_config(PACKAGED / f"{name}.yaml")
    if not changes:
        return config
    given = config.value.model_dump(by_alias=True, exclude_unset=True)
    return parse_config(json.dumps(_merged(given, changes), indent=1, ensure_ascii=False), config.file)


def simulation_of(name: str, seed: int, **changes: Any) -> Simulation:
    return Simulation(build_for_robot(configured(name, **changes)), seed)


def ticks(simulation: Simulation, seconds: float, *, frozen: bool = False) -> Iterator[bool]:
    """Yields after each tick whether the agent ran. Like a person in the room, it restarts a paused robot.

    Events are dropped after the yield. When `frozen`, the horde gets its questions and is not stepped.
    """
    core = simulation.core
    for tick in range(round(seconds * 1e9 / simulation.period_ns)):
        controls = _RESUME if tick % _ATTEND_EVERY_TICKS == 0 and core.robot.hold else ()
        if not frozen:
            simulation.step(controls)
        else:
            simulation.act(controls)
            if core.learning:
                core.agent.pose_questions()
        yield core.learning
        if core.events:
            core.events.clear()


def metres_and_bumps(simulation: Simulation, seconds: float) -> tuple[float, int]:
    """What the robot truly does in the coming seconds."""
    truth = simulation.emulator.truth
    metres, bumps = truth.metres, truth.bumps
    run(simulation, seconds)
    return truth.metres - metres, truth.bumps - bumps


def run(simulation: Simulation, seconds: float) -> Simulation:
    for _ in ticks(simulation, seconds):
        pass
    return simulation
