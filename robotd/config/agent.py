"""The sections that make the agent: features, policies, behavior, demons, learners and curiosity."""

import math
from collections import Counter
from typing import Annotated, Any, Final, Literal, Self

from pydantic import AfterValidator, AliasChoices, Field, model_validator

from robotd.config.section import Positive, Probability, Section, one_of

Formula = Annotated[float | str, one_of(number=float, text=str, expected="a number or an expression")]
WheelSpeeds = Annotated[list[Annotated[int, Field(ge=-500, le=500)]], Field(min_length=2, max_length=2)]

DEFAULT_ACTIONS = {
    "stop": [0, 0],
    "forward": [200, 200],
    "back": [-100, -100],
    "left": [-120, 120],
    "right": [120, -120],
}


def _rising(bounds: list[float]) -> list[float]:
    if bounds[0] >= bounds[1]:
        raise ValueError("a range is [low, high], with low below high")
    return bounds


Range = Annotated[list[float], Field(min_length=2, max_length=2), AfterValidator(_rising)]
Bins = Annotated[int, Field(ge=1, le=4096)]


AUTO: Final = "auto"
RangeOrAuto = Annotated[
    list[float] | Literal["auto"],
    one_of(sequence=Range, text=Literal["auto"], expected="[low, high] or auto"),
]
Tilings = Annotated[int, Field(ge=1, le=256)]


class TileGroup(Section):
    """Signals that are tiled jointly."""

    tiles: dict[str, RangeOrAuto] = Field(min_length=1, max_length=8)
    tilings: Tilings = 8
    bins: Annotated[
        int | list[int], one_of(number=Bins, sequence=list[Bins], expected="a count, or one per signal")
    ] = 6

    @property
    def given_ranges(self) -> dict[str, list[float]]:
        return {text: given for text, given in self.tiles.items() if given != AUTO}

    @property
    def bins_per_signal(self) -> list[int]:
        return self.bins if isinstance(self.bins, list) else [self.bins] * len(self.tiles)

    @model_validator(mode="after")
    def _one_count_per_signal(self) -> Self:
        if len(self.bins_per_signal) != len(self.tiles):
            raise ValueError(f"bins needs one count for each of the {len(self.tiles)} signals")
        return self


class Each(Section):
    """Every signal that matches."""

    each: Annotated[
        str | list[str],
        one_of(
            text=str,
            sequence=Annotated[list[str], Field(min_length=1)],
            expected="a pattern or a list of them",
        ),
    ] = Field(description='Shell-style, as in "ir_*"')

    @property
    def patterns(self) -> list[str]:
        return [self.each] if isinstance(self.each, str) else self.each


class EachGroup(Each):
    """For every signal that matches, a group each for its level, its average and its trend."""

    tilings: Tilings = 4
    bins: Bins = 4


FeatureSet = Literal["default", "basic"]
FeatureEntry = Annotated[
    FeatureSet | TileGroup | EachGroup,
    one_of(text=FeatureSet, mapping=TileGroup, each=EachGroup, expected="default, basic or a group of tiles"),
]


def _sums_to_one(shares: dict[str, float]) -> dict[str, float]:
    total = sum(shares.values())
    # The tolerance admits thirds typed as 0.333.
    if abs(total - 1) > 0.0015:
        raise ValueError(f"the probabilities sum to {total:g}, and must sum to 1")
    return {name: share / total for name, share in shares.items()} if abs(total - 1) > 1e-12 else shares


Distribution = Annotated[dict[str, Probability], AfterValidator(_sums_to_one)]


class PolicyRule(Section):
    condition: str | None = Field(None, alias="if")
    do: Annotated[
        str | dict[str, float],
        one_of(text=str, mapping=Distribution, expected="an action, a policy or a distribution"),
    ]


def _ends_with_default(rules: list[PolicyRule]) -> list[PolicyRule]:
    if not rules or rules[-1].condition is not None:
        raise ValueError("a rule list must end with a rule that has no 'if', so that some rule always holds")
    if any(rule.condition is None for rule in rules[:-1]):
        raise ValueError("only the last rule may lack an 'if': the rules after it could never decide")
    return rules


Policy = Annotated[
    dict[str, float] | list[PolicyRule],
    one_of(
        mapping=Distribution,
        sequence=Annotated[list[PolicyRule], AfterValidator(_ends_with_default)],
        expected="a distribution over actions or a list of rules",
    ),
]


