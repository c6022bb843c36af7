"""Turns the patterns under `each` into the names that they match."""

from collections.abc import Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import NamedTuple

from robotd.config.agent import Each
from robotd.config.loader import ConfigFile
from robotd.config.yaml_reader import KeyPath
from robotd.errors import suggest

EVERYTHING = "*"


class Matchable(NamedTuple):
    names: Sequence[str]
    usual: Sequence[str]  # what "*" stands for

    def matching(self, config: ConfigFile, each: Each, path: KeyPath) -> list[str]:
        found: list[str] = []
        for pattern in each.patterns:
            if pattern in self.names:  # Even if it looks like a pattern, as a[0] does.
                found.append(pattern)
                continue
            names = self.usual if pattern == EVERYTHING else self.names
            if not (matches := [name for name in names if fnmatchcase(name, pattern)]):
                cause = f"no numeric signal matches '{pattern}'"
                raise config.error((*path, "each"), cause, suggest(pattern, self.names))
            found += matches
        return list(dict.fromkeys(found))


def with_targets_listed(config: ConfigFile, signals: Matchable) -> ConfigFile:
    """The config as if its demons listed the signals that they ask for by pattern."""
    demons = {
        name: declared.model_copy(
            update={
                key: signals.matching(config, each, ("demons", name, key))
                for key, each in declared
                if isinstance(each, Each)
            }
        )
        for name, declared in config.value.demons.items()
    }
    return replace(config, value=config.value.model_copy(update={"demons": demons}))
