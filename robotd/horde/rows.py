"""Reads a row of w for a whole bank at once, between two steps."""

from robotd.horde.access import plane
from robotd.horde.lanes import Lanes, load, muladd, store, zeros
from robotd.horde.native import Record, float32s, inlined, kernel
from robotd.horde.records import DEFERRED, RETIRED_DEFERRED, SCALE


@inlined
def _add_lanes(zero: Lanes, bank: Record, row: int, at: int, share: float, into: int) -> None:
    weight = load(zero, bank.rows + row * bank.row_stride + at)
    if bank.retires and float32s(bank.retired)[row]:
        retired = float32s(bank.retired)[row]
        weight = muladd(retired, load(zero, bank.planes + RETIRED_DEFERRED * bank.half + at), weight)
    owed = float32s(bank.trace + row * bank.trace_stride)[0]
    if owed:
        weight = muladd(owed, load(zero, bank.planes + DEFERRED * bank.half + at), weight)
    store(into + at, muladd(share, weight, load(zero, into + at)))


@kernel
def add_row(bank: Record, row: int, share: float, into: int) -> None:
    """Adds a share of the row to the bank's width of float32 at `into`. Unpaid traces change no bit."""
    done = 0
    while done < bank.half:
        if bank.half - done >= 64:
            _add_lanes(zeros(16), bank, row, done, share, into)
            done += 64
        else:
            _add_lanes(zeros(1), bank, row, done, share, into)
            done += 4


@inlined
def scales(bank: Record) -> Record:
    """By column, the largest value that the demon's targets could justify. Negative during a reset."""
    return plane(bank, SCALE)
