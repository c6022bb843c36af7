"""Chooses a config's feature groups: those that it lists, the default ones, and the automatic ones."""

from collections.abc import Iterator, Mapping

from robotd.compiler.blueprint import Environment
from robotd.compiler.patterns import Matchable
from robotd.compiler.scope import BEHAVIOR, GREEDY, SENSED, Scope
from robotd.config.agent import AUTO, DemonConfig, EachGroup, TileGroup
from robotd.config.loader import ConfigFile
from robotd.config.yaml_reader import KeyPath
from robotd.expressions.program import reach
from robotd.expressions.syntax import Op
from robotd.features.defaults import BASIC_FEATURES, MOTION_FEATURES, entries_of, with_sensors
from robotd.features.derived import FLAG, Interval, Memory, interval_of, memories_behind
from robotd.features.groups import FeatureGroups, Group, Origin, RangedSignal, TiledSignal

MAX_FEATURES = 10_000_000
# Every demon pays for every group, so `default` adds no more than these.
MOST_MEMORIES = 8
MOST_COLUMNS = 128
MOST_LINE_SIGNALS = 16
# A signal of unknown range is tiled by its order of magnitude, in steps of about 15% up to 8,000 either way.
_MAGNITUDE, _MAGNITUDES = "sign({0}) * log(1 + abs({0}))", (-9.0, 9.0)
# A trend is a fast average less a slow one. Each moves by this share of the way in a tick.
FAST, SLOW = 0.2, 0.03
# On a robot, a trend's range is this share of its signal's on either side of 0.
TREND_SHARE = 0.125

_UNSURVEYED = (0.0, 0.0)


