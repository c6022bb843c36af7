"""Serves `robotd reload` and SIGHUP, one reload at a time, in the slack between ticks."""

import time
from collections.abc import Iterator
from concurrent.futures import Executor, Future
from pathlib import Path
from typing import Any

from robotd.core.core import Core
from robotd.daemon.control.server import Request
from robotd.daemon.reload_process import ReloadProcess
from robotd.daemon.storage import Storage
from robotd.errors import RobotdError
from robotd.events import Event
from robotd.persistence.build_id import code_id
from robotd.persistence.reload import Reload, Running

# The last piece of work overruns its deadline, and the swap comes on top of that.
_MARGIN_NS = 4_000_000
# With less slack than this, a reload works after only every third tick: stock kernels throttle a
# real-time task that takes over 95% of a core.
_SCARCE_SLACK_NS, _SCARCE_EVERY = 2_000_000, 3


class Reloader:
    def __init__(self, core: Core, storage: Storage, background: Executor) -> None:
        self._core = core
        self._storage = storage
        self._background = background
        self._config_file = Path(core.blueprint.config.file).absolute()
        self._build = code_id()
        self._wanted = False
        self._waiting: list[Request] = []
        self._process: Future[ReloadProcess] | None = None
        self._reload: Reload | None = None
        self._steps: Iterator[None] | None = None
        self._deadline_ns = 0

    def request(self, request: Request | None = None) -> None:
        """One that comes during a reload gets a reload of its own, since the file may have changed again."""
        self._wanted = True
        if request:
            self._waiting.append(request)

    def advance(self, next_tick_ns: int) -> None:
        if self._steps is None:
            if not self._wanted:
                return
            self._steps = self._run(self._waiting)
            self._wanted, self._waiting = False, []
        if next_tick_ns - time.monotonic_ns() < _SCARCE_SLACK_NS and self._core.tick % _SCARCE_EVERY:
            return
        self._deadline_ns = next_tick_ns - _MARGIN_NS
        if next(self._steps, self) is self:
            self._steps = None

    def close(self) -> None:
        process, reload = self._process, self._reload
        self._process = self._reload = None
        if process and not process.exception():
            process.result().close()
        if reload:
            reload.close()

    def _run(self, requests: list[Request]) -> Iterator[None]:
        core, storage = self._core, self._storage
        running = Running.of(core, storage.state_dir, storage.lineage)
        self._process = starting = self._background.submit(
            ReloadProcess, self._config_file, running, self._build
        )
        while not (starting.done() and (starting.exception() or starting.result().done())):
            yield
        try:
            plan = starting.result().plan()
        except OSError as error:
            self._reject(requests, RobotdError(f"cannot prepare the config: {error.strerror}", "Try again."))
        except RobotdError as error:
            self._reject(requests, error)
        else:
            yield
            self._reload = reload = Reload(core, storage.recorder, storage.checkpointer, plan)
            while not reload.advance(self._deadline_ns):
                if requests and reload.report:
                    _reply(requests, {"events": [{"event": e.name, **e.fields} for e in reload.report]})
                yield
        self._reload = self._process = None
        if not starting.exception():
            self._background.submit(starting.result().close)

    def _reject(self, requests: list[Request], error: RobotdError) -> None:
        message = f"The config was not reloaded, and the old one runs on. {error}"
        self._core.events.append(Event("reload_rejected", "warning", {"message": message}))
        _reply(requests, {"rejected": str(error), "exit_status": error.exit_status})


def _reply(requests: list[Request], fields: dict[str, Any]) -> None:
    while requests:
        requests.pop().reply(fields)
