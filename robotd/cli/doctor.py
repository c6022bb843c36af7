"""`robotd doctor`."""

import itertools
from pathlib import Path
from typing import Annotated

import typer

from robotd.config.hardware import RobotConfig
from robotd.config.loader import load_config
from robotd.daemon.doctor import check_base, check_computer, check_imu
from robotd.errors import RobotdError
from robotd.logs import printable
from robotd.protocol.profile import load_profile


def command(
    config: Annotated[Path | None, typer.Argument(help="Check the ports that this config names.")] = None,
    port: Annotated[str | None, typer.Option(help="The base's serial port.")] = None,
    imu_port: Annotated[str | None, typer.Option(help="The IMU's serial port.")] = None,
    model: Annotated[str | None, typer.Option(help="The base's model, as in a config.")] = None,
) -> None:
    """List the serial ports, and check a first hook-up without moving the robot."""
    robot = load_config(config).value.robot if config else RobotConfig()
    profile = load_profile(model or robot.model, config.parent if config and not model else Path())
    port, imu_port = port or robot.port, imu_port or (robot.imu.port if robot.imu else None)
    failed = False
    for finding in itertools.chain(
        check_computer(),
        check_base(port, profile, robot) if port else (),
        check_imu(imu_port, robot.imu) if imu_port else (),
    ):
        print(f"{finding.verdict:<5}{printable(finding.text)}", flush=True)
        failed |= finding.verdict == "fail"
    if not port and not imu_port:
        print("No port was opened. Name one with --port to check the robot on it.")
    elif failed:
        raise RobotdError("the hook-up is not ready", "Mend what failed above, and run this again.")
    else:
        print("The hook-up works.")
