"""The verbs that open or serve a serial port: `run`, `sim` and `doctor`."""

import contextlib
import faulthandler
import itertools
import math
import os
import signal
from pathlib import Path
from typing import Annotated

import typer

from robotd.cli.options import ConfigOrDefault, Seed, StateDir
from robotd.config.loader import load_config
from robotd.config.schema import RobotConfig, SafetyConfig
from robotd.console import printable
from robotd.daemon.control.server import ControlServer, StartupHandler
from robotd.daemon.ports.doctor import check_base, check_board, check_computer, check_imu
from robotd.daemon.state_files import SavedPort, claim_state_dir
from robotd.errors import InputError, RobotdError
from robotd.protocol.profile import load_profile
from robotd.robot.hardware import make_hardware, resolve_hardware
from robotd.sim.mark import leads_to_emulator
from robotd.sim.process import SimProcess
from robotd.store.state_dir import EMULATOR, hold_file, own_state_dir


def run_command(
    config: ConfigOrDefault = None,
    sim: Annotated[
        bool, typer.Option("--sim", help="Drive the built-in emulator, never a real port.")
    ] = False,
    fast: Annotated[bool, typer.Option("--fast", help="With --sim: run on a virtual clock.")] = False,
    port: Annotated[str | None, typer.Option(help="The base's serial port, instead of the config's.")] = None,
    seconds: Annotated[float | None, typer.Option(help="End after this much robot time.")] = None,
    seed: Seed = 0,
    state_dir: StateDir = None,
    wait_for_port: Annotated[
        bool, typer.Option("--wait-for-port", help="Wait for a missing port for ever, as a service should.")
    ] = False,
) -> None:
    """Drive the robot and learn."""
    faulthandler.enable()  # systemd's watchdog aborts a hung loop, and this shows where it hung.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # numpy's own thread pool would only idle.
    if fast and not sim:
        raise InputError("--fast needs --sim, since a real robot cannot be hurried", "Add --sim.")
    if sim and port is not None:
        raise InputError("--sim never opens a real port", "Leave out --sim or --port.")
    if seconds is not None and not 0 < seconds * 1e9 < math.inf:
        raise InputError("--seconds must be a number above 0", "Leave it out to run until Ctrl-C.")
    while _run(config, sim, fast, port, seconds, seed, state_dir, wait_for_port):
        pass


def _run(
    config: Path | None,
    sim: bool,
    fast: bool,
    port: str | None,
    seconds: float | None,
    seed: int,
    state_dir: Path | None,
    wait_for_port: bool,
) -> bool:
    """True if the run must begin again."""
    if not fast:  # SIGHUP means "reload", and may come before the loop listens.
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
    config_file = load_config(config)
    real_port = None if sim else config_file.value.robot.port if port is None else port
    if not sim and not real_port:
        raise InputError(
            "no serial port is named",
            "Name the robot's with --port or robot.port (`robotd doctor` lists them), or use --sim.",
            config_file.locate("robot") if config else None,
        )
    folder = own_state_dir(state_dir)
    emulated = not real_port or leads_to_emulator(real_port)
    with claim_state_dir(folder), contextlib.ExitStack() as cleanup:
        startup = emulator = None
        if not fast:
            base = None
            if real_port:
                base = SavedPort.of(real_port, resolve_hardware(config_file))
            server = cleanup.enter_context(contextlib.closing(ControlServer(folder)))
            startup = StartupHandler(server, hold_file(folder, emulated=emulated), base)
            cleanup.callback(startup.close)
            startup.obey_signals()
            if sim:
                emulator = cleanup.enter_context(SimProcess(config_file, seed, folder / EMULATOR))
        # Imported late, so that a mistake is reported at once and the emulator loads meanwhile.
        from robotd.compiler.build import build_for_robot

        blueprint = build_for_robot(config_file, port=port, emulated=sim)
        if startup is None:
            from robotd.offline.fast_run import run_fast

            run_fast(blueprint, seconds=seconds, seed=seed, state_dir=folder)
            return False
        from robotd.daemon.live import LiveRun, run_live

        run = LiveRun(
            folder, startup, emulator, seed, seconds, wait_for_port, "emulator" if emulated else "robot"
        )
        return run_live(blueprint, run)


def sim_command(
    config: Annotated[
        Path | None, typer.Argument(help="Its `robot` and `sim` sections are used.", show_default=False)
    ] = None,
    folder: Annotated[
        Path | None,
        typer.Option("--dir", help="Where the ports `base` and `imu` appear; a temporary folder if unset."),
    ] = None,
    model: Annotated[
        str | None, typer.Option(help="create1, create2, create-accel, waveshare-ugv, or a profile's path.")
    ] = None,
    world: Annotated[str | None, typer.Option(help="A packaged world's name, or a file's path.")] = None,
    fault: Annotated[
        list[str] | None, typer.Option(help="A fault, such as unplugged,at_s=10,for_s=2. May be repeated.")
    ] = None,
    seconds: Annotated[float | None, typer.Option(min=0, help="Stop after this long.")] = None,
    seed: Seed = 0,
) -> None:
    """Run the emulator alone, on a pseudo-terminal that any Create client can open."""
    from robotd.sim.terminals import run_alone

    run_alone(
        load_config(config),
        folder=folder,
        model=model,
        world=world,
        faults=fault or [],
        seed=seed,
        seconds=seconds,
    )


def doctor_command(
    config: Annotated[Path | None, typer.Argument(help="Check the ports that this config names.")] = None,
    port: Annotated[str | None, typer.Option(help="The base's serial port.")] = None,
    imu_port: Annotated[str | None, typer.Option(help="The IMU's serial port.")] = None,
    model: Annotated[str | None, typer.Option(help="The base's model, as in a config.")] = None,
) -> None:
    """List the serial ports, and check a first hook-up without moving the robot."""
    robot, safety, boards = RobotConfig(), SafetyConfig(), {}
    if config:
        config_file = load_config(config)
        resolve_hardware(config_file)
        robot, safety, boards = config_file.value.robot, config_file.value.safety, config_file.value.devices
    profile = load_profile(model or robot.model, config.parent if config and not model else Path())
    port, imu_port = port or robot.port, imu_port or (robot.imu.port if robot.imu else None)
    failed = False
    for finding in itertools.chain(
        check_computer(),
        check_base(port, make_hardware(profile, robot, safety)) if port else (),
        check_imu(imu_port, robot.imu) if imu_port else (),
        *(check_board(name, board) for name, board in boards.items()),
    ):
        print(f"{finding.verdict:<5}{printable(finding.text)}", flush=True)
        failed |= finding.verdict == "fail"
    if not (port or imu_port or boards):
        print("No port was opened. Name one with --port to check the robot on it.")
    elif failed:
        raise RobotdError("the hook-up is not ready", "Mend what failed above, and run this again.")
    else:
        print("The hook-up works.")
