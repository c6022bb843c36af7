"""What `robotd check` prints about a config: its demons, their costs, and the weights that they keep."""

import os
import time
from collections.abc import Iterator
from dataclasses import fields, replace
from pathlib import Path

import numpy as np
from rich.console import Console
from rich.table import Table

from robotd.compiler.advice import AtRest, advise, exclusion_notes
from robotd.compiler.blueprint import Blueprint
from robotd.compiler.build import build_for_robot, build_for_table
from robotd.compiler.catalog import Family, label_of
from robotd.config.agent import DemonConfig, Generator
from robotd.config.loader import ConfigFile
from robotd.console import printable
from robotd.errors import InputError
from robotd.footprint import demon_bytes, format_bytes, require_memory
from robotd.horde.banks import Banks, memory_bytes
from robotd.horde.horde import default_threads
from robotd.offline.replay.survey import is_named_like_a_clock
from robotd.offline.replay.table import TablePlayback
from robotd.offline.simulate import Simulation
from robotd.persistence.checkpoints import checkpoint_cost, preview, start_from
from robotd.persistence.recording import included_slots
from robotd.persistence.state import unused_agent
from robotd.store.checkpoint.file import CheckpointFile
from robotd.store.state_dir import Lineage, known_state_dirs
from robotd.store.table.log import TableOptions

# The daemon and its side processes, with the one that prepares a reload.
PROGRAM_BYTES = 370 * 10**6
# Of a tick in a recording, compressed and raw, measured on the emulator. Predictions hardly compress.
_TICK_BYTES, _RAW_TICK_BYTES, _PREDICTION_BYTES = 52, 120, 4
_LINEAGES: tuple[Lineage, ...] = ("robot", "emulator")


def cost_lines(blueprint: Blueprint) -> Iterator[str]:
    demons, saves = demon_bytes(blueprint), checkpoint_cost(unused_agent(blueprint))
    if not blueprint.environment.is_robot:
        yield f"Memory:    {format_bytes(demons)} for the demons"
        return
    peak = format_bytes(demons + saves.peak_memory_bytes + PROGRAM_BYTES)
    yield f"Memory:    {format_bytes(demons)} for the demons; about {peak} at the peak, with robotd itself"
    recorded, record = recording_bytes_per_day(blueprint), blueprint.config.value.record
    yield f"Disk:      about {format_bytes(saves.bytes_per_day + recorded)} written in a day of driving"
    if saves.file_bytes:
        yield f"           checkpoints: {format_bytes(saves.file_bytes)} every {_span(saves.every_s)}"
    if recorded:
        cap_bytes = record.max_total_mb * 1e6
        held = f"the cap of {format_bytes(cap_bytes)} holds {_span(86_400 * cap_bytes / recorded)}"
        yield f"           recordings: {format_bytes(recorded)} a day, so {held}"


def recording_bytes_per_day(blueprint: Blueprint) -> float:
    config = blueprint.config.value
    if not config.record.enabled:
        return 0
    ticks, predictions = 86_400 * config.loop.rate_hz, _PREDICTION_BYTES * len(blueprint.recorded)
    files = ticks * (_RAW_TICK_BYTES + predictions) / config.record.file_bytes
    # A file opens with its demons' weights, twice over. Those of unvisited features compress to nothing.
    opening = blueprint.shape.demon_bytes * len(included_slots(blueprint))
    return ticks * (_TICK_BYTES + predictions) + files * opening


def weight_lines(blueprint: Blueprint, given_state_dir: Path | None) -> Iterator[str]:
    config = blueprint.config.value.checkpoints
    if not blueprint.environment.is_robot or not config.enabled:
        return
    state_dirs, told = known_state_dirs(given_state_dir), False
    for state_dir in state_dirs:
        if os.access(state_dir, os.F_OK) and not os.access(state_dir, os.R_OK | os.X_OK):
            yield f"Weights:   unknown for {state_dir}, which you may not read"
            told = True
            continue
        for lineage in _LINEAGES:
            if not (foreseen := preview(blueprint, state_dir, lineage)):
                continue
            told, (demons, learners) = True, foreseen
            yield f"Weights:   of the {lineage}, in {state_dir}"
            yield f"           kept: {demons.kept:,} of {blueprint.n_demons:,} demons"
            if demons.fresh:
                yield f"           start fresh: {demons.fresh:,} ({', '.join(demons.fresh_names)})"
            if learners:
                yield f"           learners that start fresh: {', '.join(learners)}"
            if demons.unused:
                hours = f"kept aside for {config.keep_unused_hours:g} hours of running"
                yield f"           no longer used: {demons.unused:,}, {hours}"
    if not told:
        yield f"Weights:   all start fresh; none are saved in {' or '.join(map(str, state_dirs))}"