class BehaviorConfig(Section):
    policy: str | None = Field(None, description="An action, a policy or a greedy demon; wander if unset")
    decide_every: int = Field(10, ge=1, le=1000, description="Ticks for which an action is held")
    repeat: float = Field(0, ge=0, lt=1, description="Chance that a decision keeps the current action")
    explore: Probability | None = Field(
        None, description="Chance of a uniformly random action; 0.05 under a learned policy, else 0"
    )


MAX_COUNT = 10_000_000

Ratio = Literal["bounded", "raw"]
Algorithm = Literal["gq", "watkins"]
Eta = Annotated[float, Field(ge=0)]
Count = Annotated[int, Field(ge=1, le=MAX_COUNT)]
Seconds = Annotated[float, Field(gt=0, le=1e6)]
Seed = Annotated[int, Field(ge=0, lt=2**63)]


class MethodKeys(Section):
    rate: Positive | None = Field(
        None, description="A fixed step, as alpha = rate / |x|^2; steps adapt if unset"
    )
    alpha: Positive | None = Field(None, description="A fixed step size itself")
    baseline: Literal["zero", "mean", "reading"] | None = Field(
        None, description="What the weights are added to; reading, or zero under a fixed step, if unset"
    )
    bounds: bool | None = Field(None, description="Keep predictions within what the targets allow")

    @model_validator(mode="after")
    def _one_step_size(self) -> Self:
        if self.rate is not None and self.alpha is not None:
            raise ValueError("give rate or alpha, not both")
        return self


class LearningConfig(MethodKeys):
    eta: Eta = Field(0.001, description="The step size of the auxiliary weights, as a share of alpha")
    ratio: Ratio = "bounded"
    algorithm: Algorithm = "gq"
    shared: Annotated[float, Field(ge=0)] | None = Field(
        None,
        description="Value of the features that all actions share; 2 if this section fixes the step, else 0",
    )


class Span(Section):
    """Values spaced by a constant factor, as suits time scales."""

    first: float = Field(alias="from", gt=0, le=1)
    last: float = Field(alias="to", gt=0, le=1)
    count: int = Field(ge=2, le=10_000)

    @model_validator(mode="after")
    def _has_room(self) -> Self:
        if abs(math.log(self.last / self.first)) < self.count * 1e-5:
            raise ValueError(f"from and to are too close for {self.count} distinct values")
        return self


class HorizonSpan(Span):
    """Seconds, spaced by a constant factor."""

    first: Seconds = Field(alias="from")
    last: Seconds = Field(alias="to")


class Generator(Section):
    """Seeded random options, or random target functions."""

    random: Count
    seed: Seed = 0
    of: dict[str, Range] | None = Field(
        None, min_length=1, description="The signals to draw on, with their ranges; the features' if unset"
    )
    singly: bool = Field(False, description="The first targets are each signal, and then its opposite")


def _distinct(values: list[Any]) -> list[Any]:
    if repeated := [value for value, count in Counter(values).items() if count > 1]:
        raise ValueError(f"{repeated[0]} is listed twice, which would give two demons one name")
    return values


def _one_or_many(item: Any) -> Any:
    return Annotated[list[item], Field(min_length=1), AfterValidator(_distinct)]


Chance = Annotated[
    float | str, one_of(number=Probability, text=str, expected="a probability or an expression")
]
Chances = Annotated[
    float | str | list[float | str] | Span,
    one_of(
        number=Probability,
        text=str,
        sequence=_one_or_many(Chance),
        mapping=Span,
        expected="a probability, an expression, a list of them or a span",
    ),
]
Horizons = Annotated[
    float | list[float] | HorizonSpan,
    one_of(
        number=Seconds,
        sequence=_one_or_many(Seconds),
        mapping=HorizonSpan,
        expected="a number of seconds, a list of them or a span",
    ),
]
Targets = Annotated[
    float | str | list[float | str] | Generator | Each,
    one_of(
        number=float,
        text=str,
        sequence=_one_or_many(Formula),
        mapping=Generator,
        each=Each,
        expected="a number, an expression, a list of them or a generator",
    ),
]
Goals = Annotated[
    str | list[str] | Each,
    one_of(text=str, sequence=_one_or_many(str), mapping=Each, expected="a condition or a list of them"),
]
PolicyNames = Annotated[
    str | list[str] | Generator,
    one_of(
        text=str,
        sequence=_one_or_many(str),
        mapping=Generator,
        expected="a policy's name, a list of them or a generator",
    ),
]
_PI, _BETA, _LAMBDA = AliasChoices("pi", "π"), AliasChoices("beta", "β"), AliasChoices("lambda", "λ")


