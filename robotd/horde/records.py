"""The records that the kernels work on, and where each part of a bank lies in memory.

A bank's whole learning state is one region, which is valid and fresh when all zero:

    head | last state | planes [plane][demon] | traces and their bitmaps | rows [row][w, v][demon]

Rows are ordered by feature and then by block, so that in a bank of one a single cache line holds a
feature's weights and trace for every action. Outside the horde, w is ordered by block first.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from robotd.horde.native import Record, float32s, inlined, record_array


def _record(integers: str, doubles: str = "", singles: str = "") -> np.dtype[Any]:
    groups = ((integers, np.int64), (doubles, np.float64), (singles, np.float32))
    return np.dtype([(name, kind) for names, kind in groups for name in names.split()], align=True)


# The planes: one float32 per demon each. A further running statistic is one more plane.
PLANES = ("deferred", "prediction", "v_dot_e", "v_dot_x", "scale", "retired_deferred")
DEFERRED, PREDICTION, V_DOT_E, V_DOT_X, SCALE, RETIRED_DEFERRED = range(len(PLANES))

# Offsets into the region, until the bank is placed; then addresses.
BANK_PARTS = "head last_features last_values planes trace trace_bits retired retired_bits rows"
# A bank's place and settings. `width` is `size` with padding; `half` is the bytes from w to v.
# During a handover, `changed_rows` is the address of a flag for each row. `learned` counts the steps that
# it has learned from in this horde.
BANK = _record(
    f"{BANK_PARTS} bytes size width half row_stride trace_stride retires"
    " first_slot first_target policy rule key changed_rows learned",
    "alpha eta",
)

# e = g·trace. `stamp` is the tick of the last step, and `age` counts steps. `alpha` and `eta` are those of
# the last step, which a reload may since have changed.
HEAD_INTEGERS = "stamp age settle_age last_action"
HEAD_DOUBLES = "g g_floor e_dot_e e_dot_x peak_interest alpha eta"
# The bookkeeping that has no bearing on results: rows in the trace, and progress on the retired one.
HEAD = _record(f"{HEAD_INTEGERS} traced pending drain_quota drain_word", HEAD_DOUBLES)

# One tick's state and action. The first three are addresses.
FRAME = _record("features values interest action decision stamp", "values_squared")

# One thread's scratch: the numbers that a bank's demons share in one step.
PLAN = _record(
    "pi others n_others taken_offset shared_offset learns updated",
    singles="beta gamma horizon trace_x trace_x_bar alpha_g correction e_dot_e e_dot_x decay interest"
    " compensation eta alpha_eta pi_taken correction_taken correction_shared correction_x",
)
# An action that π may take and the behavior did not.
OTHER = _record("offset", singles="pi correction")

HISTORY = 8
# Whose turn it is. A history of HISTORY limits for all ticks, and one for decisions, lie beside it.
TURNS = _record("allowance ticks_left turns essential_start optional_start ticks decisions")

WORKER = _record("start cpu woken")

# Neighbours that pass from a bank of one horde to a bank of the next, which `inherits` their trace or not.
MOVE = _record("source target source_column target_column count inherits")

HORDE = _record(
    "n_features n_active n_actions n_blocks n_rows n_banks n_demons n_essential wipe_rows wipe_steps"
    # Addresses.
    " banks active values policies behavior beta lam interest r z predictions diverged last_active"
    " frames plans turns history ring order work_before workers finished next_bank"
    # This tick.
    " stamp n_threads n_workers grain admitted start_ns deadline_ns peak"
    " updated skipped any_diverged closing",
    "shared",
)

MOST_LANES = 64
_LINE = 64


def _round_up(count: Any, step: Any) -> Any:
    return -(-count // step) * step


def lay_out(sizes: NDArray[np.integer], n_rows: int, n_active: int) -> NDArray[Any]:
    """A BANK record for each size, with the parts as offsets into its region."""
    size = np.asarray(sizes, np.int64)
    table = np.zeros(len(size), BANK)
    # In a bank of one or two, a row holds its trace entry too: one cache line serves all three.
    narrow = size <= 2
    width = _round_up(size, np.select([narrow, size < 64], [1, 4], 16))
    half = 4 * width
    # An odd number of cache lines, lest all rows compete for the same few cache sets.
    row_stride = 2 * half + np.select([narrow, size < 64], [4, 0], _LINE)
    bitmap = _round_up(n_rows, 64) // 8
    spans = {
        "head": HEAD.itemsize,
        "last_features": 4 * n_active,
        "last_values": 4 * n_active,
        "trace_bits": bitmap,
        "retired_bits": np.where(narrow, 0, bitmap),
        "trace": np.where(narrow, 0, 4 * n_rows),
        "retired": np.where(narrow, 0, 4 * n_rows),
        "planes": len(PLANES) * half,
        "rows": n_rows * row_stride,
    }
    end = np.zeros_like(size)
    for part, span in spans.items():
        table[part] = _round_up(end, np.where(narrow | (part not in ("planes", "rows")), 8, _LINE))
        end = table[part] + span
    table["trace"] = np.where(narrow, table["rows"] + 2 * half, table["trace"])
    table["trace_stride"] = np.where(narrow, row_stride, 4)
    table["bytes"] = _round_up(end, _LINE)
    table["size"], table["width"], table["half"] = size, width, half
    table["row_stride"], table["retires"] = row_stride, ~narrow
    return table


# In compiled code, each `x_at(address, index)` gives a record by reference.
horde_at = record_array(HORDE)
bank_at = record_array(BANK)
head_at = record_array(HEAD)
frame_at = record_array(FRAME)
plan_at = record_array(PLAN)
other_at = record_array(OTHER)
turns_at = record_array(TURNS)
worker_at = record_array(WORKER)


@inlined
def row_of(horde: Record, feature: int, block: int) -> Any:
    return feature * horde.n_blocks + block


@inlined
def plane(bank: Record, which: int) -> Any:
    return float32s(bank.planes + which * bank.half)
