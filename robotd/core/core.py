"""The step function: (time, each device's bytes) to (bytes to send). It does not know whether it is live."""

import math
from collections.abc import Sequence
from typing import Any, Protocol

from robotd.behavior.choice import Choice
from robotd.compiler.blueprint import Blueprint
from robotd.core.agent import Agent
from robotd.core.inputs import Inputs
from robotd.core.stuck import LOOK_EVERY_TICKS, StuckWatch
from robotd.events import Event
from robotd.parts import Deadline
from robotd.robot.devices import Control, Received
from robotd.robot.robot import Robot

# Losing a few ticks barely changes a transition; after more, the traces are cut.
MAX_GAP_TICKS = 5.5
LONG_BREAK_NS = 1_000_000_000


class Actor(Protocol):
    """What `respond` needs of an agent."""

    def act(self, follow: Choice | None, /) -> int: ...

    def interrupt(self) -> None: ...

    def restart(self) -> None: ...


class Core:
    """Each tick: `act`, write the bytes that it returns, and then `learn`."""

    def __init__(self, blueprint: Blueprint, *, seed: int, started: bool) -> None:
        self.robot = Robot(blueprint.hardware, blueprint.readings, blueprint.period_ns, started=started)
        self.inputs = Inputs(blueprint.config.value.inputs, self.robot)
        self.agent = Agent(blueprint, self.inputs.signal_names, self.inputs.readings, seed)
        self.events: list[Event] = []
        self._stuck = StuckWatch(self.events)
        self._asked_mm_s = (0, 0)
        self.tick = 0
        self.learning = False  # whether the agent stepped on this tick
        self._was_autonomous = False
        self._learned_ns: int | None = None

    @property
    def blueprint(self) -> Blueprint:
        return self.agent.blueprint

    def act(
        self,
        time_ns: int,
        received: Received,
        controls: Sequence[Control] = (),
        follow: Choice | None = None,
    ) -> bytes:
        self.sense(time_ns, received, controls)
        return self.respond(time_ns, follow)

    def sense(self, time_ns: int, received: Received, controls: Sequence[Control]) -> None:
        self.robot.sense(time_ns, received, controls)
        if controls:
            self.inputs.obey(time_ns, controls)

    def respond(
        self, time_ns: int, follow: Choice | None, steps: bool | None = None, actor: Actor | None = None
    ) -> bytes:
        """The second half of `act`. A replay may say whether the agent `steps`, and stand in for it."""
        robot, agent, blueprint = self.robot, actor or self.agent, self.agent.blueprint
        followed_on = self.learning
        autonomous = robot.autonomous
        if steps is None:
            # The step into a pause or a lift is still learned, or no demon could predict one.
            steps = robot.fresh and (autonomous or (followed_on and self._was_autonomous))
        self.learning = steps
        self._was_autonomous = autonomous
        gap_ns = math.inf if self._learned_ns is None else time_ns - self._learned_ns
        follows_on = followed_on and gap_ns <= MAX_GAP_TICKS * blueprint.period_ns
        # Nothing is learned across a gap, so a pulse waits for a step that follows on.
        self.inputs.publish(time_ns, with_pulses=steps and follows_on)
        if not self.learning:
            return robot.command(0, 0)
        if gap_ns > LONG_BREAK_NS:
            agent.restart()
        elif not follows_on:
            agent.interrupt()
        self._learned_ns = time_ns
        left, right = self._asked_mm_s = blueprint.wheel_speeds[agent.act(follow)]
        return robot.command(left, right) if autonomous else robot.command(0, 0)

    def learn(self, deadline: Deadline | None = None, limit: int | None = None) -> int:
        """Returns the `limit` with which a replay skips exactly what the deadline skipped."""
        limit = self.agent.learn(deadline, limit) if self.learning else 0
        self.end_tick()
        return limit

    def end_tick(self) -> None:
        self.tick += 1
        if not self.tick % LOOK_EVERY_TICKS:
            asked_to_move = self.learning and any(self._asked_mm_s)
            self._stuck.look(self.robot, self.blueprint.period_ns, asked_to_move=asked_to_move)
        if self.robot.events or self.agent.events:
            for events in (self.robot.events, self.agent.events):
                self.events += events
                events.clear()

    def take_inputs(self, inputs: Inputs) -> None:
        """Those of another config or robot, between two ticks. They keep what programs have set."""
        inputs.restore(self.inputs.snapshot())
        self.inputs = inputs

    def warm_up(self) -> None:
        self.agent.warm_up()

    def status(self) -> dict[str, Any]:
        action = self.blueprint.actions[self.agent.choice.action] if self.learning else None
        status = self.robot.status()
        status["faults"] |= self._stuck.faults.messages
        return {**status, "learning": self.learning, "action": action}

    def snapshot(self) -> dict[str, Any]:
        """Everything but the horde, between two ticks."""
        return {
            "tick": self.tick,
            "learning": self.learning,
            "was_autonomous": self._was_autonomous,
            "learned_ns": self._learned_ns,
            "robot": self.robot.snapshot(),
            "inputs": self.inputs.snapshot(),
            "agent": self.agent.snapshot(),
        }

    def restore(self, snapshot: dict[str, Any]) -> None:
        self.tick = snapshot["tick"]
        self.learning = snapshot["learning"]
        self._was_autonomous = snapshot["was_autonomous"]
        self._learned_ns = snapshot["learned_ns"]
        self.robot.restore(snapshot["robot"])
        self.inputs.restore(snapshot.get("inputs", {}))
        self.agent.restore(snapshot["agent"])