class DemonConfig(MethodKeys):
    """One demon, or a family: the product of every key that holds several values."""

    pi: PolicyNames = Field("behavior", validation_alias=_PI)
    beta: Chances | None = Field(None, validation_alias=_BETA)
    horizon_s: Horizons | None = Field(None, description="In place of beta: how many seconds to look ahead")
    z: Targets = 0.0
    r: Targets = 0.0
    goal: Goals | None = Field(None, description="A condition that ends the question with z = 1")
    lam: Chances | None = Field(None, validation_alias=_LAMBDA, serialization_alias="lambda")
    interest: Chances = Field(1.0, validation_alias=AliasChoices("interest", "I"))
    eta: Eta | None = None
    ratio: Ratio | None = None
    algorithm: Algorithm | None = None
    weed: bool = Field(False, description="Replace those of its generated demons that prove useless")

    @model_validator(mode="after")
    def _can_be_weeded(self) -> Self:
        drawn = [target for target in (self.r, self.z) if isinstance(target, Generator)]
        if not self.weed:
            return self
        if not drawn and not isinstance(self.pi, Generator):
            raise ValueError("only generated demons are weeded: give pi, z or r as {random: COUNT}")
        if len(drawn) > 1 or (drawn and any(isinstance(target, list | Each) for target in (self.r, self.z))):
            raise ValueError("when one of z and r is generated and weeded, the other must be a single value")
        return self

    @model_validator(mode="after")
    def _asks_a_question(self) -> Self:
        if isinstance(self.pi, Generator) and self.pi.singly:
            raise ValueError("singly is for generated targets, under z or r")
        if self.beta is not None and self.horizon_s is not None:
            raise ValueError("horizon_s sets beta, so give one or the other")
        ends = self.beta is not None or self.horizon_s is not None
        if not ends and (self.goal is not None or not isinstance(self.pi, Generator)):
            raise ValueError("beta is missing: 0.02, say, looks about 50 ticks ahead. Or give horizon_s")
        if self.goal is not None and "z" in self.model_fields_set:
            raise ValueError("goal sets z, so give one or the other")
        if not self.model_fields_set & {"z", "r", "goal"}:
            raise ValueError("there is nothing to predict: give z, r or goal")
        return self


MAX_CHOICES = 64

Kind = Literal["automaton", "bandit", "search-unit", "team", "critic", "actor-critic", "planner"]

_CHOOSING = {"over": None, "reward": None, "hold_s": None, "explore": 0.02}
# The keys that each kind takes, with their defaults.
KEYS: dict[Kind, dict[str, Any]] = {
    "automaton": {**_CHOOSING, "rate": 0.02, "penalty": 0.0, "delay_s": 0.0},
    "bandit": {**_CHOOSING, "rate": 0.1, "optimism": 1.0, "doubt": 0.1, "delay_s": 0.0},
    "search-unit": {**_CHOOSING, "rate": 0.5, "penalty": 0.01, "delay_s": 0.0},
    "team": {**_CHOOSING, "rate": 1.0, "penalty": 0.02, "delay_s": 0.0, "hidden": 8},
    "critic": {"reward": None, "rate": 0.1, "beta": 0.005, "lam": 0.8},
    "actor-critic": {**_CHOOSING, "rate": 0.3, "critic_rate": 0.1, "beta": 0.005, "lam": 0.8, "doubt": 0.02},
    "planner": {
        "model": None, "hold_s": None, "explore": 0.02, "rate": 0.3, "memory": 256, "backups": 64,
        "optimism": 0.02, "doubt": 0.2,
    },
}  # fmt: skip


def _once_each(values: list[Any]) -> list[Any]:
    if repeated := [value for value, count in Counter(map(repr, values)).items() if count > 1]:
        raise ValueError(f"{repeated[0]} is listed twice")
    return values


Names = Annotated[list[str], Field(min_length=1, max_length=MAX_CHOICES), AfterValidator(_once_each)]
Step = Annotated[float, Field(ge=0, le=10)]


class OptionConfig(Section):
    """A course of action: what to do, when to stop, and where it may start."""

    pi: str = Field(validation_alias=_PI)
    beta: Chance = Field(validation_alias=_BETA, description="The chance that it ends on a tick")
    initiation: Formula = Field(
        1.0, validation_alias=AliasChoices("initiation", "I"), description="It may start where this holds"
    )


