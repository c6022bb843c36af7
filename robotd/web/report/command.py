"""`robotd report`: a recording, replayed and drawn as one HTML file that loads nothing."""

import base64
import contextlib
import hashlib
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from string import Template
from typing import Any

from robotd import __version__
from robotd.config.loader import load_config
from robotd.console import log, plain
from robotd.errors import InputError, Location, RobotdError
from robotd.events import Event
from robotd.offline.knowledge.maps import Visits
from robotd.offline.progress import progress_bar
from robotd.offline.replay.blocks import Block, Span
from robotd.offline.replay.files import Output, find_inputs, logs_beside
from robotd.offline.replay.playback import (
    Playback,
    open_playback,
    play,
    require_demons,
    require_signals,
)
from robotd.offline.replay.recordings import RecordingPlayback
from robotd.store.table.log import TableOptions
from robotd.web.pages import STATIC, STRICT_POLICY
from robotd.web.report.charts import AFTER_EVENT_S, BEFORE_EVENT_S, Charts
from robotd.web.report.collect import MOST_PLOTTED, Collector, FaultLog, TickTimes, TrackFiles
from robotd.web.report.scores import maps_of, scores_of

DEFAULT_EVENTS = ("bump", "cliff", "wheel_drop")
MOST_EVENT_KINDS = 6
_MOST_CONFIG_LETTERS = 50_000


@dataclass(frozen=True)
class Report:
    inputs: Sequence[Path]
    output: Path
    config: Path | None = None
    demons: Sequence[str] = ()
    events: Sequence[str] = ()
    from_s: float = 0.0
    to_s: float | None = None
    table: TableOptions | None = None

    @property
    def span(self) -> Span:
        return Span.of(self.from_s, self.to_s)


def report(request: Report) -> None:
    paths = find_inputs(request.inputs)
    _check(request)
    output = Output(request.output, {".html": is_report})
    output.check(paths)
    with logs_beside([output]):
        _write(request, paths, output)


def _write(request: Report, paths: Sequence[Path], output: Output) -> None:
    config = load_config(request.config) if request.config else None
    playback = open_playback(paths, config, request.table, from_ns=request.span.from_ns)
    try:
        with contextlib.ExitStack() as cleanup:
            cleanup.callback(lambda: playback.agent.horde.close())
            require_demons(playback, request.demons)
            require_signals(playback, request.events)
            file = cleanup.enter_context(output.opened())
            page = render(_study(request, playback, paths, TrackFiles(Path(file.name).parent, cleanup)))
            file.write(page)
    except OSError as error:
        raise RobotdError(
            f"the report could not be made: {error}", "No file was left half-written."
        ) from error
    message = "The report is written. Open it in a browser."
    log(
        Event("report_written", "info", {"message": message, "file": str(request.output), "bytes": len(page)})
    )


def _check(request: Report) -> None:
    for flag, names, most in (
        ("--demon", request.demons, MOST_PLOTTED),
        ("--event", request.events, MOST_EVENT_KINDS),
    ):
        if len(set(names)) > most:
            raise InputError(f"{flag} may be given {most} times at most", "Make a second report.")


def _study(request: Report, playback: Playback, paths: Sequence[Path], stored: TrackFiles) -> dict[str, Any]:
    period_s = playback.blueprint.period_ns / 1e9
    tick_times, faults = TickTimes(playback.blueprint.period_ns), FaultLog(request.span.from_ns / 1e9)
    setup = None
    if isinstance(playback, RecordingPlayback):
        playback.listeners.append(tick_times.before)
        faults.watch(playback)
        setup = playback.setup
    signals, visits = request.events or DEFAULT_EVENTS, Visits()
    collector = Collector(stored, tick_times, request.demons, signals)
    kept = {*signals, *playback.blueprint.readings, *playback.blueprint.signals}
    with progress_bar("Replaying") as show_progress:
        timeline = _Timeline(playback, faults, show_progress)
        end_s = play(playback, [collector, visits, timeline], request.span, kept) / 1e9 - period_s
    if collector.start_ns is None:
        cause = f"the input has no tick in the span asked for; it ends at {max(end_s, 0):g} s"
        raise InputError(
            cause, "Give an earlier --from." if request.from_s else "", Location(str(request.inputs[0]))
        )
    for event in playback.events:
        faults.add(event, end_s)
    start_s = collector.start_ns / 1e9
    if request.demons and not collector.questions:
        raise InputError(f"no demon is named '{request.demons[0]}' in this span", "See `robotd check`.")

    blueprint, charts = playback.blueprint, Charts(stored, start_s, period_s)
    events = [charts.event(signal) for signal in dict.fromkeys(signals) if signal in collector.events]
    stride = charts.stride(collector.questions)
    demons = [
        charts.demon(name, question, stride, collector.asked_from.get(name, 0))
        for name, question in collector.questions.items()
    ]
    return {
        "version": __version__,
        "files": [paths[0].name, len(paths)],
        "source": setup.lineage if setup else "table",
        "unix_time": setup and setup.unix_time,
        "other_config": request.config and request.config.name,
        "config": blueprint.config.text[:_MOST_CONFIG_LETTERS],
        "span": [start_s, start_s + stored.ticks * period_s],
        "ticks": stored.ticks,
        "period_s": period_s,
        "budget_ms": blueprint.config.value.loop.budget_ns / 1e6,
        "learning_share": stored.read("learning").mean(),
        "horde": blueprint.n_demons,
        "stride": stride,
        "demons": demons,
        "events": events,
        "event_span": [-BEFORE_EVENT_S, AFTER_EVENT_S],
        **scores_of(collector.sample, demons),
        "maps": maps_of(visits, collector.sample.agent.blueprint.catalog, collector.questions),
        "timing": charts.timing(),
        "faults": faults.summary(),
    }


class _Timeline:
    """Gives the events their times, which count ticks, as in `robotd replay`."""

    def __init__(self, playback: Playback, faults: FaultLog, show_progress: Callable[[float], None]) -> None:
        self._playback, self._faults, self._show_progress = playback, faults, show_progress
        self._period_ns = playback.blueprint.period_ns

    def follow(self, block: Block) -> None:
        if block.period_ns != self._period_ns:
            raise InputError("these recordings have different tick rates", "Report on them one by one.")

    def add(self, block: Block) -> None:
        self._faults.reach(block.start_ns / 1e9)
        for event in self._playback.events:
            self._faults.add(event, (block.start_ns + block.row_of(event) * block.period_ns) / 1e9)
        self._show_progress(self._playback.progress)


_SCRIPTS = ("page.js", "axes.js", "shapes.js", "plot.js", "demon-table.js", "report-scores.js", "report.js")
_MARK = b'<meta name="generator" content="robotd report">'


def render(data: dict[str, Any]) -> bytes:
    script = "\n".join((STATIC / name).read_text("utf-8") for name in _SCRIPTS)
    style = (STATIC / "style.css").read_text("utf-8")
    page = Template((STATIC / "report.template").read_text("utf-8")).substitute(
        policy=f"{STRICT_POLICY}; script-src {_hash(script)}; style-src {_hash(style)}",
        script=script,
        style=style,
        # With no "<" in it, nothing can end the element that holds it.
        data=json.dumps(plain(data), separators=(",", ":")).replace("<", "\\u003c"),
    )
    return page.encode()


def is_report(path: Path) -> bool:
    with path.open("rb") as file:
        return _MARK in file.read(200)


def _hash(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
