"""Lays the declared demons out in banks: those with the same π, β, λ, I and method share a trace.

A bank or a target takes each value from a register or, if the number is negative, from the generated row
`~number`. The *pool* is the demons of the families that have `weed: true`.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import NamedTuple, TypeVar

import numpy as np

from robotd.arrays import Indices, Integers, Keys, Mask, Records, Slots
from robotd.compiler import scope as names
from robotd.compiler.catalog import Catalog, Family, beta_of_horizon, span_values
from robotd.compiler.horde_inputs import UNUSED, Palette, Sources, indices
from robotd.compiler.method import resolve_method
from robotd.compiler.scope import Scope, Shares
from robotd.config.agent import DemonConfig, Each, Generator, Span
from robotd.config.loader import ConfigFile
from robotd.config.yaml_reader import KeyPath
from robotd.expressions.syntax import Op
from robotd.features.groups import RangedSignal
from robotd.hashing import key_of
from robotd.horde.banks import FIXED_STEP_LAMBDA, GREEDY, MAX_BANK_SIZE, Banks, Method

Value = TypeVar("Value", bound=float | str)

MAX_BANKS = 100_000
BEHAVIOR_ROW = 0


class GeneratedRows(NamedTuple):
    """A generator's rows."""

    seed: int
    size: int
    palette: tuple[RangedSignal, ...]
    first: int = 0  # the number of its first row; targets below 0 are of single signals
    copy: int = 0  # above 0: one bank's own rows, which weeding may rewrite

    @property
    def numbers(self) -> Integers:
        return np.arange(self.first, self.first + self.size)

    def key(self, registers: Keys) -> int:
        key = key_of(self.seed, sorted(signal.key(registers) for signal in self.palette))
        return key_of(key, self.copy) if self.copy else key

    def ordered_palette(self, registers: Keys) -> Palette:
        """In order of meaning, so that reordering the file changes no row."""
        inputs, lows, highs, _ = zip(*sorted(self.palette, key=lambda s: s.key(registers)), strict=True)
        return Palette(
            indices(inputs), np.array(lows, np.float64), np.subtract(highs, lows, dtype=np.float64)
        )


class BankSpec(NamedTuple):
    policy: int
    beta: int
    lam: int
    interest: int
    method: Method


class _DemonRange(NamedTuple):
    """Consecutive demons that ask about consecutive targets."""

    first_demon: int
    first_target: int
    size: int


@dataclass
class BankLayout:
    policies: list[Shares | int]  # by row: registers, or the number of a generated option
    generated_options: list[GeneratedRows] = field(default_factory=list)
    generated_targets: list[GeneratedRows] = field(default_factory=list)
    r: list[Indices] = field(default_factory=list)
    z: list[Indices] = field(default_factory=list)
    n_targets: int = 0
    # One entry a bank: its spec, its first target, its size, and its place among the parts of a split one.
    banks: list[tuple[BankSpec, int, int, int]] = field(default_factory=list)
    demon_at: Indices = field(default_factory=lambda: np.zeros(0, np.int32))


