"""A board beside the base, whose lines give signals. No stop depends on any but an accelerometer."""

import math
from array import array
from typing import Any

from robotd.config.lines import RAW_ACCEL, DeviceConfig
from robotd.robot.devices import SECOND, Control, port_change
from robotd.robot.lines.reader import USUAL, Freshness, LineReader, Report
from robotd.robot.state import Faults, Snapshotted, is_noisy

_BOOT_NS = 3 * SECOND  # Most Arduinos restart when their port is opened.
_OVERDUE_NS = SECOND // 2


def freshness_of(config: DeviceConfig) -> Freshness:
    if config.stale_s:
        return Freshness(0, round(config.stale_s * SECOND), round(config.stale_s * SECOND))
    return USUAL._replace(most_ns=max(USUAL.most_ns, round(USUAL.gaps * (config.every_ms or 0) * 1e6)))


class Board(Snapshotted):
    NOT_STATE = ("name", "signal_names")

    def __init__(self, name: str, config: DeviceConfig, faults: Faults) -> None:
        self.name, self._faults, self._config = name, faults, config
        self.signal_names = [signal for signal in config.names if signal not in RAW_ACCEL]
        self._places = [config.names.index(signal) for signal in self.signal_names]
        self._opened, self._lost = (port_change(name, opened=opened) for opened in (True, False))
        self._silent, self._garbled = f"{name}_silent", f"{name}_garbled"
        self._reports: list[Report] = []
        self.reader = LineReader(config, freshness_of(config))
        self.is_open = False
        self.excused_until_ns: int | None = None
        self.garbled_when_fine = 0
        self.reviewed = [0, 0]

    def parts(self) -> dict[str, Snapshotted]:
        return {f"devices.{self.name}": self} | self.reader.parts(f"devices.{self.name}")

    def obey(self, now_ns: int, control: Control) -> bool:
        """Whether its port was opened."""
        if control.kind in (self._opened.kind, self._lost.kind):
            self.is_open = control.kind == self._opened.kind
            self.excused_until_ns = now_ns + _BOOT_NS * self.is_open
            self.reader.restart()
        return control.kind == self._opened.kind

    def sense(self, now_ns: int, data: bytes, readings: "array[float]", first: int) -> bytes:
        """Writes its readings from `first` on, and returns the bytes for the board."""
        reader = self.reader
        self._reports = reader.feed(now_ns, data)
        if reader.changed:
            for reading, place in enumerate(self._places, first):
                readings[reading] = math.nan if (value := reader.values[place]) is None else value
        if self.excused_until_ns is None:
            self.excused_until_ns = now_ns + _BOOT_NS
        fresh_until_ns = min(reader.fresh_until_ns)
        if now_ns < fresh_until_ns:
            self.garbled_when_fine = reader.garbled_lines
            if self._silent in self._faults.began_ns:
                self._faults.end(now_ns, self._silent)
        elif now_ns >= max(fresh_until_ns + _OVERDUE_NS, self.excused_until_ns):
            self._report_silence(now_ns)
        return reader.to_send(now_ns) if self.is_open else b""

    def accel_samples(self) -> list[list[float]]:
        return self.reader.accel_samples(self._reports)

    def review(self, now_ns: int) -> None:
        """Every few seconds."""
        counts = [self.reader.good_lines, self.reader.garbled_lines]
        good, bad = (now - before for now, before in zip(counts, self.reviewed, strict=True))
        self.reviewed = counts
        if good and is_noisy(good, bad):
            message = f"{bad / (good + bad):.0%} of what '{self.name}' sends is {self.reader.complaint()}"
            self._faults.begin(now_ns, self._garbled, message)
        elif good:
            self._faults.end(now_ns, self._garbled)

    def status(self, now_ns: int) -> dict[str, Any]:
        reader = self.reader
        fresh = now_ns < min(reader.fresh_until_ns)
        return {"fresh": fresh, "lines": reader.good_lines, "garbled": reader.garbled_lines}

    def _report_silence(self, now_ns: int) -> None:
        if self._silent in self._faults.began_ns:
            return
        reader = self.reader
        stale = zip(self._config.kinds, reader.fresh_until_ns, strict=True)
        unknown = ", ".join(name for line, until_ns in stale if now_ns >= until_ns for name in line.names)
        cause = "nothing for them. Check its cable, its port and its sketch."
        if reader.garbled_lines > self.garbled_when_fine + 1:
            cause = reader.complaint()
        self._faults.begin(
            now_ns, self._silent, f"Unknown: {unknown}. The device '{self.name}' sends {cause}"
        )
