"""Ticks that a live daemon of 100,000 demons misses during 50 reloads, during checkpoints, and left alone."""

import argparse
import contextlib
import random
import signal
import tempfile
import time
from pathlib import Path

import numpy as np

from scripts.experiments.support.figures import conclude
from tests.support.live import Daemon, EmulatedBase, children, wait_for
from tests.support.recordings import ticks_in

CONFIG = """
robot: {{autostart: true}}
checkpoints: {checkpoints}
features:
  - {{tiles: {{ir_center_left: [0, 1500], ir_center_right: [0, 1500]}}, tilings: 8, bins: 4}}
demons:
  pool: {{pi: [forward, left], beta: {{from: 0.1, to: 0.002, count: 50}}, z: {{random: {targets}}}}}
"""
GOOD_EDITS = [
    "  neighbour: {pi: forward, beta: 0.1, z: wall}\n",
    "  family: {pi: back, beta: [0.1, 0.01], z: {random: 500, seed: 3}}\n",
    "  seeker: {pi: greedy, beta: 0.05, z: 'average(wall, 1)'}\n",
    "  reader: {beta: 0.1, z: 'pool[pi=left,beta=0.1,z=random0]'}\n",
]
BAD_EDITS = ["  typo: {bta: 0.1}\n", "  wrong: {beta: 0.1, z: wal}\n", "loop: {rate_hz: 50}\n"]
SETTLE_S = 2


def memory_mb(process_id):
    """Of the daemon and its side processes, with shared pages counted once."""
    total = 0
    for process in (process_id, *children(process_id)):
        with contextlib.suppress(OSError, IndexError):
            total += int(Path(f"/proc/{process}/smaps_rollup").read_text().split("Pss:")[1].split()[0])
    return round(total * 1024 / 1e6)


def live(config, work):
    """Runs a daemon, and times the ticks that its recording holds from while `work` went on."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        with (
            contextlib.closing(EmulatedBase(folder)) as base,
            Daemon(folder, "--port", base.port, config=config) as daemon,
        ):
            daemon.wait_for_status(lambda status: status["learning"])
            time.sleep(SETTLE_S)
            began_s = daemon.ask("status")["uptime_s"]
            figures = work(daemon, folder / "config.yaml")
            ended_s = daemon.ask("status")["uptime_s"]
            figures["memory_mb"] = memory_mb(daemon.pid)
            daemon.signal(signal.SIGTERM)
            if daemon.wait() or daemon.stderr:
                raise RuntimeError(daemon.stderr)
        recorded = ticks_in(*sorted(folder.glob("state/traces/*.mcap")))
        times_ns = np.array([tick.time_ns for tick in recorded if began_s <= tick.time_ns / 1e9 <= ended_s])
        (summary,) = daemon.events("summary")
        return figures | {
            "seconds": round(ended_s - began_s, 1),
            # The loop's ticks are due at whole periods, and one that begins a whole period late is missed.
            "missed_ticks": int(np.ptp(times_ns // 10**7) + 1 - len(times_ns)),
            "longest_gap_ms": round(np.diff(times_ns).max() / 1e6, 1),
            "skipped_share": summary["skipped_share"],
        }


def reloading(config, count):
    def work(daemon, path):
        chance, seconds, rejected = random.Random(0), [], 0
        for _ in range(count):
            bad = chance.choice(BAD_EDITS) * (chance.random() < 0.3)
            path.write_text(config + "".join(edit for edit in GOOD_EDITS if chance.random() < 0.5) + bad)
            began_s = time.monotonic()
            if ("rejected" in (reply := daemon.ask("reload"))) != bool(bad):
                raise RuntimeError(reply)
            seconds.append(time.monotonic() - began_s)
            rejected += bool(bad)
        return {"reloads": count, "rejected": rejected, "median_s": round(float(np.median(seconds)), 2)}

    return work


def saving(count):
    def work(daemon, _path):
        wait_for(lambda: len(daemon.events("checkpoint")) >= count or time.sleep(0.5), "checkpoints", 600)
        saves = daemon.events("checkpoint")
        return {
            "saves": count,
            "mb": round(saves[0]["bytes"] / 1e6),
            "longest_s": max(s["seconds"] for s in saves),
        }

    return work


def measure(demons, reloads, saves):
    def config(checkpoints):
        return CONFIG.format(targets=demons // 100, checkpoints=checkpoints)

    busy = {
        "reloading": live(config("{}"), reloading(config("{}"), reloads)),
        "saving": live(config("{every_s: 5}"), saving(saves)),
    }
    seconds = max(run["seconds"] for run in busy.values())
    alone = live(config("{enabled: false}"), lambda *_: time.sleep(seconds) or {})
    excess = max(run["missed_ticks"] - alone["missed_ticks"] for run in busy.values())
    return {"demons": demons, **busy, "alone": alone, "value": excess, "target": 0, "met": excess <= 0}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--demons", type=int, default=100_000)
    parser.add_argument("--reloads", type=int, default=50)
    parser.add_argument("--saves", type=int, default=4)
    conclude(measure(**vars(parser.parse_args())))