class BankAssigner:
    """Gives every demon its place in a bank."""

    def __init__(
        self,
        config: ConfigFile,
        scope: Scope,
        behavior: Shares,
        palette: Sequence[RangedSignal],
        x_squared: float,
    ) -> None:
        self._config, self._scope = config, scope
        self._default_palette = tuple({ranged[:3]: ranged for ranged in palette}.values())
        self._x_squared = x_squared
        self._layout = BankLayout([behavior])
        self._rows: dict[Shares, int] = {}
        self._option_rows: dict[GeneratedRows, range] = {}
        self._target_rows: dict[GeneratedRows, Indices] = {}
        self._n_options = self._n_generated = 0
        self._copies: Counter[object] = Counter()
        self._target_blocks: dict[int, tuple[Indices, Indices]] = {}
        self._ranges: dict[tuple[BankSpec, int], list[_DemonRange]] = {}

    def lay_out(self, catalog: Catalog) -> BankLayout:
        for family in catalog.families.values():
            self._add_family(family, self._config.value.demons[family.name])
        layout = self._layout
        r, z = (np.concatenate([indices(()), *sources]) for sources in (layout.r, layout.z))
        by_slot = [layout.demon_at]
        for (spec, _), ranges in self._ranges.items():
            first_target, size = ranges[0].first_target, sum(demons.size for demons in ranges)
            if len(ranges) > 1:  # The kernel streams through a bank's targets, so they must be adjacent.
                targets = np.concatenate([np.arange(demons.size) + demons.first_target for demons in ranges])
                first_target = self._add_targets(r[targets], z[targets])
            for part, offset in enumerate(range(0, size, MAX_BANK_SIZE)):
                layout.banks.append((spec, first_target + offset, min(MAX_BANK_SIZE, size - offset), part))
            by_slot += [np.arange(demons.size, dtype=np.int32) + demons.first_demon for demons in ranges]
        layout.demon_at = np.concatenate(by_slot)
        return layout

    def _add_family(self, family: Family, declared: DemonConfig) -> None:
        path = ("demons", family.name)
        targets_each = int(np.prod([axis.size for axis in family.axes if axis.key in ("r", "z")]))
        greedy = names.GREEDY in (declared.pi if isinstance(declared.pi, list) else [declared.pi])
        if len(self._ranges) + family.size // (1 if greedy else targets_each) > MAX_BANKS:
            cause = f"the horde would need more than {MAX_BANKS:,} separate traces"
            raise self._config.error(path, cause, "Ask about more targets under fewer policies and betas.")
        r = self._targets(declared.r, (*path, "r"))
        rows = self._policy_rows(declared, (*path, "pi"))
        endings = self._endings(declared, r, path)
        lams = self._chances(FIXED_STEP_LAMBDA if declared.lam is None else declared.lam, (*path, "lambda"))
        interests = self._chances(declared.interest, (*path, "interest"), may_test_action=True)
        if declared.weed and targets_each > MAX_BANK_SIZE:
            cause = f"a weeded family asks at most {MAX_BANK_SIZE:,} targets under each policy and beta"
            raise self._config.error((*path, "weed"), cause, "Split it into families with different seeds.")
        demon = family.first
        for row, (beta, first_target), lam, interest in product(rows, endings, lams, interests):
            if declared.weed:
                row, first_target = self._own_rows(declared, path, row, row - rows[0], beta, first_target)
            if beta is None:
                option = self._layout.policies[row]
                assert isinstance(option, int)
                beta = ~option
            constant_beta = self._scope.compiler.constant_value(beta) if beta >= 0 else None
            method = resolve_method(declared, self._config.value.learning, self._x_squared, constant_beta)
            spec = BankSpec(row, beta, lam, interest, method)
            if row == GREEDY:  # Each has a policy of its own, and so a trace of its own.
                for j in range(targets_each):
                    self._ranges[spec, demon + j] = [_DemonRange(demon + j, first_target + j, 1)]
            else:
                # A full bank gains nothing from company, and keeps its memory when neighbours are edited.
                company = demon if declared.weed or targets_each >= MAX_BANK_SIZE // 4 else -1
                self._ranges.setdefault((spec, company), []).append(
                    _DemonRange(demon, first_target, targets_each)
                )
            demon += targets_each

    def _own_rows(
        self, declared: DemonConfig, path: KeyPath, row: int, number: int, beta: int | None, first_target: int
    ) -> tuple[int, int]:
        """A policy row and a first target for a bank that shares no generated row with another."""
        generators = {
            key: self._generated_rows(generator, (*path, key))
            for key in ("pi", "r", "z")
            if isinstance(generator := getattr(declared, key), Generator)
        }
        targets = dict(zip("rz", self._target_blocks[first_target], strict=True))
        alike = (row, beta, *(sources.tobytes() for sources in targets.values()))
        self._copies[alike] += 1  # Banks that start alike grow apart, so their identities must differ.
        for key, generated in generators.items():
            own = generated._replace(copy=self._copies[alike])
            if key == "pi":
                row = self._add_options(own._replace(size=1, first=number))[0]
            else:
                targets[key] = self._add_generated_targets(own)
        return row, first_target if generators.keys() == {"pi"} else self._add_targets(*targets.values())

    def _endings(self, declared: DemonConfig, r: Indices, path: KeyPath) -> list[tuple[int | None, int]]:
        """β's source (None: the generated option's own) and the first target, for each goal and beta."""
        betas = [] if declared.beta is None else self._chances(declared.beta, (*path, "beta"))
        if declared.horizon_s is not None:
            betas = self._horizons(declared.horizon_s, (*path, "horizon_s"))
        if declared.goal is None:
            z = self._targets(declared.z, (*path, "z"))
            first_target = self._add_targets(np.repeat(r, len(z)), np.tile(z, len(r)))
            return [(beta, first_target) for beta in betas] or [(None, first_target)]
        compiler = self._scope.compiler
        one, zero = compiler.constant(1.0), compiler.constant(0.0)
        endings: list[tuple[int | None, int]] = []
        for goal in self._targets(declared.goal, (*path, "goal")).tolist():
            first_target = self._add_targets(r, np.full_like(r, compiler.apply(Op.SELECT, goal, one, zero)))
            endings += [(compiler.apply(Op.SELECT, goal, one, beta), first_target) for beta in betas]
        return endings

    def _horizons(self, declared: float | list[float] | Span, path: KeyPath) -> list[int]:
        rate_hz, betas = self._config.value.loop.rate_hz, []
        for seconds, at in _members(span_values(declared) if isinstance(declared, Span) else declared, path):
            if (beta := beta_of_horizon(seconds, rate_hz)) > 1:
                cause = f"{seconds:g} s is less than a tick"
                raise self._config.error(at, cause, f"Give at least {1 / rate_hz:g}.")
            betas.append(self._scope.compiler.constant(beta))
        return betas

    def _policy_rows(self, declared: DemonConfig, path: KeyPath) -> Sequence[int]:
        if not isinstance(declared.pi, Generator):
            return [self._policy_row(name, at) for name, at in _members(declared.pi, path)]
        generated = self._generated_rows(declared.pi, path)
        if generated not in self._option_rows:
            self._option_rows[generated] = self._add_options(generated)
        return self._option_rows[generated]

    def _add_options(self, generated: GeneratedRows) -> range:
        layout = self._layout
        layout.policies += range(self._n_options, self._n_options + generated.size)
        layout.generated_options.append(generated)
        self._n_options += generated.size
        return range(len(layout.policies) - generated.size, len(layout.policies))

    def _policy_row(self, name: str, path: KeyPath) -> int:
        if name in (names.BEHAVIOR, names.GREEDY):
            return BEHAVIOR_ROW if name == names.BEHAVIOR else GREEDY
        shares = self._scope.policy(name, path)
        if shares not in self._rows:
            self._rows[shares] = len(self._layout.policies)
            self._layout.policies.append(shares)
        return self._rows[shares]

    def _chances(
        self,
        declared: float | str | list[float | str] | Span,
        path: KeyPath,
        *,
        may_test_action: bool = False,
    ) -> list[int]:
        if isinstance(declared, Span):
            return [self._scope.compiler.constant(value) for value in span_values(declared)]
        members = _members(declared, path)
        return [self._scope.probability(value, at, may_test_action=may_test_action) for value, at in members]

    def _targets(
        self, declared: float | str | Sequence[float | str] | Generator | Each, path: KeyPath
    ) -> Indices:
        assert not isinstance(declared, Each)  # Patterns are matched before.
        if not isinstance(declared, Generator):
            return np.array([self._scope.formula(*member) for member in _members(declared, path)], np.int32)
        generated = self._generated_rows(declared, path)
        if generated not in self._target_rows:
            self._target_rows[generated] = self._add_generated_targets(generated)
        return self._target_rows[generated]

    def _add_generated_targets(self, generated: GeneratedRows) -> Indices:
        self._layout.generated_targets.append(generated)
        self._n_generated += generated.size
        return ~np.arange(self._n_generated - generated.size, self._n_generated, dtype=np.int32)

    def _generated_rows(self, generator: Generator, path: KeyPath) -> GeneratedRows:
        palette = self._default_palette
        if generator.of is not None:
            palette = tuple(
                RangedSignal(self._scope.formula(text, (*path, "of", text)), low, high, text)
                for text, (low, high) in generator.of.items()
            )
        if not palette:
            cause = "a generator needs signals to draw on, and no features have given ranges"
            raise self._config.error(path, cause, "List them under 'of', each with its range.")
        return GeneratedRows(generator.seed, generator.random, palette, -2 * len(palette) * generator.singly)

    def _add_targets(self, r: Indices, z: Indices) -> int:
        layout = self._layout
        self._target_blocks[layout.n_targets] = r, z
        layout.r.append(r)
        layout.z.append(z)
        layout.n_targets += len(r)
        return layout.n_targets - len(r)


