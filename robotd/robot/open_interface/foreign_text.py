"""Tells a board that prints text from a Create, which also prints some when it starts, wakes or charges."""

import re

from robotd.robot.lines.formats import is_text, shown
from robotd.robot.state import Snapshotted

_CREATES_OWN = re.compile(
    rb"bat:|flash|key-wakeup|slept for|processor-sleep|bl-start|battery-current|irobot|charg", re.IGNORECASE
)
_NUMBER = re.compile(rb"[-+]?[\d.]+\s*")
_SHORTEST_LINE, _LONGEST_LINE = 3, 512
_KEPT_LINES, _ALIKE = 12, 5
_ADVICE = "For a base that speaks in lines, name its profile under robot.model: see docs/boards.md."


class ForeignText(Snapshotted):
    """A Create's messages differ from each other, while a board repeats one line with other numbers."""

    def __init__(self) -> None:
        self.pending = self.example = b""
        self.shapes: list[str] = []

    def feed(self, data: bytes) -> None:
        *lines, self.pending = re.split(rb"[\r\n]+", (self.pending + data)[-4 * _LONGEST_LINE :])
        for line in lines[-_KEPT_LINES:]:
            if not is_text(line):  # Frames hold line ends too, and text between them by chance.
                self.shapes = []
            elif len(line) >= _SHORTEST_LINE and not _CREATES_OWN.search(line):
                shape = _NUMBER.sub(b"0", line).decode()[:_LONGEST_LINE]
                self.shapes = [*self.shapes[1 - _KEPT_LINES :], shape]
                if self.shapes.count(shape) >= _ALIKE:
                    self.example = line

    def forget(self) -> None:
        self.pending, self.example, self.shapes = b"", b"", []

    def message(self) -> str | None:
        found = f"The port sends lines of text, such as {shown(self.example)}, where a Create was expected."
        return f"{found} {_ADVICE}" if self.example else None
