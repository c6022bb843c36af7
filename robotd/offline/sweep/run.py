"""`robotd sweep`: a grid of config values on recordings or emulator seeds, ranked against true returns."""

import contextlib
import hashlib
import importlib.util
import math
from collections import Counter
from collections.abc import Generator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from robotd.compiler.catalog import Catalog
from robotd.compiler.option_models import with_model_demons
from robotd.config.agent import Each
from robotd.config.loader import ConfigFile, load_config
from robotd.console import log
from robotd.errors import InputError, RobotdError, suggest
from robotd.events import Event
from robotd.offline.progress import progress_bar
from robotd.offline.replay.files import find_inputs
from robotd.offline.sweep.grid import GridAxis, Setting, asked, describe, parse_axes, settings_of
from robotd.offline.sweep.job import Emulated, Files, Job, JobResult, Recorded, run_job
from robotd.offline.sweep.results import RankedSetting, SweepFolder, has_no_effect, ranked
from robotd.persistence.build_id import code_id
from robotd.robot.hardware import resolve_hardware
from robotd.sim.mechanics.world import load_world
from robotd.store.table.log import TableOptions

DEFAULT_SEEDS, DEFAULT_SECONDS = 3, 300.0
MAX_JOBS = 50_000
# The scheduler holds all of it in memory.
MAX_DATA_BYTES = 4 * 10**9
LOGGED_RANKS = 5


@dataclass(frozen=True)
class Sweep:
    config: Path
    grid: Sequence[str]
    output: Path
    inputs: Sequence[Path] = ()
    seeds: int | None = None
    seconds: float | None = None
    demons: Sequence[str] = ()
    table: TableOptions = field(default_factory=TableOptions)
    scheduler: str | None = None
    workers: int | None = None
    serial: bool = False


def sweep(request: Sweep) -> list[RankedSetting]:
    _check(request)
    base, axes = load_config(request.config), parse_axes(request.grid)
    settings = settings_of(base, axes)
    n_seeds = 0 if request.inputs else request.seeds or DEFAULT_SEEDS
    if (count := len(settings) * (n_seeds or len(request.inputs))) > MAX_JOBS:
        raise InputError(f"these are {count:,} jobs, and the limit is {MAX_JOBS:,}", "Try fewer.")
    groups = _groups(base, settings, request)
    recorded, data = _read_inputs(request)
    sources = [*map(str, request.inputs), *(f"seed {seed}" for seed in range(n_seeds))]
    jobs: dict[str, Job] = {}
    labels: dict[str, dict[str, str]] = {}
    keys: list[list[str]] = []
    for values, config in settings:
        keys.append([])
        scored = _comparable(config, request.demons)
        own: Sequence[Recorded | Emulated] = recorded or _emulated(config, n_seeds, request)
        for name, source in zip(sources, own, strict=True):
            job = Job(config, source, scored, code_id())
            keys[-1].append(key := job.key())
            jobs[key], labels[key] = job, {"setting": describe(axes, values), "on": name}

    folder = SweepFolder(request.output, request.config)
    try:
        results = _finish(request, folder, jobs, labels, data)
        by_setting = ([results[key] for key in row] for row in keys)
        rows = ranked(list(map(RankedSetting, settings, groups, by_setting)))
        _require_a_winner(rows)
        folder.write_results(axes, sources, rows)
    except KeyboardInterrupt:
        log(Event("sweep_interrupted", "warning", {"message": "The same command goes on from here"}))
        raise
    except OSError as error:
        raise RobotdError(f"the sweep could not go on: {error}", "Finished jobs are kept.") from error
    _log_results(request, axes, rows, folder)
    if failed := sum(bool(result.failure) for result in results.values()):
        next_step = f"{folder.table} has the rest, and the causes. The same command tries only these again."
        raise RobotdError(f"{failed} of {len(jobs)} jobs failed", next_step)
    return rows


