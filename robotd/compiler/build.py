"""Compiles a config into a Blueprint, for a robot, a recording or a table."""

from collections.abc import Container, Sequence
from dataclasses import replace
from functools import partial
from math import prod
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from robotd.arrays import Indices, Keys
from robotd.compiler import scope as names
from robotd.compiler.blueprint import Blueprint
from robotd.compiler.catalog import Catalog
from robotd.compiler.horde_inputs import (
    OPTION,
    TARGET,
    UNUSED,
    Palette,
    Policies,
    Probes,
    Sources,
    indices,
    random_options,
    random_targets,
)
from robotd.compiler.identity import Group, group_key, identify, ranged_key
from robotd.compiler.layout import BEHAVIOR_ROW, Draw, Layout, Planner, Ranged, lay_out_pool
from robotd.compiler.learners import check_options_and_models, compile_learners, settle
from robotd.compiler.option_models import with_model_demons
from robotd.compiler.scope import ACTION, Scope, Shares
from robotd.config.loader import ConfigFile
from robotd.errors import InputError, suggest
from robotd.features.groups import default_features
from robotd.features.tiles import TileCoder, Tiling
from robotd.hashing import key_of, mix
from robotd.horde.banks import GREEDY, Banks, Shape
from robotd.robot.hardware import Hardware, resolve_hardware
from robotd.scoring.excursions import prepare_excursions
from robotd.scoring.questions import spread


def build_for_robot(config: ConfigFile, *, port: str | None = None, emulated: bool = True) -> Blueprint:
    if config.value.columns is not None:
        raise config.error(
            ("columns",), "this config is for table logs", "Use it with `robotd replay TABLE`."
        )
    robot = config.value.robot
    if port is not None:
        robot = robot.model_copy(update={"port": port})
    if not emulated and robot.imu is not None and robot.imu.port is None:
        if "robot" in config.value.model_fields_set:
            raise config.error(("robot", "imu"), "the IMU has no port", "Add 'port: /dev/...' to it.")
        robot = robot.model_copy(update={"imu": None})
    config = _with(config, robot=robot)
    return build_for_hardware(config, resolve_hardware(config))


def build_for_hardware(config: ConfigFile, hardware: Hardware) -> Blueprint:
    blueprint = compile_agent(config, _body(config, hardware, hardware.signals))
    try:
        hardware.plan_stream(blueprint.readings)
    except InputError as error:
        raise InputError(error.cause, error.next_step, error.location or config.locate("robot")) from None
    return blueprint


def build_for_recording(config: ConfigFile, recorded: Blueprint, streamed: Sequence[str]) -> Blueprint:
    """New questions for old data. What the robot was and did comes from the recording."""
    assert recorded.hardware is not None
    then, now = recorded.config.value, config.value
    given = now.model_fields_set
    if "actions" in given and sorted(now.actions.values()) != sorted(then.actions.values()):
        listed = ", ".join(f"{name}: {speeds}" for name, speeds in then.actions.items())
        cause = f"the recording was made with other actions ({listed})"
        raise config.error(("actions",), cause, "Use those, or leave the section out.")
    for section, key in (("loop", "rate_hz"), ("behavior", "decide_every")):
        was, asked = getattr(getattr(then, section), key), getattr(now, section)
        if key in asked.model_fields_set and getattr(asked, key) != was:
            raise config.error((section, key), f"the recording was made with {was:g}", "Leave the key out.")
    config = _with(
        config,
        actions=now.actions if "actions" in given else then.actions,
        loop=now.loop.model_copy(update={"rate_hz": then.loop.rate_hz}),
        behavior=now.behavior.model_copy(update={"decide_every": recorded.decide_every}),
        excursions=None,
    )
    return compile_agent(config, _body(config, recorded.hardware, streamed))


def build_for_table(config: ConfigFile, columns: Sequence[str], actions: Sequence[str]) -> Blueprint:
    """Every row is a decision. With no actions named, there is one."""
    if not actions:
        for name, declared in config.value.demons.items():
            if declared.pi not in ("behavior", ["behavior"]):
                cause = "the table has no actions, so only 'pi: behavior' can be learned from it"
                raise config.error(("demons", name, "pi"), cause, "Add 'action' and 'b_<action>' columns.")
    names = sorted(actions) or ["(the only action)"]
    # `last_action` is compared with actions by number, and a column would number them in its own way.
    hidden = {*config.value.signals, ACTION, *(["last_action"] if actions else [])}
    sensors = [column for column in columns if column not in hidden]
    config = _with(config, excursions=None)
    return compile_agent(config, Body(None, sensors, dict.fromkeys(names, (0, 0)), decide_every=1))


