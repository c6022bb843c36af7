"""What the pool's demons ask now. A question is one integer, so that it can travel with its weights.

A code of 0 is the question that the generator first drew. Otherwise a target's code holds the five random
draws that make it, and an option's holds two of the generator's numbers: one for its policy, one for its end.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from robotd.arrays import Floats
from robotd.compiler.blueprint import Blueprint
from robotd.compiler.horde_inputs import UNUSED, random_options, target_draws, targets_from

Codes = NDArray[np.int64]

_DRAW_BITS, _NUMBER_BITS = 10, 26
_SHIFTS = _DRAW_BITS * np.arange(5)
_REPLACED = 1 << 5 * _DRAW_BITS
_FIRST_SIGNAL, _SECOND_SIGNAL = [0, 2], [1, 3]  # the draws of its choice and its weight
_JITTER = 0.3


def with_own_questions(blueprint: Blueprint) -> Blueprint:
    """Weeding rewrites generated rows in place, so each agent needs its own."""
    if blueprint.pool is None:
        return blueprint
    sources, policies = blueprint.sources, blueprint.policies
    return replace(
        blueprint,
        sources=sources._replace(generated=sources.generated.copy()),
        policies=policies._replace(rules=policies.rules.copy(), shares=policies.shares.copy()),
    )


class Questions:
    """`targets` and `options` are codes by slot. After changing them, `pose` those members."""

    def __init__(self, blueprint: Blueprint) -> None:
        assert blueprint.pool is not None
        self._blueprint, self._pool = blueprint, blueprint.pool
        self._plot_of, self._slots = self._pool.plot_of, self._pool.slots
        self.targets, self.options = np.zeros((2, blueprint.n_demons), np.int64)

    def pose(self, members: Codes) -> None:
        plots = self._pool.plots
        members = members[plots["target_row"][self._plot_of[members]] != UNUSED]
        row, first, start, count = (
            plots[name][self._plot_of[members]]
            for name in ("target_row", "first_member", "target_start", "target_count")
        )
        rows = targets_from(self._pool.palette, self._draws(members), (start[:, None], count[:, None]))
        self._blueprint.sources.generated[row + members - first] = rows

    def pose_options(self, chosen: Codes) -> None:
        plots, policies = self._pool.plots[chosen], self._blueprint.policies
        plots = plots[plots["option_row"] != UNUSED]
        window = plots["option_start"][:, None], plots["option_count"][:, None]
        acts, ends = (
            random_options(
                self._pool.palette, plots["option_seed"], numbers, policies.shares.shape[2], window
            )
            for numbers in self._numbers(plots)
        )
        for field in ("signals", "levels"):
            ends.rules[field][:, 0] = acts.rules[field][:, 0]
        policies.rules[plots["option_row"]], policies.shares[plots["option_row"]] = ends.rules, acts.shares

    def new_target(self, chances: Floats, parents: Codes) -> int:
        """From six numbers in [0, 1): a random target, a parent's shifted, or one signal of each of two."""
        form, draws = int(3 * chances[5]), chances[:5].copy()
        if form and len(parents):
            first, second = self._draws(parents[[0, -1]])
            if form == 1:
                draws[:2], draws[2:] = first[:2], first[2:] + 2 * _JITTER * (draws[2:] - 0.5)
            else:
                draws[_FIRST_SIGNAL] = first[_FIRST_SIGNAL if chances[0] < 0.5 else _SECOND_SIGNAL]
                draws[_SECOND_SIGNAL] = second[_FIRST_SIGNAL if chances[1] < 0.5 else _SECOND_SIGNAL]
        levels = np.clip(draws * 2**_DRAW_BITS, 0, 2**_DRAW_BITS - 1).astype(np.int64)
        return _REPLACED + int((levels << _SHIFTS).sum())

    def new_option(self, chances: Floats, parents: Codes) -> int:
        """A random option, or one that acts or ends as a parent's does."""
        form, numbers = int(3 * chances[5]), [1 + int(u * (2**_NUMBER_BITS - 1)) for u in chances[:2]]
        if form and len(parents):
            numbers[form - 1] = int(self._numbers(self._pool.plots[self._plot_of[parents[:1]]])[form - 1][0])
        return numbers[0] << _NUMBER_BITS | numbers[1]

    def _draws(self, members: Codes) -> Floats:
        codes = self.targets[self._slots[members]]
        draws: Floats = ((codes[:, None] >> _SHIFTS) % 2**_DRAW_BITS + 0.5) / 2**_DRAW_BITS
        if len(first := np.flatnonzero(codes == 0)):
            plots = self._pool.plots[["target_seed", "target_number", "first_member"]]
            plots = plots[self._plot_of[members[first]]]
            numbers = plots["target_number"] + members[first] - plots["first_member"]
            draws[first] = target_draws(plots["target_seed"], numbers)
        return draws

    def _numbers(self, plots: NDArray[np.void]) -> list[Codes]:
        codes = self.options[plots["first_slot"]]
        halves = (codes >> _NUMBER_BITS, codes)
        return [np.where(codes == 0, plots["option_number"], half % 2**_NUMBER_BITS) for half in halves]
