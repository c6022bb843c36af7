"""`robotd run --sim --fast`: the emulator on a virtual clock, recorded and checkpointed like a live run."""

import contextlib
import signal
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

from robotd.compiler.advice import advice_events
from robotd.compiler.blueprint import Blueprint
from robotd.console import log, require_stdout, stdout_failure
from robotd.core.meter import Meter
from robotd.events import Event
from robotd.offline.progress import PROGRESS_EVERY_NS, progress_bar
from robotd.offline.simulate import Simulation
from robotd.persistence.checkpoints import Checkpointer, require_saved, resume
from robotd.persistence.recording import Recorder
from robotd.robot.devices import SECOND
from robotd.store.checkpoint.writer import CheckpointWriter
from robotd.store.pieces import Send
from robotd.store.recording.writer import RecordingWriter

# Status lines start as often as the live loop's, and thin out as the robot-hours pass.
FIRST_STATUS_EVERY_NS = 5 * SECOND
LAST_STATUS_EVERY_NS = 300 * SECOND


def run_fast(blueprint: Blueprint, *, seconds: float | None, seed: int, state_dir: Path) -> None:
    simulation = Simulation(blueprint, seed)
    core, config = simulation.core, blueprint.config.value
    resumed = resume(core, state_dir, "emulator")
    _log(resumed.events)
    core.warm_up()
    _log(advice_events(blueprint))
    # A virtual second passes too quickly to wait for the disk.
    recordings = RecordingWriter(state_dir, config, lambda: simulation.time_ns / SECOND, syncs=False)
    recorder = Recorder(core, _sender(recordings, core.events), resumed, batch_ns=SECOND)
    saver = Checkpointer(core, _sender(CheckpointWriter(state_dir, config), core.events), resumed)
    meter = Meter(core)
    ticks = float("inf") if seconds is None else round(seconds * SECOND / blueprint.period_ns, 0)
    status_at_ns, progress_at_ns = FIRST_STATUS_EVERY_NS, 0

    with _stop_requests() as stops, progress_bar("Simulating") as show_progress:
        while core.tick < ticks and not stops:
            began_ns = time.perf_counter_ns()
            simulation.step()
            now_ns = simulation.time_ns
            recorder.tick(
                now_ns,
                simulation.received,
                simulation.controls,
                simulation.sent,
                simulation.limit,
            )
            meter.tick(time.perf_counter_ns() - began_ns)
            saver.tick(now_ns)
            if core.events:
                saver.hear(core.events)
                _log(core.events)
                core.events.clear()
            if now_ns >= status_at_ns:
                status_at_ns += min(max(FIRST_STATUS_EVERY_NS, now_ns // 10), LAST_STATUS_EVERY_NS)
                log(meter.status())
            if began_ns >= progress_at_ns:
                if stdout_failure():
                    break
                progress_at_ns = began_ns + PROGRESS_EVERY_NS
                show_progress(core.tick / ticks)
        reason = signal.Signals(stops[0]).name if stops else "time is up"
        log(Event("stopping", "info", {"message": f"Ending the run: {reason}.", "reason": reason}))
        recorder.close()
        core.events += recordings.close()
        saver.close()
        _log(core.events)
    core.agent.horde.close()
    log(meter.summary())
    require_saved(core.events)
    require_stdout()


def _sender(writer: RecordingWriter | CheckpointWriter, events: list[Event]) -> Send:
    def send(piece: bytes) -> bool:
        events.extend(writer.handle(piece))
        return True

    return send


def _log(events: Iterable[Event]) -> None:
    for event in events:
        log(event)


@contextlib.contextmanager
def _stop_requests() -> Iterator[list[int]]:
    """Ctrl-C or a closed terminal ends the run between two ticks, so that what it saves is whole."""
    received: list[int] = []
    earlier = {
        number: signal.signal(number, lambda number, _frame: received.append(number))
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGQUIT, signal.SIGHUP)
        if signal.getsignal(number) is not signal.SIG_IGN or number is not signal.SIGHUP  # nohup is obeyed
    }
    try:
        yield received
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)
