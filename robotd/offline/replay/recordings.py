"""Runs recordings through the same core that made them, with the weights that it had."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Protocol

import numpy as np

from robotd.arrays import Floats, Slots
from robotd.behavior.choice import Choice
from robotd.compiler.blueprint import Blueprint
from robotd.compiler.build import build_for_hardware, build_for_recording
from robotd.compiler.version_1 import as_version_1
from robotd.config.loader import ConfigFile, parse_config
from robotd.core.agent import Agent
from robotd.core.core import Core
from robotd.core.inputs import Inputs
from robotd.errors import InputError, Location
from robotd.events import Event
from robotd.footprint import require_memory
from robotd.horde import excerpt
from robotd.offline.replay.blocks import Gatherer, Source, at_tick
from robotd.parts import Arrays
from robotd.persistence.checkpoints import start_from
from robotd.persistence.recording import EXACT, KEPT, horde_layout
from robotd.persistence.reload import swap_now
from robotd.persistence.state import Loader
from robotd.robot.devices import Control
from robotd.robot.hardware import hardware_from_json
from robotd.robot.open_interface.recorded import RecordedDriver, RecordedHardware, RecordedReadings
from robotd.robot.robot import Robot
from robotd.store.checkpoint.file import DamagedCheckpointError
from robotd.store.recording import starts
from robotd.store.recording.format import HOST_FAULTS, Setup, Sync, Tick
from robotd.store.recording.reader import RecordingReader
from robotd.store.state_dir import Lineage

_HOST_FAULT = "The computer had this fault while it recorded. The log of that run has the cause."


class Observer(Protocol):
    def before(self, tick: Tick, synchronised: bool) -> None:
        """`synchronised`: the core has just been set from the recording, and did not run into this tick."""

    def after(self, tick: Tick, sent: bytes) -> None: ...


class _Deferred:
    """Stands in for the agent, which will run the tick later."""

    def __init__(self, gatherer: Gatherer) -> None:
        self._gatherer = gatherer

    def act(self, follow: Choice | None) -> int:
        assert follow
        return follow.action

    def interrupt(self) -> None:
        self._gatherer.catch_up()
        self._gatherer.block.agent.interrupt()

    def restart(self) -> None:
        self._gatherer.catch_up()
        self._gatherer.block.agent.restart()


class RecordingPlayback:
    """Follows the recorded actions and b, and of an earlier version also what was sent and when.

    As recorded, it also takes the recorded weights and skips what the budget skipped. With another `config`,
    or `as_recorded` off, demons go on from whatever weights they have, and learn on every tick.
    """

    def __init__(
        self,
        paths: Sequence[Path],
        config: ConfigFile | None = None,
        *,
        as_recorded: bool = True,
        start_ns: int = 0,
    ) -> None:
        self.events: list[Event] = []
        self.observers: list[Observer] = []
        # Like an observer's methods, for those who look only at the robot: the agent may lag behind it.
        self.listeners: list[Callable[[Tick, bool], None]] = []
        self.after_tick: Callable[[], None] | None = None
        self.learns = True  # if not, the horde gets no time
        self._gatherer: Gatherer | None = None
        self._deferred: _Deferred | None = None
        self.lineages: set[Lineage] = set()
        self.elapsed_ns, self.bad_frames = start_ns, 0
        self.whole = True  # whether the demons that the recording does not hold are as they were, too
        self._paths, self._config = paths, config
        self._as_recorded = as_recorded and config is None
        self._total_bytes = max(1, sum(path.stat().st_size for path in paths))
        self._earlier_bytes = 0
        self._run: str | None = None
        self._other_behavior: Floats | None = None
        self._records = self._read(paths)
        if not isinstance(setup := next(self._records, None), Setup):
            raise InputError("the recording ends before its first tick", "", Location(str(paths[0])))
        robot, blueprint = self._build(setup)
        self.setup = setup
        require_memory(blueprint)
        self.core = Core(blueprint, seed=setup.seed, started=False)
        self._install(robot)

    @property
    def blueprint(self) -> Blueprint:
        return self.core.blueprint

    @property
    def agent(self) -> Agent:
        return self.core.agent

    @property
    def path(self) -> Path:
        return self._reader.path

    @property
    def progress(self) -> float:
        return (self._earlier_bytes + self._reader.position_bytes) / self._total_bytes

    @cached_property
    def other_blueprints(self) -> list[Blueprint]:
        """Of the other configs that will run. Finding them takes a pass over the files."""
        records = (record for path in self._paths if not self._config for record in RecordingReader(path))
        setups = {record.config: record for record in records if isinstance(record, Setup)}
        return [
            recorded_blueprint(setup, self.path)
            for text, setup in setups.items()
            if text != self.setup.config
        ]

    def play(self, gatherer: Gatherer) -> None:
        self._gatherer, self._deferred = gatherer, None if self.observers else _Deferred(gatherer)
        for _ in self:
            if gatherer.done:
                break

    def __iter__(self) -> Iterator[int]:
        """Yields each tick's number once it has run."""
        core, gatherer, synchronised = self.core, self._gatherer, False
        for record in self._records:
            if isinstance(record, Tick):
                if gatherer:
                    gatherer.open(self._source, record.number)
                for listener in self.listeners:
                    listener(record, synchronised)
                for observer in self.observers:
                    observer.before(record, synchronised)
                sent, synchronised = self._step(record), False
                for observer in self.observers:
                    observer.after(record, sent)
                self.elapsed_ns += core.agent.blueprint.period_ns
                yield record.number
                continue
            if gatherer:
                gatherer.end_block()
            synchronised |= self._synchronise(record) if isinstance(record, Sync) else self._set_up(record)

    def _read(self, paths: Sequence[Path]) -> Iterator[Setup | Sync | Tick]:
        for path in paths:
            self._reader = RecordingReader(path)
            yield from self._reader
            if self._reader.was_cut:
                message = (
                    "The run was killed or lost power, or its file is cut short or still being written. "
                    "It was replayed up to the cut"
                )
                self._warn("recording_cut", message)
            self._earlier_bytes += path.stat().st_size

    def _step(self, tick: Tick) -> bytes:
        core, gatherer = self.core, self._gatherer
        robot, controls = core.robot, [Control(kind, tuple(values)) for kind, values in tick.controls]
        follow = limit = actor = None
        if tick.learning:
            n_actions = len(core.agent.blueprint.actions)
            if not 0 <= tick.action < n_actions or len(tick.behavior) not in (0, 8 * n_actions):
                raise self._error(f"tick {tick.number} holds an action that its config lacks")
            follow = Choice(tick.action, np.frombuffer(tick.behavior).copy() if tick.behavior else None)
            limit = 0 if not self.learns else tick.limit if self._as_recorded else None
            actor = self._deferred if gatherer and gatherer.can_defer else None
        if gatherer and not actor:
            gatherer.catch_up()
        core.agent.replayed_notes = tick.notes if self._as_recorded else None
        bad_frames = robot.bad_frames
        if isinstance(driver := robot.driver, RecordedDriver):
            driver.follow(tick.sent)
            core.sense(tick.time_ns, tick.received, controls)
            self._readings.mend(driver, tick.readings_crc, tick.learning)
            sent = core.respond(tick.time_ns, follow, tick.learning, actor)
        else:
            core.sense(tick.time_ns, tick.received, controls)
            sent = core.respond(tick.time_ns, follow, None, actor)
        if actor:
            core.end_tick()
        else:
            if self._config and follow and core.learning:
                self._revalue(follow.behavior)
            core.learn(limit=limit)
        robot.line_requests.clear()
        self.bad_frames += robot.bad_frames - bad_frames
        for name, level in tick.notes.get(HOST_FAULTS, ()):
            core.events.append(Event(str(name), level, {"message": _HOST_FAULT}))
        if core.events:
            self.events += [at_tick(event, tick.number) for event in core.events]
            core.events.clear()
        if self.after_tick:
            self.after_tick()
        if gatherer and actor and follow and core.learning:
            gatherer.defer_tick(follow, limit)
        elif gatherer:
            gatherer.add_tick(stepped=core.learning)
        return sent

    def _revalue(self, recorded: Floats | None) -> None:
        """Between decisions a recording holds no b. The config's serves while it agrees with the last one."""
        if recorded is not None:
            own = self.agent.own_choice.behavior
            self._other_behavior = None if own is not None and abs(own - recorded).max() < 1e-9 else recorded
        if self._other_behavior is not None:
            self.agent.revalue(self._other_behavior)

    def _build(self, setup: Setup) -> tuple[Robot, Blueprint]:
        recorded = recorded_blueprint(setup, self.path)
        hardware = recorded.hardware
        if setup.is_outdated:
            hardware = RecordedHardware(hardware.profile, hardware.robot, hardware.safety)
        robot = Robot(hardware, setup.streamed, recorded.period_ns, started=False)
        self._recorded_readings = recorded.readings
        if self._config:
            return robot, build_for_recording(self._config, recorded, robot.signal_names)
        return robot, recorded

    def _set_up(self, setup: Setup) -> bool:
        earlier, self.setup = self.setup, setup
        if same_robot(setup, earlier) and setup.config == earlier.config:
            return False
        robot, blueprint = self._build(setup)
        if same_robot(setup, earlier):
            robot = self.core.robot
        self.core.robot = robot
        swap_now(self.core, blueprint)
        self._install(robot)
        self._rebuilt = True
        return True

    def _install(self, robot: Robot) -> None:
        self.core.robot, self._rebuilt, self._other_behavior = robot, False, None
        robot.want(self._recorded_readings)  # The robot waited for the sensors that it used then.
        blueprint = self.core.blueprint
        self.core.take_inputs(inputs := Inputs(blueprint.config.value.inputs, robot))
        names, computed = inputs.signal_names, blueprint.computed_signals
        self.core.agent.listen(names, inputs.readings)
        self.signal_names = (*names, *computed)
        self._source = Source(self.core.agent, names, np.frombuffer(inputs.readings), names, computed)

    def _goes_on(self, sync: Sync) -> bool:
        """Whether the core has run into this state by itself."""
        follows_on = self._run == self.setup.run and sync.tick == self.core.tick
        return follows_on and sync.reason in ("rotation", "pause") and not self._rebuilt

    def _synchronise(self, sync: Sync) -> bool:
        core, setup = self.core, self.setup
        self.lineages.add(setup.lineage)
        if self._goes_on(sync):
            return False
        same_run, self._run = self._run == setup.run, setup.run
        follows_on = same_run and sync.tick == core.tick
        if follows_on and not self._as_recorded and sync.reason in ("rotation", "pause", "reload"):
            return False
        if sync.reason == "gap":
            self._warn("recording_gap", f"Ticks before {sync.tick} were lost while recording")
        elif same_run and sync.reason == "rotation" and not follows_on:
            self._warn("recording_gap", f"Ticks {core.tick} to {sync.tick - 1} are in no file that was given")
        self._rebuilt = False
        core.agent.seed = setup.seed
        if self._as_recorded and sync.horde == "fresh" and core.tick:
            _start_fresh(core)
            self._source = self._source._replace(agent=core.agent)
        try:
            state = sync.core
            if self._config:
                core.agent.restart()
                held = {key: state["agent"][key] for key in ("last_action", "ticks_to_decision")}
                state = {**state, "agent": core.agent.snapshot() | held}
            core.restore(state)
            self._readings = RecordedReadings(core.robot, setup.streamed, self._recorded_readings)
            if self._as_recorded:
                events = _restore(core.agent, self.path, setup, sync, same_run=same_run)
                self.events += events
                unbroken = self.whole and (follows_on or (same_run and sync.reason == "pause"))
                lost = any(event.name == "starting_weights_gone" for event in events)
                self.whole = (unbroken or sync.reason == "start") and not lost
            else:
                core.agent.interrupt()
        except (LookupError, TypeError, ValueError) as error:
            raise self._error(f"the state before tick {sync.tick} does not fit its config") from error
        return True

    def _warn(self, name: str, message: str) -> None:
        self.events.append(Event(name, "warning", {"message": f"{message}.", "file": str(self.path)}))

    def _error(self, cause: str) -> InputError:
        return _damage(cause, self.path)


