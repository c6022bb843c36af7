"""What `robotd sim` does: the emulator alone, until it is told to stop."""

import dataclasses
import math
import signal
import tempfile
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from robotd.config.loader import ConfigFile
from robotd.errors import InputError, suggest
from robotd.events import Event
from robotd.logs import log
from robotd.protocol.profile import load_profile
from robotd.sim.emulator import build_emulator
from robotd.sim.faults import parse_fault
from robotd.sim.terminals import Server
from robotd.sim.world import packaged_worlds


def _in_world(config: ConfigFile, world: str) -> ConfigFile:
    """A path on the command line is relative to the working directory, not to the config."""
    if world.lower() not in packaged_worlds():
        path = Path(world).expanduser()
        if not path.is_file():
            cause = f"'{world}' is neither a packaged world nor a world file"
            raise InputError(cause, suggest(world, packaged_worlds()))
        world = str(path.absolute())
    update: dict[str, Any] = {"sim": config.value.sim.model_copy(update={"world": world})}
    return dataclasses.replace(config, value=config.value.model_copy(update=update))


def run_alone(
    config: ConfigFile,
    *,
    folder: Path | None,
    model: str | None,
    world: str | None,
    faults: list[str],
    seed: int,
    seconds: float | None,
) -> None:
    scheduled = [parse_fault(fault) for fault in faults]
    profile = (
        load_profile(model) if model else load_profile(config.value.robot.model, Path(config.file).parent)
    )
    emulator = build_emulator(_in_world(config, world) if world else config, profile, seed)
    for fault in scheduled:
        emulator.inject(fault)
    stops: list[int] = []
    for stop in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(stop) is not signal.SIG_IGN or stop is not signal.SIGHUP:  # nohup is obeyed
            signal.signal(stop, lambda number, _frame: stops.append(number))
    end_ns = math.inf if seconds is None else seconds * 1e9
    place = nullcontext(str(folder)) if folder else tempfile.TemporaryDirectory(prefix="robotd-sim-")
    with place as name, Server(emulator, Path(name).absolute()) as server:
        ports = {"port": server.base.link, "imu_port": server.imu.link if emulator.imu else None}
        fields = {**ports, "model": profile.name, "baud": profile.baud}
        log(Event("sim_ready", "info", {"message": "Any Create client can open the port.", **fields}))
        server.serve(lambda: not stops and emulator.truth.time_ns < end_ns)
    log(Event("sim_ended", "info", emulator.truth.as_dict()))
