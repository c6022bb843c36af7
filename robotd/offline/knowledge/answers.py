"""Asks demons about a state without teaching them, and compiles the config that a checkpoint holds."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from robotd.arrays import Floats
from robotd.compiler import horde_inputs
from robotd.compiler.blueprint import Blueprint, Environment, RobotEnvironment, TableEnvironment
from robotd.compiler.build import compile_agent
from robotd.compiler.version_1 import as_version_1
from robotd.config.loader import ConfigFile, parse_config
from robotd.core.agent import Agent
from robotd.errors import InputError, Location
from robotd.robot.hardware import hardware_from_json
from robotd.store.checkpoint.file import CheckpointFile


class Answers:
    def __init__(self, agent: Agent, demons: Sequence[int]) -> None:
        self._agent, blueprint = agent, agent.blueprint
        slots, n_actions = blueprint.slot_of[horde_inputs.indices(demons)], len(blueprint.actions)
        self.policies = horde_inputs.indices(blueprint.banks.policy[blueprint.banks.bank_of(slots)])
        unused = np.full((len(slots), n_actions + 1), horde_inputs.UNUSED, np.int32)
        excluded = blueprint.banks.excluded[blueprint.banks.bank_of(slots)]
        self._demons = horde_inputs.ReadDemons(slots, self.policies, excluded, unused, unused)
        self._targets = blueprint.banks.target_of(slots)
        self._by_action, self._scratch = np.zeros((len(slots), n_actions)), np.zeros(n_actions)
        agent.horde.catch_up()

    def target_registers(self) -> list[int]:
        """Those that the demons' r and z are read from."""
        sources = self._agent.blueprint.sources
        read = np.concatenate([sources.r[self._targets], sources.z[self._targets]])
        return [*read[read >= 0].tolist(), *sources.generated["signals"][~read[read < 0]].ravel().tolist()]

    def of(self, registers: Floats) -> Floats:
        """[demon, each action and then its own policy]. NaN for a state that has no features."""
        blueprint, horde = self._agent.blueprint, self._agent.horde
        answers, (*_, r, z, generated) = (
            np.full(self._demons.value_registers.shape, np.nan),
            blueprint.sources,
        )
        if blueprint.features.encode(registers, horde.active):
            horde_inputs.gather_targets(self._targets, r, z, generated, registers, horde.r, horde.z)
            horde.action_values(self._demons.slots, self._by_action)
            horde_inputs.fill_values(
                self._demons, blueprint.policies, self._by_action, registers, self._scratch, answers
            )
        return answers


def saved_config(file: CheckpointFile) -> ConfigFile:
    """As it ran: a replay may have taken the actions and the timing from its recording."""
    header = file.header
    if header.config is None or header.layout is None or header.body is None:
        next_step = "Run its config once, or replay with --start-from and --save-checkpoint, to save it anew."
        raise InputError("this checkpoint is too old to describe itself", next_step, Location(str(file.path)))
    config, body = parse_config(header.config, f"the config in {file.path}"), header.body
    value = config.value
    sections: dict[str, object] = {
        "loop": value.loop.model_copy(update={"rate_hz": body.rate_hz}),
        "weeding": value.weeding.model_copy(update={"paused": True}),
        "excursions": None,
    }
    if body.hardware is not None:
        sections["actions"] = {
            action.name: list(action.wheel_speeds or ()) for action in header.layout.actions
        }
        sections["behavior"] = value.behavior.model_copy(update={"decide_every": body.decide_every})
    config = replace(config, value=value.model_copy(update=sections))
    return as_version_1(config) if body.as_version_1 else config


def saved_blueprint(file: CheckpointFile) -> Blueprint:
    config, body, layout = saved_config(file), file.header.body, file.header.layout
    assert body and layout
    environment: Environment
    if body.hardware is None:
        environment = TableEnvironment(body.sensors, [action.name for action in layout.actions], body.usual)
    else:
        actions = {name: (left, right) for name, (left, right) in config.value.actions.items()}
        environment = RobotEnvironment(
            body.sensors, actions, body.decide_every, hardware_from_json(body.hardware), body.inputs
        )
    return compile_agent(config, environment)
