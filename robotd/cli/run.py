"""`robotd run`."""

import contextlib
import faulthandler
import math
import os
import signal
from pathlib import Path
from typing import Annotated

import typer

from robotd.cli.options import Seed, StateDir
from robotd.config.loader import load_config
from robotd.daemon.control_server import ControlServer
from robotd.daemon.notes import PortNote, claim_state_dir
from robotd.daemon.reception import Reception
from robotd.errors import InputError
from robotd.robot.hardware import resolve_hardware
from robotd.sim.mark import leads_to_emulator
from robotd.sim.process import SimProcess
from robotd.store.state_dir import EMULATOR, hold_file, own_state_dir


def command(
    config: Annotated[
        Path | None, typer.Argument(help="A YAML config; the packaged default if unset.")
    ] = None,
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
        reception = emulator = None
        if not fast:
            base = PortNote.of(real_port, resolve_hardware(config_file).baud) if real_port else None
            server = cleanup.enter_context(contextlib.closing(ControlServer(folder)))
            reception = Reception(server, hold_file(folder, emulated=emulated), base)
            cleanup.callback(reception.close)
            reception.obey_signals()
            if sim:
                emulator = cleanup.enter_context(SimProcess(config_file, seed, folder / EMULATOR))
        # Imported late, so that a mistake is reported at once and the emulator loads meanwhile.
        from robotd.compiler.build import build_for_robot

        blueprint = build_for_robot(config_file, port=port, emulated=sim)
        if reception is None:
            from robotd.offline.fast_run import run_fast

            run_fast(blueprint, seconds=seconds, seed=seed, state_dir=folder)
            return False
        from robotd.daemon.live import LiveRun, run_live

        run = LiveRun(
            folder, reception, emulator, seed, seconds, wait_for_port, "emulator" if emulated else "robot"
        )
        return run_live(blueprint, run)
