"""The robot's own agent, without the robot: for bandits, small MDPs and the cart-pole."""

from collections.abc import Sequence

import numpy as np

from robotd.compiler.blueprint import RobotEnvironment
from robotd.compiler.build import compile_agent
from robotd.config.loader import parse_config
from robotd.core.agent import Agent
from robotd.robot.hardware import resolve_hardware


class Task:
    """A config whose signals are `senses` and whose actions are numbered as given."""

    def __init__(self, text: str, senses: Sequence[str], actions: Sequence[str], seed: int) -> None:
        config = parse_config(text, "task.yaml")
        speeds = {name: (number, number) for number, name in enumerate(actions)}
        hardware = resolve_hardware(config)
        robot = RobotEnvironment(senses, speeds, config.value.behavior.decide_every, hardware, {})
        self._readings = np.zeros(len(senses))
        self.agent = Agent(compile_agent(config, robot), senses, self._readings, seed)

    def step(self, *readings: float) -> int:
        """One tick. A reward among the readings is for the actions before it."""
        self._readings[:] = readings
        action = self.agent.act()
        self.agent.learn()
        return action
