"""Ticks missed with and without two line devices and a program that sets and reads on every tick."""

import argparse
import contextlib
import json
import math
import os
import pty
import tempfile
import time
import tty
from collections import Counter
from pathlib import Path

import numpy as np
import yaml

from robotd import api
from robotd.config.loader import load_config
from scripts.benchmarks.dashboard import counters
from scripts.experiments.support.figures import conclude
from tests.support.forks import fork
from tests.support.live import Daemon, EmulatedBase

LINES = {"sonars": "D {sonar_left} {sonar_right}", "lamp": "L {light} {heat}"}
LINES_PER_S = 50


def config_text(folder: Path, *, busy: bool) -> str:
    """Both robots have the same number of demons. Only the busy one's ask about the devices and the input."""
    config = yaml.safe_load(load_config(None).text)
    targets = ["sonar_left", "light", "count", "speed"] if busy else ["wall", "ir_left", "ir_right", "speed"]
    config["robot"]["autostart"] = True
    config["demons"]["read"] = {"beta": {"from": 0.1, "to": 0.005, "count": 25}, "z": targets}
    if busy:
        config["inputs"] = {"count": {}}
        config["devices"] = {
            name: {"port": str(folder / name), "baud": 115200, "lines": [line]}
            for name, line in LINES.items()
        }
    config["robot"]["imu"]["port"] = str(folder / "sim" / "imu")
    return yaml.safe_dump(config, sort_keys=False)


def print_lines(folder: Path) -> None:
    """Two boards, on pseudo-terminals."""
    boards = {}
    for name, line in LINES.items():
        board, port = pty.openpty()
        tty.setraw(port)
        os.set_blocking(board, False)
        (folder / name).symlink_to(os.ttyname(port))
        boards[board] = line.split()[0]
    while True:
        wave = 500 + 400 * math.sin(time.monotonic())
        for board, letter in boards.items():
            with contextlib.suppress(BlockingIOError):
                os.write(board, f"{letter} {wave:.0f} {wave / 7:.2f}\r\n".encode())
        time.sleep(1 / LINES_PER_S)


def answer_every_tick(state_dir: Path, seconds: float) -> tuple[list[int], Counter]:
    """Sets each tick's number. A delay runs from that tick to the first that shows it, or a later number."""
    delays, seen, shown = [], Counter(), None
    with api.connect(state_dir) as robot:
        ticks = robot.stream("count", "sonar_left", "light", "read")
        assert len(ticks.names) == 103
        for tick in ticks:
            if shown is None:
                shown, end_s = tick["tick"] - 1, tick.time_s + seconds
            if tick.time_s > end_s:
                break
            robot.set(count=tick["tick"])
            delays += [tick["tick"] - number for number in range(shown + 1, int(tick["count"]) + 1)]
            shown = max(shown, int(tick["count"]))
            seen.update(read=1, unread=tick.missed, whole=not any(map(math.isnan, tick.values())))
    return delays, seen


def one_run(seconds: float, *, busy: bool) -> tuple[Counter, list[int]]:
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        base = stack.enter_context(contextlib.closing(EmulatedBase(folder / "sim", "robot: {imu: {}}")))
        if busy:
            stack.callback(fork(print_lines, folder).kill)
        with Daemon(folder, "--port", base.port, config=config_text(folder, busy=busy)) as daemon:
            real_time = daemon.wait_for_status(lambda status: status["learning"])["real_time"]
            before = counters(daemon)
            delays, seen = answer_every_tick(daemon.state_dir, seconds) if busy else ([], Counter())
            time.sleep(0 if busy else seconds)
            totals = counters(daemon) - before + seen
        totals.update(
            real_time=real_time, exact=api.verify(daemon.state_dir / "traces")["verified"] == "exact"
        )
    return totals, delays


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=29.5, help="of each half of a round")
    options = parser.parse_args()
    totals, delays = {"alone": Counter(), "busy": Counter()}, []
    for _ in range(options.rounds):
        for name, total in totals.items():
            counted, more = one_run(options.seconds, busy=name == "busy")
            total.update(counted)
            delays += more
            print(
                json.dumps({"run": name, "ticks": counted["ticks"], "missed": counted["missed"]}), flush=True
            )
    alone, busy = totals.values()
    summary = {
        name: {
            "ticks": t["ticks"],
            "missed": t["missed"],
            "loop_cpu_us_a_tick": t["cpu_ns"] // t["ticks"] // 1000,
        }
        for name, t in totals.items()
    }
    summary |= {
        "real_time": busy["real_time"] == options.rounds,
        "ticks_read": busy["read"],
        "ticks_unread": busy["unread"],
        "share_with_every_value": round(busy["whole"] / busy["read"], 4),
        "delay_ticks": {f"p{p}": int(np.percentile(delays, p, method="higher")) for p in (50, 99, 100)},
        "verified_exactly": busy["exact"] == options.rounds,
    }
    was_busy = summary["share_with_every_value"] > 0.95 and len(delays) > 0.95 * busy["read"]
    met = (
        busy["missed"] <= alone["missed"]
        and summary["delay_ticks"]["p99"] <= 3
        and summary["verified_exactly"]
    )
    conclude(summary | {"met": met and was_busy})


if __name__ == "__main__":
    main()
