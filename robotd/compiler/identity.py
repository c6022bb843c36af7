"""Identity by meaning: keys that say what a demon asks, whatever its name or its place in the file.

A *question* is what has a true answer: π, β, z and r. The *method* (λ, I, step sizes, rule), the features and
the actions that π never takes only shape how the answer is found, so changing them keeps the weights.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from robotd.arrays import Indices, Keys
from robotd.compiler.horde_inputs import Sources
from robotd.compiler.layout import BEHAVIOR_ROW, BankLayout, GeneratedRows
from robotd.compiler.learners import LearnerSpec, listed_shares, meanings
from robotd.compiler.method import method_keys
from robotd.compiler.scope import ACTION, Scope
from robotd.expressions.program import Program
from robotd.expressions.syntax import Op
from robotd.features.groups import FeatureGroups, Group
from robotd.hashing import key_of, mix
from robotd.horde.banks import Banks

# Demons may depend on each other in cycles. Each round carries meaning one demon further; the count is
# fixed, so that the keys in a cycle do not depend on what else the config holds.
ROUNDS = 32


@dataclass(frozen=True)
class Identity:
    registers: Keys
    question: Keys  # by bank: all of the question but its target
    method: Keys  # by bank
    target: Keys
    # By register. These put features, palettes and choices in order, where possible in that of version 1.
    order: Keys
    learners: Sequence[int] = ()  # of what each learns
    choices: Sequence[dict[str, int]] = ()  # by learner
    learner_states: Sequence[int] = ()  # of each one's arrays, which also depend on features and order
    rows: tuple[int, ...] = ()  # what a state with a part for each row must add to its key

    def demon_keys(self, banks: Banks) -> tuple[Keys, Keys]:
        """The question and the method of every slot."""
        bank = np.repeat(np.arange(len(banks)), banks.size)
        target = np.arange(len(bank)) + (banks.first_target - banks.first_slot)[bank]
        return mix(self.question[bank], self.target[target]), self.method[bank]


@dataclass
class Version1Keys:
    """The keys of version 1 files, in which a question includes all the features and actions."""

    scope: Scope
    program: Program
    layout: BankLayout
    groups: FeatureGroups
    banks: Banks
    sources: Sources
    slot_of: Indices
    learners: Sequence[LearnerSpec]
    actions: Sequence[object]  # the meaning of each
    setting: int  # a key for what else every question depends on

    def identify(self) -> Identity:
        scope, banks, learners = self.scope, self.banks, self.learners
        named = (*scope.readings.items(), *scope.agent_inputs.items())
        inputs = {register: key_of(name) for name, register in named}
        read = {prediction.demon for prediction in scope.predictions} | scope.greedy.keys()
        demon_keys = dict.fromkeys(read, 0)
        registers, learner_keys = np.zeros(len(self.program.registers), np.uint64), [0] * len(learners)
        for _ in range(ROUNDS):
            written = {
                register: meaning
                for spec, key in zip(learners, learner_keys, strict=True)
                for register, meaning in spec.input_keys(self._choices(spec, registers), key).items()
            }
            learners_settled = written.items() <= inputs.items()
            inputs |= written
            for (demon, action), register in scope.predictions.items():
                inputs[register] = key_of("value", demon_keys[demon], self._action(action))
            for demon, shares in scope.greedy.items():
                for action, register in enumerate(shares):
                    inputs[register] = key_of("greedy", demon_keys[demon], self._action(action))
            registers, order = self._registers(inputs)
            features = self._features(registers)
            identity = self._from_registers(registers, order, key_of(self.setting, features))
            before, demon_keys = demon_keys, {}
            for demon in read:
                bank, target = banks.bank_of(self.slot_of[demon]), banks.target_of(self.slot_of[demon])
                demon_keys[demon] = int(mix(identity.question[bank], identity.target[target])[0])
            choices = [self._choices(spec, registers) for spec in learners]
            learner_keys = meanings(learners, registers, choices, key_of(features))
            if demon_keys == before and learners_settled:
                break
        named_choices = [dict(zip(s.choices, c, strict=True)) for s, c in zip(learners, choices, strict=True)]
        return replace(identity, learners=learner_keys, choices=named_choices, learner_states=learner_keys)

    def _from_registers(self, registers: Keys, order: Keys, context: int) -> Identity:
        def generated(generators: Sequence[GeneratedRows], *, of_actions: bool) -> Keys:
            rows = (mix(self._generator(g, registers, order, of_actions), g.numbers) for g in generators)
            return np.concatenate([np.zeros(0, np.uint64), *rows])

        layout, sources = self.layout, self.sources
        options = generated(layout.generated_options, of_actions=True)
        # The generated rows are reversed, so that the negative source ~row indexes them.
        betas = np.concatenate([registers, options[::-1]])
        targets = np.concatenate([registers, generated(layout.generated_targets, of_actions=False)[::-1]])
        policies = [
            int(options[row]) if isinstance(row, int) else key_of(self._shares(registers, row))
            for row in layout.policies
        ]
        policies[BEHAVIOR_ROW] = self._behavior(policies[BEHAVIOR_ROW])
        policy_keys = np.array([*policies, key_of("greedy")], np.uint64)  # GREEDY is -1: the last
        return Identity(
            registers,
            question=mix(context, policy_keys[sources.policy], betas[sources.beta]),
            method=method_keys(self.banks, registers[sources.lam], registers[sources.interest]),
            target=mix(targets[sources.r], targets[sources.z]),
            order=order,
        )

    def _choices(self, spec: LearnerSpec, registers: Keys) -> list[int]:
        return spec.choice_keys(registers, partial(self._shares, registers))

    def _digests(self, inputs: dict[int, int]) -> Keys:
        given = {register: key.to_bytes(8, "little") for register, key in inputs.items()}
        return np.array([key_of(digest) for digest in self.program.digests(given)], np.uint64)

    # The versions differ in the rest.

    def _registers(self, inputs: dict[int, int]) -> tuple[Keys, Keys]:
        """Their meanings, and their order."""
        return (registers := self._digests(inputs)), registers

    def _action(self, action: int | None) -> object:
        return action

    def _features(self, registers: Keys) -> list[int]:
        return [key for key in self.groups.keys(registers) if key != Group((), 1).key(registers)]

    def _shares(self, registers: Keys, shares: Sequence[int]) -> list[int]:
        return listed_shares(registers, shares)

    def _behavior(self, key: int) -> int:
        return key

    def _generator(self, rows: GeneratedRows, registers: Keys, order: Keys, of_actions: bool) -> int:
        return rows.key(registers)


@dataclass
class LastingKeys(Version1Keys):
    """Today's keys, which outlast edits to the features and the actions."""

    default_behavior: int | None = None  # its key, if the config names none
    order: Keys | None = None  # if it is already decided
    _never: set[int] = field(default_factory=set)  # the registers that are always 0
    _tests: dict[int, int] = field(default_factory=dict)  # those that compare actions, with their meanings

    def __post_init__(self) -> None:
        self._action_inputs = {self.scope.agent_inputs[name]: name for name in ("last_action", ACTION)}
        for index, (op, operands, _, number) in enumerate(self.program.registers):
            zeros = [operand in self._never for operand in operands]
            if (
                (op == Op.CONSTANT and number == 0)
                or (op == Op.MUL and any(zeros))
                or (op in (Op.ADD, Op.SELECT) and all(zeros[-2:]))
            ):
                self._never.add(index)
            elif op in (Op.EQ, Op.NE) and all(sides := [self._as_action(side) for side in operands]):
                self._tests[index] = key_of(sorted(sides))

    def identify(self) -> Identity:
        identity = super().identify()
        features = key_of(self.groups.keys(identity.registers), self.groups.keys(identity.order))
        states = [
            key_of(
                key, sorted(spec.choice_keys(identity.order)), spec.config.kind != "automaton" and features
            )
            for spec, key in zip(self.learners, identity.learners, strict=True)
        ]
        return replace(identity, learner_states=states, rows=(features, key_of(self.actions)))

    def _as_action(self, register: int) -> str:
        """What action it holds, whatever their numbers. Empty if it may hold something else."""
        op, operands, _, number = self.program.registers[register]
        if op == Op.CONSTANT:
            return repr([self.actions[int(number)]]) if number in range(len(self.actions)) else ""
        if op == Op.DELAY and (earlier := self._as_action(operands[0])):
            return f"prev({earlier}, {self.program.registers[operands[1]].number})"
        return self._action_inputs.get(register, "")

    def _registers(self, inputs: dict[int, int]) -> tuple[Keys, Keys]:
        # An action's number means something only among the same actions.
        numbers = {register: key_of(name, self.actions) for register, name in self._action_inputs.items()}
        order = self._digests(inputs | self._tests) if self.order is None else self.order
        return self._digests(inputs | self._tests | numbers), order

    def _action(self, action: int | None) -> object:
        return None if action is None else self.actions[action]

    def _features(self, registers: Keys) -> list[int]:
        return []

    def _shares(self, registers: Keys, shares: Sequence[int]) -> list[int]:
        taken = zip(self.actions, shares, strict=True)
        return [key_of(action, int(registers[share])) for action, share in taken if share not in self._never]

    def _behavior(self, key: int) -> int:
        return key if self.default_behavior is None else self.default_behavior

    def _generator(self, rows: GeneratedRows, registers: Keys, order: Keys, of_actions: bool) -> int:
        palette = [signal.key(registers) for signal in sorted(rows.palette, key=lambda s: s.key(order))]
        return key_of(rows.key(registers), palette, of_actions and self.actions)
