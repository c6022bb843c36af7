"""Identity by meaning: keys that say what a demon asks, whatever its name or its place in the file.

A *question* is what has a true answer: π, β, z and r, over given features and actions. The *method*
(λ, I, step sizes, rule) only shapes how the answer is found, so changing it keeps the weights.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from robotd.arrays import Indices, Keys
from robotd.compiler.horde_inputs import Sources
from robotd.compiler.layout import BankLayout, GeneratedRows
from robotd.compiler.learners import LearnerSpec, meanings
from robotd.compiler.method import method_keys
from robotd.compiler.scope import Scope
from robotd.expressions.program import Program
from robotd.features.groups import FeatureGroups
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
    learners: Sequence[int] = ()

    def demon_keys(self, banks: Banks) -> tuple[Keys, Keys]:
        """The question and the method of every slot."""
        bank = np.repeat(np.arange(len(banks)), banks.size)
        target = np.arange(len(bank)) + (banks.first_target - banks.first_slot)[bank]
        return mix(self.question[bank], self.target[target]), self.method[bank]


def identify(
    scope: Scope,
    program: Program,
    layout: BankLayout,
    groups: FeatureGroups,
    banks: Banks,
    sources: Sources,
    slot_of: Indices,
    setting: int,
    learners: Sequence[LearnerSpec],
) -> Identity:
    """`setting` is a key for what every question depends on besides the features."""
    named = (*scope.readings.items(), *scope.agent_inputs.items())
    inputs = {register: key_of(name) for name, register in named}
    read = {prediction.demon for prediction in scope.predictions} | scope.greedy.keys()
    demon_keys = dict.fromkeys(read, 0)
    registers, learner_keys = np.zeros(len(program.registers), np.uint64), [0] * len(learners)
    for _ in range(ROUNDS):
        written = {
            register: meaning
            for spec, key in zip(learners, learner_keys, strict=True)
            for register, meaning in spec.input_keys(registers, key).items()
        }
        learners_settled = written.items() <= inputs.items()
        inputs |= written
        for (demon, action), register in scope.predictions.items():
            inputs[register] = key_of("value", demon_keys[demon], action)
        for demon, shares in scope.greedy.items():
            inputs |= {register: key_of("greedy", demon_keys[demon], a) for a, register in enumerate(shares)}
        digests = program.digests({register: key.to_bytes(8, "little") for register, key in inputs.items()})
        registers = np.array([key_of(digest) for digest in digests], np.uint64)
        identity = _from_registers(registers, layout, groups, banks, sources, setting)
        before, demon_keys = demon_keys, {}
        for demon in read:
            bank, target = banks.bank_of(slot_of[demon]), banks.target_of(slot_of[demon])
            demon_keys[demon] = int(mix(identity.question[bank], identity.target[target])[0])
        features = key_of(groups.keys(registers))
        learner_keys = meanings(learners, registers, features)
        if demon_keys == before and learners_settled:
            break
    return replace(identity, learners=learner_keys)


def _from_registers(
    registers: Keys, layout: BankLayout, groups: FeatureGroups, banks: Banks, sources: Sources, setting: int
) -> Identity:
    def generated(generators: Sequence[GeneratedRows]) -> Keys:
        rows = (mix(each.key(registers), each.numbers) for each in generators)
        return np.concatenate([np.zeros(0, np.uint64), *rows])

    options = generated(layout.generated_options)
    # The generated rows are reversed, so that the negative source ~row indexes them.
    betas = np.concatenate([registers, options[::-1]])
    targets = np.concatenate([registers, generated(layout.generated_targets)[::-1]])
    policies = [
        int(options[row]) if isinstance(row, int) else key_of(registers[list(row)].tolist())
        for row in layout.policies
    ]
    policy_keys = np.array([*policies, key_of("greedy")], np.uint64)  # GREEDY is -1: the last
    context = key_of(setting, groups.keys(registers))
    return Identity(
        registers,
        question=mix(context, policy_keys[sources.policy], betas[sources.beta]),
        method=method_keys(banks, registers[sources.lam], registers[sources.interest]),
        target=mix(targets[sources.r], targets[sources.z]),
    )
