"""Builds a Blueprint from a config, for a robot, a recording or a table."""

from collections.abc import Sequence
from dataclasses import replace

from robotd.compiler.blueprint import Blueprint
from robotd.compiler.compile import Body, compile_agent
from robotd.compiler.scope import ACTION
from robotd.config.loader import ConfigFile
from robotd.errors import InputError
from robotd.robot.hardware import Hardware, resolve_hardware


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


def _body(config: ConfigFile, hardware: Hardware, sensors: Sequence[str]) -> Body:
    ordered = sorted(config.value.actions.items(), key=lambda action: (action[1], action[0]))
    actions = {name: (left, right) for name, (left, right) in ordered}
    return Body(hardware, sensors, actions, config.value.behavior.decide_every)


def _with(config: ConfigFile, **sections: object) -> ConfigFile:
    return replace(config, value=config.value.model_copy(update=sections))
