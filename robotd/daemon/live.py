"""A live run from start to end: sets up the loop's services, and takes them down wheels first."""

import contextlib
import math
import os
import signal
import time
import traceback
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from robotd import __version__
from robotd.compiler.advice import advice_events
from robotd.compiler.blueprint import Blueprint
from robotd.core.core import Core
from robotd.daemon import realtime
from robotd.daemon.control.server import ENDING_SIGNALS, StartupHandler
from robotd.daemon.first_start import compile_in_parallel
from robotd.daemon.loop import Loop, Services
from robotd.daemon.ports.devices import Ports
from robotd.daemon.ports.guard_process import demote
from robotd.daemon.realtime import Notifier
from robotd.daemon.reload import Reloader
from robotd.daemon.side_process import LogQueue
from robotd.daemon.state_files import SavedPort, read_port, write_state_file
from robotd.daemon.storage import Storage
from robotd.daemon.telemetry import Telemetry
from robotd.errors import RobotdError
from robotd.events import Event
from robotd.footprint import format_bytes, require_memory
from robotd.persistence.checkpoints import checkpoint_cost, require_saved
from robotd.persistence.kernels import load_spare_kernels
from robotd.robot.bare_port import NoReplyError
from robotd.robot.devices import Control
from robotd.sim.process import SimProcess
from robotd.status_text import NO_WHEEL_SENSORS, SILENT_SINCE_REST, count
from robotd.store.state_dir import Lineage, port_file

# Long enough to plug the cable in; short enough that a typo is not waited on.
PORT_PATIENCE_NS = 10_000_000_000
_LONG_SAVE_BYTES, _SLOW_DISK_BYTES_PER_S = 300e6, 2e6
_OTHER_LINEAGE = "the port has changed between a robot and the emulator, which learn apart"
_COMPILING = "Compiling the learning code. Only the first start after an install takes this long."


@dataclass(frozen=True)
class LiveRun:
    state_dir: Path
    startup: StartupHandler
    sim: SimProcess | None
    seed: int
    seconds: float | None
    wait_for_port: bool
    lineage: Lineage  # It picks the weights and the hold. An absent port counts as a robot's.

    @property
    def emulated(self) -> bool:
        return self.sim is not None