def _body(config: ConfigFile, hardware: Hardware, sensors: Sequence[str]) -> "Body":
    ordered = sorted(config.value.actions.items(), key=lambda action: (action[1], action[0]))
    actions = {name: (left, right) for name, (left, right) in ordered}
    return Body(hardware, sensors, actions, config.value.behavior.decide_every)


def _with(config: ConfigFile, **sections: object) -> ConfigFile:
    return replace(config, value=config.value.model_copy(update=sections))


MAX_DEMONS = 20_000_000
MAX_FEATURES = 10_000_000
LEARNED_POLICY_EXPLORE = 0.05
DEFAULT_WATCHED = 8


class Body(NamedTuple):
    """What the agent senses and does."""

    hardware: Hardware | None
    sensors: Sequence[str]
    actions: dict[str, tuple[int, int]]
    decide_every: int

    def explain_missing(self, name: str) -> str | None:
        if self.hardware is not None and name in self.hardware.signals:
            return "it was not streamed when this was recorded. Record with a config that uses it."
        return self.hardware.missing(name) if self.hardware else None


def compile_agent(config: ConfigFile, body: Body) -> Blueprint:
    config = with_model_demons(config, body.sensors)
    value = config.value
    catalog = Catalog(value.demons)
    _check_names(config, body, catalog)
    scope = Scope(config, catalog, list(body.actions), body.sensors, body.explain_missing)
    check_options_and_models(config, scope)
    signals = {name: scope.signal(name) for name in value.signals}
    groups = _feature_groups(config, scope, body)
    explore, fresh_behavior, behavior = _behavior(config, scope, body)
    shared = value.learning.shared if len(body.actions) > 1 else 0.0
    x_squared = max(1, sum(group.tilings for group in groups)) * (1 + shared**2)
    tiled = [ranged for group in groups for ranged, _ in group.signals]
    layout = Planner(config, scope, behavior, tiled, x_squared).lay_out(catalog)
    watched = _watched(config, catalog)
    prepare_excursions(config, scope, catalog, watched)
    free_share = (1 - explore) * (1 - value.behavior.repeat) if body.hardware else 0
    learners = compile_learners(config, scope, catalog, body.sensors, free_share)
    program = scope.compiler.finish()

    banks, sources = _banks(layout)
    slot_of = np.empty_like(layout.demon_at)
    slot_of[layout.demon_at] = np.arange(catalog.count)
    actions = list(body.actions.values() if body.hardware else body.actions)
    setting = key_of(actions, body.decide_every, value.loop.period_ns, float(shared))
    identity = identify(scope, program, layout, groups, banks, sources, slot_of, setting, learners)

    # A greedy bank is one demon, and so is told apart by its target too.
    own_target = np.where(banks.policy == GREEDY, identity.target[banks.first_target], np.uint64(0))
    banks.key = mix(identity.question, identity.method, own_target, [part for *_, part in layout.banks])
    tiles = _tile_coder(groups, identity.registers)
    shape = Shape(
        tiles.n_features, tiles.n_active, len(actions), len(layout.policies), layout.n_targets, shared
    )
    targets = (
        random_targets(_palette(draw, identity.registers), draw.seed, draw.numbers)
        for draw in layout.target_draws
    )
    probes = _probes(scope, banks, slot_of, len(body.actions))
    palette_of = partial(_palette, keys=identity.registers)
    blueprint = Blueprint(
        config=config,
        hardware=body.hardware,
        actions=tuple(body.actions),
        wheel_speeds=tuple(body.actions.values()),
        decide_every=body.decide_every,
        period_ns=value.loop.period_ns,
        program=program,
        readings=scope.readings,
        agent_inputs=scope.agent_inputs,
        signals=signals,
        tiles=tiles,
        tiled=indices(ranged.register for ranged in tiled),
        policies=_policies(layout, identity.registers, len(body.actions)),
        fresh_behavior=indices(fresh_behavior),
        learners=tuple(
            settle(config, spec, key, identity.registers, shape)
            for spec, key in zip(learners, identity.learners, strict=True)
        ),
        sources=sources._replace(generated=np.concatenate([sources.generated, *targets])),
        drawn_on={r.register: r.text for d in layout.option_draws + layout.target_draws for r in d.palette},
        pool=lay_out_pool(config, catalog, layout, banks, sources, palette_of, probes.slots),
        probes=probes,
        banks=banks,
        shape=shape,
        catalog=catalog,
        slot_of=slot_of,
        demon_at=layout.demon_at,
        watched=watched,
        identity=identity,
    )
    banks.essential = _essential_banks(blueprint)
    return blueprint


