"""Reads a table's times: numbers in some unit, dates and clocks."""

import math
import re
from collections.abc import Sequence
from datetime import UTC, datetime
from itertools import pairwise
from typing import Literal

from robotd.store.table.ticks import MAX_GAP_S

TimeUnit = Literal["s", "ms", "us", "ns"]
SECONDS: dict[TimeUnit, float] = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}

# Spreadsheets shorten a time to 12:00.5, which is minutes and seconds. 12:00 could as well be hours.
_CLOCK = re.compile(r"(?:(\d{1,6}):(?=\d\d:)|(?=\d\d?:\d\d[.,]))(\d\d?):(\d\d(?:[.,]\d+)?)")
# With the year first, the month always comes before the day.
_YEAR_FIRST = re.compile(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)[-/_ T]+(\d\d?)(:.*)")
_YEARS_2001_TO_2096_S = (1e9, 4e9)


def clock_seconds(text: str) -> float:
    """NaN if the text is neither a date nor a clock's time."""
    if clock := _CLOCK.fullmatch(text):
        return 3600 * int(clock[1] or 0) + 60 * int(clock[2]) + float(clock[3].replace(",", "."))
    if date := _YEAR_FIRST.fullmatch(text):
        text = "{}-{:0>2}-{:0>2}T{:0>2}{}".format(*date.groups())
    try:
        moment = datetime.fromisoformat(f"1970-01-01T{text}" if text[2:6:3] == "::" else text)
    except ValueError:
        return math.nan
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def likelier_units(times: Sequence[float], unit: TimeUnit) -> list[TimeUnit]:
    """The smaller units that make sense of a table's first times, if `unit` makes none."""
    steps = [later - earlier for earlier, later in pairwise(times) if later > earlier]
    if not steps:
        return []
    smaller = [each for each in SECONDS if SECONDS[each] < SECONDS[unit]]
    earliest_s, latest_s = _YEARS_2001_TO_2096_S
    dated = [each for each in smaller if earliest_s < times[0] * SECONDS[each] < latest_s]
    if dated or min(steps) * SECONDS[unit] <= MAX_GAP_S:
        return dated
    return [each for each in smaller if min(steps) * SECONDS[each] <= MAX_GAP_S]
