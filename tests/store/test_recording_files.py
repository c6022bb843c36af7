import errno
import os

import numpy as np
import pytest
from mcap.reader import make_reader
from mcap.writer import Writer

from robotd.config.schema import Config, RecordConfig
from robotd.errors import InputError
from robotd.store.pieces import Outbox
from robotd.store.recording import writer as recording_writer
from robotd.store.recording.format import FORMAT_VERSION, Kind, Setup, Sync, Tick, frame
from robotd.store.recording.reader import RecordingReader
from robotd.store.recording.writer import RecordingWriter

SETUP = Setup(
    robotd="", build="", cpu="", run="", unix_time=0, lineage="robot", seed=0, config_file="", config="",
    hardware={}, streamed=[], sample=[], resumed_from=[],
)  # fmt: skip


def tick(number, noise_bytes=2):
    base = np.random.default_rng(number).bytes(noise_bytes)
    controls = [["pause", ["why"]]] * (number == 3)
    notes = {"backups": 7, "reward": 0.1} if number == 4 else {}
    return Tick(
        number, number * 10**8, base, b"i", controls or (), b"s", True, 2, bytes(16), -1, 5, 6, 7, b"", notes
    )


class Rig:
    """A writer on a virtual clock, at ten ticks a second."""

    def __init__(self, state_dir, **settings):
        self.now_s = 0.0
        self.events = []
        self.folder = state_dir / "traces"
        self.writer = RecordingWriter(state_dir, Config(record=RecordConfig(**settings)), lambda: self.now_s)
        self.outbox = Outbox(lambda piece: self.events.extend(self.writer.handle(piece)) is None)

    def record(self, numbers, *, lineage="robot", noise_bytes=2, setup=SETUP):
        self.outbox.put(frame(Kind.NEW_FILE, 0, lineage.encode()))
        self.outbox.put(frame(Kind.SETUP, 0, setup.model_dump_json().encode()))
        self.outbox.put(frame(Kind.SYNC, 0, Sync("start", 0, {}, arrays={"a": np.arange(3)}).encode()))
        for number in numbers:
            self.now_s += 0.1
            self.outbox.put(frame(Kind.TICK, number * 10**8, tick(number, noise_bytes).encode()))
            self.outbox.drain()
        return self

    def finished(self):
        self.outbox.put(frame(Kind.END, 0, b""))
        self.outbox.drain()
        self.events += self.writer.close()
        return max(self.folder.glob("*.mcap"))

    def names(self):
        return sorted(path.name for path in self.folder.iterdir())


def ticks_of(reader):
    return [record for record in reader if isinstance(record, Tick)]


def test_records_come_back_as_written_and_the_mcap_library_reads_them(tmp_path):
    path = Rig(tmp_path).record(range(25), noise_bytes=70_000).finished()
    reader = RecordingReader(path)
    setup, sync, *ticks = reader
    assert (setup, sync.arrays["a"].tolist(), reader.was_cut) == (SETUP, [0, 1, 2], False)
    assert ticks == [tick(number, 70_000) for number in range(25)]
    with path.open("rb") as file:
        assert len(list(make_reader(file, validate_crcs=True).iter_messages(topics=["/robotd/tick"]))) == 25


def test_an_unfinished_file_lacks_at_most_a_second(tmp_path):
    rig = Rig(tmp_path).record(range(58))
    reader = RecordingReader(rig.folder / "00000001-robot.mcap")
    assert len(ticks_of(reader)) >= 48
    assert reader.was_cut
    rig.finished()


@pytest.mark.parametrize("tail", [b"", bytes(4096)], ids=["short", "zero-filled"])
def test_a_file_cut_anywhere_reads_up_to_the_cut(tmp_path, tail):
    path = Rig(tmp_path).record(range(35)).finished()
    whole, counts = path.read_bytes(), []
    for length in range(0, len(whole), 3):
        path.write_bytes(whole[:length] + tail)
        reader = RecordingReader(path)
        ticks = ticks_of(reader)
        assert ticks == [tick(number) for number in range(len(ticks))]
        assert reader.was_cut or len(ticks) == 35
        counts.append(len(ticks))
    assert counts == sorted(counts)
    assert len(set(counts)) == 5


