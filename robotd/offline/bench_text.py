"""The figures of `robotd bench`, as tables."""

from collections.abc import Iterable, Sequence

from rich import box
from rich.table import Column, Table

from robotd.footprint import format_bytes
from robotd.offline.bench import HOLD, Figures


def _table(title: str, caption: str, headings: str, rows: Iterable[Sequence[str]]) -> Table:
    columns = (Column(heading, justify="right") for heading in headings.split("|"))
    table = Table(
        *columns,
        title=title,
        caption=caption,
        box=box.SIMPLE_HEAD,
        title_justify="left",
        caption_justify="left",
    )
    for row in rows:
        table.add_row(*row)
    return table


def _features(row: Figures) -> str:
    return f"{row['active']} of {row['features']:,}"


def comparison_table(rows: Iterable[Figures]) -> Table:
    def slower(row: Figures, name: str) -> str:
        return f"{row[name]:,.0f} ({row[name] / row['robotd_ns']:,.1f}x)"

    return _table(
        "Nanoseconds per demon-step, on one thread, with a decision on every tick",
        "Sparse GQ keeps a trace per demon. Dense GQ is the routine of the talk. Both are compiled.",
        "Active features|Banks x demons|Policies|robotd|Sparse GQ|Dense GQ",
        (
            (
                _features(row),
                f"{row['banks']} x {row['bank_size']}",
                row["policies"],
                f"{row['robotd_ns']:,.1f}",
                slower(row, "sparse_ns"),
                slower(row, "dense_ns"),
            )
            for row in rows
        ),
    )


def capacity_table(rows: Iterable[Figures], budget_ms: float) -> Table:
    return _table(
        f"Demons that fit in {budget_ms:g} ms a tick, with actions held for {HOLD} ticks",
        "With soft policies and 5 actions. The shared block, on by default, costs up to as much again. "
        "A share above 100% means that a cache held part of the weights in use.",
        "Active features|Demons that fit|Their memory|Measured on|Threads|ns a step|Share of bandwidth",
        (
            (
                _features(row),
                f"{row['demons_in_budget']:,}",
                format_bytes(row["demons_in_budget"] * row["bytes_per_demon"]),
                f"{row['measured_demons']:,}",
                str(row["threads"]),
                f"{row['ns_per_demon_step']:,.1f}",
                f"{row['bandwidth_share']:.0%} of {row['memory_gb_s']:g} GB/s",
            )
            for row in rows
        ),
    )
