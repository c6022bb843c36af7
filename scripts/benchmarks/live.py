"""The whole daemon over pseudo-terminals, recording: its tick, share of updates, memory and start."""

import argparse
import json
import os
import resource
import subprocess
import tempfile
import time
from itertools import takewhile
from pathlib import Path

from scripts.benchmarks._checkouts import HERE, PYTHON, environment_of
from scripts.experiments.support.robots import configured

CONFIGS = {
    "default": lambda: configured("default"),
    "nexting": lambda: configured("nexting"),
    "half-million": lambda: configured("million", demons={"ahead": {"beta": {"count": 100}}}),
    "million": lambda: configured("million"),
    "million-saving": lambda: configured("million", checkpoints={"every_s": 5}),
}


def events_of(config_text, seconds, *options, root=HERE):
    """The events of a run, each with the seconds after the launch at which it was printed."""
    with tempfile.TemporaryDirectory() as folder:
        config = Path(folder, "config.yaml")
        config.write_text(config_text)
        command = [*PYTHON, "-m", "robotd", "run", config, "--sim", "--seconds", str(seconds), *options]
        began = time.monotonic()
        with subprocess.Popen(
            [*command, "--state-dir", folder], stdout=subprocess.PIPE, env=environment_of(root)
        ) as daemon:
            events = [{**json.loads(line), "after_s": time.monotonic() - began} for line in daemon.stdout]
        events.append({"event": "ended", "after_s": time.monotonic() - began})
        if daemon.returncode or not list(Path(folder).glob("traces/*.mcap")):
            raise RuntimeError(f"the run failed or recorded nothing: {events[-4:]}")
    return events


def run(name, seconds, *options):
    """The last event of each kind, and the `saves` that ended before the run did."""
    events = events_of(CONFIGS[name]().text, seconds, *options)
    running = takewhile(lambda event: event["event"] != "stopping", events)
    saves = [event for event in running if event["event"] == "checkpoint"]
    return {event["event"]: event for event in events} | {"saves": saves}


def cpu_s():
    times = os.times()
    return times.children_user + times.children_system


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("config", choices=CONFIGS, nargs="?", default="default")
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--fast", action="store_true", help="time `--sim --fast` instead, start-up included")
    given = parser.parse_args()
    if given.config == "default":
        run("default", 0.1, *["--fast"] * given.fast)  # so that the start is a warm one
    if given.fast:
        before_s = cpu_s()
        wall_s = run(given.config, given.seconds, "--fast")["ended"]["after_s"]
        ratios = {
            "times_real_time": given.seconds / wall_s,
            "by_cpu_time": given.seconds / (cpu_s() - before_s),
        }
        print(json.dumps({"config": given.config, **{name: round(x, 1) for name, x in ratios.items()}}))
        return
    events = run(given.config, given.seconds)
    summary = events["summary"]
    due = summary["ticks"] + summary["missed_ticks"]
    without_skips = summary["ticks"] - summary["ticks_with_skips"]
    # Nothing is skipped while the base has yet to answer or the robot is paused, but nothing learns either.
    idle = summary["ticks"] - summary["demon_updates"] / (1 - summary["skipped_share"]) / summary["demons"]
    figures = {
        "config": given.config,
        **{name: summary[name] for name in ("demons", "ticks", "missed_ticks", "tick_ms_p50", "tick_ms_p99")},
        "ticks_without_skips": round(without_skips / due, 4),
        "ticks_with_every_demon": round((without_skips - idle) / due, 4),
        "updates_made": round(summary["demon_updates"] / (summary["demons"] * due), 4),
        "updates_skipped": summary["skipped_share"],
        "demon_resets": summary["demon_resets"],
        "saves_gb_and_s": [(round(save["bytes"] / 1e9, 1), save["seconds"]) for save in events["saves"]],
        "first_tick_s": round(events["started"]["after_s"], 2),
        "exit_s": round(events["ended"]["after_s"] - events["stopping"]["after_s"], 2),
        "real_time": events["started"]["real_time"],
        "peak_memory_mb": round(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024 / 1e6),
    }
    print(json.dumps(figures))


if __name__ == "__main__":
    main()
