"""The side process's half of logging. It alone writes to stdout, so only it can be blocked there."""

import os
import pickle

from robotd.events import Event
from robotd.logs import render


class LogWriter:
    def handle(self, message: bytes) -> list[Event]:
        line = f"{render(*pickle.loads(message))}\n".encode(errors="backslashreplace")
        try:
            while line:
                line = line[os.write(1, line) :]
        except OSError:
            pass  # A closed pipe or a full disk: there is nowhere left to say so.
        return []

    def poll(self) -> list[Event]:
        return []

    def close(self) -> list[Event]:
        return []