def _check_names(config: ConfigFile, body: Body, catalog: Catalog) -> None:
    if catalog.count > MAX_DEMONS:
        cause = f"these are {catalog.count:,} demons, and the limit is {MAX_DEMONS:,}"
        raise config.error(("demons",), cause, "Declare fewer.")
    value = config.value
    built_in = {"tick", *names.AGENT_SIGNALS, names.ACTION, *(body.hardware.signals if body.hardware else ())}
    built_in.add(names.CURIOSITY)
    keywords = {names.BEHAVIOR, names.GREEDY}
    policies = {*value.policies, *value.options}
    taken: dict[str, dict[str, Container[str]]] = {
        "actions": {"a keyword": keywords},
        "signals": {"a built-in signal": built_in, "an action": body.actions},
        "policies": {"a keyword": keywords, "an action": body.actions},
        "options": {"a keyword": keywords, "an action": body.actions, "a policy": value.policies},
        "learners": {"a keyword": keywords, "an action": body.actions, "a policy": policies},
        "demons": {"a built-in signal": built_in, "a signal": value.signals, "a column": body.sensors},
    }
    for section, kinds in taken.items():
        for name in getattr(value, section):
            for kind, others in kinds.items():
                if name in others:
                    raise config.error((section, name), f"'{name}' is already {kind}", "Choose another name.")
    for name, declared in value.demons.items():
        if declared.pi == names.GREEDY and name in {*keywords, *body.actions, *policies, *value.learners}:
            cause = f"a greedy demon is also a policy, and '{name}' is already one"
            raise config.error(("demons", name), cause, "Choose another name.")
        if "[" in name and any(f.axes and f.find(name) is not None for f in catalog.families.values()):
            raise config.error(("demons", name), "a family has a member of this name", "Choose another name.")


def _feature_groups(config: ConfigFile, scope: Scope, body: Body) -> list[Group]:
    declared = config.value.features
    if declared is None:
        declared = default_features(body.sensors)
    count = sum(group.tilings * prod(group.bins_per_signal) for group in declared)
    if count > MAX_FEATURES:
        cause = f"these are {count:,} features, and the limit is {MAX_FEATURES:,}"
        raise config.error(("features",), cause, "Tile fewer signals jointly, or with fewer bins.")
    groups = []
    for number, group in enumerate(declared):
        signals = [
            Ranged(scope.formula(text, ("features", number, "tiles", text)), float(low), float(high), text)
            for text, (low, high) in group.tiles.items()
        ]
        groups.append(Group(list(zip(signals, group.bins_per_signal, strict=True)), group.tilings))
    return groups


def _behavior(config: ConfigFile, scope: Scope, body: Body) -> tuple[float, Shares, Shares]:
    """The exploration, and b(·|s) at a decision: without and with the chance of repeating the action."""
    if body.hardware is None:  # A table states its own behavior.
        return 0, scope.uniform(), scope.uniform()
    for name in config.value.policies:  # A mistake in an unused one is still a mistake.
        scope.policy(name, ("policies", name))
    declared = config.value.behavior
    shares = (
        scope.uniform() if declared.policy is None else scope.policy(declared.policy, ("behavior", "policy"))
    )
    explore = declared.explore
    if explore is None:
        learned = any(scope.compiler.stage(share) == names.VALUED for share in shares)
        explore = LEARNED_POLICY_EXPLORE if learned else 0
    fresh = scope.blend([(1 - explore, shares), (explore, scope.uniform())])
    repeating = scope.blend([(1 - declared.repeat, fresh), (declared.repeat, scope.repeat_last_action())])
    return explore, fresh, repeating


def _banks(layout: Layout) -> tuple[Banks, Sources]:
    specs = [spec for spec, *_ in layout.banks]
    banks = Banks(
        size=indices(size for _, _, size, _ in layout.banks),
        first_target=indices(first_target for _, first_target, _, _ in layout.banks),
        policy=indices(spec.policy for spec in specs),
        alpha=np.array([spec.alpha for spec in specs], np.float64),
        eta=np.array([spec.eta for spec in specs], np.float64),
        rule=indices(spec.rule for spec in specs),
        essential=np.zeros(len(specs), np.bool_),
        key=np.zeros(len(specs), np.uint64),
    )
    sources = Sources(
        policy=indices(spec.policy for spec in specs),
        beta=indices(spec.beta for spec in specs),
        lam=indices(spec.lam for spec in specs),
        interest=indices(spec.interest for spec in specs),
        r=np.concatenate([indices(()), *layout.r]),
        z=np.concatenate([indices(()), *layout.z]),
        generated=np.zeros(0, TARGET),
    )
    return banks, sources


