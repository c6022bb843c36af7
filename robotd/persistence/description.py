"""Describes a blueprint as checkpoints do, and reads the checkpoints of other configs in its terms."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from robotd.arrays import Keys
from robotd.compiler.blueprint import Blueprint
from robotd.compiler.build import build_for_hardware, compile_agent
from robotd.compiler.version_1 import as_version_1
from robotd.config.loader import ConfigFile, parse_config
from robotd.core.agent import Agent
from robotd.curiosity.progress import history_key
from robotd.errors import InputError
from robotd.features.groups import Origin, TiledSignal
from robotd.hashing import key_of
from robotd.parts import Arrays
from robotd.store.checkpoint.file import (
    Body,
    CheckpointFile,
    DamagedCheckpointError,
    Description,
    Family,
    FamilyAxis,
    Learner,
)
from robotd.store.checkpoint.layout import Action, Axis, Conversion, Group, Layout
from robotd.store.checkpoint.matching import Wanted, find
from robotd.store.recording.format import Setup
from robotd.store.recording.reader import RecordingReader
from robotd.store.state_dir import TRACES

# The learners' arrays that have a row for each feature, and those that have an axis of choices.
_BY_FEATURE = ("critic", "actor", "weights")
_CHOICE_AXIS = {
    "probabilities": 0,
    "means": 0,
    "tries": 0,
    "actor": 1,
    "policies": 1,
    "allowed": 1,
    "outcomes": 1,
}
_PLANNER_MEMORY = ("plan", "features", "elements", "policies", "allowed", "outcomes")
_MOST_RECORDED_CONFIGS = 3  # Each takes a compilation.


def demon_keys(blueprint: Blueprint) -> Keys:
    return np.stack(blueprint.lasting_identity.demon_keys(blueprint.banks), axis=1)


def _axis(tiled: TiledSignal, keys: Keys) -> Axis:
    (register, low, high, text), surveyed = tiled.signal, tiled.origin is Origin.SURVEYED
    key = int(keys[register])
    if surveyed:  # Its range is a part's state, so it compares with no given one.
        key, low, high = key_of(key, "surveyed"), 0, 1
    return Axis(
        signal=key,
        text=text,
        low=low,
        high=high,
        bins=tiled.bins,
        optional=tiled.is_automatic,
        surveyed=surveyed,
    )


def layout_of(blueprint: Blueprint) -> Layout:
    keys = blueprint.lasting_identity.registers
    groups = [
        Group(tilings=group.tilings, axes=[_axis(tiled, keys) for tiled in group.axes])
        for group in blueprint.features.groups
    ]
    actions = [
        Action(name=name, wheel_speeds=speeds if blueprint.environment.is_robot else None)
        for name, speeds in blueprint.environment.actions.items()
    ]
    return Layout(groups=groups, actions=actions, shared=blueprint.shape.shared)


def describe(blueprint: Blueprint) -> Description:
    families = [
        Family(family.name, family.first, [FamilyAxis(a.key, a.size, a.labels) for a in family.axes])
        for family in blueprint.catalog.families.values()
    ]
    config, environment = blueprint.config, blueprint.environment
    body = Body(
        hardware=blueprint.hardware.to_json() if environment.is_robot else None,
        inputs=config.value.inputs,
        sensors=list(environment.sensors),
        usual=list(environment.usual),
        rate_hz=config.value.loop.rate_hz,
        decide_every=blueprint.decide_every,
        as_version_1=config.version_1,
    )
    layout, learners = layout_of(blueprint), learners_of(blueprint)
    return Description(config=config.text, body=body, layout=layout, families=families, learners=learners)


def learners_of(blueprint: Blueprint) -> list[Learner]:
    lasting = blueprint.lasting_identity
    return [
        Learner(spec.name, meaning, spec.key, [choices[name] for name in spec.choices])
        for spec, meaning, choices in zip(blueprint.learners, lasting.learners, lasting.choices, strict=True)
    ]


def wanted_by(blueprint: Blueprint) -> Wanted:
    return Wanted(demon_keys(blueprint), layout_of(blueprint), _Version1Reader(blueprint).describe)


class _Version1Reader:
    """Such a file holds only hashes, so only the config that it was saved under can tell what they mean."""

    def __init__(self, blueprint: Blueprint) -> None:
        self._blueprint = blueprint
        self._compiled: dict[tuple[str, bool], Blueprint | None] = {}

    def describe(self, file: CheckpointFile) -> None:
        best, most = None, 0
        for then in self._candidates(file):
            if then and then.shape.n_rows == file.header.rows:
                known = int(np.isin(file.keys[:, 0], then.keys()[0]).sum())
                parts = sum(bool(file.part_with(spec.key)) for spec in then.learners)
                if known + parts > most:
                    best, most = then, known + parts
                if most and known == len(file.keys):
                    break
        if best is None:
            return
        places, questions = find(file.keys[:, 0], best.keys()[0]), demon_keys(best)[:, 0]
        file.keys[places >= 0, 0] = questions[places[places >= 0]]
        file.header.layout, file.header.learners = layout_of(best), learners_of(best)
        same_cells = file.states_key == layout_of(self._blueprint).states_key
        if same_cells and np.array_equal(questions, demon_keys(self._blueprint)[:, 0]):
            file.rename_part(history_key(best), history_key(self._blueprint))

    def _candidates(self, file: CheckpointFile) -> Iterator[Blueprint | None]:
        """The present config, that with the default features, and those of the recordings beside the file."""
        config = self._blueprint.declared
        yield self._compile(config)
        yield self._compile(replace(config, value=config.value.model_copy(update={"features": None})))
        if self._blueprint.environment.is_robot:
            for recorded in islice(_recorded_configs(file.path.parent.parent.parent), _MOST_RECORDED_CONFIGS):
                yield self._compile(recorded)

    def _compile(self, config: ConfigFile) -> Blueprint | None:
        key, now = (config.text, config.value.features is None), self._blueprint
        if key not in self._compiled:
            self._compiled[key], then = None, as_version_1(config)
            with contextlib.suppress(InputError):  # Then that release cannot have run it here.
                is_own = config.text == now.config.text
                self._compiled[key] = (
                    compile_agent(then, now.environment) if is_own else build_for_hardware(then, now.hardware)
                )
        return self._compiled[key]


def _recorded_configs(folder: Path) -> Iterator[ConfigFile]:
    """Those that version 1 recordings open with, newest first. `folder` is theirs, or the state directory."""
    seen = set()
    for path in sorted((folder if folder.name == TRACES else folder / TRACES).glob("*.mcap"), reverse=True):
        with contextlib.suppress(InputError):
            setup = next(iter(RecordingReader(path)), None)
            if isinstance(setup, Setup) and setup.format == 1 and setup.config not in seen:
                seen.add(setup.config)
                yield parse_config(setup.config, setup.config_file)


def saved_learners(agent: Agent, files: Sequence[CheckpointFile], but: Sequence[int] = ()) -> Arrays:
    """Converted from the newest file that has each. Arrays that need no conversion should go before these."""
    arrays: dict[str, NDArray[Any]] = {}
    layout, missing = layout_of(agent.blueprint), set(agent.blueprint.lasting_identity.learners) - set(but)
    for file in files:
        held = [one for one in file.header.learners if one.meaning in missing and file.part_with(one.state)]
        if held and file.header.layout:
            with contextlib.suppress(DamagedCheckpointError):
                saved = file.extras([file.part_with(one.state) for one in held])
                arrays |= convert_learners(
                    agent, held, saved, Conversion(file.header.layout, layout, file.visits())
                )
                missing -= {one.meaning for one in held}
    return arrays


def convert_learners(
    agent: Agent, earlier: Sequence[Learner], saved: Arrays, conversion: Conversion
) -> Arrays:
    """What the `earlier` learners learned, as the states of the agent's that have the same meaning."""
    arrays: dict[str, NDArray[Any]] = {}
    by_meaning = {one.meaning: one for one in earlier}
    prefixes = {state.key: prefix for prefix, state in agent.states.by_prefix.items()}
    for now in learners_of(agent.blueprint):
        if (was := by_meaning.get(now.meaning)) is None:
            continue
        own = {n.partition("/")[2]: a for n, a in saved.items() if n.startswith(f"{was.state:016x}-")}
        fresh = agent.states.by_prefix[prefix := prefixes[now.state]].learned
        # A team's outputs form a tree over its choices, which no other order fits.
        if not own.keys() >= fresh.keys() or ("lateral" in fresh and was.choices != now.choices):
            continue
        order = np.empty(len(now.choices), np.intp)
        order[np.argsort(np.array(now.choices, np.uint64))] = np.argsort(np.array(was.choices, np.uint64))
        for name in fresh:
            array = conversion.by_feature(own[name]) if name in _BY_FEATURE else own[name]
            if name in _PLANNER_MEMORY and not conversion.keeps_states:
                array = fresh[name]
            elif name in _CHOICE_AXIS:
                array = array.take(order, _CHOICE_AXIS[name])
            arrays[f"{prefix}/{name}"] = array
    return arrays
