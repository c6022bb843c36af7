"""Finds a table's separator and its header in its first lines."""

import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from itertools import pairwise, takewhile
from typing import NamedTuple

from robotd.errors import InputError, Location
from robotd.store.table.cells import (
    ONE_COLUMN,
    SPACES,
    Row,
    fold,
    is_comment,
    is_number,
    is_value,
    names_in,
    split_rows,
)

# In this order because a table with tabs or semicolons may hold commas, and any table may hold spaces.
_SEPARATORS = {"\t": "tabs", ";": "semicolons", ",": "commas", SPACES: "spaces", ONE_COLUMN: "nothing"}
_UNIT = re.compile(r"[\[(].*[\])]|-*|%|°\w?|deg|rpm|[nµumck]?(s|m|g|V|A|W|N|Hz|rad)(/\w+\^?\d?)?")
_NAME_THEM = "name the columns with --columns a,b,c"


class TableFormat(NamedTuple):
    separator: str
    header: Row
    first_data_line: int


def find_format(lines: Sequence[str], expected: Collection[str], file: str) -> TableFormat:
    """`expected` holds folded names that the header may have: they tell it from a title or from units."""
    merits: list[tuple[tuple[bool, ...], TableFormat]] = []
    for separator in _SEPARATORS:
        records = _records(lines, separator, file)
        for position in _header_candidates(records, expected):
            names = names_in(records[position].cells)
            width = len(names)
            if width == 1 and separator != ONE_COLUMN:
                continue
            rows = [row.cells for row in records[position + 1 :] if _is_data(row)]
            fits = 2 * sum(len(names_in(cells)) <= width <= len(cells) for cells in rows) > len(rows)
            fits &= separator != SPACES or not all(name.endswith((",", ";")) for name in names[:-1])
            header = _best_of_stacked(records[: position + 1], expected)
            known = _is_known(header, expected)
            found = TableFormat(separator, header, records[position].line + 1)
            if fits and known:
                return found
            if fits or known:  # Anything fits into one column, so that says little.
                merits.append(((fits and width > 1, known, fits), found))
    merit, best = max(merits, key=lambda candidate: candidate[0], default=((False,), None))
    if not merit[0]:
        _require_one_separator(lines, file)
    if best:  # Reading it will name the row that does not fit, or the column that is missing.
        return best
    if not any(_is_data(row) for separator in _SEPARATORS for row in _records(lines, separator, file)):
        cause = "found no header row of names with rows of numbers below it"
        raise InputError(cause, "Give a recording, or a table whose columns are named.", Location(file))
    cause = "the table has no header: no row above its numbers has a name for each of their columns"
    raise InputError(cause, f"Add one, or {_NAME_THEM}.", Location(file))


def format_for(columns: Sequence[str], lines: Sequence[str], file: str) -> TableFormat:
    """For columns that the user names. What stands above their first row is a title, even a header."""
    width, widths = len(columns), [0]
    for separator in [ONE_COLUMN] if width == 1 else list(_SEPARATORS)[:-1]:
        rows = [row for row in _records(lines, separator, file, commented_header=False) if _is_data(row)]
        fitting = [row for row in rows if len(names_in(row.cells)) <= width <= len(row.cells)]
        if 2 * len(fitting) > len(rows):
            return TableFormat(separator, Row(0, list(columns)), fitting[0].line)
    for separator in _SEPARATORS:
        rows = list(filter(_is_data, _records(lines, separator, file)))
        widths += [len(row.cells) for row in rows[len(rows) // 2 :][:1]]
    cause = f"--columns names {width}, and the rows of numbers have {max(widths)} cells"
    raise InputError(cause, "Give a name for each column, with commas between.", Location(file))


def _records(lines: Sequence[str], separator: str, file: str, *, commented_header: bool = True) -> list[Row]:
    """Without comments, but for the last of those at the top, which is where numpy writes its header."""
    top = len(list(takewhile(is_comment, lines))) if commented_header else 0
    lines = [line[1:] if number == top else line for number, line in enumerate(lines, 1)]
    records: list[Row] = []
    # The sample may end inside a quoted cell. A quote that is truly open is reported when it is read.
    with suppress(InputError):
        records.extend(split_rows(lines, separator, file))
    return records


def _is_data(record: Row) -> bool:
    """A dash also stands for "no unit"."""
    return any(is_value(cell) and cell.strip() != "-" for cell in record.cells)


def only_values(record: Row) -> bool:
    """Whether there is no word in the row, however it is split."""
    return _is_data(Row(0, parts := re.findall(r"[^\s,;]+", " ".join(record.cells)))) and all(
        map(is_value, parts)
    )


def _header_candidates(records: Sequence[Row], expected: Collection[str]) -> list[int]:
    """Rows of words with data below, and not amid numbers. Those with most data right below come first."""
    is_data = list(map(_is_data, records))
    first_of_each: dict[tuple[str, ...], int] = {}
    for position, record in enumerate(records[:-1]):
        if is_data[position + 1] and not any(map(is_number, record.cells)):
            above = [row for row in records[:position][-1:] if len(row.cells) == len(record.cells)]
            if _is_known(record, expected) or not any(map(only_values, [record, *above])):
                first_of_each.setdefault(tuple(record.cells), position)
    return sorted(first_of_each.values(), key=lambda position: not all(is_data[position + 1 : position + 4]))


def _is_known(record: Row, expected: Collection[str]) -> bool:
    return any(fold(name) in expected and not is_number(name) for name in names_in(record.cells))


def _best_of_stacked(records: Sequence[Row], expected: Collection[str]) -> Row:
    """The last of the rows, unless it gives the units of the one above it."""
    last, above = records[-1], records[-2:][0]
    is_units = len(above.cells) == len(last.cells) and not _is_known(last, expected)
    # A config that asks about every column names none.
    looks_so = all(_UNIT.fullmatch(cell.strip()) for cell in last.cells) and not _is_data(above)
    return above if is_units and (looks_so or _is_known(above, expected)) else last


def _require_one_separator(lines: Sequence[str], file: str) -> None:
    """Looks for a row of names that would fit the numbers below it, were both split their own way."""
    splits = {
        each: {row.line: names_in(row.cells) for row in _records(lines, each, file)} for each in _SEPARATORS
    }
    for above, line in pairwise(splits[ONE_COLUMN]):
        for of_rows, rows in splits.items():
            if len(cells := rows.get(line, [])) < 2 or not all(map(is_value, cells)):
                continue
            for of_header, headers in splits.items():
                names = headers.get(above, [])
                if len(names) == len(cells) and not any(map(is_value, names)):
                    if of_header == of_rows:
                        return
                    cause = (
                        f"the separators differ: the header has {_SEPARATORS[of_header]}, "
                        f"and the rows have {_SEPARATORS[of_rows]}"
                    )
                    raise InputError(cause, f"Use the same in both, or {_NAME_THEM}.", Location(file, above))
            return