def test_no_damaged_byte_changes_what_is_read(tmp_path):
    path = Rig(tmp_path).record(range(35)).finished()
    whole, refused = path.read_bytes(), 0
    for at in range(len(whole)):
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :])
        try:
            assert ticks_of(RecordingReader(path)) == [tick(number) for number in range(35)]
        except InputError:
            refused += 1
    assert refused > len(whole) / 2


def test_damage_before_a_cut_is_not_taken_for_the_cut(tmp_path):
    rig = Rig(tmp_path).record(range(58))
    data = bytearray((rig.folder / "00000001-robot.mcap").read_bytes())
    rig.finished()
    data[len(data) // 3 : len(data) // 3 + 60] = b"\xff" * 60
    (tmp_path / "a.mcap").write_bytes(data)
    with pytest.raises(InputError, match="damaged near byte"):
        list(RecordingReader(tmp_path / "a.mcap"))


def test_missing_ticks_newer_formats_and_foreign_files_are_refused(tmp_path):
    with pytest.raises(InputError, match="damaged"):
        list(RecordingReader(Rig(tmp_path).record([0, 1, 3]).finished()))
    with pytest.raises(InputError, match="newer robotd"):
        list(
            RecordingReader(
                Rig(tmp_path)
                .record([0], setup=SETUP.model_copy(update={"format": FORMAT_VERSION + 1}))
                .finished()
            )
        )
    foreign = Writer(str(tmp_path / "ros.mcap"))
    foreign.start()
    foreign.add_message(foreign.register_channel("/scan", "cdr", 0), 0, b"x", 0)
    foreign.finish()
    with pytest.raises(InputError, match="did not record"):
        list(RecordingReader(tmp_path / "ros.mcap"))


def test_the_second_of_two_joined_recordings_is_not_silently_dropped(tmp_path):
    path = Rig(tmp_path).record(range(5)).finished()
    path.write_bytes(2 * path.read_bytes())
    with pytest.raises(InputError, match="joined"):
        list(RecordingReader(path))


def test_the_cap_deletes_only_own_oldest_unmarked_recordings(tmp_path):
    rig = Rig(tmp_path, max_total_mb=0.1, max_file_mb=0.03)
    for _ in range(3):
        rig.record(range(25), noise_bytes=1000).finished()
    (rig.folder / "00000001-robot.keep").touch()
    (rig.folder / "00000002-robot.mcap").rename(rig.folder / "00000002-the-stairs.mcap")
    (rig.folder / "00000000-robot.mcap").write_bytes(os.urandom(200_000))
    for lineage in ["robot"] * 4 + ["emulator"] * 4:
        rig.record(range(25), lineage=lineage, noise_bytes=1000).finished()
    assert rig.names() == [
        "00000000-robot.mcap", "00000001-robot.keep", "00000001-robot.mcap", "00000002-the-stairs.mcap",
        "00000005-robot.mcap", "00000006-robot.mcap", "00000007-robot.mcap",
        "00000009-emulator.mcap", "00000010-emulator.mcap", "00000011-emulator.mcap",
    ]  # fmt: skip
    assert [event.name for event in rig.events].count("recording_deleted") == 3


def test_a_full_disk_stops_recording_once_and_a_later_file_resumes_it(tmp_path, monkeypatch):
    def full(_file):
        raise OSError(errno.ENOSPC, "No space left on device")

    rig = Rig(tmp_path)
    with monkeypatch.context() as patch:
        patch.setattr(recording_writer, "sync_file", full)
        rig.record(range(50))
    assert [event.name for event in rig.events] == ["recording", "recording_stopped"]
    assert len(ticks_of(RecordingReader(rig.record(range(20)).finished()))) == 20


def test_recording_leaves_room_on_the_disk(tmp_path):
    rig = Rig(tmp_path, min_free_mb=1e12).record(range(20)).record(range(20))
    assert ([event.name for event in rig.events], rig.names()) == (["recording_stopped"], [])
