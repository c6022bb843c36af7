"""What `robotd check` prints about a config."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from rich.console import Console
from rich.table import Table

from robotd.compiler.advice import AtRest, advise
from robotd.compiler.blueprint import Blueprint
from robotd.compiler.build import build_for_robot, build_for_table
from robotd.compiler.catalog import Family, label_of
from robotd.config.agent import DemonConfig, Generator
from robotd.config.loader import ConfigFile
from robotd.console import printable
from robotd.footprint import require_memory
from robotd.offline.check.costs import cost_lines, tick_cost_ms, weight_lines

LISTED_MEMBERS = 12


def build_for_check(config: ConfigFile) -> Blueprint:
    value = config.value
    if value.columns is None:
        return build_for_robot(config)
    off_policy = value.models or any(declared.pi != "behavior" for declared in value.demons.values())
    return build_for_table(config, value.columns, list(value.actions) if off_policy else [])


def print_check(blueprint: Blueprint, state_dir: Path | None, console: Console) -> None:
    require_memory(blueprint)
    console.print(_demon_table(blueprint))
    shape, loop = blueprint.shape, blueprint.config.value.loop
    actions = ", ".join(f"{number} {name}" for number, name in enumerate(blueprint.actions))
    lines = [
        f"Demons:    {blueprint.n_demons:,} in {len(blueprint.banks):,} banks",
        f"Features:  {shape.n_features:,}, of which {shape.n_active:,} are active",
        f"Actions:   {actions}",
        *cost_lines(blueprint),
    ]
    warnings = [str(advice) for advice in advise(blueprint)]
    if blueprint.environment.is_robot:
        cost_ms, budget_ms = tick_cost_ms(blueprint), loop.budget_ns / 1e6
        lines.append(f"Tick:      {cost_ms:.3g} ms on this computer; the budget is {budget_ms:g} ms")
        if cost_ms > budget_ms:
            warnings.append(
                f"demons will take turns: about {1 - budget_ms / cost_ms:.0%} of learning is skipped."
            )
    for line in [
        *lines,
        *weight_lines(blueprint, state_dir),
        *(f"Warning: {warning}" for warning in warnings),
    ]:
        console.print(printable(line), soft_wrap=True)
    console.print(f"{printable(blueprint.config.file)} is valid.", soft_wrap=True)


def _demon_table(blueprint: Blueprint) -> Table:
    table = Table(box=None, pad_edge=False)
    for heading in ("Demon", "Policy", "Time scale", "Predicts"):
        table.add_column(heading, overflow="fold")
    rest = AtRest(blueprint)
    for family in blueprint.catalog.families.values():
        for row in _rows(blueprint, family, rest):
            table.add_row(*map(printable, row))
    return table


def _rows(blueprint: Blueprint, family: Family, rest: AtRest) -> Iterator[tuple[str, str, str, str]]:
    declared = blueprint.config.value.demons[family.name]
    members = np.arange(family.first, family.first + family.size)
    for demons in members[:, None] if family.size <= LISTED_MEMBERS else [members]:
        banks = np.unique(blueprint.banks.bank_of(blueprint.slot_of[demons]))
        single = len(demons) == 1
        positions = family.positions(demons[0]) if single else {}
        keys = [key for key in ("goal", "z", "r") if key in declared.model_fields_set]
        yield (
            family.member_name(demons[0]) if single else f"{family.name} ({family.size:,} demons)",
            _value(declared, "pi", positions),
            _time_scale(rest.beta[banks], bool(rest.beta_varies[banks].any()), blueprint.period_ns / 1e9),
            "; ".join(f"{key} = {_value(declared, key, positions)}" for key in keys),
        )


def _value(declared: DemonConfig, key: str, positions: dict[str, int]) -> str:
    values = getattr(declared, key)
    if isinstance(values, Generator):
        return "random" if key in positions else f"{values.random:,} random"
    if not isinstance(values, list):
        return label_of(values)
    return label_of(values[positions[key]]) if key in positions else f"{len(values):,} listed"


def _time_scale(betas: np.ndarray, varies: bool, tick_s: float) -> str:
    ends = (f"{tick_s / beta:.3g} s" if beta else "endless" for beta in (betas.max(), betas.min()))
    scale = " to ".join(dict.fromkeys(ends))
    if not varies:
        return scale
    return "varies" if not betas.max() else f"varies; {scale} at rest"