def _check(request: Sweep) -> None:
    if request.inputs and (request.seeds, request.seconds) != (None, None):
        raise InputError("--seeds and --seconds are for the emulator", "Leave out them or the recordings.")
    if not request.inputs and request.table != TableOptions():
        raise InputError(
            "--time-column, --time-unit, --decimal and --columns are for tables", "Name a table."
        )
    if request.seconds is not None and not 0 < request.seconds < math.inf:
        raise InputError("--seconds must be a number above 0", f"Leave it out for {DEFAULT_SECONDS:g}.")
    if request.serial + (request.scheduler is not None) + (request.workers is not None) > 1:
        raise InputError("--scheduler, --workers and --serial each say where jobs run", "Give only one.")
    if not (request.serial or all(map(importlib.util.find_spec, ("distributed", "cryptography")))):
        next_step = "In robotd's folder run `pip install -c requirements.txt -e '.[sweep]'`, or add --serial."
        raise InputError("a sweep runs on Dask, and robotd's `sweep` extra is not installed", next_step)


def _families(config: ConfigFile, names: Sequence[str]) -> list[str]:
    catalog = Catalog(with_model_demons(config, ()).value.demons)
    families = []
    for name in names:
        # What a pattern matches is known only to the job, which checks the member's name.
        declared = config.value.demons.get(stem := name.partition("[")[0])
        if declared and any(isinstance(values, Each) for _, values in declared):
            families.append(stem)
            continue
        demon = catalog.find(name)
        if demon is None and name not in catalog.families:
            raise InputError(f"no demon is named '{name}'", suggest(name, catalog.some_names()))
        families.append(name if demon is None else catalog.family_of(demon).name)
    return families or list(catalog.families)


def _comparable(config: ConfigFile, names: Sequence[str]) -> tuple[str, ...]:
    """Those of the names, or of all families, that are not weeded: each setting would weed its own way."""
    value, families = with_model_demons(config, ()).value, _families(config, names)
    weeded = {family for family in families if value.demons[family].weed and not value.weeding.paused}
    if not weeded:
        return tuple(names)
    kept = [name for name, family in zip(names or families, families, strict=True) if family not in weeded]
    if not kept:
        cause = "weeded demons ask other questions under each setting, and there are no others to score"
        raise InputError(cause, "Declare a demon of your own, or set weeding.paused.")
    return tuple(kept)


def _groups(base: ConfigFile, settings: Sequence[Setting], request: Sweep) -> list[int]:
    """Numbers the sets of questions in the grid. The config's own come first."""
    own, *questions = (
        asked(
            with_model_demons(config, ()).value,
            _families(config, request.demons),
            emulated=not request.inputs,
        )
        for config in (base, *(setting.config for setting in settings))
    )
    distinct = sorted(dict.fromkeys(questions), key=lambda these: these != own)
    return [distinct.index(these) + 1 for these in questions]


def _read_inputs(request: Sweep) -> tuple[list[Recorded], dict[str, Files]]:
    found = [find_inputs([given]) for given in request.inputs]
    if (size := sum(path.stat().st_size for paths in found for path in paths)) > MAX_DATA_BYTES:
        cause = f"the inputs hold {size / 1e9:.1f} GB, and the limit is {MAX_DATA_BYTES / 1e9:g}"
        raise InputError(cause, "Name fewer.")
    sources, data = [], dict[str, Files]()
    for paths in found:
        files = [path.read_bytes() for path in paths]
        digest = hashlib.sha256(b"".join(hashlib.sha256(file).digest() for file in files)).hexdigest()
        data[digest] = files
        sources.append(Recorded(tuple(map(str, paths)), digest, request.table))
    return sources, data


def _emulated(config: ConfigFile, n_seeds: int, request: Sweep) -> list[Emulated]:
    if config.value.columns is not None:
        raise config.error(("columns",), "this config is for table logs", "Name a table after it.")
    hardware, world = resolve_hardware(config), load_world(config).text
    return [Emulated(seed, request.seconds or DEFAULT_SECONDS, hardware, world) for seed in range(n_seeds)]


