"""The numbers behind a report's plots. Their size is bounded, however long the recording is."""

import base64
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from robotd.arrays import Floats, Slots
from robotd.compiler.questions import Question
from robotd.scoring.returns import true_returns
from robotd.web.report.collect import TrackFiles

# Of all time lines together. Each takes 8/3 bytes of the page.
MOST_VALUES = 2_600_000
BEFORE_EVENT_S, AFTER_EVENT_S = 3.0, 2.0
# A contact that chatters is one event.
QUIET_BEFORE_EVENT_S = 0.5
MOST_EVENTS = 2000
_TIMING_POINTS = 600
_HISTOGRAM_BINS = 80
_LEVELS, _GAP = 65_000, 65_535

Line = dict[str, Any]


def line(values: Floats, start: float, step: float) -> Line:
    """In 16 bits a value. The unit is a power of two, so that zero and whole numbers stay exact."""
    known = np.isfinite(values)
    low, high = (values[known].min(), values[known].max()) if known.any() else (0.0, 0.0)
    unit = 2.0 ** math.ceil(math.log2(max((high - low) / _LEVELS, abs(low) * 1e-7, 1e-30)))
    offset = math.floor(low / unit)
    levels = np.where(known, np.rint(values / unit) - offset, _GAP).astype("<u2")
    return {
        "levels": base64.b64encode(levels.tobytes()).decode(),
        "unit": unit,
        "offset": offset,
        "start": start,
        "step": step,
    }


def blocks(values: Floats, size: int) -> Floats:
    """A row for each `size` values. The last one is filled with NaN."""
    return np.pad(values, (0, -len(values) % size), constant_values=np.nan).reshape(-1, size)


def known_mean(rows: Floats, axis: int) -> Floats:
    known = np.isfinite(rows)
    with np.errstate(invalid="ignore"):
        return np.asarray(np.where(known, rows, 0).sum(axis) / known.sum(axis))


def peaks(values: Floats, size: int) -> Floats:
    """Of each block, the value that is furthest from the overall mean, so that no spike is thinned away."""
    rows = blocks(values, size)
    distances = np.nan_to_num(np.abs(rows - known_mean(values, 0)), nan=-1)
    return np.take_along_axis(rows, distances.argmax(axis=1)[:, None], axis=1)[:, 0]


def onsets(signal: Floats, quiet_ticks: int) -> Slots:
    """The ticks on which the signal leaves zero, after it has been zero for so long."""
    ticks = np.flatnonzero(signal != 0)
    return ticks[(np.diff(ticks, prepend=-1) > quiet_ticks) & np.isfinite(signal[ticks])]


def around(values: Floats, ticks: Slots, before: int, after: int) -> tuple[Floats, Floats]:
    """The mean at each distance from the ticks, and its standard error."""
    rows = np.pad(values, (before, after), constant_values=np.nan)[
        ticks[:, None] + np.arange(before + after + 1)
    ]
    mean, known = known_mean(rows, 0), np.isfinite(rows).sum(axis=0)
    return mean, np.sqrt(known_mean((rows - mean) ** 2, 0) / np.maximum(known - 1, 1))


class Charts:
    def __init__(self, stored: TrackFiles, start_s: float, period_s: float) -> None:
        self._stored, self._start_s, self._period_s = stored, start_s, period_s
        self._onsets: dict[str, Slots] = {}

    def event(self, signal: str) -> dict[str, Any]:
        """From here on, demons are averaged around it."""
        ticks = onsets(self._stored.read(f"signal/{signal}"), round(QUIET_BEFORE_EVENT_S / self._period_s))
        sample = ticks[:: max(1, math.ceil(len(ticks) / MOST_EVENTS))]
        if len(ticks):
            self._onsets[signal] = sample
        return {
            "name": signal,
            "count": len(ticks),
            "times": np.round(self._start_s + sample * self._period_s, 3),
        }

    def stride(self, questions: Mapping[str, Question]) -> int:
        lines = sum(2 + len(question.signals) for question in questions.values())
        return max(1, math.ceil(lines * self._stored.ticks / MOST_VALUES))

    def demon(self, name: str, question: Question, stride: int, first: int = 0) -> dict[str, Any]:
        """Before the tick `first`, the demon had another question."""
        tracks = {track: self._stored.read(f"{track}/{name}") for track in ("prediction", "r", "z")}
        tracks["return"] = true_returns(tracks["r"], tracks["z"], self._stored.read(f"beta/{name}"))
        for values in tracks.values():
            values[:first] = np.nan
        if first:
            since = f"asked from {self._start_s + first * self._period_s:.0f} s"
            question = question._replace(caption=f"{question.caption} · {since}")
        lines = {key: tracks[key][::stride] for key in ("prediction", "return")}
        lines |= {key: peaks(tracks[key], stride) for key in question.signals}
        # An off-policy demon's known returns are no fair sample: the short ones are known more often.
        averaged = ["prediction", *question.signals, *(["return"] if question.on_policy else [])]
        return {
            "name": name,
            **question._asdict(),
            "lines": {
                key: line(values, self._start_s, stride * self._period_s) for key, values in lines.items()
            },
            "around": [
                {key: self._around(tracks[key], ticks) for key in averaged} for ticks in self._onsets.values()
            ],
        }

    def timing(self) -> dict[str, Any] | None:
        tick_ms, missed = self._stored.read("tick_ms"), self._stored.read("missed")
        if not len(measured := tick_ms[np.isfinite(tick_ms)]):
            return None
        size = max(10, math.ceil(len(tick_ms) / _TIMING_POINTS))
        rows, place = (
            blocks(tick_ms, size),
            (self._start_s + size * self._period_s / 2, size * self._period_s),
        )
        p50, p99, p999, worst = np.percentile(measured, [50, 99, 99.9, 100]).tolist()
        counts, edges = np.histogram(np.minimum(measured, 1.2 * p999), _HISTOGRAM_BINS, (0, 1.2 * p999))
        return {
            "p50": p50,
            "p99": p99,
            "worst": worst,
            "missed": int(missed.sum()),
            "skipped_share": known_mean(self._stored.read("skipped"), 0),
            "missed_at": place[0] + place[1] * np.flatnonzero(np.nansum(blocks(missed, size), axis=1)),
            "mean": line(known_mean(rows, 1), *place),
            "longest": line(np.fmax.reduce(rows, axis=1), *place),
            "histogram": line(
                np.where(counts, np.maximum(counts / len(measured), 1e-4), 0), edges[1] / 2, edges[1]
            ),
        }

    def _around(self, values: Floats, ticks: Slots) -> Line:
        before, after = (round(seconds / self._period_s) for seconds in (BEFORE_EVENT_S, AFTER_EVENT_S))
        mean, error = (
            line(part, -before * self._period_s, self._period_s)
            for part in around(values, ticks, before, after)
        )
        return mean | {"spread": error}