def _members(declared: Value | Sequence[Value], path: KeyPath) -> list[tuple[Value, KeyPath]]:
    if isinstance(declared, str | float | int):
        return [(declared, path)]
    return [(value, (*path, number)) for number, value in enumerate(declared)]


MAX_POOL = 100_000

# A bank of the pool. Its demons are the *members* from `first_member`, and ask the generated targets from
# `target_row` under the generated option `option_row`; either may be UNUSED. Then come each generator's seed,
# the number that it gave the first row, and its part of the pool's palette.
POOL_BANK = np.dtype(
    [(name, np.int64) for name in ("bank", "family", "size", "first_slot", "first_member")]
    + [
        (f"{kind}_{name}", np.int64)
        for kind in ("target", "option")
        for name in ("row", "seed", "number", "start", "count")
    ]
)


class Pool(NamedTuple):
    banks: Records  # POOL_BANK
    palette: Palette  # those of all its generators, end to end
    protected: Mask  # by member

    @property
    def bank_of(self) -> Slots:
        """By member."""
        return np.repeat(np.arange(len(self.banks)), self.banks["size"])

    @property
    def slots(self) -> Integers:
        """By member."""
        offsets = self.banks["first_slot"] - self.banks["first_member"]
        slots: Integers = np.arange(len(self.protected)) + offsets[self.bank_of]
        return slots


