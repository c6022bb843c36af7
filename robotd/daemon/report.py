"""The status in words: whether the robot is safe, on time and learning, and if it stands still, why."""

from typing import Any

from robotd.headlines import count, learning, motion, prediction_table
from robotd.logs import printable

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


def describe(status: dict[str, Any]) -> str:
    recent = status["recent"] or {}
    watched = recent["predictions"] if recent.get("demon_updates") else {}
    # The headline has a missing port's own complaint, which says more than the fault does.
    faults = [text for fault, text in status["faults"].items() if fault != "port_absent"]
    rows = [
        ("Robot", motion(status)),
        ("Safety", _safety(status)),
        *(("Fault", text) for text in faults if text != status["why"]),
        ("Link", _link(status)),
        ("Timing", _timing(status)),
        ("Learning", _learning(status)),
        *(("", line) for line in prediction_table(watched)),
        ("Daemon", f"pid {status['pid']}, up {_duration(status['uptime_s'])}, {status['config']}"),
    ]
    return "\n".join(printable(f"{label:<9} {text}") for label, text in rows)


def _safety(status: dict[str, Any]) -> str:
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


def _link(status: dict[str, Any]) -> str:
    where = "the emulator" if status["emulated"] else status["port"]
    if status["link"] != "online":
        return f"not connected to {where}"
    imu = "" if status["imu_hz"] is None else f", IMU at {status['imu_hz']} Hz"
    return f"connected to {where}, {status['mode']} mode, {status['bad_frame_share']:.1%} bad frames{imu}"


def _timing(status: dict[str, Any]) -> str:
    if (recent := status["recent"]) is None:
        return "just started"
    missed = recent["recently_missed"]
    verdict = f"LATE: {count(missed, 'tick')} just missed" if missed else "on time"
    return (
        f"{verdict} at {status['rate_hz']:g} Hz; a tick takes {recent['tick_ms_p50']:.2f} ms "
        f"(p99 {recent['tick_ms_p99']:.2f}); {recent['missed_ticks']:,} missed in all"
        f"{'' if status['real_time'] else '; no real-time priority'}"
    )


def _learning(status: dict[str, Any]) -> str:
    if not status["learning"]:
        return f"{count(status['demons'], 'demon')}, waiting until the agent drives"
    return learning({**(status["recent"] or {}), "demons": status["demons"]})


def _duration(seconds: float) -> str:
    minutes, whole_seconds = divmod(int(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{whole_seconds:02}"
