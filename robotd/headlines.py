"""The fields of a `status` or `summary` event in words. A run over a table has no robot to speak of."""

from collections.abc import Mapping
from statistics import median
from typing import Any

Fields = Mapping[str, Any]

# A brief stall skips a few updates. The dashboard draws the same line, in web/static/status.js.
OVERLOADED_ABOVE = 0.01
# Connecting takes a few ticks of every run.
_IDLE_TOLD_ABOVE = 0.05
SILENT_SINCE_REST = "The base was last seen at rest in Passive, and has been silent since, as when asleep."
# By what the wheel sensors show. The dashboard says the same.
_UNCONFIRMED_STOP = {
    True: "Told to stop, but THE WHEELS STILL TURN. Lift the robot if they go on.",
    None: "Told to stop, but no sensor confirms it. Lift the robot if it is moving.",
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
    return " ".join(parts)


def summary_headline(summary: Fields) -> str:
    skipped = f", and {summary['skipped_share']:.1%} were skipped" if summary.get("skipped_share") else ""
    return _idleness(summary) + (
        f"{count(summary['ticks'], 'tick')}, {summary['missed_ticks']:,} missed; one took "
        f"{summary['tick_ms_p50']:.2f} ms (p99 {summary['tick_ms_p99']:.2f}). "
        f"{count(summary['demons'], 'demon')} made {count(summary['demon_updates'], 'update')}{skipped}. "
        f"{count(summary['bad_frames'], 'bad frame')}."
    )


def motion(status: Fields) -> str:
    """What the robot does, and if that is not what was asked of it, why."""
    left, right = status["wheels_mm_s"]
    action = f" ({status['action']})" if status["action"] else ""
    if not left and not right:
        if status.get("silent_since_rest"):
            return f"{SILENT_SINCE_REST} {status['why'] or ''}".rstrip()
        if status["moving"] is not False:
            return f"{_UNCONFIRMED_STOP[status['moving']]} {status['why'] or ''}".rstrip()
        return f"Standing still. {status['why']}" if status["why"] else f"Standing still by choice{action}."
    driver = " by hand" if status["manual"] else "" if status["why"] else action
    return f"Driving{driver} at {left}, {right} mm/s. {status['why'] or ''}".rstrip()


def learning(status: Fields) -> str:
    parts = [f"{count(status['demons'], 'demon')} learning"]
    scores = [each.get("explained") for each in status.get("predictions", {}).values()]
    if (typical := median([score for score in scores if score is not None] or [0])) > 0:
        parts.append(f"the watched explain {typical:.0%}")
    if skipped := status.get("skipped_share"):
        alarm = "OVERLOADED: " if skipped > OVERLOADED_ABOVE else ""
        parts.append(f"{alarm}{brief_number(100 * skipped)}% of updates skipped")
    if status.get("demon_resets"):
        parts.append(f"{status['demon_resets']:,} diverged and were reset")
    return "; ".join(parts)


def prediction_table(predictions: Mapping[str, Fields]) -> list[str]:
    """A header, and a line for each watched demon. One that predicts worse than a constant explains none."""
    if not predictions:
        return []
    columns = list(dict.fromkeys(column for report in predictions.values() for column in report))
    rows = [["demon", *columns]]
    for name, report in predictions.items():
        rows.append([name, *(_cell(column, report.get(column)) for column in columns)])
    name_width = max(len(row[0]) for row in rows)
    return [
        "  ".join([name.ljust(name_width), *(cell.rjust(10) for cell in cells)]).rstrip()
        for name, *cells in rows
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
    if not isinstance(value, float):
        return "" if value is None else str(value)
    if column == "explained":
        return f"{value:.0%}" if value > 0 else "none"
    return brief_number(value)