def same_robot(one: Setup, other: Setup) -> bool:
    return all(getattr(one, part) == getattr(other, part) for part in ("hardware", "streamed", "is_outdated"))


def _damage(cause: str, path: Path) -> InputError:
    next_step = "Copy it again from the robot, or leave it out."
    return InputError(f"the recording is damaged: {cause}", next_step, Location(str(path)))


def recorded_blueprint(setup: Setup, path: Path) -> Blueprint:
    try:
        hardware = hardware_from_json(setup.hardware)
    except (KeyError, ValueError) as error:
        raise _damage("its hardware profile cannot be read", path) from error
    config = parse_config(setup.config, f"the config in {path}")
    return build_for_hardware(as_version_1(config) if setup.format == 1 else config, hardware)


def slots_named(blueprint: Blueprint, names: list[str]) -> Slots:
    demons = [blueprint.catalog.find(name) for name in names]
    return blueprint.slot_of[np.array(demons, np.intp)].astype(np.intp)


def _start_fresh(core: Core) -> None:
    core.agent.horde.close()
    require_memory(core.blueprint)
    core.agent = Agent(core.blueprint, core.inputs.signal_names, core.inputs.readings, core.agent.seed)


def _restore(agent: Agent, path: Path, setup: Setup, sync: Sync, *, same_run: bool) -> list[Event]:
    events, loader = [], Loader(agent)
    if sync.horde == "included":
        slots = slots_named(agent.blueprint, sync.names)
        if len(slots) < agent.blueprint.n_demons and not same_run:
            events = _restore_the_rest(agent, path, setup, sync)
        elif len(slots) < agent.blueprint.n_demons and sync.reason == "reload" and setup.resumed_from:
            message = "A reload brought back saved weights. Demons outside the sample learn without them."
            events = [Event("starting_weights_gone", "warning", {"message": message, "file": str(path)})]
        loader.traits(slots, sync.arrays["traits"])
        layout, exact = sync.layout if sync.slots == slots.tolist() else "", _under(EXACT, sync.arrays)
        if layout == horde_layout(agent.blueprint):
            loader.excerpt(slots, exact)
        elif layout == horde_layout(agent.blueprint, version=2):
            loader.excerpt(slots, excerpt.from_version_2(agent.horde, slots, exact))
        else:
            agent.horde.cut()
            loader.weights(slots, sync.arrays["weights"], sync.arrays["traits"])
    loader.finish(_under(KEPT, sync.arrays))
    return events


def _under(prefix: str, arrays: Arrays) -> Arrays:
    return {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}


def _restore_the_rest(agent: Agent, path: Path, setup: Setup, sync: Sync) -> list[Event]:
    files = starts.find(path, setup) if sync.reason == "start" else None
    if files:
        with contextlib.suppress(DamagedCheckpointError):
            return start_from(agent, files)
    others = agent.blueprint.n_demons - len(sync.names)
    message = (
        f"The starting weights of {others:,} demons are gone, so they learn without them. "
        f"The file holds those of the other {len(sync.names)}, which replay as recorded."
    )
    return [Event("starting_weights_gone", "warning", {"message": message, "file": str(path)})]
