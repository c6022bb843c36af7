"""Compiles a config's learners: the registers that each reads and writes, and what each means."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from robotd.arrays import Indices, Keys
from robotd.behavior.actor_critic import TRACED_TRIALS
from robotd.behavior.learner import ENDLESS_TICKS, LearnerRegisters
from robotd.compiler.catalog import Catalog
from robotd.compiler.horde_inputs import UNUSED, indices
from robotd.compiler.option_models import elements_of, modelled_option, option_named, starts_at_zero
from robotd.compiler.scope import LEARNER_REPORTS, Scope
from robotd.config.agent import LearnerConfig, OptionConfig
from robotd.config.loader import ConfigFile
from robotd.config.yaml_reader import KeyPath
from robotd.expressions.syntax import Op
from robotd.hashing import key_of
from robotd.horde.banks import Shape

# A recording or a checkpoint copies the learners within one tick.
MAX_BYTES = 8_000_000
# A planner's look-ahead comes before the wheels are written.
MAX_LOOK_AHEAD_WEIGHTS = 1_000_000


@dataclass(frozen=True)
class LearnerSpec:
    name: str
    config: LearnerConfig
    choices: tuple[str, ...]
    registers: LearnerRegisters
    reports: Indices  # registers, or UNUSED
    delay_decisions: int
    key: int = 0
    # A planner's: the registers of φ, the spans of its tilings, and its demons by [option, question].
    elements: Indices = field(default_factory=lambda: indices(()))
    tilings: Indices = field(default_factory=lambda: np.zeros((0, 2), np.int32))
    demons: Indices = field(default_factory=lambda: np.zeros((0, 0), np.int32))
    from_zero: bool = False  # whether those demons start at 0, rather than at their means

    def needs(self) -> list[int]:
        """The registers on which its choices depend."""
        registers = self.registers
        return [
            registers.reward,
            registers.beta,
            *registers.endings.tolist(),
            *registers.initiation.tolist(),
            *self.elements.tolist(),
        ]

    def choice_keys(
        self, keys: Keys, of_shares: Callable[[Sequence[int]], list[int]] | None = None
    ) -> list[int]:
        own, of_shares = self.registers, of_shares or partial(listed_shares, keys)
        parts = zip(own.shares.tolist(), own.endings, own.initiation, own.longest_ticks.tolist(), strict=True)
        return [
            key_of(of_shares(shares) + keys[[ends, starts]].tolist(), ticks)
            for shares, ends, starts, ticks in parts
        ]

    def meaning(self, keys: Keys, choices: list[int], features: int) -> int:
        """What it learns, whatever its name, its step sizes and the order of its choices."""
        declared = self.config
        return key_of(
            declared.kind,
            keys[[self.registers.reward, self.registers.beta, *self.elements]].tolist(),
            sorted(choices),
            declared.setting("hidden") or declared.setting("memory"),
            declared.sees_state and features,
        )

    def input_keys(self, choices: list[int], key: int) -> dict[int, int]:
        """The meaning of each register that it writes."""
        reported = zip(self.reports.tolist(), [*LEARNER_REPORTS, *choices], strict=True)
        chances = zip(self.registers.chances.tolist(), choices, strict=True)
        return {
            **{register: key_of("report", key, what) for register, what in reported if register != UNUSED},
            **{register: key_of("chance", key, choice) for register, choice in chances},
        }


def check_options_and_models(config: ConfigFile, scope: Scope) -> None:
    """First, so that a mistake is told where it was written, and not in a demon made from it."""
    for name, option in config.value.options.items():
        _compile_option(scope, name, option, ("options", name))
    for name, model in config.value.models.items():
        scope.formula(model.reward, ("models", name, "reward"))
        scope.probability(model.beta or 0, ("models", name, "beta"))
        for number, part in enumerate(model.state):
            for text in [part] if isinstance(part, str) else part.tiles:
                scope.formula(text, ("models", name, "state", number))
        for number, choice in enumerate(model.options):
            scope.policy(choice, ("models", name, "options", number))


def compile_learners(
    config: ConfigFile, scope: Scope, catalog: Catalog, sensors: Collection[str], free_share: float
) -> list[LearnerSpec]:
    """After all other expressions. `free_share` is what exploration and repeats leave to the policy."""
    specs = [
        _spec(config, scope, catalog, sensors, name, free_share) for name in sorted(config.value.learners)
    ]
    for spec in specs:
        for what in LEARNER_REPORTS:
            if what in spec.choices and f"{spec.name}.{what}" in scope.reports:
                cause = f"'{spec.name}.{what}' is both the learner's {what} and one of its choices"
                raise config.error(("learners", spec.name), cause, "Rename the choice.")
    return [
        replace(
            spec,
            reports=indices(
                scope.reports.get(f"{spec.name}.{what}", UNUSED) for what in (*LEARNER_REPORTS, *spec.choices)
            ),
        )
        for spec in specs
    ]


def listed_shares(keys: Keys, shares: Sequence[int]) -> list[int]:
    return [int(keys[share]) for share in shares]


def meanings(
    specs: Iterable[LearnerSpec], keys: Keys, choices: Iterable[list[int]], features: int
) -> list[int]:
    """Learners that differ only in their step sizes are told apart by the order of their names."""
    found: list[int] = []
    for spec, its_choices in zip(specs, choices, strict=True):
        key = spec.meaning(keys, its_choices, features)
        while key in found:
            key = key_of(key)
        found.append(key)
    return found


def settle(config: ConfigFile, spec: LearnerSpec, key: int, keys: Keys, shape: Shape) -> LearnerSpec:
    """Puts the choices in order of meaning, so that reordering or renaming them moves no weight."""
    _check_size(config, spec, shape)
    order = np.argsort(np.array(spec.choice_keys(keys), np.uint64), kind="stable")
    by_choice = ("endings", "initiation", "shares", "chances", "longest_ticks")
    fixed = len(LEARNER_REPORTS)
    return replace(
        spec,
        key=key,
        choices=tuple(spec.choices[choice] for choice in order),
        registers=spec.registers._replace(
            **{name: getattr(spec.registers, name)[order] for name in by_choice}
        ),
        reports=np.concatenate([spec.reports[:fixed], spec.reports[fixed:][order]]),
        demons=spec.demons[order] if spec.demons.size else spec.demons,
    )


def _compile_option(scope: Scope, name: str, option: OptionConfig, path: KeyPath) -> tuple[int, int]:
    scope.policy(name, path)
    ends = scope.probability(option.beta, (*path, "beta"))
    return ends, scope.formula(option.initiation, (*path, "initiation"))


def _spec(
    config: ConfigFile, scope: Scope, catalog: Catalog, sensors: Collection[str], name: str, free_share: float
) -> LearnerSpec:
    value, path, compiler = config.value, ("learners", name), scope.compiler
    declared, model = value.learners[name], value.learners[name].model
    chances = scope.chances(name)
    if chances:
        scope.policy(name, path)
    hold_ticks = value.behavior.decide_every
    options = [option_named(value, choice, sensors) for choice in chances]
    if model and not declared.hold_s:  # A fixed hold is steadier than the model's chance ending.
        options = [modelled_option(config, model, choice, sensors) for choice in chances]
    conditions = [
        _compile_option(scope, choice, option or OptionConfig(pi=choice, beta=0.0), path)
        for choice, option in zip(chances, options, strict=True)
    ]
    longest = [ENDLESS_TICKS if option else hold_ticks for option in options]
    if declared.hold_s:
        holds = max(1, round(declared.hold_s * value.loop.rate_hz / hold_ticks))
        longest = [holds * hold_ticks] * len(options)
    reward = value.models[model].reward if model else declared.reward
    assert reward is not None
    influence = _Influence(config, scope, name).within(value.behavior.policy if free_share else None)
    registers = LearnerRegisters(
        reward=scope.formula(reward, (*path, "reward")),
        beta=scope.probability(declared.setting("beta") or 0.0, (*path, "beta")),
        influence=compiler.apply(Op.MUL, compiler.constant(free_share), influence),
        endings=indices(ends for ends, _ in conditions),
        initiation=indices(starts for _, starts in conditions),
        shares=np.array([scope.policy(choice, path) for choice in chances], np.int32).reshape(
            len(chances), len(scope.uniform())
        ),
        chances=indices(chances.values()),
        longest_ticks=indices(longest),
    )
    if "beta" in declared.model_fields_set and compiler.constant_value(registers.beta) == 0:
        raise config.error((*path, "beta"), "a sum that never ends has no value", "Give 0.005, say.")
    delay = round((declared.delay_s or 0) * value.loop.rate_hz / hold_ticks)
    spec = LearnerSpec(name, declared, tuple(chances), registers, indices(()), delay)
    if not model:
        return spec
    elements = elements_of(config, model, sensors)
    demons = [
        [catalog.families[f"{model}.{choice}.{what}"].first for what in ("ends", "reward", "duration")]
        + [catalog.families[f"{model}.{choice}"].first + j for j in range(len(elements.formulas))]
        for choice in chances
    ]
    return replace(
        spec,
        elements=indices(scope.formula(formula, path) for formula in elements.formulas),
        tilings=np.array(elements.tilings, np.int32).reshape(-1, 2),
        demons=np.array(demons, np.int32),
        from_zero=starts_at_zero(value, model),
    )


class _Influence:
    """The share of a policy that comes from one learner, as a register."""

    def __init__(self, config: ConfigFile, scope: Scope, learner: str) -> None:
        self._config, self._scope, self._compiler = config.value, scope, scope.compiler
        self._known = {None: self._compiler.constant(0), learner: self._compiler.constant(1)}

    def within(self, name: str | None) -> int:
        if name not in self._known:
            assert name is not None
            self._known[name] = self._work_out(name)
        return self._known[name]

    def _work_out(self, name: str) -> int:
        config, compiler = self._config, self._compiler
        if name in config.options:
            return self.within(config.options[name].pi)
        if name in config.learners:
            return self._sum(self._scope.chances(name))
        declared = config.policies.get(name, {})
        if not isinstance(declared, list):
            return self._blend(declared)
        influence = self._known[None]
        for rule in reversed(declared):
            then = self.within(rule.do) if isinstance(rule.do, str) else self._blend(rule.do)
            if rule.condition is not None and then != influence:
                holds = self._scope.formula(rule.condition, ("policies", name))
                then = compiler.apply(Op.SELECT, holds, then, influence)
            influence = then
        return influence

    def _blend(self, shares: Mapping[str, float]) -> int:
        return self._sum({name: self._compiler.constant(share) for name, share in shares.items()})

    def _sum(self, weights: Mapping[str, int]) -> int:
        return self._scope.weighted_sum([(weight, self.within(name)) for name, weight in weights.items()])


def _check_size(config: ConfigFile, spec: LearnerSpec, shape: Shape) -> None:
    declared, path = spec.config, ("learners", spec.name)
    units = len(spec.choices) + (declared.setting("hidden") or 0) + 1
    waiting = TRACED_TRIALS if "critic" in declared.kind else spec.delay_decisions + 1
    needed = 8 * (shape.n_features * units + waiting * (shape.n_active + 2 * units))
    if declared.kind == "planner":
        needed = 4 * declared.setting("memory") * (spec.demons.size + len(spec.elements) + shape.n_active)
        read = spec.demons.size * shape.n_active * (shape.n_actions + 1)
        if read > MAX_LOOK_AHEAD_WEIGHTS:
            cause = f"a look-ahead would read {read:,} weights, and the limit is {MAX_LOOK_AHEAD_WEIGHTS:,}"
            raise config.error(path, cause, "Give its model fewer elements or options, or use fewer tilings.")
    if declared.sees_state and needed > MAX_BYTES:
        cause = f"it would take {needed / 1e6:,.1f} MB, and the limit is {MAX_BYTES / 1e6:g} MB"
        cure = "Give it a smaller memory." if declared.kind == "planner" else "Use fewer features or choices."
        raise config.error(path, cause, cure)
