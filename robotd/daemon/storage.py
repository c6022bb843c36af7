"""All that a live run keeps on disk, each kind through a side process of its own."""

import pickle
from concurrent.futures import Executor
from functools import partial
from pathlib import Path

from robotd.config.schema import Config
from robotd.core.core import Core
from robotd.daemon.side_process import SideProcess, StateFileWriter
from robotd.daemon.state_files import write_state_file
from robotd.events import Event
from robotd.persistence.checkpoints import Checkpointer, resume
from robotd.persistence.recording import Recorder
from robotd.store.checkpoint.writer import CheckpointWriter
from robotd.store.recording.writer import RecordingWriter
from robotd.store.state_dir import Lineage

_EXIT_PATIENCE_S = 120.0


class Storage:
    def __init__(self, state_dir: Path, config: Config, background: Executor) -> None:
        """The processes start now, so that they load while the core warms up."""
        self.state_dir = state_dir
        self._recordings = SideProcess("recording", partial(RecordingWriter, state_dir, config), background)
        self._checkpoints = SideProcess(
            "checkpoint", partial(CheckpointWriter, state_dir, config), background
        )
        self._state_files = SideProcess("notes", StateFileWriter, background)
        self._processes = (self._state_files, self._recordings, self._checkpoints)
        self._wanted: dict[Path, str | None] = {}
        self._unsent: set[Path] = set()
        self.last_events: list[Event] = []
        self._state_files.on_replaced = lambda: self._unsent.update(self._wanted)

    def attach(self, core: Core, lineage: Lineage) -> list[Event]:
        """Loads the last checkpoint into the core, and begins to record it."""
        self.lineage = lineage
        resumed = resume(core, self.state_dir, lineage)
        self.recorder = Recorder(core, self._recordings.send, resumed)
        self.checkpointer = Checkpointer(core, self._checkpoints.send, resumed)
        self._recordings.on_replaced = self.recorder.restart
        self._checkpoints.on_replaced = self.checkpointer.restart
        return list(resumed.events)

    def keep(self, file: Path, text: str | None) -> None:
        """Keeps a small file's text up to date. None removes the file."""
        if file not in self._wanted or self._wanted[file] != text:
            self._wanted[file] = text
            self._unsent.add(file)

    def poll(self, now_ns: int) -> list[Event]:
        for file in list(self._unsent):
            if self._state_files.send(pickle.dumps((file, self._wanted[file]))):
                self._unsent.remove(file)
        events = [event for process in self._processes for event in process.poll(now_ns)]
        if events:
            self.checkpointer.hear(events)
        return events

    def finish(self) -> list[Event]:
        """Ends the recording and makes the last checkpoint. This waits, so stop the wheels first."""
        events = self._recordings.revive() + self._checkpoints.revive()
        self.recorder.close()
        self.checkpointer.close()
        return events

    def close(self) -> list[Event]:
        self._unsent.update(self._wanted if self._state_files.revive() else ())
        self.last_events = [event for process in self._processes for event in process.close(_EXIT_PATIENCE_S)]
        self.last_events += [
            event for file in self._unsent for event in write_state_file(file, self._wanted[file])
        ]
        return self.last_events
