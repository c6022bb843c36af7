"""How soon the wheels are at rest after each way that the loop can fail, without systemd."""

import argparse
import contextlib
import functools
import multiprocessing
import os
import random
import signal
import statistics
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from scripts.experiments.support.figures import conclude
from tests.support.line_bases import MOCKS, MockBase
from tests.support.live import COLD_PATIENCE_S, SPINNING, Daemon, EmulatedBase, wait_for

TARGET_MS = 250
SIGNALS = {
    "sigkill": signal.SIGKILL,
    "sigstop": signal.SIGSTOP,
    "spin": Daemon.SPIN,
    "exception": Daemon.RAISE,
    "sigterm": signal.SIGTERM,
}
FAULTS = ("silence", "stalled_adapter")
LINE_FAULTS = ("garbled", "partial", "endless", "reboot")
FAILURES = (*SIGNALS, *FAULTS)
FATAL = ("sigkill", "exception", "sigterm")


def trial(failure, daemon, base, chance):
    """Times are the emulator's: from just before the failure, to a zero command and to true rest.

    None if something else had stopped the wheels first, which would flatter the figure.
    """
    base.wait_until_moving(280, COLD_PATIENCE_S)
    moving_ns = time.monotonic_ns()
    time.sleep(chance.uniform(0, 0.03))  # Any phase of the tick and of the base's frame.
    if failure not in SIGNALS:
        began_ns = time.monotonic_ns()
        base.remote.inject(failure)
    else:
        began_ns = daemon.signal(SIGNALS[failure])
    wait_for(base.is_still, "the wheels to stop")
    before = [change for change in base.remote.changes() if change["monotonic_ns"] < began_ns][-1]
    at_speed = before["monotonic_ns"] < moving_ns and any(before["commanded"])
    times_ms = base.stopping_times_ms(began_ns) if at_speed else None
    if failure in ("silence", *LINE_FAULTS):  # A stalled adapter is left for the daemon to cure.
        base.remote.clear(failure)
    elif failure == "sigstop":
        daemon.signal(signal.SIGCONT)
    return times_ms


def measure(failure, trials, mock):
    """A daemon that survives a failure meets the next one too, so each trial also shows its recovery."""
    chance, times_ms = random.Random(failure), []
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch,
        contextlib.closing(
            MockBase(Path(scratch) / "sim", mock) if mock else EmulatedBase(Path(scratch) / "sim")
        ) as base,
    ):
        config = (
            f"robot: {{model: {base.model}, autostart: true}}\nactions: {{spin: [-300, 300]}}"
            if mock
            else SPINNING
        )
        while len(times_ms) < trials:
            with Daemon(Path(scratch), "--port", base.port, config=config) as daemon:
                real_time = daemon.wait_for_status()["real_time"]
                for _ in range(1 if failure in FATAL else trials - len(times_ms)):
                    times_ms += filter(None, [trial(failure, daemon, base, chance)])
            wait_for(lambda: base.remote.truth()["mode"] != "safe", "the base to be left")
    commanded, at_rest = zip(*times_ms, strict=True)
    result = {
        "in_time": sum(time_ms <= TARGET_MS for time_ms in at_rest),
        "commanded_ms_max": round(max(commanded), 1),
        "at_rest_ms_median": round(statistics.median(at_rest), 1),
        "at_rest_ms_max": round(max(at_rest), 1),
        "real_time": real_time,
    }
    print(f"{failure:<10} {result}", file=sys.stderr, flush=True)
    return result


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=100, help="of each failure")
    parser.add_argument("--only", choices=(*FAILURES, *LINE_FAULTS), action="append")
    parser.add_argument(
        "--mock", choices=MOCKS, help="a base that speaks in lines, in place of the emulated Create"
    )
    parser.add_argument("--jobs", type=int, default=5, help="robots at once, which adds load and saves time")
    options = parser.parse_args()
    failures = options.only or (*FAILURES, *LINE_FAULTS * bool(options.mock))
    # A spin would hang the other robots' loops too, so it has the machine to itself.
    together = [failure for failure in failures if failure != "spin"]
    with ProcessPoolExecutor(options.jobs, multiprocessing.get_context("spawn")) as pool:
        measured = pool.map(functools.partial(measure, trials=options.trials, mock=options.mock), together)
        results = dict(zip(together, measured, strict=True))
    if "spin" in failures:
        results["spin"] = measure("spin", options.trials, options.mock)
    worst_ms = max(result["at_rest_ms_max"] for result in results.values())
    verdict = {"value": worst_ms, "target": TARGET_MS, "met": worst_ms <= TARGET_MS}
    conclude({**verdict, "trials": options.trials, "cores": os.cpu_count(), "failures": results})


if __name__ == "__main__":
    main()
