"""Ticks missed with two browsers on the dashboard and with none, and a search among a million demons."""

import argparse
import contextlib
import json
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np

from robotd.config.loader import load_config, parse_config
from robotd.robot.hardware import resolve_hardware
from robotd.web.dashboard.demon_table import DemonTable
from scripts.experiments.support.figures import conclude
from tests.support.browser import Browser
from tests.support.live import Daemon, wait_for

# Each page sorts the table, and plots as many demons as a page can.
BUSY_USER = """
byId("by-surprise").click();
for (const name of document.querySelectorAll("#demons .name")) {
  if (!chosen.demon.includes(name.textContent)) toggle("demon", name.textContent);
}
"""


def counters(daemon: Daemon) -> Counter:
    """As of the next status event."""
    seen = len(daemon.events("status"))
    status = wait_for(lambda: daemon.events("status")[seen:], "a status event")[-1]
    cpu_ns = int(Path(f"/proc/{daemon.pid}/schedstat").read_text().split()[0])
    return Counter(ticks=status["ticks"], missed=status["missed_ticks"], cpu_ns=cpu_ns)


def measure(daemon: Daemon, seconds: float) -> Counter:
    before = counters(daemon)
    time.sleep(max(0, seconds - 1.5))
    return counters(daemon) - before


@contextlib.contextmanager
def watching(daemon: Daemon, browsers: list[Browser]):
    command = [sys.executable, "-m", "robotd", "dashboard", "--port", "0", "--state-dir", daemon.state_dir]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as dashboard:
        try:
            url = dashboard.stdout.readline().split()[-1]
            for browser, width in zip(browsers, (1366, 390), strict=True):
                browser.open(url, width=width)
                browser.wait_for("view.end > 0 && byId('demons').children.length")
                browser.run(BUSY_USER)
            yield
        finally:
            dashboard.terminate()
    for browser in browsers:
        browser.open("data:text/html,")


def search_ms() -> float:
    text = "demons: {pool: {pi: {random: 1000}, z: {random: 1000}}}"
    hardware = resolve_hardware(parse_config(text, "million.yaml")).to_json()
    table = DemonTable({"config_file": "million.yaml", "hardware": hardware}, text)
    table.columns[0] = np.random.default_rng(0).random(table.catalog.count, np.float32)
    began = time.perf_counter()
    for query in ("", "pool", "ir_left", "pi=random12 99"):
        table.page(query, "prediction", True, 0, ())
    return round((time.perf_counter() - began) * 1000 / 4, 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--config", type=Path, help="the packaged default if unset")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=18, help="of each half of a round")
    options = parser.parse_args()
    totals = {"alone": Counter(), "watched": Counter()}
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        browsers = [stack.enter_context(Browser(folder / name)) for name in ("laptop", "phone")]
        daemon = stack.enter_context(Daemon(folder, "--sim", config=load_config(options.config).text))
        status = daemon.wait_for_status()
        for _ in range(options.rounds):
            totals["alone"] += (alone := measure(daemon, options.seconds))
            with watching(daemon, browsers):
                before = [browser.run("view.end") for browser in browsers]
                totals["watched"] += (watched := measure(daemon, options.seconds))
                shown = min(each.run("view.end") - end for each, end in zip(browsers, before, strict=True))
                assert shown > 0.9 * watched["ticks"], "a browser did not follow the run"
            print(
                json.dumps({"missed_alone": alone["missed"], "missed_watched": watched["missed"]}), flush=True
            )
    summary = {"demons": status["demons"], "real_time": status["real_time"]}
    for name, total in totals.items():
        loop_us = round(total["cpu_ns"] / total["ticks"] / 1000)
        summary[name] = {"ticks": total["ticks"], "missed": total["missed"], "loop_cpu_us_a_tick": loop_us}
    met = totals["watched"]["missed"] <= totals["alone"]["missed"]
    conclude(summary | {"search_a_million_ms": search_ms(), "met": met})


if __name__ == "__main__":
    main()
