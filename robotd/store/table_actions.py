"""The `action` and `b_<action>` columns of a table: what was done, and with what probability."""

from collections.abc import Collection, Sequence

from robotd.errors import suggest
from robotd.store.table import Table, respell
from robotd.store.table_layout import Record, fold

ACTION = "action"
PREFIX = "b_"

# Admits probabilities that were rounded to two decimals.
_ROUNDING_PER_ACTION = 0.005


def action_names(table: Table, expected: Collection[str]) -> dict[str, int]:
    """Each action's column of probabilities. Without an `action` column, `b_x` is a signal like any other."""
    if ACTION not in map(str.lower, table.names):
        return {}
    columns = [column for column, name in enumerate(table.names) if name.lower().startswith(PREFIX)]
    # A header in words has `B Forward`. Beside columns with the underscore, that is some other signal.
    columns = columns or [column for column, name in enumerate(table.names) if name.lower().startswith("b ")]
    names = respell([table.names[column][len(PREFIX) :] for column in columns], expected)
    if len(set(names)) < len(names):
        raise table.error(table.header_line, "an action has two b_ columns", "Remove one of them.")
    return dict(zip(names, columns, strict=True))


class ActionReader:
    def __init__(self, table: Table, columns: dict[str, int], order: Sequence[str]) -> None:
        self._table = table
        self._action_column = table.column(ACTION)
        self._columns = [columns[name] for name in order]
        self._names = order
        # pandas writes numbered actions as 1.0.
        self._numbers = {f"{name}.0": number for number, name in enumerate(order) if name.isdigit()}
        self._numbers |= {fold(name): number for number, name in enumerate(order)}
        self._numbers |= {name: number for number, name in enumerate(order)}

    def read(self, row: Record) -> tuple[int, list[float]]:
        """The action's place in `order`, and the probability of each action."""
        table = self._table
        name = " ".join(row.cells[self._action_column].split())
        action = self._numbers.get(name, self._numbers.get(fold(name)))
        if action is None:
            cause = (
                f"the action {name[:40]!r} has no column {PREFIX}<action>"
                if name
                else "the action is missing"
            )
            raise table.error(row.line, cause, suggest(name, self._names))
        shares = [table.number(row, column) for column in self._columns]
        for share, column in zip(shares, self._columns, strict=True):
            if not 0 <= share <= 1:
                cause = f"column '{table.names[column]}': {row.cells[column].strip()!r} is no probability"
                raise table.error(row.line, cause, "Give a number from 0 to 1.")
        if shares[action] == 0:
            cause = f"the action '{name}' was taken, yet its probability is 0"
            raise table.error(
                row.line, cause, "Give the probabilities with which this row's action was chosen."
            )
        total = sum(shares)
        if abs(total - 1) > _ROUNDING_PER_ACTION * len(shares):
            cause = f"the probabilities of {', '.join(self._names)} sum to {total:g}, and must sum to 1"
            raise table.error(row.line, cause, f"Give every action, and nothing else, a {PREFIX} column.")
        return action, [share / total for share in shares]
