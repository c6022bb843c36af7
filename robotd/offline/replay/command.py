"""`robotd replay`. It writes only the files that it is asked for, never the live state."""

import contextlib
import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from robotd.config.loader import load_config
from robotd.console import log, require_stdout
from robotd.core.meter import Meter
from robotd.errors import InputError, Location, RobotdError
from robotd.events import Event
from robotd.offline.progress import PROGRESS_EVERY_NS, progress_bar
from robotd.offline.replay.export import CsvExport, McapExport, is_mcap_export
from robotd.offline.replay.files import Kinds, Output, find_inputs, logs_beside
from robotd.offline.replay.playback import Playback, open_playback
from robotd.offline.replay.recordings import RecordingPlayback
from robotd.offline.replay.verify import Clipper, Verifier
from robotd.persistence.checkpoints import save_now, start_from
from robotd.scoring.scorers import Scorer
from robotd.store.checkpoint.file import CheckpointFile
from robotd.store.files import has_receipt
from robotd.store.state_dir import Lineage, combined
from robotd.store.table.log import TableOptions

STATUS_EVERY_NS = 5_000_000_000
_OUTPUT_KINDS: dict[str, Kinds] = {
    "export": {".csv": has_receipt, ".mcap": is_mcap_export},
    "cut": {".mcap": None},
    "save_checkpoint": {".npz": None},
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


def replay(request: Replay) -> Event:
    """Returns the summary, which it has also logged."""
    paths = find_inputs(request.inputs)
    _check(request)
    outputs = _outputs(request, paths)
    with logs_beside(outputs.values()):
        return _replay(request, paths, outputs)


def _replay(request: Replay, paths: Sequence[Path], outputs: Mapping[str, Output]) -> Event:
    config = load_config(request.config) if request.config else None
    playback = open_playback(paths, config, request.table, as_recorded=request.start_from is None)
    recorded = playback if isinstance(playback, RecordingPlayback) else None
    lineages: set[Lineage] = recorded.lineages if recorded else {"table"}
    if request.start_from:
        checkpoint = CheckpointFile(request.start_from)
        lineages.add(checkpoint.header.lineage)
        playback.events += start_from(playback.agent, [checkpoint])
    verifier = Verifier(recorded) if recorded and request.verify else None
    try:
        with contextlib.ExitStack() as drafts:
            export = clipper = None
            if request.export:
                kind = McapExport if request.export.suffix.lower() == ".mcap" else CsvExport
                export = kind(drafts.enter_context(outputs["export"].opened()), request.demons)
            if recorded and request.cut:
                clip = drafts.enter_context(outputs["cut"].opened())
                clipper = Clipper(recorded, clip, round(request.from_s * 1e9))
            measured = _run(playback, Meter(recorded.core if recorded else playback.agent), export, request)
            fields = measured.fields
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
    changes_learning = "--config" if request.config else "--start-from" if request.start_from else None
    if changes_learning and (flag := "--verify" if request.verify else "--cut" if request.cut else None):
        cause = f"{flag} needs a recording replayed as it was made, and {changes_learning} changes that"
        raise InputError(cause, "Leave one of them out.")
    if request.demons and not request.export:
        raise InputError("--demon chooses the columns of an export", "Add --export FILE.csv.")
    if not 0 <= request.from_s < (math.inf if request.to_s is None else request.to_s):
        raise InputError("the span from --from to --to is empty", "Give both in seconds from the start.")
    if request.from_s and not (request.export or request.cut):
        raise InputError("--from says where an export or a cut begins", "Add --export or --cut.")


def _outputs(request: Replay, paths: Sequence[Path]) -> dict[str, Output]:
    used, outputs = [*paths, *filter(None, (request.config, request.start_from))], {}
    for option, kinds in _OUTPUT_KINDS.items():
        if path := getattr(request, option):
            outputs[option] = Output(path, kinds)
            outputs[option].check(used)
            used.append(path)
    return outputs


def _run(playback: Playback, meter: Meter, export: CsvExport | McapExport | None, request: Replay) -> Event:
    from_ns, to_ns = round(request.from_s * 1e9), math.inf if request.to_s is None else request.to_s * 1e9
    elapsed_ns, scorer = 0, Scorer(playback.agent.watch.names)
    playback.agent.warm_up()
    with progress_bar("Replaying") as show_progress:
        began_ns = progress_at_ns = status_at_ns = time.perf_counter_ns()
        for tick in playback:
            meter.tick(time.perf_counter_ns() - began_ns)
            scorer.add(playback.agent)
            if export and elapsed_ns >= from_ns:
                export.add_row(tick, elapsed_ns, playback)
            if playback.events:
                _log_events(playback)
            if began_ns - progress_at_ns >= PROGRESS_EVERY_NS:
                progress_at_ns = began_ns
                show_progress(playback.progress)
                if began_ns - status_at_ns >= STATUS_EVERY_NS:
                    status_at_ns = began_ns
                    log(meter.status())
                    if not (request.export or request.cut or request.save_checkpoint or request.verify):
                        require_stdout()  # The log is all that was asked for.
            elapsed_ns += playback.blueprint.period_ns
            if elapsed_ns >= to_ns - 0.5:
                break
            began_ns = time.perf_counter_ns()
    if not elapsed_ns:
        raise InputError("the input ends before its first tick", "", Location(str(request.inputs[0])))
    if elapsed_ns - playback.blueprint.period_ns < from_ns:
        raise InputError(f"the input ends at {elapsed_ns / 1e9:g} s, before --from", "Give an earlier start.")
    summary = meter.summary()
    fields = summary.fields
    for name, score in scorer.finish().items():  # of the whole run, where a status has the last minute's
        if latest := fields["predictions"].get(name):
            fields["predictions"][name] = {"prediction": latest["prediction"], **score.fields()}
    return summary


def _log_events(playback: Playback) -> None:
    for event in playback.events:
        log(event)
    playback.events.clear()
