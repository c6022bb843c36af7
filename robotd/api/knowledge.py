"""Saved knowledge, and the two tools that it is judged with: true returns and the tile coder."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, NDArray

from robotd.api.runs import File, Names, Series, listed
from robotd.arrays import Floats
from robotd.behavior.choice import Choice
from robotd.binding import bind
from robotd.compiler.layout import BEHAVIOR_ROW
from robotd.compiler.questions import question_of
from robotd.core.agent import Agent
from robotd.errors import InputError, Location, suggest
from robotd.expressions.program import execute
from robotd.expressions.syntax import Op
from robotd.features import tiles
from robotd.footprint import require_memory
from robotd.offline.knowledge.answers import Answers, saved_blueprint
from robotd.offline.knowledge.command import newest_checkpoint
from robotd.persistence.checkpoints import start_from
from robotd.scoring import returns
from robotd.scoring.tap import demons_named
from robotd.store.checkpoint.file import TRAINED, CheckpointFile

Signals = Mapping[str, ArrayLike]
_LAST_ACTION, _COUNTDOWN = "last_action", "ticks_to_decision"


def load_checkpoint(path: File) -> "Checkpoint":
    """A checkpoint, or the newest of a state directory."""
    given = Path(path).expanduser()
    return Checkpoint(newest_checkpoint(given) if given.is_dir() else CheckpointFile(given))


class Checkpoint:
    """Its demons, ready to be asked. Nothing is learned, and no call depends on an earlier one."""

    def __init__(self, file: CheckpointFile) -> None:
        blueprint = saved_blueprint(file)
        if len(file.keys) != blueprint.n_demons or file.header.unused:
            cause = "this holds only weights that were kept aside"
            raise InputError(cause, "Load a whole checkpoint.", Location(str(file.path)))
        require_memory(blueprint)
        self._readings = np.zeros(len(blueprint.readings))
        self._agent = Agent(blueprint, list(blueprint.readings), self._readings, seed=0)
        if any(event.name == "fresh_start" for event in start_from(self._agent, [file])):
            cause = "the config in this checkpoint no longer asks the questions that it was saved with"
            raise InputError(cause, "Open it with the release that wrote it.", Location(str(file.path)))
        self._blueprint = blueprint = self._agent.blueprint
        self._inputs = blueprint.readings | {n: blueprint.agent_inputs[n] for n in (_LAST_ACTION, _COUNTDOWN)}
        self.path, self.config, self.lineage = file.path, blueprint.config.text, file.header.lineage
        self.actions, self.n_features = blueprint.actions, blueprint.features.n_features

    def __repr__(self) -> str:
        return f"<Checkpoint of {self._blueprint.n_demons} demons: {self.path}>"

    @property
    def demons(self) -> list[str]:
        return [self._blueprint.catalog.name(demon) for demon in range(self._blueprint.n_demons)]

    def questions(self, demons: Names = ()) -> dict[str, str]:
        return {name: question_of(self._blueprint, at).caption for name, at in self._named(demons).items()}

    def trained_s(self, demons: Names = ()) -> dict[str, float]:
        named = self._named(demons)
        slots = self._blueprint.slot_of[list(named.values())].astype(np.intp)
        return dict(zip(named, self._agent.read_traits(slots)[TRAINED].tolist(), strict=True))

    def predict(self, signals: Signals, demons: Names = (), action: ArrayLike | None = None) -> Series:
        """For each tick of `signals`: the value of `action`, or else of each demon's own policy."""
        named, blueprint = self._named(demons), self._blueprint
        answers, columns = Answers(self._agent, list(named.values())), self._columns(signals, action)
        roots = [*blueprint.features.inputs.tolist(), *answers.target_registers()]
        if action is None:
            roots += self._policy_registers(answers)
        taken = columns.pop("action", None)
        found = np.full((len(named), len(next(iter(columns.values())))), np.nan)
        for tick in self._ticks(columns, roots):
            if taken is None or np.isfinite(taken[tick]):
                at = -1 if taken is None else int(taken[tick])
                found[:, tick] = answers.of(self._agent.machine.values)[:, at]
        return dict(zip(named, found, strict=True))

    def features(self, signals: Signals) -> NDArray[np.int32]:
        """The active features as [tick, tiling]. A tick that has none is all -1."""
        features, columns = self._blueprint.features, self._columns(signals, None)
        active = np.full((len(next(iter(columns.values()))), features.n_active), -1, np.int32)
        for tick in self._ticks(columns, features.inputs.tolist()):
            features.encode(self._agent.machine.values, active[tick])
        return active

    def _named(self, names: Names) -> dict[str, int]:
        catalog, demons = self._blueprint.catalog, []
        for name in listed(names):
            if not (found := demons_named(self._blueprint, name)):
                raise InputError(f"no demon is named '{name}'", suggest(name, catalog.some_names()))
            demons += list(found)
        return {catalog.name(demon): demon for demon in demons or range(catalog.count)}

    def _columns(self, signals: Signals, action: ArrayLike | None) -> dict[str, Floats]:
        """All of one length, with actions as numbers."""
        if not signals:
            raise InputError("no signal is given", "Give a number, or one for each tick, by name.")
        given = {name: values for name, values in signals.items() if name != "action"}
        given |= {} if action is None else {"action": action}
        for name in given.keys() & {"action", _LAST_ACTION}:
            given[name] = self._action_numbers(np.asarray(given[name]))
        try:
            arrays = np.broadcast_arrays(*(np.array(each, np.float64, ndmin=1) for each in given.values()))
        except (TypeError, ValueError):
            arrays = ()
        if not arrays or arrays[0].ndim > 1:
            raise InputError(
                "the signals do not fit together", "Give each as a number, or as one for each tick."
            )
        return dict(zip(given, arrays, strict=True))

    def _action_numbers(self, given: NDArray[np.generic]) -> Floats:
        """An empty name, or NaN, is a tick on which the agent did not run."""
        numbers: dict[object, float] = {"": np.nan}
        for number, name in enumerate(self.actions):
            numbers[name] = numbers[number] = number
        values = [value if value == value else "" for value in given.ravel().tolist()]
        if unknown := [value for value in values if value not in numbers]:
            raise InputError(
                f"there is no action {unknown[0]!r}", f"The actions are {', '.join(self.actions)}."
            )
        return np.reshape([numbers[value] for value in values], given.shape)

    def _policy_registers(self, answers: Answers) -> Iterator[int]:
        blueprint, policies = self._blueprint, self._blueprint.policies
        for row in np.unique(answers.policies[answers.policies >= 0]).tolist():
            if row == BEHAVIOR_ROW and not blueprint.environment.is_robot and len(self.actions) > 1:
                raise InputError("only the table knows its behavior", "Give `action`.")
            if (option := policies.option[row]) < 0:
                yield from policies.registers[row].tolist()
            else:
                yield int(policies.rules["signals"][option, 0])

    def _require(
        self, columns: Mapping[str, Floats], roots: Sequence[int], given: Mapping[int, Floats]
    ) -> None:
        registers, reached, waiting = self._blueprint.program.registers, set(roots), list(set(roots))
        while waiting:
            if (register := waiting.pop()) not in given:
                waiting += set(registers[register].operands) - reached
                reached.update(registers[register].operands)
        inputs = {register for register in reached if registers[register].op == Op.INPUT} - given.keys()
        if not inputs <= set(self._inputs.values()):  # Another demon's prediction may rest on any reading.
            inputs |= {*self._blueprint.readings.values(), self._inputs[_LAST_ACTION]}
        if missing := [name for name, at in self._inputs.items() if at in inputs and name not in columns]:
            next_step = "Give them too: no value is assumed. A recorded run's `signals` has them all."
            raise InputError(f"this also needs the signals {', '.join(missing)}", next_step)

    def _ticks(self, columns: Mapping[str, Floats], roots: Sequence[int]) -> Iterator[int]:
        """Yields each tick once the registers hold its state."""
        agent, blueprint, machine = self._agent, self._blueprint, self._agent.machine
        computed = {
            register: columns[name]
            for name, register in blueprint.signals.items()
            if name in columns and blueprint.program.registers[register].operands
        }
        aliases = {
            name: columns[alias]
            for alias, register in blueprint.signals.items()
            for name in self._inputs
            if alias in columns and self._inputs[name] == register
        }
        columns = {**aliases, **columns}
        self._require(columns, roots, computed)
        length = len(next(iter(columns.values())))
        readings = np.array([columns.get(name, np.full(length, np.nan)) for name in blueprint.readings])
        last_actions, countdowns = (
            columns.get(name, np.zeros(length)) for name in (_LAST_ACTION, _COUNTDOWN)
        )
        # A signal that is given is not computed.
        codes = [code[~np.isin(code[:, 1], list(computed))] for code in blueprint.program.code]
        machine.stages[:] = [bind(execute, code, machine.values, machine.memory) for code in codes]
        learned = {name: array.copy() for name, array in agent.states.arrays(transient=True).items()}
        agent.restart()
        try:
            for tick in np.flatnonzero(np.isfinite(last_actions + countdowns)).tolist():
                self._readings[:] = readings[:, tick] if len(readings) else 0
                for register, values in computed.items():
                    machine.values[register] = values[tick]
                agent.choice, agent.ticks_to_decision = Choice(int(last_actions[tick])), int(countdowns[tick])
                agent.act(agent.choice)
                yield tick
        finally:
            agent.states.fill(learned)


