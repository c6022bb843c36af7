"""The `options`, `learners` and `models` sections."""

from collections import Counter
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, AliasChoices, Field, model_validator

from robotd.config.agent import Formula, TileGroup
from robotd.config.demons import Chance, StepSize
from robotd.config.model import Positive, Probability, Section, one_of

MAX_CHOICES = 64

Kind = Literal["automaton", "search-unit", "team", "critic", "actor-critic", "planner"]

_CHOOSING = {"over": None, "reward": None, "hold_s": None, "explore": 0.02}
# The keys that each kind takes, with their defaults.
KEYS: dict[Kind, dict[str, Any]] = {
    "automaton": {**_CHOOSING, "rate": 0.02, "penalty": 0.0, "delay_s": 0.0},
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
_BETA = AliasChoices("beta", "β")
_LAMBDA = AliasChoices("lambda", "λ")


class OptionConfig(Section):
    """A course of action: what to do, when to stop, and where it may start."""

    pi: str = Field(validation_alias=AliasChoices("pi", "π"))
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
        None, description="What an untried option is worth, as a share of the largest reward"
    )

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
        if self.kind in ("automaton", "critic", "planner") and max(self.rate or 0, self.penalty or 0) > 1:
            raise ValueError(f"kind {self.kind} takes step sizes of at most 1")
        return self


Element = Annotated[
    str | TileGroup, one_of(text=str, mapping=TileGroup, expected="an expression or a group of tiles")
]


class ModelConfig(StepSize):
    """What each option leads to: a demon for each element of the state, the reward and the duration."""

    options: Names
    state: Annotated[list[Element], Field(min_length=1), AfterValidator(_once_each)]
    reward: Formula
    beta: Chance | None = Field(
        None, validation_alias=_BETA, description="Ends those of the options that have no beta of their own"
    )
    lam: Chance = Field(0.9, validation_alias=_LAMBDA, serialization_alias="lambda")
    average_s: Positive = Field(300, description="The time over which the long-run reward is averaged")