def _finish(
    request: Sweep,
    folder: SweepFolder,
    jobs: Mapping[str, Job],
    labels: Mapping[str, Mapping[str, str]],
    data: Mapping[str, Files],
) -> dict[str, JobResult]:
    """Runs the jobs that no earlier sweep has finished."""
    results = {key: result for key in jobs if (result := folder.recall(key))}
    waiting = {key: job for key, job in jobs.items() if key not in results}
    log(Event("sweep_started", "info", {"jobs": len(jobs), "done_earlier": len(results)}))
    with (
        progress_bar("Sweeping") as show_progress,
        contextlib.closing(_run(request, waiting, data)) as running,
    ):
        for key, result in running:
            results[key] = result
            if result.failure:
                log(Event("job_failed", "error", {"message": result.failure, **labels[key]}))
            else:
                folder.remember(key, result)
                log(Event("job_done", "info", {**labels[key], "left": len(jobs) - len(results)}))
            show_progress(len(results) / len(jobs))
    return results


def _run(
    request: Sweep, jobs: Mapping[str, Job], data: Mapping[str, Files]
) -> Generator[tuple[str, JobResult], None, None]:
    if request.serial or not jobs:
        for key, job in jobs.items():
            yield key, run_job(job, data[job.source.digest] if isinstance(job.source, Recorded) else ())
        return
    # Imported late, since Dask is optional.
    from robotd.offline.sweep.cluster import connected, run_on

    with connected(request.scheduler, request.workers, len(jobs)) as client:
        yield from run_on(client, jobs, data)


def _require_a_winner(rows: Sequence[RankedSetting]) -> None:
    if any(row.rank for row in rows):
        return
    failures = Counter(result[1:] for row in rows for result in row.results if result.failure)
    if failures:
        (failure, status), _ = failures.most_common(1)[0]
        kind = InputError if status == InputError.exit_status else RobotdError
        raise kind("no setting could be ranked", failure)
    next_step = "Give it data long enough for returns to vary, in which the demons' policies are followed."
    raise InputError("no demon could be scored", next_step)


def _log_results(
    request: Sweep, axes: Sequence[GridAxis], rows: Sequence[RankedSetting], folder: SweepFolder
) -> None:
    config = rows[0].setting.config
    scored = {name for row in rows for name in row.by_demon}
    unscored = [
        family
        for family in dict.fromkeys(_families(config, request.demons))
        if not any(name == family or name.startswith(f"{family}[") for name in scored)
    ]
    if unscored:
        message = (
            "These are weeded, unsampled, too seldom followed in a recording, or short of varied returns"
        )
        log(Event("demons_not_scored", "warning", {"message": message, "demons": unscored[:20]}))
    if rows[-1].group > 1:
        message = (
            "The grid changes what is asked, so settings are ranked only against those that ask the same"
        )
        log(Event("questions_differ", "warning", {"message": message, "groups": rows[-1].group}))
    for number, axis in enumerate(axes):
        if has_no_effect(number, rows):
            message = (
                f"{axis.key} changed no error, so its best value is just the first. "
                "The scored demons may set their own, or the input may not depend on it"
            )
            log(Event("key_without_effect", "warning", {"message": message, "key": axis.key}))
    for row in rows:
        if row.rank and row.rank <= LOGGED_RANKS:
            fields = {"message": describe(axes, row.setting.values), "rank": row.rank}
            fields |= {"error": float(f"{row.error:.6g}")}
            fields |= {"group": row.group} if rows[-1].group > 1 else {}
            fields |= {"config": folder.best(row.group)} if row.rank == 1 else {}
            log(Event("ranked", "info", fields))
    log(Event("summary", "info", {"settings": len(rows), "demons": len(scored), "table": folder.table}))