def _tile_coder(groups: Sequence[Group], keys: Keys) -> TileCoder:
    """Features are ordered by meaning, so that reordering the file moves no weight."""
    tilings = []
    for group in sorted(groups, key=lambda group: group_key(group, keys)):
        signals = sorted(group.signals, key=lambda signal: (ranged_key(signal[0], keys), signal[1]))
        registers, lows, highs, _ = zip(*(ranged for ranged, _ in signals), strict=True)
        tilings.append(Tiling(registers, lows, highs, tuple(bins for _, bins in signals), group.tilings))
    return TileCoder(tilings)


def _palette(draw: Draw, keys: Keys) -> Palette:
    registers, lows, highs, _ = zip(*sorted(draw.palette, key=lambda r: ranged_key(r, keys)), strict=True)
    return Palette(indices(registers), np.array(lows, np.float64), np.subtract(highs, lows, dtype=np.float64))


def _policies(layout: Layout, keys: Keys, n_actions: int) -> Policies:
    options = [
        random_options(_palette(draw, keys), draw.seed, draw.numbers, n_actions)
        for draw in layout.option_draws
    ]
    return Policies(
        registers=np.array(
            [(UNUSED,) * n_actions if isinstance(row, int) else row for row in layout.policies], np.int32
        ),
        option=indices(row if isinstance(row, int) else UNUSED for row in layout.policies),
        rules=np.concatenate([np.zeros(0, OPTION), *(option.rules for option in options)]),
        shares=np.concatenate([np.zeros((0, 2, n_actions)), *(option.shares for option in options)]),
    )


def _probes(scope: Scope, banks: Banks, slot_of: Indices, n_actions: int) -> Probes:
    demons = sorted({prediction.demon for prediction in scope.predictions} | scope.greedy.keys())
    probe_of = {demon: probe for probe, demon in enumerate(demons)}
    greedy = np.full((len(demons), n_actions), UNUSED, np.int32)
    values = np.full((len(demons), n_actions + 1), UNUSED, np.int32)
    for demon, shares in scope.greedy.items():
        greedy[probe_of[demon]] = shares
    for (demon, action), register in scope.predictions.items():
        values[probe_of[demon], n_actions if action is None else action] = register
    slots = slot_of[indices(demons)]
    policy = indices(banks.policy[banks.bank_of(slots)])
    return Probes(slots, policy, greedy, values)


def _essential_banks(blueprint: Blueprint) -> NDArray[np.bool_]:
    """The banks that the behavior depends on, directly or through other demons and the features."""
    probes, sources = blueprint.probes, blueprint.sources
    essential = np.zeros(len(blueprint.banks), np.bool_)
    needed = set(blueprint.policies.registers[BEHAVIOR_ROW].tolist())
    for spec in blueprint.learners:
        needed.update(spec.needs(), blueprint.tiled.tolist())
        slots = blueprint.slot_of[spec.demons.ravel()]
        essential[blueprint.banks.bank_of(slots)] = True
    waiting = set(range(len(probes.slots)))
    while True:
        inputs = blueprint.program.inputs_of(needed)
        found = {
            k
            for k in waiting
            if not inputs.isdisjoint([*probes.greedy_registers[k], *probes.value_registers[k]])
        }
        if not found:
            return essential
        waiting -= found
        for demon in blueprint.demon_at[probes.slots[list(found)]]:
            bank, target = blueprint.bank_of(demon), blueprint.target_of(demon)
            essential[bank] = True
            used = [sources.beta[bank], sources.lam[bank], sources.interest[bank], sources.r[target]]
            used += [sources.z[target], *blueprint.tiled]
            if sources.policy[bank] != GREEDY:
                used += [*blueprint.policies.registers[sources.policy[bank]]]
            needed.update(int(register) for register in used if register >= 0)


def _watched(config: ConfigFile, catalog: Catalog) -> Indices:
    if config.value.watch is None:
        return indices(spread(range(catalog.count), DEFAULT_WATCHED))
    demons: list[int] = []
    for number, name in enumerate(config.value.watch):
        family, demon = catalog.families.get(name), catalog.find(name)
        if demon is not None:
            demons.append(demon)
        elif family is not None:
            demons += range(family.first, family.first + min(family.size, DEFAULT_WATCHED))
        else:
            raise config.error(
                ("watch", number), f"no demon is named '{name}'", suggest(name, catalog.some_names())
            )
    return indices(dict.fromkeys(demons))
