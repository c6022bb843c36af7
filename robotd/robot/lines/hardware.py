"""What a base that speaks in lines can sense, which protections it goes without, and how to check it."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any

import serial

from robotd.config.lines import LineProtocol, LineSignal
from robotd.protocol.lines import ENCODERS, FLAGS, GONE
from robotd.protocol.profile import LineProfile
from robotd.robot.bare_port import Finding
from robotd.robot.devices import BASE, BOARD_PATIENCE_NS, MS, Device
from robotd.robot.driver import ACCEL_SIGNALS, WHEEL_SIGNALS, Driver, Hardware
from robotd.robot.lines.driver import LineDriver, plain_signals, slowness, summaries_of
from robotd.robot.lines.probe import probe_lines
from robotd.robot.lines.reader import URGENT
from robotd.robot.odometry import Odometry
from robotd.robot.state import Faults

_FLAG_NAMES = {name for names in FLAGS.values() for name in names}
_HINDRANCES = {
    "bump": "The bumper is pressed.",
    "wheel_drop": "A wheel has dropped: the robot is lifted.",
    "cliff": "A cliff sensor sees no floor.",
}


@dataclass(frozen=True)
class LineHardware(Hardware):
    profile: LineProfile

    @property
    def base_signals(self) -> tuple[str, ...]:
        wheels = ("odometer", *WHEEL_SIGNALS) if self.has_encoders else ()
        accel = ACCEL_SIGNALS if self.profile.has_accelerometer else ()
        return (*summaries_of(self.profile), "reflex", *wheels, *accel, *plain_signals(self.profile))

    def driver(self, wanted: Collection[str], odometry: Odometry, faults: Faults, period_ns: int) -> Driver:
        return LineDriver(self.profile, odometry, faults, swapped=self.robot.swap_encoders)

    @property
    def has_encoders(self) -> bool:
        return bool(self.profile.gives("encoders"))

    @property
    def senses_wheels(self) -> bool:
        return self.has_encoders

    @property
    def line_protocols(self) -> list[LineProtocol]:
        return [*self.boards.values(), self.profile]

    @property
    def line_signals(self) -> dict[str, LineSignal]:
        return {name: signal for name, signal in super().line_signals.items() if name not in WHEEL_SIGNALS}

    @property
    def tiled_signals(self) -> list[str]:
        """Counts only grow, and the voltage only drifts."""
        skipped = (*ENCODERS, "voltage", self.profile.start_button, *FLAGS["wheel_drop"], *FLAGS["charger"])
        flags = [name for name in summaries_of(self.profile) if name not in self.profile.names]
        return [name for name in (*super().tiled_signals, *flags) if name not in skipped]

    @property
    def ranges(self) -> dict[str, tuple[float, float]]:
        return dict.fromkeys(_FLAG_NAMES.intersection(self.profile.names), (0.0, 1.0)) | super().ranges

    @property
    def devices(self) -> list[Device]:
        """Its modem lines are left alone: they reset such boards."""
        return [Device(BASE, self.robot.port, self.baud, None, BOARD_PATIENCE_NS), *super().devices[1:]]

    @property
    def stop_settings(self) -> dict[str, Any]:
        return {
            "stop": self.profile.stop_command.hex(),
            "senses_wheels": self.senses_wheels,
            "profile": self.profile.model_dump(mode="json", exclude_defaults=True) | {"baud": self.baud},
        }

    def missing(self, name: str) -> str | None:
        lacked = (
            "encoders" if name in (*WHEEL_SIGNALS, "odometer") else "battery" if name == "voltage" else name
        )
        if name not in self.signals and lacked in self.profile.gone:
            return f"the profile '{self.profile.name}' names {lacked} under lacks"
        return super().missing(name)

    def lost_protections(self) -> list[str]:
        profile = self.profile
        lost = [f"the base lacks {name}: {GONE[name]}." for name in profile.gone]
        for name, text in profile.stand_in.items():
            if not profile.gives(name):
                lost.append(f"the base lacks {name}: '{text}' stands in, and misses what those sensors miss.")
        return lost

    def probe(self, line: serial.Serial) -> Iterator[Finding]:
        profile = self.profile
        line.write(profile.stop_command)
        reader = yield from probe_lines(line, profile, "The base")
        if not reader.good_lines:
            return
        values = dict(zip(profile.names, reader.values, strict=True))
        if (gap_ns := max(map(reader.usual_gap_ns, profile.urgent_kinds))) >= URGENT.most_ns:
            yield Finding("fail", f"It reports every {gap_ns // MS} ms. Have it report every 30 ms or less.")
        elif slow := slowness(reader, profile.urgent_kinds):
            yield Finding("note", slow)
        if (voltage_mv := values.get("voltage")) and voltage_mv <= self.safety.low_battery_mv:
            limit = f"which is under the limit of {self.safety.low_battery_mv} mV"
            advice = "Charge it, or set low_battery_mv and the unit of voltage in the profile."
            yield Finding("note", f"The battery reads {voltage_mv:g} mV, {limit}. {advice}")
        for flag, text in _HINDRANCES.items():
            if any(values[name] for name in profile.gives(flag)):
                yield Finding("note", text)
        for lost in self.lost_protections():
            yield Finding("note", lost[0].upper() + lost[1:])
