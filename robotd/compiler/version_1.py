"""What a config meant to the release that wrote version 1 recordings and checkpoints."""

from dataclasses import replace

from robotd.config.loader import ConfigFile

RATE, SHARED = 0.03, 2.0


def as_version_1(config: ConfigFile) -> ConfigFile:
    """A fixed step brings λ = 0.9 and no baseline with it, and the flag the uniform behavior and the keys."""
    value, learning = config.value, config.value.learning
    defaults = {"rate": None if learning.alpha else RATE, "shared": SHARED, "bounds": False}
    unset = {key: default for key, default in defaults.items() if getattr(learning, key) is None}
    sections = {
        "learning": learning.model_copy(update=unset),
        "features": ["basic"] if value.features is None else value.features,
    }
    return replace(config, value=value.model_copy(update=sections), version_1=True)
