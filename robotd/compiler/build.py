"""Compiles a config into a Blueprint, for a robot, a recording or a table."""

from collections.abc import Container, Sequence
from dataclasses import replace

import numpy as np

from robotd.arrays import Indices, Keys, Mask
from robotd.compiler import scope as names
from robotd.compiler.blueprint import Blueprint, Environment, RobotEnvironment, TableEnvironment
from robotd.compiler.catalog import Catalog, spread
from robotd.compiler.feature_choice import FeatureChooser
from robotd.compiler.horde_inputs import (
    OPTION,
    TARGET,
    UNUSED,
    Policies,
    ReadDemons,
    Sources,
    indices,
    random_options,
    random_targets,
)
from robotd.compiler.identity import LastingKeys, Version1Keys
from robotd.compiler.layout import BEHAVIOR_ROW, BankAssigner, BankLayout, lay_out_pool
from robotd.compiler.learners import check_options_and_models, compile_learners, settle
from robotd.compiler.method import shared_value
from robotd.compiler.option_models import with_model_demons
from robotd.compiler.patterns import Matchable, with_targets_listed
from robotd.compiler.scope import ACTION, WANDER, Scope, Shares
from robotd.compiler.waiting import excluded_actions
from robotd.config.loader import ConfigFile
from robotd.errors import InputError, suggest
from robotd.hashing import key_of, mix
from robotd.horde.banks import GREEDY, MOST_TICKS_LATE, Banks, Shape, memory_bytes, squared_norm
from robotd.robot.driver import Hardware
from robotd.robot.hardware import resolve_hardware

MAX_DEMONS = 20_000_000
LEARNED_POLICY_EXPLORE = 0.05
DEFAULT_WATCHED = 8
CACHED_BYTES, MOST_LATE_NS = 16_000_000, 100_000_000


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
    for name, board in config.value.devices.items():
        if not emulated and board.port is None:
            raise config.error(("devices", name), "the device has no port", "Add 'port: /dev/...' to it.")
    config = _with(config, robot=robot)
    return build_for_hardware(config, resolve_hardware(config))


def build_for_hardware(config: ConfigFile, hardware: Hardware) -> Blueprint:
    blueprint = compile_agent(config, _robot(config, hardware, hardware.signals))
    try:
        hardware.require(blueprint.readings)
    except InputError as error:
        raise InputError(error.cause, error.next_step, error.location or config.locate("robot")) from None
    return blueprint


def build_for_recording(config: ConfigFile, recorded: Blueprint, streamed: Sequence[str]) -> Blueprint:
    """New questions for old data. What the robot was and did comes from the recording."""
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
    own_names = {*now.signals, *now.demons, *now.actions}
    config = _with(
        config,
        inputs={name: one for name, one in then.inputs.items() if name not in own_names} | now.inputs,
        actions=now.actions if "actions" in given else then.actions,
        loop=now.loop.model_copy(update={"rate_hz": then.loop.rate_hz}),
        behavior=now.behavior.model_copy(update={"decide_every": recorded.decide_every}),
        excursions=None,
    )
    blueprint = compile_agent(config, _robot(config, recorded.hardware, streamed))
    for name in now.inputs:
        if name in blueprint.readings and name not in then.inputs:
            cause = f"the recording was made without the input '{name}'"
            raise config.error(("inputs", name), cause, "Record with a config that has it.")
    return blueprint


def build_for_table(
    config: ConfigFile, columns: Sequence[str], actions: Sequence[str], unfit: Container[str] = ()
) -> Blueprint:
    """With no actions named, there is one. No pattern matches an `unfit` column, such as the time."""
    if not actions:
        for name, declared in config.value.demons.items():
            if declared.pi not in ("behavior", ["behavior"]):
                cause = "the table has no actions, so only 'pi: behavior' can be learned from it"
                raise config.error(("demons", name, "pi"), cause, "Add 'action' and 'b_<action>' columns.")
    # `last_action` is compared with actions by number, and a column would number them in its own way.
    hidden = {*config.value.signals, ACTION, *(["last_action"] if actions else [])}
    sensors = [column for column in columns if column not in hidden]
    config = _with(config, excursions=None)
    skipped = {"tick", *(f"b_{action}" for action in actions)}
    numeric = [column for column in sensors if column not in unfit and column not in skipped]
    return compile_agent(config, TableEnvironment(sensors, actions, numeric))


