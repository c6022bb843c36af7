"""Finds the last file before a span from which a replay gives what it would from the input's start."""

import contextlib
import io
import struct
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from mcap.records import Channel, Statistics
from mcap.stream_reader import StreamReader
from mcap.writer import MCAP0_MAGIC

from robotd.compiler.blueprint import Blueprint
from robotd.events import Event
from robotd.offline.replay.recordings import recorded_blueprint
from robotd.persistence.recording import horde_layout
from robotd.scoring.tap import demons_named
from robotd.store.recording.format import TOPICS, Kind, Setup, Sync, Tick
from robotd.store.recording.reader import RecordingReader

_FOOTER = struct.Struct("<QQI8s")


class Start(NamedTuple):
    file: int = 0
    elapsed_ns: int = 0
    events: Sequence[Event] = ()


class _Blueprints(dict[str, Blueprint]):
    def of(self, setup: Setup, path: Path) -> Blueprint:
        if (key := f"{setup.format}{setup.config}{setup.hardware}") not in self:
            self[key] = recorded_blueprint(setup, path)
        return self[key]


def find_start(paths: Sequence[Path], from_ns: int, demons: Sequence[str] | None) -> Start:
    """`demons` names those whose predictions matter: all if it is empty, and none if it is None."""
    blueprints, start, elapsed_ns, passed_over = _Blueprints(), Start(), 0, None
    for number, path in enumerate(paths):
        records = iter(RecordingReader(path))
        setup, sync = next(records, None), next(records, None)
        if not (isinstance(setup, Setup) and isinstance(sync, Sync)):
            continue
        blueprint = blueprints.of(setup, path)
        if sync.horde == "fresh" or _holds(sync, blueprint, demons):
            start, passed_over = Start(number, elapsed_ns), None
        elif number:
            passed_over = path
        if number + 1 == len(paths):
            break
        # One run has one tick rate, and only a clip may hold several runs.
        ticks = None if sync.reason == "clip" else _indexed_ticks(path)
        if ticks is not None:
            elapsed_ns += ticks * blueprint.period_ns
        for record in records if ticks is None else ():
            if isinstance(record, Setup):
                blueprint = blueprints.of(record, path)
            elapsed_ns += blueprint.period_ns * isinstance(record, Tick)
            if elapsed_ns > from_ns:
                break
        if elapsed_ns > from_ns:
            break
    events = []
    if start.file:
        message = f"The replay starts at {start.elapsed_ns / 1e9:g} s, from the state that this file holds."
        events.append(
            Event("earlier_files_skipped", "info", {"message": message, "file": str(paths[start.file])})
        )
    if passed_over:
        message = (
            "This file lacks the state of some demons that are asked for, so earlier files are replayed too. "
            "A file holds those that the config reads, and a sample of the others."
        )
        events.append(Event("earlier_files_needed", "info", {"message": message, "file": str(passed_over)}))
    return start._replace(events=events)


def _holds(sync: Sync, blueprint: Blueprint, demons: Sequence[str] | None) -> bool:
    """Weights without their traces, as from another build, would go on a little differently."""
    if sync.horde != "included" or sync.layout not in (
        horde_layout(blueprint),
        horde_layout(blueprint, version=2),
    ):
        return False
    if demons is None or len(sync.names) == blueprint.n_demons:
        return True
    held, families = set(sync.names), [demons_named(blueprint, name) for name in demons]
    return bool(families) and all(
        family and all(blueprint.catalog.name(demon) in held for demon in family) for family in families
    )


def _indexed_ticks(path: Path) -> int | None:
    """From the summary at the end, which a file that was cut short lacks."""
    with path.open("rb") as file, contextlib.suppress(Exception):  # mcap has many errors for bad bytes.
        file.seek(-_FOOTER.size, io.SEEK_END)
        summary_start, _, _, magic = _FOOTER.unpack(file.read())
        if magic != MCAP0_MAGIC or not summary_start:
            return None
        file.seek(summary_start)
        channels = {}
        for record in StreamReader(file, skip_magic=True).records:
            if isinstance(record, Channel):
                channels[record.topic] = record.id
            elif isinstance(record, Statistics):
                return record.channel_message_counts.get(channels[TOPICS[Kind.TICK]], 0)
    return None
