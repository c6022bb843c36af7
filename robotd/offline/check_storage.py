"""What `robotd check` says about memory, the disk, and the weights that a config would keep."""

import os
from collections.abc import Iterator
from pathlib import Path

from robotd.compiler.blueprint import Blueprint
from robotd.footprint import demon_bytes, format_bytes
from robotd.persistence.checkpoint_contents import unused_agent
from robotd.persistence.checkpoint_resume import preview
from robotd.persistence.checkpoint_saving import checkpoint_cost
from robotd.persistence.recording_records import included_slots, sample_demons
from robotd.store.lineage import Lineage
from robotd.store.state_dir import known_state_dirs

# The daemon and its side processes, with the one that prepares a reload.
PROGRAM_BYTES = 370 * 10**6
# Of a tick in a recording, compressed and raw, measured on the emulator. Predictions hardly compress.
_TICK_BYTES, _RAW_TICK_BYTES, _PREDICTION_BYTES = 52, 120, 4
_LINEAGES: tuple[Lineage, ...] = ("robot", "emulator")


def cost_lines(blueprint: Blueprint) -> Iterator[str]:
    demons, saves = demon_bytes(blueprint), checkpoint_cost(unused_agent(blueprint))
    if blueprint.hardware is None:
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
    ticks, predictions = 86_400 * config.loop.rate_hz, _PREDICTION_BYTES * len(sample_demons(blueprint))
    files = ticks * (_RAW_TICK_BYTES + predictions) / config.record.file_bytes
    # A file opens with its demons' weights, twice over. Those of unvisited features compress to nothing.
    opening = blueprint.shape.demon_bytes * len(included_slots(blueprint))
    return ticks * (_TICK_BYTES + predictions) + files * opening


def weight_lines(blueprint: Blueprint, given_state_dir: Path | None) -> Iterator[str]:
    config = blueprint.config.value.checkpoints
    if blueprint.hardware is None or not config.enabled:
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
