"""The questions that a pool's demons ask now, and the making of new ones.

A question is one integer, so that it can travel with its weights. A code of 0 is the question that the
generator first drew. Otherwise a target's code holds the five random draws that make it, and an option's
holds two of the generator's numbers: one for its policy, one for its end.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from robotd.arrays import Floats, Indices, Integers
from robotd.compiler.blueprint import Blueprint
from robotd.compiler.horde_inputs import UNUSED, Options, Palette, random_options, target_draws, targets_from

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
        self._bank_of, self._slots = self._pool.bank_of, self._pool.slots
        self.targets, self.options = np.zeros((2, blueprint.n_demons), np.int64)

    def pose(self, members: Integers) -> None:
        banks = self._pool.banks
        members = members[banks["target_row"][self._bank_of[members]] != UNUSED]
        row, first, start, count = (
            banks[name][self._bank_of[members]]
            for name in ("target_row", "first_member", "target_start", "target_count")
        )
        rows = targets_from(self._pool.palette, self._draws(members), (start[:, None], count[:, None]))
        self._blueprint.sources.generated[row + members - first] = rows

    def pose_options(self, chosen: Integers) -> None:
        banks, policies = self._pool.banks[chosen], self._blueprint.policies
        banks = banks[banks["option_row"] != UNUSED]
        rows, codes = banks["option_row"], self.options[banks["first_slot"]]
        policies.rules[rows], policies.shares[rows] = self._options(self._pool.palette, banks, codes)

    def new_target(self, chances: Floats, parents: Integers) -> int:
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

    def new_option(self, bank: int, chances: Floats, parents: Integers, seen: Floats, taken: Indices) -> int:
        """Of several candidates, the one that the robot's recent actions would have taught the most.

        A row of three `chances` makes a random option, or one that acts or ends as a parent's does.
        The robot has `taken` these actions after it had `seen` those values of the pool's palette.
        """
        numbers = 1 + (chances[:, :2] * (2**_NUMBER_BITS - 1)).astype(np.int64)
        if len(parents):
            kin = self._pool.banks[self._bank_of[np.resize(parents, len(chances))]]
            inherited = (3 * chances[:, 2:]).astype(np.int64) == np.arange(2)
            numbers = np.where(inherited, self._numbers(kin, self.options[kin["first_slot"]]).T, numbers)
        codes = numbers[:, 0] << _NUMBER_BITS | numbers[:, 1]
        columns = self._pool.palette._replace(registers=np.arange(seen.shape[1], dtype=np.int32))
        rules, shares = self._options(columns, self._pool.banks[np.full(len(codes), bank)], codes)
        above, ended = (seen[:, rules["signals"]] > rules["levels"]).transpose(2, 0, 1)
        followed = shares[np.arange(len(codes)), above.astype(np.intp), taken[:, None]] * ~ended
        return int(codes[followed.sum(axis=0).argmax()])

    def _options(self, palette: Palette, banks: NDArray[np.void], codes: Integers) -> Options:
        window = banks["option_start"][:, None], banks["option_count"][:, None]
        n_actions = len(self._blueprint.actions)
        acts, ends = (
            random_options(palette, banks["option_seed"], numbers, n_actions, window)
            for numbers in self._numbers(banks, codes)
        )
        for field in ("signals", "levels"):
            ends.rules[field][:, 0] = acts.rules[field][:, 0]
        return Options(ends.rules, acts.shares)

    def _draws(self, members: Integers) -> Floats:
        codes = self.targets[self._slots[members]]
        draws: Floats = ((codes[:, None] >> _SHIFTS) % 2**_DRAW_BITS + 0.5) / 2**_DRAW_BITS
        if len(first := np.flatnonzero(codes == 0)):
            banks = self._pool.banks[["target_seed", "target_number", "target_count", "first_member"]]
            banks = banks[self._bank_of[members[first]]]
            numbers = banks["target_number"] + members[first] - banks["first_member"]
            draws[first] = target_draws(banks["target_seed"], numbers, banks["target_count"])
        return draws

    def _numbers(self, banks: NDArray[np.void], codes: Integers) -> Integers:
        halves = np.array([codes >> _NUMBER_BITS, codes]) % 2**_NUMBER_BITS
        return np.where(codes == 0, banks["option_number"], halves)
