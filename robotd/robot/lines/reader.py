"""The conversation with anything that speaks in lines: what to send it, and which of its values are fresh."""

import fnmatch
import math
import re
from collections.abc import Collection
from typing import NamedTuple

from robotd.config.lines import MAX_LINE_BYTES, RAW_ACCEL, LineProtocol
from robotd.protocol.lines import LONGEST_SILENCE_MS
from robotd.robot.devices import LONG_AGO, MS, SECOND
from robotd.robot.lines.formats import Numbers, is_text, matcher_for, shown
from robotd.robot.state import Snapshotted

_LINE_END = re.compile(rb"[\r\n]")
_NEVER = 2**62
_KEPT_GAPS = 5
_LONGEST_PAUSE_IN_A_LINE_NS = 300 * MS
_USUAL_POLL_MS = 20
_EARLY_POLL_NS = 2 * MS  # Ticks jitter, and a poll that just misses one would wait for the next.
# To ask several questions anew is safe only once no late answer to the last ones can be expected.
_PATIENCE_FOR_ONE_NS, _PATIENCE_FOR_SEVERAL_NS, _MOST_PATIENCE_NS = 30 * MS, 150 * MS, SECOND
_RESTARTED_AFTER_NS = 500 * MS
_START_AGAIN_NS = SECOND


class Freshness(NamedTuple):
    """A line's values hold for so many of its usual gaps, within bounds."""

    gaps: float
    least_ns: int
    most_ns: int

    def lasts_ns(self, gap_ns: int) -> int:
        return min(max(round(self.gaps * gap_ns), self.least_ns), self.most_ns)


USUAL = Freshness(3, 150 * MS, 5 * SECOND)
# For what safety reads. One lost line passes, and a fast base is stopped as soon as a Create is.
URGENT = Freshness(2.4, 65 * MS, LONGEST_SILENCE_MS * MS)


class Report(NamedTuple):
    kind: int  # its place among the protocol's lines
    values: Numbers  # all that were known once it had come


class Poller(Snapshotted):
    """Asks all its questions at once, and believes the answers only if exactly all come, in order.

    Answers may carry no label, so one that is lost or late would otherwise pass for its neighbour.
    """

    NOT_STATE = ("kinds",)

    def __init__(self, protocol: LineProtocol) -> None:
        asks = {kind: line.ask for kind, line in enumerate(protocol.kinds) if line.ask}
        self.kinds = list(asks)
        self._questions = b"".join(map(protocol.on_the_wire, asks.values()))
        self._period_ns = round((protocol.every_ms or _USUAL_POLL_MS) * MS)
        self._least_patience_ns = _PATIENCE_FOR_SEVERAL_NS if len(asks) > 1 else _PATIENCE_FOR_ONE_NS
        self.restart()

    def restart(self) -> None:
        self.asked_ns = LONG_AGO
        self.patience_ns = self._least_patience_ns
        self.waiting = self.out_of_step = False
        self.answers: list[Numbers] = []

    def questions(self, now_ns: int) -> bytes:
        wait_ns = max(self._period_ns, self.patience_ns) if self.waiting else self._period_ns
        if now_ns - self.asked_ns < wait_ns - _EARLY_POLL_NS:
            return b""
        if self.waiting:
            self.patience_ns = min(2 * self.patience_ns, max(_MOST_PATIENCE_NS, self._period_ns))
            self.out_of_step |= bool(self.answers)  # The rest may yet come.
        self.asked_ns, self.waiting, self.answers = now_ns, True, []
        return self._questions

    def expected(self) -> int | None:
        """The kind of line that is due. The answer to an only question cannot be mistaken."""
        if len(self.kinds) == 1:
            return self.kinds[0]
        return self.kinds[len(self.answers)] if self.waiting and len(self.answers) < len(self.kinds) else None

    def answer(self, numbers: Numbers) -> None:
        self.answers = [*self.answers, numbers][-len(self.kinds) :]

    def take(self, now_ns: int) -> list[tuple[int, Numbers]]:
        """Once all that has come was read."""
        if len(self.answers) < len(self.kinds):
            return []
        answers = [] if self.out_of_step else list(zip(self.kinds, self.answers, strict=True))
        self.patience_ns = min(max(2 * (now_ns - self.asked_ns), self._least_patience_ns), _MOST_PATIENCE_NS)
        self.waiting, self.out_of_step, self.answers = False, False, []
        return answers


