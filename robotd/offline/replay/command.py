"""`robotd replay`. It writes only the files that it is asked for, never the live state."""

import contextlib
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from robotd.config.loader import load_config
from robotd.console import log, require_stdout
from robotd.core.meter import Meter
from robotd.errors import InputError, Location, RobotdError
from robotd.events import Event
from robotd.offline.progress import PROGRESS_EVERY_NS, progress_bar
from robotd.offline.replay.blocks import Block, Reader, Span
from robotd.offline.replay.comparison import Comparison, curves_as_csv, scores_as_csv
from robotd.offline.replay.export import CsvExport, McapExport, is_mcap_export
from robotd.offline.replay.files import Kinds, Output, find_inputs, logs_beside
from robotd.offline.replay.playback import Playback, open_playback, play, require_demons
from robotd.offline.replay.recordings import RecordingPlayback
from robotd.offline.replay.sample import Sample
from robotd.offline.replay.scores import Scores
from robotd.offline.replay.verify import Clipper, verifying
from robotd.persistence.checkpoints import save_now, start_from
from robotd.store.checkpoint.file import CheckpointFile
from robotd.store.files import has_receipt
from robotd.store.state_dir import Lineage, combined
from robotd.store.table.log import TableOptions

STATUS_EVERY_NS = 5_000_000_000
_OUTPUT_KINDS: dict[str, Kinds] = {
    "export": {".csv": has_receipt, ".mcap": is_mcap_export},
    "cut": {".mcap": None},
    "save_checkpoint": {".npz": None},
    "scores": {".csv": has_receipt},
    "curves": {".csv": has_receipt},
}


@dataclass(frozen=True)
class Replay:
    inputs: Sequence[Path]
    config: Path | None = None
    verify: bool = False
    export: Path | None = None
    demons: Sequence[str] = ()
    cut: Path | None = None
    from_s: float = 0.0
    to_s: float | None = None
    start_from: Path | None = None
    save_checkpoint: Path | None = None
    table: TableOptions | None = None
    scores: Path | None = None
    curves: Path | None = None

    @property
    def compares(self) -> bool:
        return bool(self.scores or self.curves)

    @property
    def span(self) -> Span:
        return Span.of(self.from_s, self.to_s)


def replay(request: Replay) -> Event:
    """Returns the summary, which it has also logged."""
    paths = find_inputs(request.inputs)
    _check(request)
    outputs = _outputs(request, paths)
    with logs_beside(outputs.values()):
        return _replay(request, paths, outputs)


def _replay(request: Replay, paths: Sequence[Path], outputs: Mapping[str, Output]) -> Event:
    config = load_config(request.config) if request.config else None
    verifier = verifying(paths, config) if request.verify else None
    playback = (
        verifier.playback
        if verifier
        else open_playback(
            paths,
            config,
            request.table,
            as_recorded=request.start_from is None,
            from_ns=0 if request.save_checkpoint else request.span.from_ns,
            demons=request.demons if request.export and not request.compares else None,
        )
    )
    recorded = playback if isinstance(playback, RecordingPlayback) else None
    lineages: set[Lineage] = recorded.lineages if recorded else {"table"}
    if request.start_from:
        checkpoint = CheckpointFile(request.start_from)
        lineages.add(checkpoint.header.lineage)
        playback.events += start_from(playback.agent, [checkpoint])
    try:
        with contextlib.ExitStack() as drafts:
            export = clipper = None
            if request.export:
                require_demons(playback, request.demons)
                kind = McapExport if request.export.suffix.lower() == ".mcap" else CsvExport
                export = kind(drafts.enter_context(outputs["export"].opened()), request.demons)
            if recorded and request.cut:
                clip = drafts.enter_context(outputs["cut"].opened())
                clipper = Clipper(recorded, clip, request.span.from_ns)
            sample = Sample() if request.compares else None
            measured = _run(playback, export, sample, request)
            fields = measured.fields
            if sample:
                comparison = Comparison(sample)
                fields["baselines"] = comparison.losses()
                standings = comparison.standings(comparison.others())
                for option, lines in (
                    ("scores", scores_as_csv(standings)),
                    ("curves", curves_as_csv(comparison)),
                ):
                    if option in outputs:
                        drafts.enter_context(outputs[option].opened()).writelines(map(str.encode, lines))
            for output in filter(None, (export, clipper)):
                output.finish()
            fields |= verifier.result() if verifier else {}
            if request.save_checkpoint:
                draft = drafts.enter_context(outputs["save_checkpoint"].drafted())
                save_now(playback.agent, draft, combined(lineages))
    except OSError as error:
        raise RobotdError(
            f"the replay could not go on: {error}", "No output was left half-written."
        ) from error
    finally:
        _log_events(playback)
        playback.agent.horde.close()
    summary = measured._replace(fields=fields | ({"bad_frames": recorded.bad_frames} if recorded else {}))
    log(summary)
    return summary