def run_live(blueprint: Blueprint, run: LiveRun) -> bool:
    """The caller holds the state directory. True if the run must begin again, with the other lineage."""
    hardware = blueprint.hardware
    background = realtime.background_thread("background")
    log = LogQueue(background)
    terminals = [stream for stream in range(3) if os.isatty(stream)]
    robots_port_file = port_file(run.state_dir, emulated=False)
    robots_port = read_port(robots_port_file)
    loop: Loop | None = None
    try:
        with contextlib.ExitStack() as cleanup:
            notifier = cleanup.enter_context(contextlib.closing(Notifier()))
            storage = Storage(run.state_dir, blueprint.config.value, background)
            cleanup.callback(lambda: log.add(storage.close()))
            ports = Ports(hardware, run.sim, blueprint.period_ns, background, run.lineage)
            cleanup.callback(lambda: log.add(_unseen_stop(ports)))
            cleanup.callback(ports.close)  # For a start that fails. After a run, it is closed already.
            cleanup.callback(run.startup.close)  # It uses the port too.
            if not run.emulated:
                with run.startup.port_lock:
                    ports.stop_early(patient=run.wait_for_port)
            log.add(
                [
                    _starting(blueprint, run, ports.base.path),
                    *_save_port(run, SavedPort.of(ports.base.path, hardware)),
                ]
            )
            started = run.emulated or (hardware.robot.autostart and run.startup.can_save_pause)
            if hardware.robot.autostart and not started:
                log.add([_autostart_refused(run)])
            log.poll(time.monotonic_ns())

            notifier.send("STATUS=Warming up.")
            with log.while_waiting("warming_up", _COMPILING, every_s=10):
                require_memory(blueprint)
                compile_in_parallel(blueprint)
                core = Core(blueprint, seed=run.seed, started=started)
                core.warm_up()
                load_spare_kernels(core.agent)
            log.add(advice_events(blueprint))
            if run.sim:
                run.sim.wait_ready()
            log.add(storage.attach(core, ports.lineage))
            ports.guard.wait_until_ready()

            held, requests = run.startup.hand_over()
            reloader = cleanup.enter_context(contextlib.closing(Reloader(core, storage, background)))
            services = Services(ports, storage, log, run.startup, notifier, run.emulated, reloader)
            loop = Loop(core, services, [Control("pause", (held,))] if held else [])
            cleanup.callback(loop.streams.close)
            for request in requests:
                loop.handler.handle(request)
            telemetry = cleanup.enter_context(contextlib.closing(Telemetry(run.state_dir, loop)))
            loop.after_tick.append(telemetry.tick)
            _obey_signals(loop, reloader, terminals)
            loop.stop_reason = loop.stop_reason or run.startup.late_signal
            _drive(loop, services, run)
            loop.streams.close()  # Saving can take minutes.
            if loop.stop_reason == _OTHER_LINEAGE:  # An absent port was taken for the robot's.
                log.add(write_state_file(robots_port_file, robots_port.to_text() if robots_port else None))
            reloader.close()
            _announce_long_save(core, log, notifier)
            log.add(storage.finish())
            log.add(core.events)
    except RobotdError:
        raise
    except Exception as error:
        log.add([Event("crashed", "error", {"message": repr(error), "traceback": traceback.format_exc()})])
        raise
    finally:
        if loop and loop.core.tick:
            log.add([loop.meter.summary()])
        log.close()
        background.shutdown()
    again = loop.stop_reason == _OTHER_LINEAGE
    if not again:
        _require_base(loop, ports, run)
    require_saved(storage.last_events)
    if again and notifier.in_service:  # Its watchdog would not wait for a second warm-up, and it restarts us.
        raise RobotdError(_OTHER_LINEAGE, "The service starts again.")
    return again


def _drive(loop: Loop, services: Services, run: LiveRun) -> None:
    """Every way out of here stops the wheels before it does anything else."""
    ports, log = services.ports, services.log
    locked = realtime.lock_memory()
    realtime.freeze_garbage()
    try:
        # A loop above its guard could starve it.
        loop.real_time = ports.guard.real_time and realtime.raise_loop_priority()
        ports.open(time.monotonic_ns(), patient=run.wait_for_port)
        log.add(realtime.refusals(priority=loop.real_time, locked=locked))
        give_up_ns = math.inf if run.wait_for_port else time.monotonic_ns() + PORT_PATIENCE_NS
        loop.after_tick.append(partial(_end_without_base, loop, ports, give_up_ns))
        log.add([_started(loop)])
        services.notifier.send("READY=1")
        loop.run(run.seconds)
    finally:
        ports.stop_wheels()
        demote(os.getpid())
        services.notifier.send("STOPPING=1")
        ports.close()
    if isinstance(ports.unseen_stop, NoReplyError) and loop.core.robot.silent_since_rest:
        ports.unseen_stop = None
        log.add([Event("left_asleep", "info", {"message": SILENT_SINCE_REST})])
    elif not (ports.unseen_stop or loop.core.robot.hardware.senses_wheels):
        log.add([Event("stop_unconfirmed", "warning", {"message": NO_WHEEL_SENSORS})])
    reason = loop.stop_reason or "time is up"
    log.add([Event("stopping", "info", {"message": f"Ending the run: {reason}.", "reason": reason})])
    log.poll(time.monotonic_ns())


