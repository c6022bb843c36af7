"""The sections that make the agent: actions, signals, features, policies and behavior."""

from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from robotd.config.model import Probability, Section, one_of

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


class TileGroup(Section):
    """Signals that are tiled jointly."""

    tiles: dict[str, Range] = Field(min_length=1, max_length=8)
    tilings: int = Field(8, ge=1, le=256)
    bins: Annotated[
        int | list[int], one_of(number=Bins, sequence=list[Bins], expected="a count, or one per signal")
    ] = 6

    @property
    def bins_per_signal(self) -> list[int]:
        return self.bins if isinstance(self.bins, list) else [self.bins] * len(self.tiles)

    @model_validator(mode="after")
    def _one_count_per_signal(self) -> Self:
        if len(self.bins_per_signal) != len(self.tiles):
            raise ValueError(f"bins needs one count for each of the {len(self.tiles)} signals")
        return self


def _sums_to_one(shares: dict[str, float]) -> dict[str, float]:
    total = sum(shares.values())
    # The tolerance admits thirds typed as 0.333.
    if abs(total - 1) > 0.0015:
        raise ValueError(f"the probabilities sum to {total:g}, and must sum to 1")
    return {name: share / total for name, share in shares.items()} if abs(total - 1) > 1e-12 else shares


Distribution = Annotated[dict[str, Probability], AfterValidator(_sums_to_one)]


class Rule(Section):
    condition: str | None = Field(None, alias="if")
    do: Annotated[
        str | dict[str, float],
        one_of(text=str, mapping=Distribution, expected="an action, a policy or a distribution"),
    ]


def _ends_with_default(rules: list[Rule]) -> list[Rule]:
    if not rules or rules[-1].condition is not None:
        raise ValueError("a rule list must end with a rule that has no 'if', so that some rule always holds")
    if any(rule.condition is None for rule in rules[:-1]):
        raise ValueError("only the last rule may lack an 'if': the rules after it could never decide")
    return rules


Policy = Annotated[
    dict[str, float] | list[Rule],
    one_of(
        mapping=Distribution,
        sequence=Annotated[list[Rule], AfterValidator(_ends_with_default)],
        expected="a distribution over actions or a list of rules",
    ),
]


class BehaviorConfig(Section):
    policy: str | None = Field(None, description="An action, a policy or a greedy demon; uniform if unset")
    decide_every: int = Field(10, ge=1, le=1000, description="Ticks for which an action is held")
    repeat: float = Field(0, ge=0, lt=1, description="Chance that a decision keeps the current action")
    explore: Probability | None = Field(
        None, description="Chance of a uniformly random action; 0.05 under a learned policy, else 0"
    )
