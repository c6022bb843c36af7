"""A simulation on the virtual clock that feeds dashboards as the live loop does, and a dashboard's server."""

import base64
import contextlib
import json
import re
import threading

import numpy as np

from robotd.daemon.telemetry import Telemetry
from robotd.web.dashboard.receiver import Receiver
from robotd.web.dashboard.server import open_server
from tests.support.live import wait_for
from tests.support.recordings import SMALL, Run

MARKUP = "<img src=x onerror=alert(1)>"
ENDING_A_SCRIPT = "</script><script>alert(2)</script>"
WITH_MARKUP = f"""{SMALL}
  "{MARKUP}": {{beta: 0.1, z: wheel_right}}
  "{ENDING_A_SCRIPT}": {{beta: 0.2, z: wheel_right}}
"""


class VirtualLoop:
    latest_tick = (250_000, 0)

    def __init__(self, state_dir, text=SMALL):
        self.run = Run(state_dir, text)
        self.core = self.run.core
        self.telemetry = Telemetry(state_dir, self)

    def status(self):
        loop = {"emulated": False, "port": "/dev/base", "guard_pid": 1, "rate_hz": 100, "recent": None}
        return self.core.status() | loop | {"demons": self.core.blueprint.n_demons}

    def step(self, controls=()):
        self.run.step(controls)
        self.telemetry.tick(self.run.simulation.time_ns)

    def run_until(self, condition, what):
        def holds():
            for _ in range(10):
                self.step()
            return condition()

        return wait_for(holds, what)

    def close(self):
        self.telemetry.close()
        self.run.close()


@contextlib.contextmanager
def serving(state_dir, allowed_hosts=()):
    receiver = Receiver(state_dir)
    with contextlib.closing(receiver), open_server(receiver, "127.0.0.1", 0, allowed_hosts) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def unpacked(text):
    return np.frombuffer(base64.b64decode(text), "<f4")


def data_of(report_file):
    return json.loads(re.search(r'type="application/json">(.*?)</script>', report_file.read_text())[1])


def values_of(line):
    levels = np.frombuffer(base64.b64decode(line["levels"]), "<u2").astype(float)
    return np.where(levels == 65535, np.nan, (levels + line["offset"]) * line["unit"])


def discounted_future(signal, beta, horizon):
    """The return by its definition, for each tick that has `horizon` more after it."""
    weights = beta * (1 - beta) ** np.arange(horizon)
    return np.correlate(np.asarray(signal)[1:], weights)
