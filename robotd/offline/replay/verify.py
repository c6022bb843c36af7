"""Replay tests: compares a replay with what was recorded, and cuts clips that stand by themselves."""

import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any, BinaryIO, NoReturn

import numpy as np

from robotd.config.loader import ConfigFile
from robotd.errors import InputError, Location
from robotd.offline.replay.recordings import RecordingPlayback, slots_named
from robotd.offline.replay.substitute import DifferenceError, SubstitutePlayback
from robotd.persistence.build_id import build_id, cpu_id
from robotd.persistence.recording import RecordMaker, encode_tick, input_crc, planner_slots, planners_fit
from robotd.robot.devices import Control
from robotd.store.recording.format import Kind, Setup, Tick
from robotd.store.recording.reader import is_recording
from robotd.store.recording.writer import RecordingFile
from robotd.store.table.bag import is_bag

# On another build or CPU: of the largest prediction that a demon has made so far.
RELATIVE_TOLERANCE = 1e-3
ABSOLUTE_TOLERANCE = 1e-6
# Of a probability that may be a steep function of predictions, as a planner's is.
READING_TOLERANCE = 0.01


class Verifier:
    def __init__(self, playback: RecordingPlayback) -> None:
        self.playback = playback
        self._setup: Setup | None = None
        self._ticks = self._predictions = self._decisions = self._near_ties = self._unknown_decisions = 0
        self._always_exact = True
        self._followed_ticks = 0
        playback.observers.append(self)

    def before(self, tick: Tick, synchronised: bool) -> None:
        playback = self.playback
        if synchronised or playback.setup is not self._setup:
            earlier, setup = self._setup, playback.setup
            self._setup = setup
            self._exact = (setup.build, setup.cpu) == (build_id(), cpu_id())
            self._always_exact &= self._exact
            self._names = [name for name in setup.sample if playback.blueprint.catalog.find(name) is not None]
            self._slots = slots_named(playback.blueprint, self._names)
            if setup is not earlier:
                self._peaks = np.zeros(len(self._names), np.float32)
            blueprint = playback.blueprint
            self._reads_predictions = len(blueprint.read_demons.slots) + len(planner_slots(blueprint)) > 0
            self._holds_all_that_is_read = planners_fit(blueprint)
            # Version 1's planners kept no track record, and so chose otherwise.
            self._decides_alike = not (setup.is_outdated and len(planner_slots(blueprint)))

    def after(self, tick: Tick, sent: bytes) -> None:
        core = self.playback.core
        if input_crc(tick.base, tick.imu, tick.notes) != tick.input_crc:
            self._differ(tick, "the sensor bytes are not those that the robot received")
        if self._exact and zlib.crc32(core.robot.readings) != tick.readings_crc:
            self._differ(tick, "the sensor readings differ from those that the robot had")
        if core.learning != tick.learning:
            self._contrast(tick, "whether the agent ran", tick.learning, core.learning)
        if tick.learning:
            if self._decides_alike and (self.playback.whole or self._holds_all_that_is_read):
                self._compare_choice(tick)
            else:
                self._unknown_decisions += bool(tick.behavior)
            self._compare_predictions(tick)
        if sent != tick.sent:
            self._contrast(tick, "the bytes sent", tick.sent.hex(" ") or "none", sent.hex(" ") or "none")
        self._ticks += 1
        self._followed_ticks += self.playback.setup.is_outdated

    def result(self) -> dict[str, Any]:
        if not self._decisions + self._predictions:
            cause = "nothing could be compared: the agent never ran in this recording"
            raise DifferenceError(cause, "", Location(str(self.playback.path)))
        if isinstance(self.playback, SubstitutePlayback):
            self.playback.require_same_questions()
        return {
            "verified": "exact" if self._always_exact else "within_tolerance",
            "compared_ticks": self._ticks,
            "compared_decisions": self._decisions,
            "compared_predictions": self._predictions,
            "near_ties": self._near_ties,
            "uncompared_decisions": self._unknown_decisions,
            "uncompared_commands": self._followed_ticks,
        }

    def _compare_choice(self, tick: Tick) -> None:
        action, behavior = self.playback.agent.own_choice
        if (behavior is not None) != bool(tick.behavior):
            self._contrast(tick, "whether the tick was a decision", bool(tick.behavior), behavior is not None)
        if behavior is not None:
            self._decisions += 1
            recorded = np.frombuffer(tick.behavior)
            tolerance = READING_TOLERANCE if self._reads_predictions else ABSOLUTE_TOLERANCE
            close = not self._exact and np.allclose(behavior, recorded, rtol=0, atol=tolerance)
            if behavior.tobytes() != tick.behavior and not (close and action == tick.action):
                if self._may_be_a_near_tie():
                    self._near_ties += 1
                    return
                most = int(abs(behavior - recorded).argmax())
                chances = float(recorded[most]), float(behavior[most])
                then, now = (f"{chance:.4g}" for chance in chances)
                what = f"the behavior's chance of the action {self.playback.blueprint.actions[most]}"
                self._contrast(tick, what, *(chances if then == now else (then, now)))
        if action != tick.action:
            actions = self.playback.blueprint.actions
            self._contrast(tick, "the action", actions[tick.action], actions[action])

    def _may_be_a_near_tie(self) -> bool:
        """Where a behavior reads predictions, another CPU's rounding can tip a choice now and then."""
        return not self._exact and self._reads_predictions and self._near_ties < self._decisions / 100

    def _compare_predictions(self, tick: Tick) -> None:
        replayed = self.playback.agent.horde.predictions[self._slots]
        self._predictions += len(replayed)
        if self._exact and replayed.tobytes() == tick.predictions:
            return
        recorded = np.frombuffer(tick.predictions, np.float32)
        if len(recorded) != len(replayed):
            self._contrast(tick, "the number of sampled demons", len(recorded), len(replayed))
        np.fmax(self._peaks, abs(recorded), out=self._peaks)
        tolerance = 0 if self._exact else RELATIVE_TOLERANCE * self._peaks + ABSOLUTE_TOLERANCE
        agree = (abs(replayed - recorded) <= tolerance) | (np.isnan(replayed) & np.isnan(recorded))
        if not agree.all():
            at = int(np.argmin(agree))
            self._contrast(tick, f"the prediction of {self._names[at]}", str(recorded[at]), str(replayed[at]))

    def _contrast(self, tick: Tick, what: str, recorded: object, replayed: object) -> NoReturn:
        self._differ(tick, f"{what}: recorded {recorded}, replayed {replayed}")

    def _differ(self, tick: Tick, cause: str) -> NoReturn:
        seconds = self.playback.elapsed_ns / 1e9
        where = f"first difference at tick {tick.number} ({seconds:.2f} s into the replay)"
        remark = "The same build and CPU recorded it." if self._exact else "Another build or CPU recorded it."
        if isinstance(self.playback, SubstitutePlayback):
            remark += " If it also fails without the config, the cause is not in the config."
        raise DifferenceError(f"{where}: {cause}", remark, Location(str(self.playback.path)))


