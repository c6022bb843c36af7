"""Compiled access to the records: each `x_at(address, index)` gives a record by reference."""

from typing import Any

from robotd.horde import records
from robotd.horde.native import Record, float32s, inlined, record_array

horde_at = record_array(records.HORDE)
bank_at = record_array(records.BANK)
head_at = record_array(records.HEAD)
frame_at = record_array(records.FRAME)
plan_at = record_array(records.PLAN)
other_at = record_array(records.OTHER)
turns_at = record_array(records.TURNS)
worker_at = record_array(records.WORKER)


@inlined
def row_of(horde: Record, feature: int, block: int) -> Any:
    return feature * horde.n_blocks + block


@inlined
def plane(bank: Record, which: int) -> Any:
    return float32s(bank.planes + which * bank.half)
