"""Opens old data for playback, be it recordings or a table."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from robotd.config.loader import ConfigFile
from robotd.errors import InputError, Location
from robotd.offline.playback import Playback
from robotd.offline.table_playback import TablePlayback
from robotd.offline.trace_playback import TracePlayback
from robotd.store.table.cells import Decimal
from robotd.store.table.ticks import TimeUnit
from robotd.store.trace_reader import is_recording


class TableOptions(NamedTuple):
    time_column: str | None = None
    time_unit: TimeUnit = "s"
    decimal: Decimal | None = None


def open_playback(
    paths: Sequence[Path],
    config: ConfigFile | None,
    table: TableOptions | None = None,
    *,
    as_recorded: bool = True,
) -> Playback:
    table = table or TableOptions()
    tables = [path for path in paths if not is_recording(path)]
    if not tables:
        if table.time_column or table.decimal:
            raise InputError("--time-column and --decimal are for tables", "Leave them out for a recording.")
        return TracePlayback(paths, config, as_recorded=as_recorded)
    location = Location(str(tables[0]))
    if len(paths) > 1:
        next_step = "Replay tables one by one, joined by --save-checkpoint and --start-from."
        raise InputError("this is no recording, and a table must be the only input", next_step, location)
    if config is None:
        next_step = "If it is a table, add --config with the questions to ask of it."
        raise InputError("this is not an MCAP recording", next_step, location)
    return TablePlayback(paths[0], config, **table._asdict())