def true_returns(*, beta: ArrayLike, z: ArrayLike = 0, r: ArrayLike = 0) -> Floats:
    """What a prediction on each tick should have been. Each argument is a number, or one for each tick."""
    arrays = [np.array(each, np.float64) for each in np.broadcast_arrays(r, z, beta)]
    if arrays[0].ndim != 1:
        raise ValueError("give `beta`, `z` or `r` with one number for each tick")
    if ((arrays[2] < 0) | (arrays[2] > 1)).any():
        raise ValueError("`beta` must be from 0 to 1")
    found: Floats = returns.true_returns(*arrays)
    return found


class TileCoder:
    """One group of a config's `features`, with a [low, high] for each signal."""

    def __init__(self, ranges: ArrayLike, *, tilings: int = 8, bins: int | Sequence[int] = 6) -> None:
        bounds = np.array(ranges, np.float64, ndmin=2)
        if bounds.shape[1:] != (2,) or not (np.isfinite(bounds).all() and (np.diff(bounds) > 0).all()):
            raise ValueError("`ranges` must hold a [low, high] for each signal, with low below high")
        counts = np.broadcast_to(bins, len(bounds))
        if not (counts.dtype.kind in "iu" and counts.min() >= 1 and tilings == int(tilings) >= 1):
            raise ValueError("`tilings` and `bins` must be whole numbers from 1")
        (lows, highs), self._width = bounds.T.tolist(), len(bounds)
        group = tiles.Tiling(range(self._width), lows, highs, counts.tolist(), int(tilings))
        self._coder = tiles.TileCoder([group])
        self.n_features, self.n_active = self._coder.n_features, self._coder.n_active

    def encode(self, values: ArrayLike) -> NDArray[np.int32]:
        """From [..., signal] to [..., tiling]. A value outside its range counts as the nearer end."""
        given = np.array(values, np.float64, ndmin=1, order="C")
        if given.shape[-1] != self._width or not np.isfinite(given).all():
            raise ValueError(f"the last axis must hold {self._width} finite values, one for each signal")
        active = np.empty((*given.shape[:-1], self.n_active), np.int32)
        for state, out in zip(given.reshape(-1, self._width), active.reshape(-1, self.n_active), strict=True):
            self._coder.encode(state, out)
        return active
