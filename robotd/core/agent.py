"""The agent: readings in, an action out, and then learning. It knows nothing of bytes."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from robotd.behavior.choice import Choice, draw_action
from robotd.compiler import horde_inputs
from robotd.compiler.blueprint import Blueprint
from robotd.compiler.layout import BEHAVIOR_ROW
from robotd.compiler.scope import ACTION, CHOSEN, SENSED, VALUED
from robotd.core.health import Health, Training
from robotd.core.learners import Learners, warm_up_learners
from robotd.curiosity.progress import Curiosity
from robotd.curiosity.weeding import Weeding, warm_up_weeding, with_own_questions
from robotd.events import Event
from robotd.expressions.program import Machine
from robotd.footprint import require_memory
from robotd.hashing import uniform
from robotd.horde.horde import Horde
from robotd.parts import Keepsakes, Tape
from robotd.scoring.scorers import Watch
from robotd.scoring.trials import Excursions, warm_up_trials

# Overrides the behavior at a decision: given the horde and the registers, it rewrites b in place.
Pilot = Callable[[Horde, horde_inputs.Floats, horde_inputs.Floats], None]


class Agent:
    """Call `act` and then `learn` once a tick, after filling `readings` in place.

    Expressions see predictions as they were one tick earlier, so demons may depend on each other in cycles.
    """

    def __init__(
        self,
        blueprint: Blueprint,
        reading_names: Sequence[str],
        readings: Any,
        seed: int,
        horde: Horde | None = None,
    ) -> None:
        if horde is None:
            require_memory(blueprint)
            horde = Horde(blueprint.banks, blueprint.shape, threads=blueprint.config.value.loop.threads)
        self.blueprint = blueprint = with_own_questions(blueprint)
        self.seed = seed
        self.horde = horde
        self.keepsakes = Keepsakes()
        self.training = Training(horde, blueprint.period_ns)
        self.tape = Tape()
        self.machine = Machine(blueprint.program)
        self.events: list[Event] = []
        self.health = Health(blueprint, self.events)
        self.curiosity = Curiosity(blueprint, self.machine.values, self.keepsakes, self.tape, self.events)
        shared = self.curiosity.meter, self.keepsakes, self.tape, self.events
        self.weeding = Weeding(blueprint, seed, *shared) if blueprint.pool else None
        tested = blueprint.config.value.excursions is not None
        self.excursions = Excursions(blueprint, self.keepsakes, self.events) if tested else None
        self.watch = Watch(blueprint, self.excursions)
        if self.weeding:
            self.weeding.forgetters += [self.watch.forget, self.training.restart]
        self.pilot: Pilot | None = self.excursions.steer if self.excursions else None
        self.frozen = False  # on this tick an excursion is driving, and nothing learns
        self.learners = Learners(blueprint, horde, self.machine.values, self.keepsakes, seed)
        self._has_learners = bool(blueprint.learners)
        self.steps = 0
        self.follows_on = False  # the latest step followed from the one before it
        self._interrupted = True
        self.listen(reading_names, readings)

        n_actions, probes = len(blueprint.actions), blueprint.probes
        self._rest = min(range(n_actions), key=lambda a: sum(map(abs, blueprint.wheel_speeds[a])))
        self._held = [Choice(action) for action in range(n_actions)]
        self.choice = self._held[self._rest]  # what was done
        self.own_choice = self.choice  # what this config chose; it differs only under `follow`
        self.ticks_to_decision = 0  # on the coming tick
        self._own_behavior = np.zeros(n_actions)
        self._scratch = np.zeros(n_actions)
        self._action_values = np.zeros((len(probes.slots), n_actions))
        self._probe_values = np.zeros(probes.value_registers.shape)
        self._probe_places = np.flatnonzero(probes.value_registers != horde_inputs.UNUSED).astype(np.int32)
        self._probe_registers = probes.value_registers.ravel()[self._probe_places]
        self._last_action = blueprint.agent_inputs["last_action"]
        self._action = blueprint.agent_inputs[ACTION]
        self._countdown = blueprint.agent_inputs["ticks_to_decision"]
        self._has_stage = [blueprint.program.has_stage(stage) for stage in (SENSED, VALUED, CHOSEN)]
        self._has_features = False

    def listen(self, reading_names: Sequence[str], readings: Any) -> None:
        """Takes readings from this buffer of float64, which holds one for each name."""
        wanted = self.blueprint.readings
        self._readings = np.frombuffer(readings, np.float64)
        self._reading_places = np.array([reading_names.index(name) for name in wanted], np.int32)
        self._reading_registers = np.array(list(wanted.values()), np.int32)

    def act(self, follow: Choice | None = None) -> int:
        blueprint, horde, values = self.blueprint, self.horde, self.machine.values
        self.tape.notes.clear()
        horde_inputs.load(values, self._reading_registers, self._readings, self._reading_places)
        values[self._last_action] = self.choice.action
        values[self._countdown] = self.ticks_to_decision
        self.curiosity.offer()
        probed = len(self._action_values) > 0
        if probed:
            horde_inputs.load(values, self._probe_registers, self._probe_values.ravel(), self._probe_places)
        if self._has_learners:
            self.learners.report()
        self.machine.run(SENSED)
        self._has_features = blueprint.features.encode(values, horde.active)
        deciding = not self.ticks_to_decision
        if self._has_learners:
            self.learners.propose(deciding, self.steps, self.probe)
        if probed:
            self.probe()
        elif self._has_stage[VALUED]:
            self.machine.run(VALUED)

        self.own_choice = self._decide() if deciding else self._held[self.choice.action]
        self.choice = follow or self.own_choice
        if deciding and self._has_learners:
            self.learners.commit(self.choice.action, self._own_behavior, self.steps)
        if self.choice.behavior is not None:
            self.ticks_to_decision = blueprint.decide_every
        self.ticks_to_decision = max(self.ticks_to_decision - 1, 0)
        self.steps += 1
        self.follows_on, self._interrupted = not self._interrupted, False
        return self.choice.action

    def pose_questions(self) -> None:
        """Gives the horde this tick's π, β, λ, I, r and z."""
        blueprint, horde, values = self.blueprint, self.horde, self.machine.values
        action, behavior = self.choice
        values[self._action] = action
        if self._has_stage[CHOSEN]:
            self.machine.run(CHOSEN)
        bank_policy, *sources = blueprint.sources
        rules = blueprint.policies.rules
        horde_inputs.gather(*sources, rules, values, horde.beta, horde.lam, horde.interest, horde.r, horde.z)
        if behavior is not None:
            horde.behavior[:] = behavior
            horde_inputs.fill_policies(blueprint.policies, values, horde.behavior, horde.policies)
            horde_inputs.drop_undefined_policies(bank_policy, horde.policies, horde.beta)

    def learn(self, deadline_ns: int | None = None, limit: int | None = None) -> int:
        """Returns the `limit` with which a replay skips exactly what the deadline skipped."""
        horde, (action, behavior) = self.horde, self.choice
        self.pose_questions()
        if self.excursions:
            self.frozen = self.excursions.observe(horde, action, action == self.own_choice.action)
        if self.frozen or not self._has_features:  # Every bank sits the tick out.
            horde.beta[:] = np.nan
        else:
            self.curiosity.observe(horde, action)
        decision = behavior is not None
        if self.weeding:
            self.weeding.step(horde, action, decision, self.steps)
        limit = horde.step(action, decision, deadline_ns, limit)
        if self._has_learners and self._has_features and not self.frozen:
            self.learners.learn(self.tape, deadline_ns)
        self.watch.record(horde, self.follows_on)
        if len(diverged := self.health.check(horde, self.machine.values, decision and not self.frozen)):
            self.curiosity.meter.forget(diverged)
            self.training.restart(diverged)
        if not self._has_features:  # Nor is there a state for the next tick to follow from.
            horde.cut()
        return limit

    def interrupt(self) -> None:
        """Ticks were lost: the next one does not follow from the last."""
        self.horde.cut()
        self._interrupted = True
        if self.weeding:
            self.weeding.interrupt()
        self.learners.cut()
        if self.excursions:
            self.excursions.interrupt()

    def restart(self) -> None:
        """After a long break the past says nothing about the present. What was learned stays."""
        self.interrupt()
        self.machine.restart()
        self.choice = self._held[self._rest]
        self.ticks_to_decision = 0
        self._probe_values[:] = 0

    def warm_up(self) -> None:
        """Compiles everything that a tick calls, and changes nothing."""
        before = self.snapshot()
        kept = {name: array.copy() for name, array in self.keepsakes.arrays(passing=True).items()}
        self.horde.warm_up()
        self.probe()
        self.ticks_to_decision = 0
        self.act()
        self.pose_questions()
        self.restore(before)
        self.keepsakes.fill(kept)
        warm_up_learners()
        self.curiosity.meter.warm_up(self.horde)
        warm_up_weeding(self.horde)
        self.watch.warm_up(self.horde)
        warm_up_trials(self.horde)
        self.health.warm_up(self.horde, self.machine.values)

    def snapshot(self) -> dict[str, Any]:
        """Everything but the horde and the keepsakes."""
        return {
            "steps": self.steps,
            "last_action": self.choice.action,
            "ticks_to_decision": self.ticks_to_decision,
            "memory": self.machine.memory_snapshot(),
            "predictions": self._probe_values.tolist(),
            "features": self.horde.active.tolist(),
        }

    def restore(self, snapshot: dict[str, Any]) -> None:
        self.steps = snapshot["steps"]
        self.choice = self._held[snapshot["last_action"]]
        self.ticks_to_decision = snapshot["ticks_to_decision"]
        self.machine.restore_memory(snapshot["memory"])
        self._probe_values[:] = np.reshape(snapshot["predictions"], self._probe_values.shape)
        self.horde.active[:] = snapshot["features"]

    def probe(self) -> None:
        """Reads the demons that the config's expressions and policies use."""
        probes, policies, values = self.blueprint.probes, self.blueprint.policies, self.machine.values
        self.horde.action_values(probes.slots, self._action_values)
        horde_inputs.load_greedy(probes, self._action_values, values, self._scratch)
        if self._has_stage[VALUED]:
            self.machine.run(VALUED)
        horde_inputs.value_probes(
            probes, policies, self._action_values, values, self._scratch, self._probe_values
        )

    def revalue(self, behavior: horde_inputs.Floats) -> None:
        """After `act` on data from another behavior than the config's, which `pi: behavior` then means."""
        if len(self._action_values):
            on_policy = self.blueprint.probes.policy == BEHAVIOR_ROW
            self._probe_values[on_policy, -1] = self._action_values[on_policy] @ behavior

    def _decide(self) -> Choice:
        behavior = self._own_behavior
        horde_inputs.policy_shares(self.blueprint.policies, BEHAVIOR_ROW, self.machine.values, behavior)
        if self.pilot:
            self.pilot(self.horde, self.machine.values, behavior)
        return Choice(draw_action(behavior, uniform(self.seed, self.steps), self._rest), behavior)
