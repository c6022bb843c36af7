"""What a robot with every default saw and did, kept for a horde to learn from or be examined on."""

import json
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from robotd.arrays import Floats
from robotd.compiler.blueprint import Blueprint
from robotd.compiler.build import build_for_robot
from robotd.config.loader import parse_config
from robotd.core.agent import Agent
from robotd.horde.horde import Horde
from robotd.offline.simulate import Simulation
from robotd.scoring.returns import true_returns
from scripts.experiments.support.robots import ticks

SENSORS = (
    "ir_left", "ir_center_left", "ir_front_right", "wall", "wheel_left", "wheel_right", "bump", "accel_norm"
)  # fmt: skip


class Question(NamedTuple):
    """Asked of each of the SENSORS."""

    pi: str
    horizon_s: float

    @property
    def name(self) -> str:
        return f"{self.pi}_{self.horizon_s:g}s"


def asking(world: str, questions: Sequence[Question], **sections: Any) -> Blueprint:
    """Each question is a bank, in this order."""
    demons = {f"q{k}": {"pi": pi, "horizon_s": s, "z": SENSORS} for k, (pi, s) in enumerate(questions)}
    robot = {"model": "create2", "imu": {"model": "bno08x-rvc"}}
    config = {"robot": robot, "sim": {"world": world}, "demons": demons, **sections}
    return build_for_robot(parse_config(json.dumps(config), world))


class Stream(NamedTuple):
    """A row for each step of the agent."""

    readings: NDArray[np.float32]  # those of the blueprint, in its order
    active: NDArray[np.int32]
    z: NDArray[np.float32]  # the SENSORS
    action: NDArray[np.int64]
    behavior: Floats  # all 0 between decisions
    follows: NDArray[np.bool_]

    def __getitem__(self, rows: Any) -> "Stream":  # type: ignore[override]
        return Stream(*(column[rows] for column in self))

    def returns(self, horizon_s: float) -> Floats:
        beta = np.where(self.follows, 0.01 / horizon_s, np.nan)
        return np.column_stack([true_returns(0 * beta, z.astype(float), beta) for z in self.z.T])


class Notebook:
    def __init__(self, blueprint: Blueprint, most: int) -> None:
        self._registers, self._rows = np.array([*blueprint.readings.values()]), 0
        self._stream = Stream(
            np.zeros((most, len(self._registers)), np.float32),
            np.zeros((most, blueprint.shape.n_active), np.int32),
            np.zeros((most, len(SENSORS)), np.float32),
            np.zeros(most, np.int64),
            np.zeros((most, len(blueprint.actions))),
            np.zeros(most, np.bool_),
        )

    def note(self, agent: Agent) -> None:
        """Once its questions are posed."""
        stream, row, (action, behavior) = self._stream, self._rows, agent.choice
        stream.readings[row], stream.active[row] = agent.machine.values[self._registers], agent.horde.active
        stream.z[row] = agent.horde.z[: len(SENSORS)]
        stream.action[row], stream.follows[row] = action, agent.follows_on
        if behavior is not None:
            stream.behavior[row] = behavior
        self._rows += 1

    def stream(self) -> Stream:
        return self._stream[: self._rows]


def drive(simulation: Simulation, minutes: float, *, frozen: bool = False) -> Stream:
    notebook = Notebook(simulation.core.blueprint, round(6000 * minutes))
    for ran in ticks(simulation, 60 * minutes, frozen=frozen):
        if ran:
            notebook.note(simulation.core.agent)
    return notebook.stream()


def teach(horde: Horde, stream: Stream) -> None:
    """Its banks' β, λ and fixed policies must be in place."""
    policies = np.tile(horde.policies, (len(stream.action), 1, 1))
    policies[:, 0] = stream.behavior
    z = np.tile(stream.z, len(horde.z) // len(SENSORS))
    inputs = {"active": stream.active, "z": z, "behavior": stream.behavior, "policies": policies}
    horde.step_many(stream.action, stream.behavior.any(axis=1), ~stream.follows, [], **inputs)


class Exam(NamedTuple):
    states: Stream
    returns: Floats  # [state, sensor]
    variance: Floats  # of each sensor's returns under the behavior, at this time scale

    @classmethod
    def of_behavior(cls, stream: Stream, horizon_s: float, every: int = 29) -> "Exam":
        returns = stream.returns(horizon_s)
        known = np.flatnonzero(np.isfinite(returns).all(axis=1))[::every]
        return cls(stream[known], returns[known], returns[known].var(axis=0))

    def errors(self, predictions: Floats) -> Floats:
        return ((predictions - self.returns) ** 2).mean(axis=0) / self.variance

    def errors_of(self, horde: Horde, bank: int) -> Floats:
        """By sensor, with the weights frozen."""
        slots = np.arange(len(SENSORS), dtype=np.int32) + np.int32(bank * len(SENSORS))
        targets, values = horde.banks.target_of(slots), np.zeros((len(slots), horde.shape.n_actions))
        predictions = np.zeros_like(self.returns)
        for row, (active, z, action) in enumerate(zip(*list(self.states)[1:4], strict=True)):
            horde.z[targets] = z
            horde.action_values(slots, values, active)
            predictions[row] = values[:, action]
        return self.errors(predictions)
