"""A demon's method: its step sizes and its rule, from the config to the columns of Banks."""

import numpy as np

from robotd.arrays import Floats, Keys
from robotd.config.agent import DemonConfig, LearningConfig
from robotd.config.schema import Config
from robotd.hashing import mix
from robotd.horde.banks import Banks, Baseline, Method, Rule, Shape, default_shared, squared_norm


def shared_value(config: Config) -> float:
    learning = config.learning
    return (
        default_shared(bool(learning.rate or learning.alpha)) if learning.shared is None else learning.shared
    )


def resolve_method(
    declared: DemonConfig, defaults: LearningConfig, x_squared: float, constant_beta: float | None
) -> Method:
    step = declared if declared.rate or declared.alpha else defaults
    alpha = step.alpha or (step.rate or 0) / x_squared
    if (declared.algorithm or defaults.algorithm) == "watkins":
        rule = Rule.WATKINS
    else:
        rule = Rule.RAW if (declared.ratio or defaults.ratio) == "raw" else Rule.BOUNDED
    baseline = Baseline[(declared.baseline or defaults.baseline or ("zero" if alpha else "reading")).upper()]
    eta = defaults.eta if declared.eta is None else declared.eta
    bounds = defaults.bounds if declared.bounds is None else declared.bounds
    return Method.of(alpha, eta, rule, baseline, bounds, declared.lam is not None, constant_beta)


def method_keys(banks: Banks, lam: Keys, interest: Keys) -> Keys:
    """By bank. Checkpoints store these, so a new part must leave the key of an old method as it is."""
    steps = (np.asarray(step, np.float64).view(np.uint64) for step in (banks.alpha, banks.eta))
    return mix(
        lam, interest, *steps, banks.rule + 4 * banks.baseline + 16 * banks.clips + 32 * banks.sets_lambda
    )


def rates_of(banks: Banks, shape: Shape) -> Floats:
    """0 where the steps adapt."""
    return np.asarray(banks.alpha * squared_norm(shape.n_active, shape.shared), np.float64)
