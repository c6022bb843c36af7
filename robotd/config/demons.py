"""The `learning` and `demons` sections."""

import math
from collections import Counter
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, AliasChoices, Field, model_validator

from robotd.config.agent import Formula, Range
from robotd.config.model import Positive, Probability, Section, one_of

MAX_COUNT = 10_000_000

Ratio = Literal["bounded", "raw"]
Algorithm = Literal["gq", "watkins"]
Eta = Annotated[float, Field(ge=0)]
Count = Annotated[int, Field(ge=1, le=MAX_COUNT)]
Seed = Annotated[int, Field(ge=0, lt=2**63)]


class StepSize(Section):
    rate: Positive | None = Field(None, description="The step size as alpha = rate / |x|^2; 0.03 if unset")
    alpha: Positive | None = Field(None, description="The step size itself")

    @model_validator(mode="after")
    def _one_step_size(self) -> Self:
        if self.rate is not None and self.alpha is not None:
            raise ValueError("give rate or alpha, not both")
        return self


class LearningConfig(StepSize):
    eta: Eta = Field(0.001, description="The step size of the auxiliary weights, as a share of alpha")
    ratio: Ratio = "bounded"
    algorithm: Algorithm = "gq"
    shared: float = Field(2, ge=0, description="Value of the features that all actions share; 0 drops them")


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


class Generator(Section):
    """Seeded random options, or random target functions."""

    random: Count
    seed: Seed = 0
    of: dict[str, Range] | None = Field(
        None, min_length=1, description="The signals to draw on, with their ranges; the features' if unset"
    )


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
Targets = Annotated[
    float | str | list[float | str] | Generator,
    one_of(
        number=float,
        text=str,
        sequence=_one_or_many(Formula),
        mapping=Generator,
        expected="a number, an expression, a list of them or a generator",
    ),
]
Goals = Annotated[
    str | list[str], one_of(text=str, sequence=_one_or_many(str), expected="a condition or a list of them")
]
Policies = Annotated[
    str | list[str] | Generator,
    one_of(
        text=str,
        sequence=_one_or_many(str),
        mapping=Generator,
        expected="a policy's name, a list of them or a generator",
    ),
]


class DemonConfig(StepSize):
    """One demon, or a family: the product of every key that holds several values."""

    pi: Policies = Field("behavior", validation_alias=AliasChoices("pi", "π"))
    beta: Chances | None = Field(None, validation_alias=AliasChoices("beta", "β"))
    z: Targets = 0.0
    r: Targets = 0.0
    goal: Goals | None = Field(None, description="A condition that ends the question with z = 1")
    lam: Chances = Field(0.9, validation_alias=AliasChoices("lambda", "λ"), serialization_alias="lambda")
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
        if len(drawn) > 1 or (drawn and (isinstance(self.r, list) or isinstance(self.z, list))):
            raise ValueError("when one of z and r is generated and weeded, the other must be a single value")
        return self

    @model_validator(mode="after")
    def _asks_a_question(self) -> Self:
        if self.beta is None and (self.goal is not None or not isinstance(self.pi, Generator)):
            raise ValueError("beta is missing: 0.02, say, looks about 50 ticks ahead")
        if self.goal is not None and "z" in self.model_fields_set:
            raise ValueError("goal sets z, so give one or the other")
        if not self.model_fields_set & {"z", "r", "goal"}:
            raise ValueError("there is nothing to predict: give z, r or goal")
        return self
