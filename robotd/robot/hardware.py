"""Finds the `Hardware` that a config or a recording describes."""

from pathlib import Path
from typing import Any

from robotd.config.loader import ConfigFile
from robotd.config.schema import RobotConfig, SafetyConfig
from robotd.errors import InputError, suggest
from robotd.protocol.profile import BaseProfile, load_profile
from robotd.robot.driver import Hardware
from robotd.robot.protocols import PROTOCOLS


def make_hardware(profile: BaseProfile, robot: RobotConfig, safety: SafetyConfig) -> Hardware:
    if profile.protocol not in PROTOCOLS:
        raise InputError(
            f"the profile '{profile.name}' names the unknown protocol '{profile.protocol}'",
            suggest(profile.protocol, list(PROTOCOLS)),
        )
    return PROTOCOLS[profile.protocol].load_hardware()(profile, robot, safety)


def hardware_from_json(data: dict[str, Any]) -> Hardware:
    return make_hardware(
        BaseProfile.model_validate(data["profile"]),
        RobotConfig.model_validate(data["robot"]),
        SafetyConfig.model_validate(data["safety"]),
    )


def resolve_hardware(config: ConfigFile) -> Hardware:
    robot = config.value.robot
    try:
        profile = load_profile(robot.model, Path(config.file).parent)
        hardware = make_hardware(profile, robot, config.value.safety)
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
    return hardware