def lay_out_pool(
    config: ConfigFile,
    catalog: Catalog,
    layout: BankLayout,
    banks: Banks,
    sources: Sources,
    registers: Keys,
    relied_on: Sequence[int],
) -> Pool | None:
    """Demons that are relied on, or that `watch` names one by one, are protected."""
    value = config.value
    weeded = [family for family in catalog.families.values() if value.demons[family.name].weed]
    if not weeded:
        return None
    if (count := sum(family.size for family in weeded)) > MAX_POOL:
        cause = f"{count:,} demons are to be weeded, and the limit is {MAX_POOL:,}"
        raise config.error(("demons", weeded[-1].name, "weed"), cause, "Weed smaller families.")
    first_slots = banks.first_slot
    firsts = [catalog.family_of(demon).first for demon in layout.demon_at[first_slots].tolist()]
    chosen = np.flatnonzero(np.isin(firsts, [family.first for family in weeded]))
    pooled = np.zeros(len(chosen), POOL_BANK)
    pooled["bank"], pooled["family"] = chosen, np.take(firsts, chosen)
    pooled["size"], pooled["first_slot"] = banks.size[chosen], first_slots[chosen]
    pooled["first_member"] = np.cumsum(pooled["size"]) - pooled["size"]
    targets = np.minimum(sources.r, sources.z)[banks.first_target[chosen]]
    pooled["target_row"] = np.where(targets < 0, ~targets, UNUSED)
    policies = (layout.policies[row] if row > 0 else () for row in banks.policy[chosen])
    pooled["option_row"] = [row if isinstance(row, int) else UNUSED for row in policies]

    palettes: dict[object, tuple[int, Palette]] = {}
    for kind, generators in (("target", layout.generated_targets), ("option", layout.generated_options)):
        for bank, generated, place in _with_generated_rows(pooled, pooled[f"{kind}_row"], generators):
            if generated.palette not in palettes:
                start = sum(len(palette.lows) for _, palette in palettes.values())
                palettes[generated.palette] = start, generated.ordered_palette(registers)
            bank[f"{kind}_seed"], bank[f"{kind}_number"] = generated.seed, generated.first + place
            bank[f"{kind}_start"], bank[f"{kind}_count"] = (
                palettes[generated.palette][0],
                len(generated.palette),
            )
    whole = Palette(*map(np.concatenate, zip(*(palette for _, palette in palettes.values()), strict=True)))

    pool = Pool(pooled, whole, np.zeros(count, np.bool_))
    named = [demon for name in value.watch or () if (demon := catalog.find(name)) is not None]
    pool.protected[:] = np.isin(layout.demon_at[pool.slots], [*relied_on, *named])
    return pool


def _with_generated_rows(
    pooled: Records, rows: Integers, generators: Sequence[GeneratedRows]
) -> Iterable[tuple[np.void, GeneratedRows, int]]:
    """Each bank that has a generated row, with that row's generator and its place among its rows."""
    starts = np.cumsum([0, *(generated.size for generated in generators)])
    for bank, row in zip(pooled, rows.tolist(), strict=True):
        if row != UNUSED:
            number = int(np.searchsorted(starts, row, side="right")) - 1
            yield bank, generators[number], row - int(starts[number])
