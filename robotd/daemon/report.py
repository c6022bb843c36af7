"""The status in words: whether the robot is safe, on time and learning, and if it stands still, why."""

from typing import Any

from robotd.logs import printable


def describe(status: dict[str, Any]) -> str:
    rows = [
        ("Robot", headline(status)),
        ("Safety", _safety(status)),
        *(("Fault", text) for text in status["faults"].values() if text != status["why"]),
        ("Link", _link(status)),
        ("Timing", _timing(status)),
        ("Learning", _learning(status)),
        *_predictions(status),
        ("Daemon", f"pid {status['pid']}, up {_duration(status['uptime_s'])}, {status['config']}"),
    ]
    return "\n".join(printable(f"{label:<9} {text}") for label, text in rows)


def headline(status: dict[str, Any]) -> str:
    left, right = status["wheels_mm_s"]
    if not left and not right:
        return f"Standing still. {status['why'] or 'The agent is in control.'}"
    driver = "by hand" if status["manual"] else "by itself"
    return f"Driving {driver} at {left} and {right} mm/s. {status['why'] or ''}".rstrip()


def _safety(status: dict[str, Any]) -> str:
    parts = ["clear" if status["safety"] == "clear" else f"holding back ({status['safety']})"]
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
    return f"connected to {where}, {status['mode']} mode, {status['bad_frame_share']:.1%} bad frames"


def _timing(status: dict[str, Any]) -> str:
    if (recent := status["recent"]) is None:
        return "just started"
    verdict = (
        f"LATE: {recent['recently_missed']} ticks just missed" if recent["recently_missed"] else "on time"
    )
    return (
        f"{verdict} at {status['rate_hz']:g} Hz; a tick takes {recent['tick_ms_p50']:.2f} ms "
        f"(p99 {recent['tick_ms_p99']:.2f}); {recent['missed_ticks']:,} missed in all"
        f"{'' if status['real_time'] else '; no real-time priority'}"
    )


def _learning(status: dict[str, Any]) -> str:
    demons = f"{status['demons']:,} demon{'' if status['demons'] == 1 else 's'}"
    if not status["learning"]:
        return f"suspended until the agent drives; {demons}"
    recent = status["recent"] or {}
    parts = [demons]
    if recent.get("skipped_share"):
        parts.append(f"OVERLOADED: {recent['skipped_share']:.1%} of updates skipped")
    if recent.get("demon_resets"):
        parts.append(f"{recent['demon_resets']:,} diverged and were reset")
    return f"yes; {'; '.join(parts)}"


def _predictions(status: dict[str, Any]) -> list[tuple[str, str]]:
    watched = (status["recent"] or {}).get("predictions", {})
    width = max(map(len, watched), default=0)
    rows = []
    for name, report in watched.items():
        explained = report.get("explained")
        score = "" if explained is None else f"  explains {explained:.0%} of its return's variance"
        rows.append(("", f"{name:<{width}}  {report['prediction']!s:>9}{score}"))
    return rows


def _duration(seconds: float) -> str:
    minutes, whole_seconds = divmod(int(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{whole_seconds:02}"