class LearnerConfig(Section):
    """A policy that improves by reward. Unset keys take the defaults of its kind."""

    kind: Kind
    over: Names | None = Field(None, description="Options, policies or actions; every action if unset")
    reward: Formula | None = None
    model: str | None = Field(None, description="The model that a planner takes its options and reward from")
    hold_s: Annotated[float, Field(gt=0, le=86_400)] | None = Field(
        None, description="The longest that a choice lasts; if unset, one decision, or an option to its end"
    )
    explore: Probability | None = Field(None, description="The chance of a uniformly random choice")
    rate: Step | None = Field(None, description="The step size")
    penalty: Step | None = Field(None, description="The step size on failure; 0 is reward-inaction")
    delay_s: Annotated[float, Field(ge=0, le=60)] | None = Field(
        None, description="How long after a choice its reward comes"
    )
    hidden: Annotated[int, Field(ge=0, le=256)] | None = Field(None, description="A team's hidden units")
    critic_rate: Annotated[float, Field(gt=0, le=1)] | None = None
    doubt: Probability | None = Field(None, description="How hard a learner is drawn toward even chances")
    beta: Chance | None = Field(
        None, validation_alias=_BETA, description="The critic looks about 1/beta ticks ahead"
    )
    lam: Probability | None = Field(None, validation_alias=_LAMBDA, serialization_alias="lambda")
    memory: Annotated[int, Field(ge=1, le=16_384)] | None = Field(None, description="States to plan from")
    backups: Annotated[int, Field(ge=1, le=100_000)] | None = Field(
        None, description="The most backups in a tick"
    )
    optimism: Annotated[float, Field(ge=0, le=100)] | None = Field(
        None, description="The bonus for a choice that has hardly been tried"
    )

    @property
    def sees_state(self) -> bool:
        return self.kind not in ("automaton", "bandit")

    def setting(self, key: str) -> Any:
        given = getattr(self, key)
        return KEYS[self.kind].get(key) if given is None else given

    @model_validator(mode="after")
    def _fits_its_kind(self) -> Self:
        keys = KEYS[self.kind]
        if foreign := [key for key, value in self if value is not None and key not in ("kind", *keys)]:
            spelt = ["lambda" if key == "lam" else key for key in (foreign[0], *keys)]
            raise ValueError(f"kind {self.kind} takes no '{spelt[0]}'. Its keys are {', '.join(spelt[1:])}")
        needed = "model" if self.kind == "planner" else "reward"
        if getattr(self, needed) is None:
            raise ValueError(f"the key '{needed}' is missing")
        if self.kind == "search-unit" and len(self.over or ()) != 2:
            raise ValueError("a search unit fires or does not: list two choices under 'over', or use a team")
        steps = self.rate or 0, self.penalty or 0
        if self.kind in ("automaton", "bandit", "critic", "planner") and max(steps) > 1:
            raise ValueError(f"kind {self.kind} takes step sizes of at most 1")
        return self


def _with_ranges(group: TileGroup) -> TileGroup:
    if group.given_ranges != group.tiles:
        raise ValueError("a model's tiles are its questions, so give each range as [low, high]")
    return group


Element = Annotated[
    str | TileGroup,
    one_of(
        text=str,
        mapping=Annotated[TileGroup, AfterValidator(_with_ranges)],
        expected="an expression or a group of tiles",
    ),
]


class ModelConfig(MethodKeys):
    """What each option leads to: a demon for each element of the state, the reward and the duration."""

    options: Names
    state: Annotated[list[Element], Field(min_length=1), AfterValidator(_once_each)]
    reward: Formula
    beta: Chance | None = Field(
        None, validation_alias=_BETA, description="Ends those of the options that have no beta of their own"
    )
    lam: Chance | None = Field(None, validation_alias=_LAMBDA, serialization_alias="lambda")
    average_s: Positive = Field(300, description="The time over which the long-run reward is averaged")


class CuriosityConfig(Section):
    measure: bool = Field(True, description="Measure every demon's learning progress, and log surprises")


class WeedingConfig(Section):
    """How the families that have `weed: true` are weeded."""

    round_s: float = Field(200, ge=2, le=86_400, description="Seconds of evidence for each verdict")
    keep_above: float = Field(
        0.3, gt=0, lt=1, description="A demon is kept once it explains this share of what its reading leaves"
    )
    paused: bool = Field(False, description="Keep the pool as it has become, and retire nothing")
