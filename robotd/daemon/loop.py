"""The live loop. A tick reads, acts, writes the wheels and learns; all else waits for the slack after it."""

import os
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from robotd.core.core import Core
from robotd.core.meter import Meter
from robotd.daemon import realtime
from robotd.daemon.control.programs import DriveGate, InputSetter
from robotd.daemon.control.server import RequestHandler, StartupHandler
from robotd.daemon.control.streams import Streams
from robotd.daemon.ports.devices import Ports
from robotd.daemon.realtime import Notifier, Schedule
from robotd.daemon.reload import Reloader
from robotd.daemon.side_process import LogQueue
from robotd.daemon.storage import Storage
from robotd.parts import Deadline
from robotd.robot.devices import Control
from robotd.status_text import motion

STATUS_EVERY_NS = 3_000_000_000
_WATCHDOG_EVERY_NS = 200_000_000


@dataclass
class Services:
    """What the loop works with, besides the core. Whoever made these closes them."""

    ports: Ports
    storage: Storage
    log: LogQueue
    startup: StartupHandler  # It hands over the control socket and the hold file.
    notifier: Notifier
    emulated: bool
    reloader: Reloader


class Loop:
    def __init__(self, core: Core, services: Services, first_controls: list[Control]) -> None:
        self.core = core
        self.meter = Meter(core)
        self.handler = RequestHandler(services.startup.server, self.status, first_controls)
        self.streams = Streams(services.startup.server, core)
        gate = DriveGate(core, self.handler)
        self.handler.handlers |= {
            "pause": gate.pause,
            "drive": gate.drive,
            "set": InputSetter(core, self.handler).request,
            "stream": self.streams.request,
            "reload": services.reloader.request,
        }
        # Called in the slack after each tick, with the time. None may block. Between two ticks, one may
        # read the core for an onlooker, or give it another agent.
        self.after_tick: list[Callable[[int], None]] = [self._save_hold, self._report]
        # Set by signal handlers.
        self.stop_reason: str | None = None
        self.ever_connected = False
        self.real_time = False
        self.latest_tick = (0, 0)  # its duration in ns, and the ticks missed before it
        self._services = services
        self._started_ns = time.monotonic_ns()
        self._status_due_ns = self._watchdog_due_ns = 0
        self._missed_before = 0
        self._recent: dict[str, Any] | None = None

    def run(self, seconds: float | None) -> None:
        settings = self.core.blueprint.config.value.loop
        self._started_ns = time.monotonic_ns()
        self._status_due_ns = self._started_ns + STATUS_EVERY_NS
        schedule = Schedule(self._started_ns, settings.period_ns, seconds)
        while self.stop_reason is None and not schedule.finished:
            self.streams.send_tick(self._tick(schedule))
            self.handler.serve()
            now_ns = time.monotonic_ns()
            for task in self.after_tick:
                task(now_ns)
            self._services.reloader.advance(schedule.next_due_ns)
            self.streams.prepare()
            self._pass_on_events(now_ns)
            realtime.collect_garbage(schedule.next_due_ns - time.monotonic_ns())
            self.handler.serve_until(schedule.next_due_ns)
            time.sleep(max(0, schedule.next_due_ns - time.monotonic_ns()) / 1e9)

    def status(self) -> dict[str, Any]:
        """The robot as it is now, and under `recent` the timing and learning of the last few seconds."""
        ports = self._services.ports
        return {
            **self._with_port_problem(self.core.status()),
            "pid": os.getpid(),
            "guard_pid": ports.guard.process_id,
            "config": self.core.blueprint.config.file,
            "port": ports.base.path,
            "emulated": self._services.emulated,
            "hold_file": self._services.startup.hold_file.name,
            "real_time": self.real_time,
            "uptime_s": round((time.monotonic_ns() - self._started_ns) / 1e9, 1),
            "rate_hz": self.core.blueprint.config.value.loop.rate_hz,
            "demons": self.core.blueprint.n_demons,
            "inputs": self.core.inputs.status(),
            "streams": len(self.streams),
            "recent": self._recent,
        }

    def _tick(self, schedule: Schedule) -> int:
        """Gives the tick's time."""
        core, ports, storage = self.core, self._services.ports, self._services.storage
        began_ns = time.monotonic_ns()
        missed = schedule.begin_tick(began_ns)
        time_ns = began_ns - self._started_ns
        received, controls = ports.read(began_ns, base_may_sleep=core.robot.driver.resting)
        controls += self.handler.take_controls()

        sent = core.act(time_ns, received, controls)
        ports.write(core.robot.line_requests, sent)
        ports.write_to_boards(core.robot.for_boards)

        deadline_ns = schedule.learning_deadline_ns(time.monotonic_ns(), core.blueprint.budget_ns)
        limit = core.learn(Deadline(deadline_ns, time.monotonic_ns))
        storage.recorder.tick(time_ns, received, controls, sent, limit, time.monotonic_ns() - began_ns)
        storage.checkpointer.tick(time_ns, deadline_ns)
        self.latest_tick = time.monotonic_ns() - began_ns, missed
        self.meter.tick(*self.latest_tick)
        if controls and self.real_time and Control("guard_stopped") in controls:
            realtime.raise_loop_priority()  # The guard took it away.
        return time_ns

    def _save_hold(self, _now_ns: int) -> None:
        self._services.storage.keep(self._services.startup.hold_file, self.core.robot.latched)

    def _report(self, now_ns: int) -> None:
        notifier, log = self._services.notifier, self._services.log
        if now_ns >= self._watchdog_due_ns and notifier.send("WATCHDOG=1"):
            self._watchdog_due_ns = now_ns + _WATCHDOG_EVERY_NS
        if now_ns >= self._status_due_ns:
            self._status_due_ns = now_ns + STATUS_EVERY_NS
            event = self.meter.status()
            fields = self._with_port_problem(event.fields)
            fields["recently_missed"] = fields["missed_ticks"] - self._missed_before
            self._missed_before = fields["missed_ticks"]
            live = self.core.status().keys()
            self._recent = {key: value for key, value in fields.items() if key not in live}
            log.add([event._replace(fields=fields)])
            notifier.send(f"STATUS={motion(fields).splitlines()[0]}")

    def _with_port_problem(self, status: dict[str, Any]) -> dict[str, Any]:
        if complaint := self._services.ports.base.complaint:
            return {**status, "why": complaint}
        return status

    def _pass_on_events(self, now_ns: int) -> None:
        ports, log, events = self._services.ports, self._services.log, self.core.events
        storage = self._services.storage
        host_events = ports.take_events() + storage.poll(now_ns)
        storage.recorder.note_faults(host_events)
        log.add(host_events)
        if events:
            self.ever_connected |= any(event.name == "connected" for event in events)
            log.add(map(ports.explain, events))
            events.clear()
        log.poll(now_ns)
