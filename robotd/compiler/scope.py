"""Gives every name in a config its meaning: readings, signals, actions, policies and predictions."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial, reduce
from typing import NamedTuple

from robotd.compiler.catalog import Catalog
from robotd.compiler.option_models import choices_of
from robotd.compiler.wander import Speeds, Wander
from robotd.config.agent import PolicyRule
from robotd.config.loader import ConfigFile
from robotd.config.yaml_reader import KeyPath
from robotd.errors import InputError, suggest
from robotd.expressions.compiler import Compiler
from robotd.expressions.syntax import ExpressionError, Op

# A tick fills the registers in three stages, because each needs the one before it.
SENSED, VALUED, CHOSEN = range(3)

AGENT_SIGNALS = ("last_action", "ticks_to_decision")
ACTION = "action"
CURIOSITY = "curiosity"
BEHAVIOR, GREEDY = "behavior", "greedy"
WANDER, UNIFORM = "wander", "uniform"  # policies, unless the config gives these names to its own
LEARNER_REPORTS = ("value", "error")

Shares = tuple[int, ...]  # a policy: the register of each action's probability


class Prediction(NamedTuple):
    demon: int
    action: int | None  # None: the value of the state


class Scope:
    def __init__(
        self,
        config: ConfigFile,
        catalog: Catalog,
        actions: Sequence[str],
        sensors: Sequence[str],
        explain_missing: Callable[[str], str | None],
        wheel_speeds: Sequence[Speeds] | None,
    ) -> None:
        """A table has no `wheel_speeds`."""
        self._wheel_speeds = wheel_speeds
        self._config = config
        self._catalog = catalog
        self._actions = list(actions)
        self._sensors = sensors
        self._explain_missing = explain_missing
        self._reportable = {
            f"{learner}.{what}": learner
            for learner in config.value.learners
            for what in (*LEARNER_REPORTS, *choices_of(config, learner, actions))
        }
        self._policies: dict[str, Shares] = {}
        self._policies_open: list[str] = []
        self._followed: set[str] = set()
        self.compiler = Compiler(config.value.loop.rate_hz, config.value.signals, self._lookup, self._knows)
        self.readings: dict[str, int] = {}
        self.predictions: dict[Prediction, int] = {}
        self.greedy: dict[int, Shares] = {}
        self.reports: dict[str, int] = {}  # what expressions read of the learners
        self._chances: dict[str, dict[str, int]] = {}
        self.agent_inputs = {name: self.compiler.input(SENSED) for name in AGENT_SIGNALS}
        self.agent_inputs[ACTION] = self.compiler.input(CHOSEN)

    def signal(self, name: str) -> int:
        try:
            return self.compiler.signal(name)
        except ExpressionError as error:
            raise self._located(error, ("signals", name)) from None

    def formula(self, formula: float | str, path: KeyPath, *, may_test_action: bool = False) -> int:
        try:
            register = self.compiler.formula(formula)
        except ExpressionError as error:
            raise self._located(error, path) from None
        if self.compiler.stage(register) == CHOSEN and not may_test_action:
            cause = "only interest may depend on 'action', which is not yet chosen here"
            raise self._config.error(path, cause, "Use last_action.")
        return register

    def probability(self, formula: float | str, path: KeyPath, *, may_test_action: bool = False) -> int:
        register = self.formula(formula, path, may_test_action=may_test_action)
        value = self.compiler.constant_value(register)
        if value is not None and not 0 <= value <= 1:
            raise self._config.error(path, f"{value:g} is no probability", "Give a value from 0 to 1.")
        return register

    def relied_on(self) -> list[int]:
        """The demons that the config reads or follows, other than as a learner's choices."""
        followed = map(self._catalog.find, self._followed)
        read = [prediction.demon for prediction in self.predictions]
        return [*read, *self.greedy.keys() & followed]

    def policy(self, name: str, path: KeyPath) -> Shares:
        if path[0] != "learners":
            self._followed.add(name)
        if name in self._policies_open:
            cycle = " -> ".join([*self._policies_open, name])
            raise self._config.error(path, f"a policy leads back to itself: {cycle}", "Break the cycle.")
        if name not in self._policies:
            self._policies_open.append(name)
            self._policies[name] = self._compile_policy(name, path)
            self._policies_open.pop()
        return self._policies[name]

    def uniform(self) -> Shares:
        return (self.compiler.constant(1 / len(self._actions)),) * len(self._actions)

    def wander(self) -> Shares:
        def reading(name: str) -> int:
            return self._reading(name) if name in self._sensors else self.compiler.constant(0)

        assert self._wheel_speeds is not None
        config = self._config.value
        decision_s = config.behavior.decide_every / config.loop.rate_hz
        repeat, last = config.behavior.repeat, self.agent_inputs["last_action"]
        return Wander(self.compiler, self._wheel_speeds, decision_s, repeat, last, reading).shares()

    def is_built_in(self, name: str) -> bool:
        """Whether the config leaves this name of a policy free."""
        config = self._config.value
        own = self._actions, config.options, config.learners, config.policies
        return not (any(name in names for names in own) or self._is_greedy(name))

    def blend(self, parts: Sequence[tuple[float, Shares]]) -> Shares:
        apply, constant = self.compiler.apply, self.compiler.constant
        total = (constant(0.0),) * len(self._actions)
        for weight, shares in parts:
            if weight > 0:
                terms = (apply(Op.MUL, constant(weight), share) for share in shares)
                total = tuple(apply(Op.ADD, *pair) for pair in zip(total, terms, strict=True))
        return total

    def weighted_sum(self, terms: Sequence[tuple[int, int]]) -> int:
        """Of pairs of registers. Terms that are always 0 cost nothing."""
        apply, zero = self.compiler.apply, self.compiler.constant(0.0)
        products = [apply(Op.MUL, *term) for term in terms if zero not in term]
        return reduce(partial(apply, Op.ADD), products) if products else zero

    def chances(self, learner: str) -> dict[str, int]:
        """For each of a learner's choices, the register of the chance that it is followed."""
        if learner not in self._chances:
            choices = sorted(choices_of(self._config, learner, self._actions))
            self._chances[learner] = {choice: self.compiler.input(VALUED) for choice in choices}
        return self._chances[learner]

    def repeat_last_action(self) -> Shares:
        last, constant = self.agent_inputs["last_action"], self.compiler.constant
        return tuple(self.compiler.apply(Op.EQ, last, constant(a)) for a in range(len(self._actions)))

    def _compile_policy(self, name: str, path: KeyPath) -> Shares:
        config = self._config.value
        if name in self._actions:
            return tuple(self.compiler.constant(float(action == name)) for action in self._actions)
        if name in config.options:
            return self.policy(config.options[name].pi, ("options", name, "pi"))
        if name in config.learners:
            return self._learned_policy(name, path)
        if name in config.policies:
            declared = config.policies[name]
            if isinstance(declared, list):
                return self._rule_list(declared, ("policies", name))
            return self._distribution(declared, ("policies", name))
        built_in = {UNIFORM: self.uniform} | ({WANDER: self.wander} if self._wheel_speeds else {})
        if name in built_in and self.is_built_in(name):
            return built_in[name]()
        demon = self._catalog.find(name)
        if demon is None:
            keywords = [BEHAVIOR, GREEDY, *built_in] if path[0] == "demons" else [*built_in]
            greedy = [known for known in self._catalog.some_names() if self._is_greedy(known)]
            known = [*keywords, *self._actions, *config.policies, *config.options, *config.learners, *greedy]
            raise self._config.error(path, f"no action or policy is named '{name}'", suggest(name, known))
        if not self._is_greedy(name):
            cause = f"the demon '{name}' is no option, since it learns no policy of its own"
            raise self._config.error(path, cause, "Name a demon that has 'pi: greedy'.")
        return self.greedy.setdefault(demon, tuple(self.compiler.input(VALUED) for _ in self._actions))

    def _learned_policy(self, name: str, path: KeyPath) -> Shares:
        if not (chances := self.chances(name)):
            cause = f"the critic '{name}' only predicts, and so is no policy"
            raise self._config.error(path, cause, "Use 'kind: actor-critic'.")
        policies = [self.policy(choice, ("learners", name, "over")) for choice in chances]
        by_action = zip(*policies, strict=True)
        return tuple(self.weighted_sum([*zip(chances.values(), shares, strict=True)]) for shares in by_action)

    def _is_greedy(self, name: str) -> bool:
        demon = self._catalog.find(name)
        return demon is not None and bool(self._catalog.setting(demon, "pi") == GREEDY)

    def _distribution(self, shares: Mapping[str, float], path: KeyPath) -> Shares:
        return self.blend([(share, self.policy(name, (*path, name))) for name, share in shares.items()])

    def _rule_list(self, rules: Sequence[PolicyRule], path: KeyPath) -> Shares:
        otherwise: Shares = ()
        for number, rule in reversed(list(enumerate(rules))):
            at = (*path, number, "do")
            then = self.policy(rule.do, at) if isinstance(rule.do, str) else self._distribution(rule.do, at)
            if rule.condition is not None:
                holds = self.formula(rule.condition, (*path, number, "if"))
                pairs = zip(then, otherwise, strict=True)
                then = tuple(self.compiler.apply(Op.SELECT, holds, *pair) for pair in pairs)
            otherwise = then
        return otherwise

    def _knows(self, name: str) -> bool:
        plain = (self._sensors, self.agent_inputs, self._actions, self._reportable, [CURIOSITY])
        return any(name in names for names in plain) or self._catalog.find(name) is not None

    def _lookup(self, name: str, argument: str | None) -> int:
        if name == CURIOSITY and name not in (*self._sensors, *self.agent_inputs):
            self._add_curiosity()
        demon = self._catalog.find(name)
        kinds = {
            "a signal": name in self._sensors or name in self.agent_inputs,
            "an action": name in self._actions,
            "a demon": demon is not None,
            "a learner's report": name in self._reportable,
        }
        if sum(kinds.values()) > 1:
            both = " and ".join(kind for kind, holds in kinds.items() if holds)
            raise ExpressionError(f"'{name}' is both {both}", "Rename one of them.")
        if demon is not None:
            return self._prediction(demon, argument)
        if not any(kinds.values()):
            raise self._unknown(name)
        if argument is not None:
            raise ExpressionError(
                f"'{name}' is no demon, so it has no value for an action", "Drop the brackets."
            )
        if name in self._actions:
            return self.compiler.constant(self._actions.index(name))
        if name in self.agent_inputs and name not in self._sensors:  # A table's column comes first.
            return self.agent_inputs[name]
        if name in self._reportable:
            if name not in self.reports:
                self.reports[name] = self.compiler.input(SENSED)
            return self.reports[name]
        return self._reading(name)

    def _reading(self, name: str) -> int:
        if name not in self.readings:
            self.readings[name] = self.compiler.input(SENSED)
        return self.readings[name]

    def _add_curiosity(self) -> None:
        """Only on demand, since a recording must hold its values."""
        if not self._config.value.curiosity.measure:
            raise ExpressionError("'curiosity' is not measured", "Set curiosity.measure to true.")
        if not self._catalog.count:
            raise ExpressionError("'curiosity' is the demons' progress, and there are none", "Declare some.")
        self.agent_inputs[CURIOSITY] = self.compiler.input(SENSED)

    def _prediction(self, demon: int, action: str | None) -> int:
        if action is not None and action not in self._actions:
            raise ExpressionError(f"no action is named '{action}'", suggest(action, self._actions))
        wanted = Prediction(demon, None if action is None else self._actions.index(action))
        if wanted not in self.predictions:
            self.predictions[wanted] = self.compiler.input(SENSED)
        return self.predictions[wanted]

    def _unknown(self, name: str) -> ExpressionError:
        if name in self._catalog.families:
            member = self._catalog.name(self._catalog.families[name].first)
            return ExpressionError(f"'{name}' is a family of demons", f"Name one member, such as {member}.")
        if name in self._config.value.learners:
            return ExpressionError(f"'{name}' is a learner", f"Read {name}.value, say.")
        if reason := self._explain_missing(name):
            cause, _, next_step = reason.partition(". ")
            return ExpressionError(f"this hardware has no '{name}': {cause.rstrip('.')}", next_step)
        known = [*self._config.value.signals, *self._sensors, *self.agent_inputs, CURIOSITY, *self._actions]
        known += self._reportable
        return ExpressionError(
            f"unknown signal '{name}'", suggest(name, [*known, *self._catalog.some_names()])
        )

    def _located(self, error: ExpressionError, path: KeyPath) -> InputError:
        at = path if error.signal is None else ("signals", error.signal)
        return self._config.error(at, error.cause, error.next_step)
