"""How soon the wheels are at rest after each way that the loop can fail, without systemd."""

import argparse
import json
import os
import random
import signal
import statistics
import sys
import tempfile
import time
from pathlib import Path

from tests.support.live import COLD_PATIENCE_S, Daemon, EmulatedBase, wait_for

TARGET_MS = 250
FAILURES = ("sigkill", "sigstop", "spin", "exception", "sigterm", "silence")
SIGNALS = {
    "sigkill": signal.SIGKILL,
    "sigstop": signal.SIGSTOP,
    "spin": Daemon.SPIN,
    "exception": Daemon.RAISE,
    "sigterm": signal.SIGTERM,
}
FATAL = ("sigkill", "exception", "sigterm")


def trial(failure, daemon, base, chance):
    """Times are the emulator's: from just before the failure, to a zero command and to true rest."""
    base.wait_until_moving(280, COLD_PATIENCE_S)
    time.sleep(chance.uniform(0, 0.03))  # Any phase of the tick and of the base's frame.
    if failure == "silence":
        began_ns = time.monotonic_ns()
        base.remote.inject("silence")
    else:
        began_ns = daemon.signal(SIGNALS[failure])
    times_ms = base.stopping_times_ms(began_ns)
    if failure == "silence":
        base.remote.clear("silence")
    elif failure == "sigstop":
        daemon.signal(signal.SIGCONT)
    return times_ms


def measure(failure, trials, folder, base, chance):
    """A daemon that survives a failure meets the next one too, so each trial also shows its recovery."""
    times_ms = []
    while len(times_ms) < trials:
        with Daemon(folder, "--port", base.port) as daemon:
            real_time = daemon.wait_for_status()["real_time"]
            for _ in range(1 if failure in FATAL else trials):
                times_ms.append(trial(failure, daemon, base, chance))
        wait_for(lambda: base.remote.truth()["mode"] != "safe", "the base to be left")
    commanded, at_rest = zip(*times_ms, strict=True)
    return {
        "in_time": sum(time_ms <= TARGET_MS for time_ms in at_rest),
        "commanded_ms_max": round(max(commanded), 1),
        "at_rest_ms_median": round(statistics.median(at_rest), 1),
        "at_rest_ms_max": round(max(at_rest), 1),
        "real_time": real_time,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=100, help="of each failure")
    parser.add_argument("--only", choices=FAILURES, action="append")
    options = parser.parse_args()
    chance = random.Random(0)
    results = {}
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        base = EmulatedBase(Path(scratch) / "sim")
        try:
            for failure in options.only or FAILURES:
                results[failure] = measure(failure, options.trials, Path(scratch), base, chance)
                print(f"{failure:<10} {results[failure]}", file=sys.stderr, flush=True)
        finally:
            base.close()
    worst_ms = max(result["at_rest_ms_max"] for result in results.values())
    verdict = {"value": worst_ms, "target": TARGET_MS, "met": worst_ms <= TARGET_MS}
    print(json.dumps({**verdict, "trials": options.trials, "cores": os.cpu_count(), "failures": results}))


if __name__ == "__main__":
    main()
