"""Replays recordings with a user's config in place of their own, from the state that they hold."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NoReturn

import numpy as np

from robotd.arrays import Slots
from robotd.compiler.blueprint import Blueprint
from robotd.compiler.build import build_for_hardware
from robotd.compiler.version_1 import as_version_1
from robotd.config.loader import ConfigFile
from robotd.config.schema import Config, RobotConfig
from robotd.errors import Location, RobotdError
from robotd.offline.replay.recordings import RecordingPlayback, same_robot
from robotd.persistence.description import demon_keys
from robotd.persistence.reload import swap_now
from robotd.robot.hardware import safety_for
from robotd.robot.robot import Robot
from robotd.store.recording.format import Setup, Sync, Tick


class DifferenceError(RobotdError):
    pass


class SubstitutePlayback(RecordingPlayback):
    """The recorded state is loaded under the recorded config, and then handed over as at a reload.

    Demons inherit by name, so that an edited one goes on from the same weights and differs where it matters.
    """

    def __init__(self, paths: Sequence[Path], config: ConfigFile) -> None:
        self._substitute = config
        self._substituted = False
        self._edited: tuple[int, str] | None = None
        super().__init__(paths)

    def require_same_questions(self) -> None:
        """At the end. The weights that an edited demon started from answer another question."""
        if self._edited:
            self._differ(*self._edited)

    def _build(self, setup: Setup) -> tuple[Robot, Blueprint]:
        robot, recorded = super()._build(setup)
        config, then = self._substitute, recorded.config.value
        if _without_ports(config.value.robot) != _without_ports(then.robot):
            next_step = "Record again with this config."
            raise config.error(("robot",), f"{self.path} was recorded with other robot settings", next_step)
        if _boards_without_ports(config.value) != _boards_without_ports(then):
            next_step = "Record again with this config."
            raise config.error(("devices",), f"{self.path} was recorded with other devices", next_step)
        if config.value.safety != then.safety:
            hardware = replace(robot.hardware, safety=safety_for(robot.hardware.profile, config.value.safety))
            robot = Robot(hardware, setup.streamed, recorded.period_ns, started=False)
        own = build_for_hardware(as_version_1(config) if setup.format == 1 else config, recorded.hardware)
        if missing := [
            name for name in own.readings if name not in (*robot.signal_names, *config.value.inputs)
        ]:
            raise config.error((), f"'{missing[0]}' was not streamed to {self.path}", "Record again.")
        self._recorded, self._own = recorded, own
        return robot, recorded

    def _set_up(self, setup: Setup) -> bool:
        if not (same_robot(setup, self.setup) and setup.config == self.setup.config):
            self._swap(self._recorded, substituted=False)
        return super()._set_up(setup)

    def _synchronise(self, sync: Sync) -> bool:
        if self._goes_on(sync):
            return super()._synchronise(sync)
        self._swap(self._recorded, substituted=False)
        super()._synchronise(sync)
        self._compare_configs(sync.tick)
        self._full_limit = self.agent.horde.full_limit
        self._swap(self._own, substituted=True)
        return True

    def _step(self, tick: Tick) -> bytes:
        # What fitted the budget is counted in the recorded horde's work.
        whole = tick.limit >= self._full_limit
        return super()._step(tick._replace(limit=self.agent.horde.full_limit) if whole else tick)

    def _swap(self, blueprint: Blueprint, *, substituted: bool) -> None:
        if substituted != self._substituted:
            sample = [blueprint.catalog.find(name) for name in self.setup.sample]
            swap_now(self.core, blueprint, _namesakes(blueprint, self.blueprint))
            self.agent.horde.make_prompt(blueprint.slot_of[[at for at in sample if at is not None]])
            self._install(self.core.robot)
            self._substituted = substituted

    def _compare_configs(self, tick: int) -> None:
        recorded, own = self._recorded, self._own
        if own.period_ns != recorded.period_ns:
            self._differ(tick, f"the tick rate: recorded {recorded.config.value.loop.rate_hz:g} Hz")
        if own.wheel_speeds != recorded.wheel_speeds:
            then, now = recorded.environment.actions, own.environment.actions
            names = [name for name in {**then, **now} if then.get(name) != now.get(name)]
            self._differ(
                tick, f"the action {names[0]}: recorded {then.get(names[0])}, now {now.get(names[0])}"
            )
        heirs = _namesakes(recorded, own)
        if len(lost := np.flatnonzero(heirs < 0)):
            self._differ(tick, f"the config has no demon {recorded.slot_name(lost[0])}")
        # Only version 1's keys know that its default behavior was `uniform`, but they hold the features too.
        as_run = np.transpose(recorded.keys()) != np.transpose(own.keys())[heirs]
        edited = np.argwhere(as_run & (demon_keys(recorded) != demon_keys(own)[heirs]))
        if len(edited) and not self._edited:
            slot, part = edited[0]
            change = "learns by another method" if part else "asks another question"
            self._edited = tick, f"the demon {recorded.slot_name(slot)} {change} than it did"

    def _differ(self, tick: int, cause: str) -> NoReturn:
        next_step = "If that is meant, record again with this config."
        raise DifferenceError(
            f"first difference at tick {tick}: {cause}", next_step, Location(str(self.path))
        )


def _without_ports(robot: RobotConfig) -> object:
    return robot.model_dump(exclude={"port": True, "autostart": True, "imu": {"port"}})


def _boards_without_ports(config: Config) -> object:
    return {name: board.model_dump(exclude={"port"}) for name, board in config.devices.items()}


def _namesakes(blueprint: Blueprint, other: Blueprint) -> Slots:
    """By slot: the other's slot of the same name, or -1."""
    found = np.full(blueprint.n_demons, -1)
    for family in blueprint.catalog.families.values():
        demons, twin = (
            range(family.first, family.first + family.size),
            other.catalog.families.get(family.name),
        )
        if twin and twin.axes == family.axes:
            found[demons.start : demons.stop] = other.slot_of[twin.first : twin.first + twin.size]
        elif twin:
            for demon in demons:
                if (namesake := twin.find(family.member_name(demon))) is not None:
                    found[demon] = other.slot_of[namesake]
    slots: Slots = found[blueprint.demon_at]
    return slots
