"""Resetting demons a few rows a step, since a demon's weights are strewn across its whole bank.

Meanwhile the demon's scale is negative and counts the steps left, and it predicts 0 and learns nothing.
"""

from robotd.horde.access import head_at, plane
from robotd.horde.native import Record, float32s, inlined, kernel, uint8s
from robotd.horde.records import PLANES, SCALE
from robotd.horde.tile import JUST_DIVERGED
from robotd.horde.traces import note_change

_N_PLANES = len(PLANES)


@inlined
def clear_planes(bank: Record, column: int) -> None:
    for which in range(_N_PLANES):
        plane(bank, which)[column] = 0


@kernel
def continue_resets(horde: Record, bank: Record) -> None:
    scale = plane(bank, SCALE)
    first_row = head_at(bank.head, 0).age % horde.wipe_steps * horde.wipe_rows
    end_row = min(first_row + horde.wipe_rows, horde.n_rows)
    for column in range(bank.size):
        if scale[column] == JUST_DIVERGED:
            clear_planes(bank, column)
            scale[column] = -horde.wipe_steps
            uint8s(horde.diverged)[bank.first_slot + column] = 1
            horde.any_diverged = 1
    for row in range(first_row, end_row):
        w = float32s(bank.rows + row * bank.row_stride)
        v = float32s(bank.rows + row * bank.row_stride + bank.half)
        for column in range(bank.size):
            w[column] = 0 if scale[column] < 0 else w[column]
        for column in range(bank.size):
            v[column] = 0 if scale[column] < 0 else v[column]
        note_change(bank, row)
    for column in range(bank.size):
        if scale[column] < 0:
            scale[column] += 1