def _robot(config: ConfigFile, hardware: Hardware, sensors: Sequence[str]) -> RobotEnvironment:
    ordered = sorted(config.value.actions.items(), key=lambda action: (action[1], action[0]))
    actions = {name: (left, right) for name, (left, right) in ordered}
    inputs = config.value.inputs
    return RobotEnvironment(
        [*sensors, *inputs], actions, config.value.behavior.decide_every, hardware, inputs
    )


def _with(config: ConfigFile, **sections: object) -> ConfigFile:
    return replace(config, value=config.value.model_copy(update=sections))


def compile_agent(written: ConfigFile, environment: Environment) -> Blueprint:
    sensed = environment.sensors if environment.is_robot else environment.usual
    matchable = Matchable([*sensed, *written.value.signals], environment.usual)
    declared = with_targets_listed(written, matchable)
    config = with_model_demons(declared, environment.sensors)
    value = config.value
    catalog = Catalog(value.demons)
    _check_names(config, environment, catalog)
    speeds = list(environment.actions.values()) if environment.is_robot else None
    scope = Scope(
        config, catalog, list(environment.actions), environment.sensors, environment.explain_missing, speeds
    )
    check_options_and_models(config, scope)
    signals = {name: scope.signal(name) for name in value.signals}
    groups = FeatureChooser(config, scope, environment, matchable, declared.value.demons).choose()
    explore, fresh_behavior, behavior = _behavior(config, scope, environment)
    shared = shared_value(value) if len(environment.actions) > 1 else 0.0
    x_squared = squared_norm(groups.n_active, shared)
    layout = BankAssigner(config, scope, behavior, groups.palette, x_squared).lay_out(catalog)
    watched = _watched(config, catalog)
    _prepare_excursions(config, scope, catalog, watched)
    free_share = (1 - explore) * (1 - value.behavior.repeat) if environment.is_robot else 0
    learners = compile_learners(config, scope, catalog, environment.sensors, free_share)
    program = scope.compiler.finish()

    banks, sources = _banks(layout)
    slot_of = np.empty_like(layout.demon_at)
    slot_of[layout.demon_at] = np.arange(catalog.count)
    actions = environment.action_meanings
    compiled = (scope, program, layout, groups, banks, sources, slot_of, learners, actions)
    timing = environment.decide_every, value.loop.period_ns
    first = (
        Version1Keys(*compiled, key_of(actions, *timing, float(shared))).identify()
        if config.version_1
        else None
    )
    # The default behavior is one question, whatever the release and the actions, and named or not.
    policy = value.behavior.policy
    is_default = policy is None or (policy == WANDER and scope.is_built_in(WANDER))
    default = key_of("default", float(explore), float(value.behavior.repeat)) if is_default else None
    setting = key_of(environment.is_robot, *timing)
    lasting = LastingKeys(*compiled, setting, default, first.order if first else None).identify()
    identity = first or lasting

    # A greedy bank is one demon, and so is told apart by its target too.
    own_target = np.where(banks.policy == GREEDY, identity.target[banks.first_target], np.uint64(0))
    banks.key = mix(identity.question, identity.method, own_target, [part for *_, part in layout.banks])
    features = groups.arrange(identity.order)
    shape = Shape(
        features.n_features, features.n_active, len(actions), len(layout.policies), layout.n_targets, shared
    )
    targets = (
        random_targets(rows.ordered_palette(identity.order), rows.seed, rows.numbers)
        for rows in layout.generated_targets
    )
    read_demons = _read_demons(scope, banks, slot_of, len(environment.actions))
    blueprint = Blueprint(
        config=config,
        declared=written,
        environment=environment,
        actions=tuple(environment.actions),
        wheel_speeds=tuple(environment.actions.values()),
        decide_every=environment.decide_every,
        period_ns=value.loop.period_ns,
        program=program,
        readings=scope.readings,
        agent_inputs=scope.agent_inputs,
        signals=signals,
        features=features,
        policies=_policies(layout, identity.order, len(environment.actions)),
        fresh_behavior=indices(fresh_behavior),
        learners=tuple(
            settle(config, spec, key, identity.order, shape)
            for spec, key in zip(learners, identity.learner_states, strict=True)
        ),
        sources=sources._replace(generated=np.concatenate([sources.generated, *targets])),
        drawn_on={
            r.register: r.text for d in layout.generated_options + layout.generated_targets for r in d.palette
        },
        pool=lay_out_pool(config, catalog, layout, banks, sources, identity.order, scope.relied_on()),
        read_demons=read_demons,
        banks=banks,
        shape=shape,
        catalog=catalog,
        slot_of=slot_of,
        demon_at=layout.demon_at,
        watched=watched,
        identity=identity,
        lasting_identity=lasting,
    )
    banks.excluded = excluded_actions(blueprint)
    read_demons.excluded[:] = banks.excluded[banks.bank_of(read_demons.slots)]
    banks.essential = _essential_banks(blueprint)
    banks.period[_late_banks(blueprint)] = min(MOST_TICKS_LATE, max(1, MOST_LATE_NS // blueprint.period_ns))
    return blueprint


def _check_names(config: ConfigFile, environment: Environment, catalog: Catalog) -> None:
    if catalog.count > MAX_DEMONS:
        cause = f"these are {catalog.count:,} demons, and the limit is {MAX_DEMONS:,}"
        raise config.error(("demons",), cause, "Declare fewer.")
    value = config.value
    built_in = {"tick", *names.AGENT_SIGNALS, names.ACTION, names.CURIOSITY, *environment.reserved_names}
    keywords = {names.BEHAVIOR, names.GREEDY}
    policies = {*value.policies, *value.options}
    taken: dict[str, dict[str, Container[str]]] = {
        "actions": {"a keyword": keywords},
        "inputs": {"a built-in signal": built_in, "an action": environment.actions, "a demon": value.demons},
        "signals": {
            "a built-in signal": built_in,
            "an action": environment.actions,
            "an input": value.inputs,
        },
        "policies": {"a keyword": keywords, "an action": environment.actions},
        "options": {"a keyword": keywords, "an action": environment.actions, "a policy": value.policies},
        "learners": {"a keyword": keywords, "an action": environment.actions, "a policy": policies},
        "demons": {"a built-in signal": built_in, "a signal": value.signals, "a column": environment.sensors},
    }
    for section, kinds in taken.items():
        for name in getattr(value, section):
            for kind, others in kinds.items():
                if name in others:
                    raise config.error((section, name), f"'{name}' is already {kind}", "Choose another name.")
    for name, declared in value.demons.items():
        if declared.pi == names.GREEDY and name in {
            *keywords,
            *environment.actions,
            *policies,
            *value.learners,
        }:
            cause = f"a greedy demon is also a policy, and '{name}' is already one"
            raise config.error(("demons", name), cause, "Choose another name.")
        if "[" in name and any(f.axes and f.find(name) is not None for f in catalog.families.values()):
            raise config.error(("demons", name), "a family has a member of this name", "Choose another name.")


def _behavior(config: ConfigFile, scope: Scope, environment: Environment) -> tuple[float, Shares, Shares]:
    """The exploration, and b(·|s) at a decision: without and with the chance of repeating the action."""
    if not environment.is_robot:
        return 0, scope.uniform(), scope.uniform()
    for name in config.value.policies:  # A mistake in an unused one is still a mistake.
        scope.policy(name, ("policies", name))
    declared = config.value.behavior
    default = scope.uniform if config.version_1 else scope.wander
    shares = default() if declared.policy is None else scope.policy(declared.policy, ("behavior", "policy"))
    explore = declared.explore
    if explore is None:
        learned = any(scope.compiler.stage(share) == names.VALUED for share in shares)
        explore = LEARNED_POLICY_EXPLORE if learned else 0
    fresh = scope.blend([(1 - explore, shares), (explore, scope.uniform())])
    repeating = scope.blend([(1 - declared.repeat, fresh), (declared.repeat, scope.repeat_last_action())])
    return explore, fresh, repeating


def _banks(layout: BankLayout) -> tuple[Banks, Sources]:
    specs = [spec for spec, *_ in layout.banks]
    sizes = indices(size for _, _, size, _ in layout.banks)
    first_targets = indices(first_target for _, first_target, _, _ in layout.banks)
    banks = Banks.of(sizes, first_targets, indices(spec.policy for spec in specs), [s.method for s in specs])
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


def _policies(layout: BankLayout, keys: Keys, n_actions: int) -> Policies:
    options = [
        random_options(rows.ordered_palette(keys), rows.seed, rows.numbers, n_actions)
        for rows in layout.generated_options
    ]
    return Policies(
        registers=np.array(
            [(UNUSED,) * n_actions if isinstance(row, int) else row for row in layout.policies], np.int32
        ),
        option=indices(row if isinstance(row, int) else UNUSED for row in layout.policies),
        rules=np.concatenate([np.zeros(0, OPTION), *(option.rules for option in options)]),
        shares=np.concatenate([np.zeros((0, 2, n_actions)), *(option.shares for option in options)]),
    )


def _read_demons(scope: Scope, banks: Banks, slot_of: Indices, n_actions: int) -> ReadDemons:
    demons = sorted({prediction.demon for prediction in scope.predictions} | scope.greedy.keys())
    row_of = {demon: row for row, demon in enumerate(demons)}
    greedy = np.full((len(demons), n_actions), UNUSED, np.int32)
    values = np.full((len(demons), n_actions + 1), UNUSED, np.int32)
    for demon, shares in scope.greedy.items():
        greedy[row_of[demon]] = shares
    for (demon, action), register in scope.predictions.items():
        values[row_of[demon], n_actions if action is None else action] = register
    slots = slot_of[indices(demons)]
    policy = indices(banks.policy[banks.bank_of(slots)])
    return ReadDemons(slots, policy, np.zeros(len(slots), np.int64), greedy, values)


def _essential_banks(blueprint: Blueprint) -> Mask:
    """The banks that the behavior depends on, directly or through other demons and the features."""
    read_demons, sources = blueprint.read_demons, blueprint.sources
    essential = np.zeros(len(blueprint.banks), np.bool_)
    needed = set(blueprint.policies.registers[BEHAVIOR_ROW].tolist())
    for spec in blueprint.learners:
        needed.update(spec.needs(), blueprint.features.inputs.tolist())
        slots = blueprint.slot_of[spec.demons.ravel()]
        essential[blueprint.banks.bank_of(slots)] = True
    waiting = set(range(len(read_demons.slots)))
    while True:
        inputs = blueprint.program.inputs_of(needed)
        found = {
            k
            for k in waiting
            if not inputs.isdisjoint([*read_demons.greedy_registers[k], *read_demons.value_registers[k]])
        }
        if not found:
            return essential
        waiting -= found
        for demon in blueprint.demon_at[read_demons.slots[list(found)]]:
            bank, target = blueprint.bank_of(demon), blueprint.target_of(demon)
            essential[bank] = True
            used = [sources.beta[bank], sources.lam[bank], sources.interest[bank], sources.r[target]]
            used += [sources.z[target], *blueprint.features.inputs]
            if sources.policy[bank] != GREEDY:
                used += [*blueprint.policies.registers[sources.policy[bank]]]
            needed.update(int(register) for register in used if register >= 0)


def _late_banks(blueprint: Blueprint) -> Mask:
    """In a horde that outgrows the caches, the banks that nothing in the loop reads."""
    late = ~blueprint.banks.essential & (memory_bytes(blueprint.banks, blueprint.shape) > CACHED_BYTES)
    read = [blueprint.slot_of[demons] for demons in (blueprint.watched, blueprint.recorded)]
    for slots in (*read, blueprint.read_demons.slots, blueprint.pool.slots if blueprint.pool else read[0]):
        late[blueprint.banks.bank_of(slots)] = False
    return late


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


def _prepare_excursions(config: ConfigFile, scope: Scope, catalog: Catalog, watched: Indices) -> None:
    """A greedy demon on trial steers the wheels. As an option, its weights go into every recording."""
    if config.value.excursions is None:
        return
    policies = {demon: catalog.setting(demon, "pi") for demon in watched.tolist()}
    for demon, pi in policies.items():
        if pi == names.GREEDY:
            scope.policy(catalog.name(demon), ("excursions",))
    if all(pi == names.BEHAVIOR for pi in policies.values()):
        cause = "excursions test the watched demons that have a policy of their own, and there is none"
        raise config.error(("excursions",), cause, "Name one under 'watch'.")