def _check(request: Replay) -> None:
    changes_learning = "--start-from" if request.start_from else "--config" if request.config else None
    flag = "--cut" if request.cut else "--verify" if request.verify and request.start_from else None
    if changes_learning and flag:
        cause = f"{flag} needs a recording replayed as it was made, and {changes_learning} changes that"
        raise InputError(cause, "Leave one of them out.")
    if request.demons and not request.export:
        raise InputError("--demon chooses the columns of an export", "Add --export FILE.csv.")
    if request.span.from_ns and not (request.export or request.cut or request.compares):
        raise InputError(
            "--from says where an export, a cut or scores begin", "Add --export, --cut or --scores."
        )


def _outputs(request: Replay, paths: Sequence[Path]) -> dict[str, Output]:
    used, outputs = [*paths, *filter(None, (request.config, request.start_from))], {}
    for option, kinds in _OUTPUT_KINDS.items():
        if path := getattr(request, option):
            outputs[option] = Output(path, kinds)
            outputs[option].check(used)
            used.append(path)
    return outputs


class _Progress:
    """Times the blocks, and logs their events and now and then a status."""

    def __init__(
        self, playback: Playback, meter: Meter, show: Callable[[float], None], *, only_logs: bool
    ) -> None:
        self._playback, self._meter, self._show, self._only_logs = playback, meter, show, only_logs
        self._status_at_ns = self._shown_at_ns = time.perf_counter_ns()

    def follow(self, block: Block) -> None:
        pass

    def add(self, block: Block) -> None:
        rows, now_ns = block.rows, time.perf_counter_ns()
        self._meter.ticks(block.duration_ns, rows.updated[: block.count], rows.skipped[: block.count])
        _log_events(self._playback)
        if now_ns - self._shown_at_ns >= PROGRESS_EVERY_NS:
            self._shown_at_ns = now_ns
            self._show(self._playback.progress)
        if now_ns - self._status_at_ns >= STATUS_EVERY_NS:
            self._status_at_ns = now_ns
            log(self._meter.status())
            if self._only_logs:
                require_stdout()


def _run(
    playback: Playback, export: CsvExport | McapExport | None, sample: Sample | None, request: Replay
) -> Event:
    if isinstance(playback, RecordingPlayback):
        meter = Meter(playback.core)
        playback.after_tick = meter.see_robot
    else:
        meter = Meter(playback.agent)
    scores = Scores(playback.agent.scoreboard.watched_names)
    only_logs = not (request.export or request.cut or request.save_checkpoint or request.verify)
    playback.agent.warm_up()
    with progress_bar("Replaying") as show:
        readers: list[Reader] = [
            scores,
            *(reader for reader in (export, sample) if reader),
            _Progress(playback, meter, show, only_logs=only_logs and not sample),
        ]
        elapsed_ns = play(playback, readers, request.span, None if export else ())
    if not elapsed_ns:
        raise InputError("the input ends before its first tick", "", Location(str(request.inputs[0])))
    if elapsed_ns - playback.blueprint.period_ns < request.span.from_ns:
        raise InputError(f"the input ends at {elapsed_ns / 1e9:g} s, before --from", "Give an earlier start.")
    summary = meter.summary()
    fields = summary.fields
    for name, score in scores.finish().items():  # of the whole run, where a status has the last minute's
        if latest := fields["predictions"].get(name):
            fields["predictions"][name] = {"prediction": latest["prediction"], **score.fields()}
    return summary


def _log_events(playback: Playback) -> None:
    for event in playback.events:
        log(event)
    playback.events.clear()