class LineReader(Snapshotted):
    """Each tick: `feed`, and then `to_send`. `values` follows the protocol's names, with None if unknown."""

    def __init__(
        self, protocol: LineProtocol, freshness: Freshness = USUAL, urgent: Collection[int] = ()
    ) -> None:
        kinds, names = protocol.kinds, protocol.names
        self._matchers = [matcher_for(line) for line in kinds]
        self._streamed = [kind for kind, line in enumerate(kinds) if not line.ask]
        self._unlabelled = {kind for kind in self._streamed if (kinds[kind].pattern or "").startswith("{")}
        self._places = [[names.index(name) for name in line.names] for line in kinds]
        self._conversions = [[protocol.conversion(name) for name in line.names] for line in kinds]
        self._frozen_ns = {
            place: round(frozen_s * SECOND)
            for place, name in enumerate(names)
            if (frozen_s := protocol.signal(name).frozen_s)
        }
        self._freshness = [URGENT if kind in urgent else freshness for kind in range(len(kinds))]
        self._stated_gap_ns = round((protocol.every_ms or 0) * MS)
        self._ignored = [re.compile(fnmatch.translate(text).encode()).match for text in protocol.ignore]
        self._start = b"".join(map(protocol.on_the_wire, protocol.start))
        self._accel_places = [names.index(name) for name in RAW_ACCEL if name in names]
        self._accel_kinds = protocol.kinds_with(RAW_ACCEL)
        self.poller = Poller(protocol)
        self.values: Numbers = [None] * len(names)
        self.changed = False  # whether any value did, in the last `feed`
        self.good_lines = self.garbled_lines = 0
        self.garbled = b""  # the latest
        self.heard_ns = [LONG_AGO] * len(kinds)
        self.fresh_until_ns = [LONG_AGO] * len(kinds)
        self.gaps_ns: list[list[int]] = [[] for _ in kinds]
        self.unchanged: list[list[float]] = [[0.0, _NEVER] for _ in names]  # a value, and since when
        self.restart()

    def restart(self) -> None:
        """The port is new or gone, and nothing that came before counts."""
        self.pending = b""
        self.spoiled = False  # the rest of this line is dropped
        self.first_line = True
        self.bytes_ns = self.started_ns = LONG_AGO
        self.heard_ns = [LONG_AGO] * len(self.heard_ns)
        self.fresh_until_ns = [LONG_AGO] * len(self.heard_ns)
        self.next_expiry_ns = LONG_AGO
        self.poller.restart()

    def parts(self, name: str) -> dict[str, Snapshotted]:
        return {f"{name}.reader": self, f"{name}.poller": self.poller}

    def feed(self, now_ns: int, data: bytes) -> list[Report]:
        reports: list[Report] = []
        if data:
            found = [match for line in self._split(now_ns, data) if (match := self._match(line))]
            if self.poller.answers:
                found += self.poller.take(now_ns)
            reports = [self._accept(now_ns, kind, numbers) for kind, numbers in found]
        self.changed = bool(reports) or now_ns >= self.next_expiry_ns
        if self.changed:
            self._expire(now_ns)
        return reports

    def to_send(self, now_ns: int) -> bytes:
        """The start-up lines are repeated while it is silent, since it may be starting."""
        data = b""
        due = self._start and now_ns - self.started_ns >= _START_AGAIN_NS
        if due and (self.started_ns == LONG_AGO or self._may_have_restarted(now_ns)):
            data, self.started_ns = self._start, now_ns
        return data + self.poller.questions(now_ns) if self.poller.kinds else data

    def usual_gap_ns(self, kind: int) -> int:
        """0 while it is unknown."""
        gaps = self.gaps_ns[kind]
        measured_ns = sorted(gaps)[(len(gaps) - 1) // 2] if gaps else 0
        if self._stated_gap_ns and self._freshness[kind] is URGENT and kind in self._streamed:
            return self._stated_gap_ns  # Lost lines must not put off a stop.
        return max(self._stated_gap_ns, measured_ns)

    def lasts_ns(self, kind: int) -> int:
        return self._freshness[kind].lasts_ns(self.usual_gap_ns(kind))

    def accel_samples(self, reports: list[Report]) -> list[list[float]]:
        """The x, y and z of each that gives them, in m/s²."""
        given = (report.values for report in reports if report.kind in self._accel_kinds)
        found = ([values[place] for place in self._accel_places] for values in given)
        return [[x, y, z] for x, y, z in found if x is not None and y is not None and z is not None]

    def has_acceleration(self) -> bool:
        return all(self.values[place] is not None for place in self._accel_places)

    def complaint(self) -> str:
        """Of the latest garbled line, to follow "It sends"."""
        if is_text(self.garbled):
            return f"lines that fit no pattern, such as {shown(self.garbled)}. Compare them with `lines`."
        return f"bytes that are no text, such as {shown(self.garbled[:16])}. Check `baud` and the cable."

    def _may_have_restarted(self, now_ns: int) -> bool:
        return now_ns - max(self.heard_ns) >= _RESTARTED_AFTER_NS and now_ns >= max(self.fresh_until_ns)

    def _split(self, now_ns: int, data: bytes) -> list[bytes]:
        if self.pending and now_ns - self.bytes_ns > _LONGEST_PAUSE_IN_A_LINE_NS:
            # What follows may be the end of another line. Only a label would show that.
            self._drop(self.pending)
            self.pending, self.first_line = b"", True
        self.bytes_ns = now_ns
        *lines, self.pending = _LINE_END.split(self.pending + data)
        if lines and self.spoiled:
            lines[0], self.spoiled = b"", False
        if len(self.pending) > MAX_LINE_BYTES and not self.spoiled:
            self._drop(self.pending)
            self.spoiled = True
        if self.spoiled:
            self.pending = b""
        return lines

    def _match(self, whole_line: bytes) -> tuple[int, Numbers] | None:
        """An answer waits in the poller."""
        first_line, self.first_line = self.first_line, False
        if len(whole_line) > MAX_LINE_BYTES:
            self._drop(whole_line)
            return None
        if not (line := whole_line.strip()):
            return None
        sound = False
        for kind in self._streamed:
            if numbers := self._matchers[kind](line):
                return None if first_line and kind in self._unlabelled else (kind, numbers)
            sound |= numbers is not None
        poller = self.poller
        if (due := poller.expected()) is not None and (numbers := self._matchers[due](line)):
            poller.answer(numbers)
        elif not any(ignored(line) for ignored in self._ignored):
            answers = [self._matchers[kind](line) for kind in poller.kinds]
            poller.out_of_step |= any(answers)
            if not (sound or first_line or [] in answers):
                self._drop(line)
        return None

    def _drop(self, line: bytes) -> None:
        self.garbled_lines += 1
        self.garbled = line[:200]

    def _accept(self, now_ns: int, kind: int, numbers: Numbers) -> Report:
        if self._start and self._may_have_restarted(now_ns):
            self.started_ns = LONG_AGO  # It may have been deaf until now.
        self.good_lines += 1
        if LONG_AGO < self.heard_ns[kind] < now_ns:
            self.gaps_ns[kind] = [*self.gaps_ns[kind][1 - _KEPT_GAPS :], now_ns - self.heard_ns[kind]]
        self.heard_ns[kind], self.fresh_until_ns[kind] = now_ns, now_ns + self.lasts_ns(kind)
        for place, number, (scale, offset) in zip(
            self._places[kind], numbers, self._conversions[kind], strict=True
        ):
            value = None if number is None else number * scale + offset
            if value is not None and (not math.isfinite(value) or self._is_frozen(now_ns, place, value)):
                value = None
            self.values[place] = value
        return Report(kind, self.values.copy())

    def _is_frozen(self, now_ns: int, place: int, value: float) -> bool:
        if place not in self._frozen_ns:
            return False
        before, since_ns = self.unchanged[place]
        if value != before or since_ns == _NEVER:
            self.unchanged[place] = [value, now_ns]
            return False
        return now_ns - since_ns >= self._frozen_ns[place]

    def _expire(self, now_ns: int) -> None:
        self.next_expiry_ns = _NEVER
        for places, until_ns in zip(self._places, self.fresh_until_ns, strict=True):
            if now_ns < until_ns:
                self.next_expiry_ns = min(self.next_expiry_ns, until_ns)
            else:
                for place in places:
                    self.values[place] = None