class FeatureChooser:
    def __init__(
        self,
        config: ConfigFile,
        scope: Scope,
        environment: Environment,
        signals: Matchable,
        asked: Mapping[str, DemonConfig],
    ) -> None:
        """`asked` holds the demons that the config itself declares."""
        self._config, self._scope, self._environment = config, scope, environment
        self._signals, self._asked = signals, asked
        self._registers = scope.compiler.registers
        self._groups: list[Group] = []

    def choose(self) -> FeatureGroups:
        entries = entries_of(self._config.value)
        for number, entry in enumerate(entries):
            path = ("features", number)
            if isinstance(entry, TileGroup):
                self._add_tiles(entry, path, Origin.WRITTEN)
            elif isinstance(entry, EachGroup):
                for name in self._signals.matching(self._config, entry, path):
                    self._add_automatic_groups(name, entry, path)
            elif entry not in entries[:number] and (entry == "default" or "default" not in entries):
                self._add_built_in(path, with_motion=entry == "default")
        if "default" in entries:
            self._add_automatic(("features", entries.index("default")))
        if (count := sum(group.n_features for group in self._groups)) > MAX_FEATURES:
            cause = f"these are {count:,} features, and the limit is {MAX_FEATURES:,}"
            raise self._config.error(("features",), cause, "Tile fewer signals jointly, or with fewer bins.")
        return FeatureGroups(self._groups)

    def _add_built_in(self, path: KeyPath, *, with_motion: bool) -> None:
        sensors = [*self._environment.sensors, *["last_action"] * (len(self._environment.actions) > 1)]
        for group in (basic := with_sensors(BASIC_FEATURES, sensors)):
            self._add_tiles(group, path, Origin.BASIC)
        if not basic:  # No features at all are this one, and `default` only ever adds to `basic`.
            self._groups.append(Group((), 1))
        for group in with_sensors(MOTION_FEATURES, sensors) if with_motion else ():
            self._add_tiles(group, path, Origin.MOTION)
        for name in self._environment.tiled_sensors[:MOST_LINE_SIGNALS] if with_motion else ():
            self._add_line_signal(name, path)

    def _add_line_signal(self, name: str, path: KeyPath) -> None:
        register = self._scope.formula(f"`{name}`", path)
        if interval := self._interval(register):
            self._add_single(register, name, 4, 6, interval)
        else:
            magnitude = self._scope.formula(_MAGNITUDE.format(f"`{name}`"), path)
            self._add_single(magnitude, _MAGNITUDE.format(name), 8, 16, _MAGNITUDES)

    def _add_tiles(self, group: TileGroup, path: KeyPath, origin: Origin) -> None:
        axes = []
        for (text, given), bins in zip(group.tiles.items(), group.bins_per_signal, strict=True):
            at = (*path, "tiles", text)
            register = self._scope.formula(text, at)
            if given != AUTO:
                signal = RangedSignal(register, float(given[0]), float(given[1]), text)
                axes.append(TiledSignal(signal, bins, origin))
            elif axis := self._automatic_axis(register, text, bins, self._interval(register)):
                axes.append(axis)
            else:
                raise self._config.error(at, "no range is known for this", "Give one, as in [0, 100].")
        self._groups.append(Group(tuple(axes), group.tilings))

    def _add_automatic_groups(self, name: str, entry: EachGroup, path: KeyPath) -> None:
        compiler = self._scope.compiler
        level = self._scope.formula(name, path)
        interval = self._interval(level)
        if not self._add_single(level, name, entry.tilings, entry.bins, interval):
            cause = f"no range is known for '{name}'"
            raise self._config.error(path, cause, "Leave it out of the pattern, and tile it with a range.")
        fast, slow = (compiler.apply(Op.AVERAGE, level, compiler.constant(share)) for share in (FAST, SLOW))
        most = TREND_SHARE * (interval[1] - interval[0]) if interval else 0
        trend = compiler.apply(Op.SUB, fast, slow)
        self._add_single(slow, f"the average of {name}", entry.tilings, entry.bins, interval)
        self._add_single(trend, f"the trend of {name}", entry.tilings, entry.bins, (-most, most))

    def _add_automatic(self, path: KeyPath) -> None:
        roots = {name: list(self._question_registers(name)) for name in self._asked}
        everything = [register for registers in roots.values() for register in registers]
        if not self._environment.is_robot:
            read = reach(self._registers, everything)
            columns = sorted(self._signals.usual, key=lambda name: self._scope.readings.get(name) not in read)
            for name in columns[:MOST_COLUMNS]:
                self._add_automatic_groups(name, EachGroup(each=name), path)
        memories = sorted(memories_behind(self._registers, everything), key=lambda memory: not memory.levels)
        before = len(self._groups)
        for memory in memories:
            if len(self._groups) - before < MOST_MEMORIES:
                reader = next(
                    name for name in roots if memory.register in reach(self._registers, roots[name])
                )
                self._add_memory(memory, f"a {memory.function}() that {reader} reads")

    def _add_memory(self, memory: Memory, text: str) -> None:
        register = memory.register
        # One that reads predictions would make what the features mean depend on what is learned with them.
        sensed = {*self._scope.readings.values(), self._scope.agent_inputs["last_action"]}
        if self._registers[register].stage != SENSED or not self._inputs(register) <= sensed:
            return
        interval = self._interval(register)
        wanted = memory.range_within(interval)
        tiled = (axis.signal for group in self._groups for axis in group.axes)
        if any(s.register == register and (not memory.levels or (s.low, s.high) == wanted) for s in tiled):
            return
        if wanted and (memory.is_timer or (interval == FLAG and memory.function == "prev")):
            axis = TiledSignal(
                RangedSignal(register, *wanted, text), 4 if memory.is_timer else 2, Origin.DERIVED
            )
            self._groups.append(Group((axis,), 8 if memory.levels else 2))
        else:
            self._add_single(register, text, 8 if memory.levels else 2, 4, wanted)

    def _add_single(self, register: int, text: str, tilings: int, bins: int, known: Interval | None) -> bool:
        """Whether there is a range for it."""
        if axis := self._automatic_axis(register, text, bins, known):
            group = Group((axis,), tilings)
            self._groups += [group] * (group not in self._groups)
        return axis is not None

    def _automatic_axis(
        self, register: int, text: str, bins: int, known: Interval | None
    ) -> TiledSignal | None:
        if not self._environment.is_robot and self._inputs(register) <= set(self._scope.readings.values()):
            return TiledSignal(RangedSignal(register, *_UNSURVEYED, text), bins, Origin.SURVEYED)
        return TiledSignal(RangedSignal(register, *known, text), bins, Origin.DERIVED) if known else None

    def _interval(self, register: int) -> Interval | None:
        return interval_of(self._registers, register, self._environment.ranges_of(self._scope.readings))

    def _inputs(self, register: int) -> set[int]:
        return {at for at in reach(self._registers, [register]) if self._registers[at].op == Op.INPUT}

    def _question_registers(self, name: str) -> Iterator[int]:
        declared, behavior = self._asked[name], self._config.value.behavior.policy
        for key in ("goal", "beta", "interest", "pi", "z", "r"):
            values, path = getattr(declared, key), ("demons", name, key)
            for number, text in enumerate(values if isinstance(values, list) else [values]):
                at = (*path, number) if isinstance(values, list) else path
                if not isinstance(text, str):
                    continue
                if key != "pi":
                    yield self._scope.formula(text, at, may_test_action=key == "interest")
                elif text not in (BEHAVIOR, GREEDY):
                    yield from self._scope.policy(text, at)
                elif (
                    text == BEHAVIOR
                    and behavior in self._config.value.policies
                    and self._environment.is_robot
                ):
                    yield from self._scope.policy(behavior, ("behavior", "policy"))
