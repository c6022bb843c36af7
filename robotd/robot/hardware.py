"""Finds the `Hardware` that a config or a recording describes."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from robotd.config.lines import RAW_ACCEL, DeviceConfig
from robotd.config.loader import ConfigFile
from robotd.config.schema import RobotConfig, SafetyConfig
from robotd.errors import InputError, suggest
from robotd.protocol import LINES
from robotd.protocol.lines import FLAGS
from robotd.protocol.profile import BaseProfile, LineProfile, load_profile
from robotd.robot.driver import COMMON_SIGNALS, WHEEL_SIGNALS, Hardware
from robotd.robot.protocols import PROTOCOLS

# Safety reads the base alone, so a board's or a program's `cliff` would only seem to protect.
_PROTECTIVE = {
    *COMMON_SIGNALS,
    *WHEEL_SIGNALS,
    "voltage",
    *(name for each in FLAGS.values() for name in each),
}


def make_hardware(
    profile: BaseProfile, robot: RobotConfig, safety: SafetyConfig, boards: Mapping[str, DeviceConfig] = {}
) -> Hardware:
    if profile.protocol not in PROTOCOLS:
        raise InputError(
            f"the profile '{profile.name}' names the unknown protocol '{profile.protocol}'",
            suggest(profile.protocol, list(PROTOCOLS)),
        )
    return PROTOCOLS[profile.protocol].load_hardware()(profile, robot, safety_for(profile, safety), boards)


def bare_hardware(model: str) -> Hardware:
    return make_hardware(load_profile(model), RobotConfig(), SafetyConfig())


def safety_for(profile: BaseProfile, safety: SafetyConfig) -> SafetyConfig:
    """A profile may know its own battery."""
    own_mv = profile.low_battery_mv if isinstance(profile, LineProfile) else None
    if own_mv and "low_battery_mv" not in safety.model_fields_set:
        return safety.model_copy(update={"low_battery_mv": own_mv})
    return safety


def hardware_from_json(data: dict[str, Any]) -> Hardware:
    speaks_lines = data["profile"].get("protocol") == LINES
    return make_hardware(
        (LineProfile if speaks_lines else BaseProfile).model_validate(data["profile"]),
        RobotConfig.model_validate(data["robot"]),
        SafetyConfig.model_validate(data["safety"]),
        {name: DeviceConfig.model_validate(board) for name, board in data.get("devices", {}).items()},
    )


def resolve_hardware(config: ConfigFile) -> Hardware:
    robot, boards = config.value.robot, config.value.devices
    try:
        profile = load_profile(robot.model, Path(config.file).parent)
        hardware = make_hardware(profile, robot, config.value.safety, boards)
    except InputError as error:
        if error.location:
            raise
        raise config.error(("robot", "model"), error.cause, error.next_step) from None
    if flaw := hardware.flaw():
        raise config.error(("robot", "model"), f"the profile '{profile.name}' {flaw}", "Correct the profile.")
    try:
        hardware.require(())
    except InputError as error:
        raise config.error(("robot", "baud"), error.cause, error.next_step) from None
    _check_boards(config, hardware)
    for name in config.value.inputs:
        if name in _PROTECTIVE and name not in hardware.signals:
            cause = f"'{name}' is a name that belongs to the base, and an input would not protect the robot"
            raise config.error(("inputs", name), cause, "Choose another name.")
    return hardware


def _check_boards(config: ConfigFile, hardware: Hardware) -> None:
    givers = dict.fromkeys({*_PROTECTIVE, *hardware.base_signals} - set(RAW_ACCEL), "the base")
    if hardware.robot.imu:
        givers |= dict.fromkeys(RAW_ACCEL, "robot.imu")
    for name, board in hardware.boards.items():
        path = ("devices", name)
        for place, cause, next_step in board.flaws():
            raise config.error((*path, *place), cause, next_step)
        for signal in board.names:
            if (giver := givers.setdefault(signal, f"the device '{name}'")) != f"the device '{name}'":
                cause = f"'{signal}' is a name that belongs to {giver}"
                raise config.error((*path, "lines"), cause, "Choose another name, or skip it with {_}.")
    users: dict[str, str] = {}
    for device in hardware.devices:
        first = users.setdefault(device.port, device.name) if device.port else device.name
        if first != device.name and device.name in hardware.boards:
            cause = f"{device.port} is also the port of '{first}'"
            raise config.error(("devices", device.name, "port"), cause, "Give each its own.")