def _span(seconds: float) -> str:
    for unit, length_s in (("days", 86_400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * length_s:
            return f"{seconds / length_s:,.0f} {unit}"
    return f"{seconds:.3g} s"


# Small enough to measure beside a running daemon.
SAMPLE_BYTES = 250 * 10**6
LARGEST_CACHE_BYTES = 64 * 10**6
CONNECT_S = 1.5
TICKS = 200


def tick_cost_ms(blueprint: Blueprint) -> float:
    """The mean over a short drive. A large horde is measured on some of its banks, and scaled up."""
    sample = _sample(blueprint)
    simulation = Simulation(sample, seed=0)
    core = simulation.core
    core.agent.horde.close()  # On one thread, CPU time tells the cost whatever else the computer is doing.
    core.warm_up()
    simulation.run(CONNECT_S)
    acting_ns, learning_ns = np.zeros(TICKS), np.zeros(TICKS)
    # The banks that are left out would have pushed the others out of the caches.
    per_tick = blueprint.shape.step_bytes * (blueprint.n_demons - sample.n_demons)
    stand_in = np.zeros(min(per_tick, LARGEST_CACHE_BYTES), np.uint8)
    for tick in range(TICKS):
        stand_in += 1
        started = time.thread_time_ns()
        simulation.act()
        acted = time.thread_time_ns()
        core.learn()
        acting_ns[tick], learning_ns[tick] = acted - started, time.thread_time_ns() - acted
    threads = blueprint.config.value.loop.threads or default_threads(blueprint.banks, blueprint.shape)
    scale = max(blueprint.n_demons, 1) / max(sample.n_demons, 1) / min(threads, len(os.sched_getaffinity(0)))
    costs = (acting_ns + scale * learning_ns).reshape(10, -1).mean(axis=1)
    return float(np.median(costs)) / 1e6  # The median of spans leaves out the loading of a kernel.


def _sample(blueprint: Blueprint) -> Blueprint:
    """Every few banks. Whatever reads another demon reads one of these instead, which costs the same."""
    banks, sources = blueprint.banks, blueprint.sources
    stride = memory_bytes(banks, blueprint.shape) // SAMPLE_BYTES + 1
    if stride == 1:
        return blueprint
    kept = Banks(**{field.name: getattr(banks, field.name)[::stride].copy() for field in fields(banks)})
    by_bank = {
        name: getattr(sources, name)[::stride].copy() for name in ("policy", "beta", "lam", "interest")
    }
    return replace(
        blueprint,
        banks=kept,
        sources=sources._replace(**by_bank),
        read_demons=blueprint.read_demons._replace(slots=blueprint.read_demons.slots % kept.n_demons),
        slot_of=blueprint.slot_of % kept.n_demons,
        demon_at=blueprint.demon_at[: kept.n_demons],
        pool=None,
        watched=blueprint.watched[:0],
    )


LISTED_MEMBERS = 12


def build_for_check(config: ConfigFile) -> Blueprint:
    value = config.value
    if value.columns is None:
        return build_for_robot(config)
    off_policy = value.models or any(declared.pi != "behavior" for declared in value.demons.values())
    clocks = {column for column in value.columns if is_named_like_a_clock(column)}
    actions = list(value.actions) if off_policy else []
    try:
        return build_for_table(config, value.columns, actions, clocks)
    except InputError:  # Only the data could tell whether a column such as `lap_time` is a clock.
        return build_for_table(config, value.columns, actions)


def build_with_table(config: ConfigFile, table: Path, options: TableOptions, start: Path | None) -> Blueprint:
    playback = TablePlayback(table, config, options)
    if start:
        start_from(playback.agent, [CheckpointFile(start)])
    return playback.blueprint


def range_lines(blueprint: Blueprint) -> Iterator[str]:
    for number, (axis, low, high) in enumerate(blueprint.features.automatic_ranges()):
        found = f"[{low:.6g}, {high:.6g}]" if low < high else "none yet; it takes a table in which it varies"
        yield f"{'' if number else 'Ranges:':11}{axis.signal.text}: {found}"


def print_check(blueprint: Blueprint, state_dir: Path | None, console: Console) -> None:
    require_memory(blueprint)
    console.print(_demon_table(blueprint))
    shape, loop = blueprint.shape, blueprint.config.value.loop
    actions = ", ".join(f"{number} {name}" for number, name in enumerate(blueprint.actions))
    lines = [
        f"Demons:    {blueprint.n_demons:,} in {len(blueprint.banks):,} banks",
        f"Features:  {shape.n_features:,}, of which {shape.n_active:,} are active",
        *range_lines(blueprint),
        f"Actions:   {actions}",
        *(f"           {note}" for note in exclusion_notes(blueprint)),
        *cost_lines(blueprint),
    ]
    warnings = [str(advice) for advice in advise(blueprint)]
    if blueprint.environment.is_robot:
        cost_ms, budget_ms = tick_cost_ms(blueprint), loop.budget_ns / 1e6
        lines.append(f"Tick:      {cost_ms:.3g} ms on this computer; the budget is {budget_ms:g} ms")
        if cost_ms > budget_ms:
            warnings.append(
                f"demons will take turns: about {1 - budget_ms / cost_ms:.0%} of learning is skipped."
            )
    for line in [
        *lines,
        *weight_lines(blueprint, state_dir),
        *(f"Warning: {warning}" for warning in warnings),
    ]:
        console.print(printable(line), soft_wrap=True)
    console.print(f"{printable(blueprint.config.file)} is valid.", soft_wrap=True)


def _demon_table(blueprint: Blueprint) -> Table:
    table = Table(box=None, pad_edge=False)
    for heading in ("Demon", "Policy", "Time scale", "Predicts"):
        table.add_column(heading, overflow="fold")
    rest = AtRest(blueprint)
    for family in blueprint.catalog.families.values():
        for row in _rows(blueprint, family, rest):
            table.add_row(*map(printable, row))
    return table


def _rows(blueprint: Blueprint, family: Family, rest: AtRest) -> Iterator[tuple[str, str, str, str]]:
    declared = blueprint.config.value.demons[family.name]
    members = np.arange(family.first, family.first + family.size)
    for demons in members[:, None] if family.size <= LISTED_MEMBERS else [members]:
        banks = np.unique(blueprint.banks.bank_of(blueprint.slot_of[demons]))
        single = len(demons) == 1
        positions = family.positions(demons[0]) if single else {}
        keys = [key for key in ("goal", "z", "r") if key in declared.model_fields_set]
        yield (
            family.member_name(demons[0]) if single else f"{family.name} ({family.size:,} demons)",
            _value(declared, "pi", positions),
            _time_scale(rest.beta[banks], bool(rest.beta_varies[banks].any()), blueprint.period_ns / 1e9),
            "; ".join(f"{key} = {_value(declared, key, positions)}" for key in keys),
        )


def _value(declared: DemonConfig, key: str, positions: dict[str, int]) -> str:
    values = getattr(declared, key)
    if isinstance(values, Generator):
        return "random" if key in positions else f"{values.random:,} random"
    if not isinstance(values, list):
        return label_of(values)
    return label_of(values[positions[key]]) if key in positions else f"{len(values):,} listed"


def _time_scale(betas: np.ndarray, varies: bool, tick_s: float) -> str:
    ends = (f"{tick_s / beta:.3g} s" if beta else "endless" for beta in (betas.max(), betas.min()))
    scale = " to ".join(dict.fromkeys(ends))
    if not varies:
        return scale
    return "varies" if not betas.max() else f"varies; {scale} at rest"
