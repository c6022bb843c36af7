"""Agents built from a few lines of YAML, and fed readings directly."""

from textwrap import dedent

import numpy as np

from robotd.compiler.build import build_for_robot
from robotd.config.loader import parse_config
from robotd.core.agent import Agent


def blueprint_of(text):
    return build_for_robot(parse_config(dedent(text), "test.yaml"))


class Rig:
    """An agent without a robot. Readings keep their value until they are set again."""

    def __init__(self, text, seed=0):
        self.blueprint = blueprint_of(text)
        self.names = list(self.blueprint.hardware.signals)
        self.readings = np.zeros(len(self.names))
        self.agent = Agent(self.blueprint, self.names, self.readings, seed)

    def step(self, limit=None, **readings):
        for name, value in readings.items():
            self.readings[self.names.index(name)] = value
        action = self.agent.act()
        self.agent.learn(None, limit)
        return self.blueprint.actions[action]

    def slot(self, name):
        return self.blueprint.slot_of[self.blueprint.catalog.find(name)]

    def prediction(self, name):
        return float(self.agent.horde.predictions[self.slot(name)])

    def signal(self, name):
        return float(self.agent.machine.values[self.blueprint.signals[name]])

    def behavior(self):
        return dict(zip(self.blueprint.actions, self.agent.choice.behavior.tolist(), strict=True))

    def events(self, name):
        return [event.fields for event in self.agent.events if event.name == name]
