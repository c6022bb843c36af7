"""Reads the action that each row of a table took, and the probability that each action had."""

from collections.abc import Collection, Sequence

import numpy as np
from numpy.typing import NDArray

from robotd.errors import InputError, Location, suggest
from robotd.store.table.cells import fold, respell
from robotd.store.table.ticks import EMPTY

ACTION = "action"
PREFIX = "b_"

# Admits probabilities that were rounded to two decimals.
_ROUNDING_PER_ACTION = 0.005


def action_columns(names: Sequence[str], expected: Collection[str], header: Location) -> dict[str, int]:
    """Each action's column of probabilities. Without an `action` column, `b_x` is a signal like any other."""
    if ACTION not in map(str.lower, names):
        return {}
    columns = [column for column, name in enumerate(names) if name.lower().startswith(PREFIX)]
    # A header in words has `B Forward`. Beside columns with the underscore, that is some other signal.
    columns = columns or [column for column, name in enumerate(names) if name.lower().startswith("b ")]
    actions = respell([names[column][len(PREFIX) :] for column in columns], expected)
    if len(set(actions)) < len(actions):
        raise InputError("an action has two b_ columns", "Remove one of them.", header)
    return dict(zip(actions, columns, strict=True))


class ActionReader:
    def __init__(self, order: Sequence[str], column_names: Sequence[str]) -> None:
        self._names = order
        self._column_names = column_names
        # pandas writes numbered actions as 1.0.
        self._numbers = {f"{name}.0": number for number, name in enumerate(order) if name.isdigit()}
        self._numbers |= {fold(name): number for number, name in enumerate(order)}
        self._numbers |= {name: number for number, name in enumerate(order)}

    def number(self, cell: str) -> float:
        """The action's place in `order`."""
        name = " ".join(cell.split())
        action = self._numbers.get(name, self._numbers.get(fold(name)))
        if action is None and name:
            raise InputError(
                f"the action {name[:40]!r} has no column {PREFIX}<action>", suggest(name, self._names)
            )
        return EMPTY if action is None else action

    def first_fault(
        self, actions: NDArray[np.float64], shares: NDArray[np.float64]
    ) -> tuple[int, str, str] | None:
        """The first row whose choice is impossible, with the cause and the next step."""
        missing = np.isnan(actions)
        invalid = ~((shares >= 0) & (shares <= 1))
        never = shares[np.arange(len(shares)), np.where(missing, 0, actions).astype(np.intp)] == 0
        totals = shares.sum(axis=1)
        faulty = (
            missing
            | invalid.any(axis=1)
            | never
            | (abs(totals - 1) > _ROUNDING_PER_ACTION * len(self._names))
        )
        if not faulty[row := int(faulty.argmax())]:
            return None
        if missing[row]:
            return row, "the action is missing", suggest("", self._names)
        if invalid[row].any():
            share = shares[row, place := int(invalid[row].argmax())]
            text = "" if np.isnan(share) else f"{share:g}"
            return (
                row,
                f"column '{self._column_names[place]}': '{text}' is no probability",
                "Give a number from 0 to 1.",
            )
        if never[row]:
            cause = f"the action '{self._names[int(actions[row])]}' was taken, yet its probability is 0"
            return row, cause, "Give the probabilities with which this row's action was chosen."
        cause = f"the probabilities of {', '.join(self._names)} sum to {totals[row]:g}, and must sum to 1"
        return row, cause, f"Give every action, and nothing else, a {PREFIX} column."
