"""A status or a summary in words, for the log and `robotd status`. A run over a table has no robot."""

from collections.abc import Mapping
from typing import Any

Fields = Mapping[str, Any]

# A brief stall skips a few updates. The dashboard draws the same line, in web/static/status.js.
OVERLOADED_ABOVE = 0.01
# Connecting takes a few ticks of every run.
_IDLE_TOLD_ABOVE = 0.05
NO_WHEEL_SENSORS = "The base has no encoders, so its wheels were not seen to stop. Look at them."
SILENT_SINCE_REST = "The base was last seen at rest in Passive, and has been silent since, as when asleep."
# By what the wheel sensors show. The dashboard says the same.
_UNCONFIRMED_STOP = {
    True: "Told to stop, but THE WHEELS STILL TURN. Lift the robot if they go on.",
    None: "Told to stop, but no sensor confirms it. Lift the robot if it is moving.",
}
_HINDRANCES = {
    "clear": "nothing in the way",
    "bump": "bumped",
    "cliff": "at a cliff",
    "reverse": "may not reverse",
    "ledge": "LEDGE",
    "overcurrent": "WHEEL OVERLOAD",
    "lifted": "LIFTED",
    "left_encoder": "DEAD LEFT ENCODER",
    "right_encoder": "DEAD RIGHT ENCODER",
    "encoders": "DEAD ENCODERS",
    "low_battery": "LOW BATTERY",
    "not_started": "waiting to be started",
}


def status_headline(status: Fields) -> str:
    parts = [motion(status)] if "wheels_mm_s" in status else []
    if "recently_missed" not in status:
        parts.append(f"Tick {status['ticks']:,}.")
    elif missed := status["recently_missed"]:
        parts.append(f"LATE: {count(missed, 'tick')} missed.")
    else:
        parts.append(f"On time (p99 {status['tick_ms_p99']:.2f} ms).")
    if status.get("learning", True):
        parts.append(f"{learning(status)}.")
    if status.get("battery_percent") is not None:
        parts.append(f"Battery {status['battery_percent']:.0f}%.")
    if "distance_m" in status:
        parts.append(f"So far {travel(status)}.")
    return " ".join(parts)


def summary_headline(summary: Fields) -> str:
    skipped = f", and {summary['skipped_share']:.1%} were skipped" if summary.get("skipped_share") else ""
    drove = f" It drove {travel(summary)}." if "distance_m" in summary else ""
    return _idleness(summary) + (
        f"{count(summary['ticks'], 'tick')}, {summary['missed_ticks']:,} missed; one took "
        f"{summary['tick_ms_p50']:.2f} ms (p99 {summary['tick_ms_p99']:.2f}). "
        f"{count(summary['demons'], 'demon')} made {count(summary['demon_updates'], 'update')}{skipped}. "
        f"{count(summary['bad_frames'], 'bad frame')}.{drove}"
    )


def motion(status: Fields) -> str:
    """What the robot does, and if that is not what was asked of it, why."""
    left, right = status["wheels_mm_s"]
    action = f" ({status['action']})" if status["action"] else ""
    if not left and not right:
        if status.get("silent_since_rest"):
            return f"{SILENT_SINCE_REST} {status['why'] or ''}".rstrip()
        if status["moving"] is not False and status.get("braking"):
            return f"Slowing to a stop. {status['why'] or ''}".rstrip()
        if status.get("stands_unseen"):
            return f"Told to stand still; it has no encoders to show it. {status['why'] or ''}".rstrip()
        if status["moving"] is not False:
            return f"{_UNCONFIRMED_STOP[status['moving']]} {status['why'] or ''}".rstrip()
        return f"Standing still. {status['why']}" if status["why"] else f"Standing still by choice{action}."
    driver = " by hand" if status["manual"] else "" if status["why"] else action
    return f"Driving{driver} at {left}, {right} mm/s. {status['why'] or ''}".rstrip()


def travel(status: Fields) -> str:
    shares = ", ".join(f"{how} {status[f'{how}_share']:.0%}" for how in ("bumped", "vetoed", "paused"))
    distance = "an unknown distance" if status["distance_m"] is None else f"{status['distance_m']:,.1f} m"
    return f"{distance}; {shares} of the time"


def learning(status: Fields) -> str:
    parts = [f"{count(status['demons'], 'demon')} learning"]
    if scores := status.get("scores"):
        parts.append(knowledge(scores))
    if skipped := status.get("skipped_share"):
        alarm = "OVERLOADED: " if skipped > OVERLOADED_ABOVE else ""
        parts.append(f"{alarm}{brief_number(100 * skipped)}% of updates skipped")
    if late := status.get("late_demons"):
        parts.append(f"{late:,} that nothing reads up to 100 ms late")
    if status.get("demon_resets"):
        parts.append(f"{status['demon_resets']:,} diverged and were reset")
    return "; ".join(parts)


def knowledge(scores: Fields) -> str:
    if "explained" not in scores:
        return "none is tested yet"
    tested = f"{100 * scores['tested_share']:.3g}% are tested"
    own, reading = (share_explained(scores[name]) for name in ("explained", "reading"))
    return f"{tested}, and their median explains {own} over {scores['span_s']:.0f} s (the reading: {reading})"