def verifying(paths: Sequence[Path], config: ConfigFile | None) -> Verifier:
    if others := [path for path in paths if is_bag(path) or not is_recording(path)]:
        cause = "only a recording holds actions and predictions to verify"
        raise InputError(cause, "Name one that robotd wrote.", Location(str(others[0])))
    return Verifier(SubstitutePlayback(paths, config) if config else RecordingPlayback(paths))


class Clipper:
    """Records the replay anew, so the clip holds the old sensor bytes and this build's answers to them."""

    def __init__(self, playback: RecordingPlayback, file: BinaryIO, from_ns: int) -> None:
        self._playback = playback
        self._recording = RecordingFile(file)
        self._from_ns = from_ns
        self._maker: RecordMaker | None = None
        playback.observers.append(self)

    def before(self, tick: Tick, synchronised: bool) -> None:
        playback = self._playback
        if playback.elapsed_ns >= self._from_ns and (synchronised or not self._maker):
            run = self._maker.run if self._maker else ""
            # The bytes sent are those of the original's version.
            setup = playback.setup
            self._maker = RecordMaker(playback.core, playback.blueprint, setup.lineage, (), run, setup.format)
            self._recording.add(Kind.SETUP, tick.time_ns, self._maker.setup())
            self._recording.add(Kind.SYNC, tick.time_ns, self._maker.sync("clip", "included"))

    def after(self, tick: Tick, sent: bytes) -> None:
        if self._maker:
            controls = [Control(*control) for control in tick.controls]
            values = self._maker.tick_values(tick.received, controls, sent, tick.limit, tick.work_us)
            self._recording.add(Kind.TICK, tick.time_ns, encode_tick(values))

    def finish(self) -> None:
        self._recording.finish()
