"""The pool: the demons of the families that have `weed: true`, as plain data."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from robotd.arrays import Indices
from robotd.compiler.catalog import Catalog
from robotd.compiler.generated import Palette
from robotd.compiler.layout import Draw, Layout
from robotd.compiler.transfer import UNUSED, Sources
from robotd.config.loader import ConfigFile
from robotd.horde.banks import Banks

MAX_POOL = 100_000

# A bank of the pool. Its demons are the *members* from `first_member`, and ask the generated targets from
# `target_row` under the generated option `option_row`; either may be UNUSED. Then come each generator's seed,
# the number that it gave the first row, and its part of the pool's palette.
PLOT = np.dtype(
    [(name, np.int64) for name in ("bank", "family", "size", "first_slot", "first_member")]
    + [
        (f"{kind}_{name}", np.int64)
        for kind in ("target", "option")
        for name in ("row", "seed", "number", "start", "count")
    ]
)


class Pool(NamedTuple):
    plots: NDArray[np.void]
    palette: Palette  # those of all its generators, end to end
    protected: NDArray[np.bool_]  # by member

    @property
    def plot_of(self) -> NDArray[np.intp]:
        """By member."""
        return np.repeat(np.arange(len(self.plots)), self.plots["size"])

    @property
    def slots(self) -> NDArray[np.int64]:
        """By member."""
        offsets = self.plots["first_slot"] - self.plots["first_member"]
        slots: NDArray[np.int64] = np.arange(len(self.protected)) + offsets[self.plot_of]
        return slots


def lay_out_pool(
    config: ConfigFile,
    catalog: Catalog,
    layout: Layout,
    banks: Banks,
    sources: Sources,
    palette_of: Callable[[Draw], Palette],
    read_slots: Indices,
) -> Pool | None:
    """Demons that the agent reads, or that `watch` names one by one, are protected."""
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
    plots = np.zeros(len(chosen), PLOT)
    plots["bank"], plots["family"] = chosen, np.take(firsts, chosen)
    plots["size"], plots["first_slot"] = banks.size[chosen], first_slots[chosen]
    plots["first_member"] = np.cumsum(plots["size"]) - plots["size"]
    targets = np.minimum(sources.r, sources.z)[banks.first_target[chosen]]
    plots["target_row"] = np.where(targets < 0, ~targets, UNUSED)
    policies = (layout.policies[row] if row > 0 else () for row in banks.policy[chosen])
    plots["option_row"] = [row if isinstance(row, int) else UNUSED for row in policies]

    palettes: dict[object, tuple[int, Palette]] = {}
    for kind, draws in (("target", layout.target_draws), ("option", layout.option_draws)):
        for plot, draw, place in _drawn(plots, plots[f"{kind}_row"], draws):
            if draw.palette not in palettes:
                start = sum(len(palette.lows) for _, palette in palettes.values())
                palettes[draw.palette] = start, palette_of(draw)
            plot[f"{kind}_seed"], plot[f"{kind}_number"] = draw.seed, draw.first + place
            plot[f"{kind}_start"], plot[f"{kind}_count"] = palettes[draw.palette][0], len(draw.palette)
    whole = Palette(*map(np.concatenate, zip(*(palette for _, palette in palettes.values()), strict=True)))

    pool = Pool(plots, whole, np.zeros(count, np.bool_))
    named = [demon for name in value.watch or () if (demon := catalog.find(name)) is not None]
    pool.protected[:] = np.isin(pool.slots, read_slots) | np.isin(layout.demon_at[pool.slots], named)
    return pool


def _drawn(
    plots: NDArray[np.void], rows: NDArray[np.int64], draws: Sequence[Draw]
) -> Iterable[tuple[np.void, Draw, int]]:
    """Each plot that has a generated row, with the row's draw and its place in it."""
    starts = np.cumsum([0, *(draw.size for draw in draws)])
    for plot, row in zip(plots, rows.tolist(), strict=True):
        if row != UNUSED:
            number = int(np.searchsorted(starts, row, side="right")) - 1
            yield plot, draws[number], row - int(starts[number])
