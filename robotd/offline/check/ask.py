"""Writes out what demons ask, generated ones too, as a config that declares each of them."""

import keyword
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any, get_args

import numpy as np
import yaml

from robotd.compiler.blueprint import Blueprint
from robotd.compiler.questions import Formulas, question_of
from robotd.config.agent import Generator
from robotd.config.loader import ConfigFile
from robotd.config.schema import CheckpointConfig
from robotd.core.agent import Agent
from robotd.errors import InputError, suggest
from robotd.offline.check.summary import build_for_check
from robotd.persistence.description import wanted_by
from robotd.persistence.state import Loader, unused_agent
from robotd.scoring.tap import demons_named
from robotd.store.checkpoint.file import CheckpointFile
from robotd.store.checkpoint.folder import CheckpointStore, copy_weights
from robotd.store.checkpoint.matching import FRESH, Match
from robotd.store.state_dir import Lineage, known_state_dirs

MOST_DEMONS = 1024


def ask(
    config: ConfigFile, names: Sequence[str], checkpoint: Path | None, state_dir: Path | None, *, brief: bool
) -> str:
    blueprint = build_for_check(config)
    demons, heading = _demons_to_ask(blueprint, names), ""
    if blueprint.pool is not None:
        files = (
            [CheckpointFile(checkpoint)] if checkpoint else newest_files(config.value.checkpoints, state_dir)
        )
        agent, found = as_saved(blueprint, files)
        if len(used := np.setdiff1d(found.source[blueprint.pool.slots], FRESH)):
            heading = f"# The pool is as it was saved in {str(files[used[0]].path)!r}.\n"
        else:
            heading = "# No checkpoint holds the pool, so it is as it would start.\n"
        blueprint = agent.blueprint
    return heading + as_yaml(config, blueprint, demons, brief=brief)


def as_saved(blueprint: Blueprint, files: Sequence[CheckpointFile]) -> tuple[Agent, Match]:
    """An agent with the questions and scores of these files, but no weights."""
    loader = Loader(agent := unused_agent(blueprint))
    found = copy_weights(files, wanted_by(blueprint), lambda slots, _, traits: loader.traits(slots, traits))
    loader.finish({})
    return agent, found


def newest_files(config: CheckpointConfig, state_dir: Path | None) -> list[CheckpointFile]:
    """The checkpoints of whichever ran last: the robot, the emulator or a table."""
    stores = [
        CheckpointStore(folder, lineage, config, read_only=True).sources()
        for folder in known_state_dirs(state_dir)
        for lineage in get_args(Lineage)
    ]
    return max(stores, key=lambda files: files[0].path.stat().st_mtime if files else 0)


def _demons_to_ask(blueprint: Blueprint, names: Sequence[str]) -> list[int]:
    found = {name: demons_named(blueprint, name) for name in names}
    for name, demons in found.items():
        if not demons:
            known = [*blueprint.catalog.families, *blueprint.catalog.some_names()]
            raise InputError(f"no demon or family is named '{name}'", suggest(name, known))
    if (count := sum(map(len, found.values()))) > MOST_DEMONS:
        cause = f"these are {count:,} demons, and at most {MOST_DEMONS:,} are written out"
        raise InputError(cause, "Name members of the family.")
    return list(dict.fromkeys(demon for demons in found.values() for demon in demons))


class Declarations:
    """The `signals`, `policies` and `demons` that spell some demons out, under names that are still free."""

    def __init__(self, blueprint: Blueprint, demons: Sequence[int]) -> None:
        self._blueprint, value = blueprint, blueprint.config.value
        self._taken = {*value.signals, *value.policies, *value.options, *value.learners, *value.demons}
        self._taken |= {*blueprint.actions, *blueprint.readings}
        self._formulas = Formulas(self._signal, repr)
        self.sections: dict[str, dict[str, Any]] = {"signals": {}, "policies": {}, "demons": {}}
        self.names = {blueprint.catalog.name(demon): self._declare(demon) for demon in demons}

    def _add(self, section: str, stem: str, content: Any) -> str:
        """The name of this content in the section."""
        entries = self.sections[section]
        if section != "demons" and content in entries.values():
            return next(name for name, known in entries.items() if known == content)
        name = f"{stem}_{len(entries)}"
        while name in self._taken:
            name += "_"
        self._taken.add(name)
        entries[name] = content
        return name

    def _declare(self, demon: int) -> str:
        blueprint, family = self._blueprint, self._blueprint.catalog.family_of(demon)
        declared, sources = blueprint.config.value.demons[family.name], blueprint.sources
        entry = declared.model_dump(by_alias=True, exclude_unset=True, exclude={"weed"})
        bank, target = blueprint.bank_of(demon), blueprint.target_of(demon)
        for key in family.positions(demon):
            if not isinstance(value := blueprint.catalog.setting(demon, key), Generator):
                entry[key] = value
            elif key == "pi":
                entry[key] = self._policy(blueprint.policies.option[sources.policy[bank]])
            else:
                entry[key] = self._formulas.target(sources.generated[~getattr(sources, key)[target]])
        if sources.beta[bank] < 0:
            rule = blueprint.policies.rules[~sources.beta[bank]]
            entry["beta"] = f"1 if {self._formulas.ends(rule)} else {float(rule['beta'])!r}"
        return self._add("demons", "asked", entry)

    def _signal(self, register: int) -> str:
        text = self._blueprint.drawn_on[register]
        return (
            text
            if text.isidentifier() and not keyword.iskeyword(text)
            else self._add("signals", "drawn", text)
        )

    def _policy(self, option: int) -> str:
        policies, actions = self._blueprint.policies, self._blueprint.actions
        below, above = (
            dict(zip(actions, shares, strict=True)) for shares in policies.shares[option].tolist()
        )
        rules = [{"if": self._formulas.switches(policies.rules[option]), "do": above}, {"do": below}]
        return self._add("policies", "option", rules)


def as_yaml(config: ConfigFile, blueprint: Blueprint, demons: Sequence[int], *, brief: bool) -> str:
    """Unless `brief`, with the rest of the config, and those of its other demons that the agent reads."""
    declarations = Declarations(blueprint, demons)
    written: dict[str, Any] = {}
    if not brief:
        dropped = {"watch", "excursions"}
        written = config.value.model_dump(by_alias=True, exclude_unset=True, exclude=dropped)
        read = _families_read(blueprint)
        written["demons"] = {name: entry for name, entry in written.pop("demons", {}).items() if name in read}
    for section, entries in declarations.sections.items():
        if entries:
            written[section] = written.get(section, {}) | entries
    legend = "".join(
        f"# {new} is {old!r}\n#   {' '.join(question_of(blueprint, demon).caption.split())}\n"
        for demon, (old, new) in zip(demons, declarations.names.items(), strict=True)
    )
    return legend + yaml.safe_dump(
        written, sort_keys=False, allow_unicode=True, default_flow_style=None, width=200
    )


def _families_read(blueprint: Blueprint) -> Collection[str]:
    return {
        blueprint.catalog.family_of(demon).name for demon in blueprint.demon_at[blueprint.read_demons.slots]
    }