def _announce_long_save(core: Core, log: LogQueue, notifier: Notifier) -> None:
    """A writer that stalls is given up on anyway, so systemd may wait as long as a slow disk would take."""
    file_bytes = checkpoint_cost(core.agent).file_bytes
    if file_bytes >= _LONG_SAVE_BYTES:
        notifier.send(f"EXTEND_TIMEOUT_USEC={round(1e6 * file_bytes / _SLOW_DISK_BYTES_PER_S)}")
        message = f"Saving up to {format_bytes(file_bytes)} of weights, which can take minutes."
        log.add([Event("saving", "info", {"message": message, "bytes": file_bytes})])
        log.poll(time.monotonic_ns())


def _obey_signals(loop: Loop, reloader: Reloader, terminals: list[int]) -> None:
    def stop(number: int, _frame: object) -> None:
        loop.stop_reason = signal.Signals(number).name

    def stop_if_hung_up() -> None:
        """SIGHUP also comes when an SSH session drops, and then nobody is left to press Ctrl-C."""
        if not all(map(os.isatty, terminals)):
            loop.stop_reason = "the terminal was closed"

    def reload(_number: int, _frame: object) -> None:
        stop_if_hung_up()
        if loop.stop_reason is None:
            reloader.request()

    for number in ENDING_SIGNALS:
        signal.signal(number, stop)
    signal.signal(signal.SIGHUP, reload)
    stop_if_hung_up()


def _save_port(run: LiveRun, port: SavedPort) -> list[Event]:
    emulated = run.lineage == "emulator"
    events = write_state_file(port_file(run.state_dir, emulated=emulated), port.to_text())
    return events if emulated else events + write_state_file(port_file(run.state_dir, emulated=True), None)


def _end_without_base(loop: Loop, ports: Ports, give_up_ns: float, now_ns: int) -> None:
    if ports.lineage_changed:
        loop.stop_reason = loop.stop_reason or _OTHER_LINEAGE
    elif now_ns > give_up_ns and not ports.base.ever_opened:
        loop.stop_reason = "no port"


def _unseen_stop(ports: Ports) -> list[Event]:
    return [Event("stop_unseen", "error", {"message": str(ports.unseen_stop)})] if ports.unseen_stop else []


def _autostart_refused(run: LiveRun) -> Event:
    message = f"No pause can be saved in {run.state_dir}, so the robot does not start by itself."
    return Event("autostart_refused", "warning", {"message": message})


def _require_base(loop: Loop, ports: Ports, run: LiveRun) -> None:
    """A run has failed if its wheels were not seen to stop, or if it never reached its robot."""
    told_to_stop = run.wait_for_port and loop.stop_reason
    if ports.base.problem and not ports.base.ever_opened and not told_to_stop:
        raise ports.base.problem
    if text := loop.core.status()["faults"].get("text_on_port"):
        cause, _, next_step = text.rpartition(". ")
        raise RobotdError(f"{cause[0].lower()}{cause[1:]}", next_step)
    if ports.unseen_stop:
        raise ports.unseen_stop
    if loop.ever_connected or run.emulated or told_to_stop:
        return
    raise RobotdError(
        f"no base answered on {ports.base.path}", f"Check it with `robotd doctor --port {ports.base.path}`."
    )


def _starting(blueprint: Blueprint, run: LiveRun, port: str) -> Event:
    fields = {
        "message": f"robotd {__version__} is warming up {count(blueprint.n_demons, 'demon')}.",
        "version": __version__,
        "config": blueprint.config.file,
        "demons": blueprint.n_demons,
        "port": port,
        "emulated": run.emulated,
        "state_dir": str(run.state_dir),
        "seed": run.seed,
    }
    return Event("starting", "info", fields)


def _started(loop: Loop) -> Event:
    rate_hz = loop.core.blueprint.config.value.loop.rate_hz
    message = f"Ticking at {rate_hz:g} Hz{', at real-time priority' if loop.real_time else ''}."
    return Event("started", "info", {"message": message, "pid": os.getpid(), "real_time": loop.real_time})
