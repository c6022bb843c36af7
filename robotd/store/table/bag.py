"""Reads a ROS 1 or ROS 2 bag as rows: one for each message, at the time that it was recorded."""

import importlib.util
import math
from collections.abc import Callable, Collection, Generator, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from robotd.errors import InputError, Location, suggest
from robotd.store.table.messages import Fields, fields_of, has_readings, signal_name
from robotd.store.table.ticks import CELLS_IN_A_BLOCK, EMPTY, MAX_COLUMNS, Rows

if TYPE_CHECKING:
    from rosbags.highlevel import AnyReader

METADATA = "metadata.yaml"

_ROS1_START = b"#ROSBAG V"
# An MCAP file's first record begins with its profile.
_ROS2_PROFILE, _PROFILE_AT = b"\x04\0\0\0ros2", 17


def files_of_bag(folder: Path) -> list[Path]:
    """Those of a ROS 2 bag, with its metadata first to stand for it. None, for any other folder."""
    if not (folder / METADATA).is_file():
        return []
    stored = [file for file in folder.iterdir() if file.suffix in (".db3", ".mcap", ".zstd")]
    return [folder / METADATA, *sorted(stored)] if any(map(is_bag, stored)) else []


def is_bag(path: Path) -> bool:
    if path.name == METADATA or path.name.endswith((".bag", ".db3", ".db3.zstd", ".mcap.zstd")):
        return True
    with path.open("rb") as file:
        start = file.read(_PROFILE_AT + len(_ROS2_PROFILE))
    return start.startswith(_ROS1_START) or start[_PROFILE_AT:] == _ROS2_PROFILE


class Bag:
    timed = True
    time_column = None
    text_columns = frozenset[int]()
    skipped_lines = first_skipped_line = 0

    def __init__(self, path: Path) -> None:
        """Reads it through, since arrays and frames may show their fields in any message."""
        self._path = path.parent if path.name == METADATA else path
        self.file = str(self._path)
        self.header = Location(self.file)
        self.progress = 0.0
        self._topics: dict[str, str] = {}  # by signal
        self._labelled: set[str] = set()
        with self._opened() as reader:
            known = reader.typestore.fielddefs
            self.unread = sorted({each.topic for each in reader.connections if each.msgtype not in known})
            topics = {each.topic for each in reader.connections if has_readings(each.msgtype)}
            for topic, _, fields in self._messages(reader, topics - set(self.unread)):
                self._add_signals(topic, fields)
        self.names = sorted(self._topics)
        if not self.names:
            cause = "the bag has no message with numbers to learn from"
            if self.unread:
                cause += f", and does not define the types of {', '.join(self.unread)}"
            raise InputError(cause, "Record topics such as odometry or an IMU.", self.header)

    def column(self, name: str) -> int:
        if name not in self._topics:
            raise InputError(f"no signal is named '{name}'", suggest(name, self.names), self.header)
        return self.names.index(name)

    def blocks(
        self, columns: Sequence[int], needed: int, words: Mapping[int, Callable[[str], float]]
    ) -> Iterator[Rows]:
        """As a table's, but every field is a number. All topics give rows, so a rare one makes no break."""
        by_topic: dict[str, list[tuple[int, str, float]]] = {}
        for place, column in enumerate(columns):
            name = self.names[column]
            # A list that has shrunk has lost its entry. A joint or a frame is only left for another message.
            absent = EMPTY if name in self._labelled else math.nan
            by_topic.setdefault(self._topics[name], []).append((place, name, absent))
        count, most = 0, 1 + CELLS_IN_A_BLOCK // (len(columns) + 16)
        with self._opened() as reader, closing(self._messages(reader, by_topic)) as messages:
            while True:
                times_s, values = [], np.full((most, len(columns)), EMPTY)
                for row, (topic, time_s, fields) in enumerate(islice(messages, most)):
                    times_s.append(time_s)
                    for place, name, absent in by_topic.get(topic, ()):
                        values[row, place] = fields.numbers.get(name, absent)
                if not times_s:
                    return
                lines = count + 1 + np.arange(len(times_s))
                count += len(times_s)
                self.progress = min(count / max(reader.message_count, 1), 1.0)
                yield Rows(lines, np.array(times_s), values[: len(times_s)])

    def _add_signals(self, topic: str, fields: Fields) -> None:
        self._labelled |= fields.labelled
        for name in fields.numbers:
            if (other := self._topics.setdefault(name, topic)) != topic:
                cause = f"the topics {other} and {topic} both give the signal '{name}'"
                raise InputError(cause, "Leave one of them out of the bag.", self.header)
        if len(self._topics) > MAX_COLUMNS:
            cause = f"with {topic}, the bag has more than the limit of {MAX_COLUMNS:,} signals"
            raise InputError(cause, "Keep the topics that the config uses.", self.header)

    @staticmethod
    def _messages(
        reader: "AnyReader", topics: Collection[str]
    ) -> Generator[tuple[str, float, Fields], None, None]:
        """Every message's topic and time. Only those of `topics` are decoded."""
        names, nothing = {topic: signal_name(topic) for topic in topics}, Fields({}, set())
        start_ns, latest_ns = reader.start_time, 0
        for connection, time_ns, data in reader.messages():
            fields = nothing
            if connection.topic in names:
                fields = fields_of(reader.deserialize(data, connection.msgtype), names[connection.topic])
            # The files of a split bag may overlap by a few messages.
            latest_ns = max(latest_ns, time_ns)
            yield connection.topic, (latest_ns - start_ns) / 1e9, fields

    @contextmanager
    def _opened(self) -> Iterator["AnyReader"]:
        if not importlib.util.find_spec("rosbags"):
            cause = "this is a ROS bag, and robotd's `ros` extra is not installed"
            next_step = "In robotd's folder run `pip install -c requirements.txt -e '.[ros]'`."
            raise InputError(cause, next_step, self.header)
        from rosbags.highlevel import AnyReader
        from rosbags.typesys import Stores, get_typestore

        try:
            # Bags from before ROS 2 Iron define no types, and Humble is the last of those.
            with AnyReader([self._path], default_typestore=get_typestore(Stores.ROS2_HUMBLE)) as reader:
                yield reader
        except InputError:
            raise
        except Exception as error:  # Damage shows as the error of whichever decoder meets it.
            cause = f"cannot read the bag: {str(error).rstrip('.') or type(error).__name__}"
            next_step = "If its recorder was killed, mend it with `rosbag reindex` or `ros2 bag reindex`."
            raise InputError(cause, next_step, self.header) from error