def share_explained(value: float) -> str:
    """What predicts worse than a constant explains none."""
    return f"{value:.0%}" if value > 0 else "none"


def prediction_table(predictions: Mapping[str, Fields]) -> list[str]:
    """A header, and a line for each watched demon."""
    if not predictions:
        return []
    columns = list(dict.fromkeys(column for report in predictions.values() for column in report))
    rows = [["demon", *columns]]
    for name, report in predictions.items():
        rows.append([name, *(_cell(column, report.get(column)) for column in columns)])
    name_width, *widths = (max(map(len, cells)) for cells in zip(*rows, strict=True))
    return [
        "  ".join([name.ljust(name_width), *map(str.rjust, cells, widths)]).rstrip() for name, *cells in rows
    ]


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def brief_number(value: float) -> str:
    return f"{value:.0f}" if 100 <= abs(value) < 1e9 else f"{value:.3g}"


def _idleness(summary: Fields) -> str:
    idle, words = summary.get("idle_ticks", {}), ""
    if (share := sum(idle.values()) / max(1, summary["ticks"])) > _IDLE_TOLD_ABOVE:
        causes = ", ".join(f"{cause} {ticks:,}" for cause, ticks in idle.items())
        words = f"NOTHING WAS LEARNED on {share:.0%} of the ticks ({causes}). "
    if summary.get("hold"):
        words += f"It ended paused ({summary['hold']}). "
    return words.replace("_", " ")


def _cell(column: str, value: Any) -> str:
    if value is None and column == "explained":
        return "untested"
    if not isinstance(value, float):
        return "" if value is None else str(value)
    return share_explained(value) if column in ("explained", "reading", "mean") else brief_number(value)


def status_lines(status: Fields) -> list[str]:
    """Whether the robot is safe, on time and learning, and if it stands still, why."""
    recent = status["recent"] or {}
    watched = recent["predictions"] if recent.get("demon_updates") else {}
    # The headline has a missing port's own complaint, which says more than the fault does.
    faults = [text for fault, text in status["faults"].items() if fault != "port_absent"]
    rows = [
        ("Robot", motion(status)),
        ("Safety", _safety(status)),
        *(("Fault", text) for text in faults if text != status["why"]),
        *([("Travel", travel(recent))] if "distance_m" in recent else []),
        ("Link", _link(status)),
        *(("Device", _device(*pair)) for pair in status.get("devices", {}).items()),
        ("Timing", _timing(status)),
        ("Learning", _learning(status)),
        *(("", line) for line in prediction_table(watched)),
        ("Daemon", f"pid {status['pid']}, up {_duration(status['uptime_s'])}, {status['config']}"),
    ]
    return [f"{label:<9} {text}" for label, text in rows]


def _safety(status: Fields) -> str:
    known = status["link"] == "online" or status["hold"]
    parts = [_HINDRANCES.get(status["safety"], "paused") if known else "SENSORS UNKNOWN"]
    if status["hold"] and status["moving"] is not False and not status["manual"]:
        parts.append("WHEELS TURNING" if status["moving"] else "wheels unseen")
    parts.append("guard on watch" if status["guard_pid"] else "GUARD ABSENT")
    if status["battery_percent"] is not None:
        parts.append(f"battery {status['battery_percent']:.0f}%")
    if status["charger"]:
        parts.append("on a charger")
    return ", ".join(parts)


def _link(status: Fields) -> str:
    where = "the emulator" if status["emulated"] else status["port"]
    if status["link"] != "online":
        return f"not connected to {where}"
    imu = "" if status["imu_hz"] is None else f", IMU at {status['imu_hz']} Hz"
    mode = f", {status['mode']} mode" if status["mode"] else ""
    return f"connected to {where}{mode}, {status['bad_frame_share']:.1%} bad frames{imu}"


def _device(name: str, device: Fields) -> str:
    state = "fresh" if device["fresh"] else "VALUES UNKNOWN"
    return f"{name}: {state}, {count(device['lines'], 'line')} read, {device['garbled']:,} garbled"


def _timing(status: Fields) -> str:
    if (recent := status["recent"]) is None:
        return "just started"
    missed = recent["recently_missed"]
    verdict = f"LATE: {count(missed, 'tick')} just missed" if missed else "on time"
    return (
        f"{verdict} at {status['rate_hz']:g} Hz; a tick takes {recent['tick_ms_p50']:.2f} ms "
        f"(p99 {recent['tick_ms_p99']:.2f}); {recent['missed_ticks']:,} missed in all"
        f"{'' if status['real_time'] else '; no real-time priority'}"
    )


def _learning(status: Fields) -> str:
    if not status["learning"]:
        return f"{count(status['demons'], 'demon')}, waiting until the agent drives"
    return learning({**(status["recent"] or {}), "demons": status["demons"]})


def _duration(seconds: float) -> str:
    minutes, whole_seconds = divmod(int(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{whole_seconds:02}"
