"""A demon's method: its step sizes and its rule, from the config to the columns of Banks.

A new setting is a field of Method and of Banks, a line in `resolve_method`, and a part of `method_keys`.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from robotd.arrays import Floats, Keys
from robotd.config.agent import DemonConfig, LearningConfig
from robotd.hashing import mix
from robotd.horde.banks import Banks, Rule, Shape

DEFAULT_RATE = 0.03


class Method(NamedTuple):
    """Demons share a bank only if these are equal."""

    alpha: float
    eta: float
    rule: Rule


def squared_norm(n_active: int, shared: float) -> float:
    """|x|², which turns a rate into α."""
    return n_active * (1 + shared**2)


def resolve_method(declared: DemonConfig, defaults: LearningConfig, x_squared: float) -> Method:
    step = declared if declared.rate or declared.alpha else defaults
    if (declared.algorithm or defaults.algorithm) == "watkins":
        rule = Rule.WATKINS
    else:
        rule = Rule.RAW if (declared.ratio or defaults.ratio) == "raw" else Rule.BOUNDED
    return Method(
        alpha=step.alpha or (step.rate or DEFAULT_RATE) / x_squared,
        eta=defaults.eta if declared.eta is None else declared.eta,
        rule=rule,
    )


def method_columns(methods: Sequence[Method]) -> dict[str, NDArray[Any]]:
    """The fields of Banks that hold these banks' methods."""
    return {
        name: np.array(
            [getattr(method, name) for method in methods], np.float64 if kind is float else np.int32
        )
        for name, kind in Method.__annotations__.items()
    }


def method_keys(banks: Banks, lam: Keys, interest: Keys) -> Keys:
    """By bank. Checkpoints store these, so a new part must leave the key of an old method as it is."""
    steps = (np.asarray(step, np.float64).view(np.uint64) for step in (banks.alpha, banks.eta))
    return mix(lam, interest, *steps, banks.rule)


def rates_of(banks: Banks, shape: Shape) -> Floats:
    return np.asarray(banks.alpha * squared_norm(shape.n_active, shape.shared), np.float64)
