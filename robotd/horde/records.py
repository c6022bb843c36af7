"""The records that the kernels work on, and where each part of a bank lies in memory.

A bank's whole learning state is one region, which is valid and fresh when all zero:

    head | last state | the trace and its bitmap | planes [plane][demon] | rows [row][w, v][demon]

Rows are ordered by feature and then by block, so that in a bank of one a feature's weights and trace for
every action are neighbours. Outside the horde, w is ordered by block first.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from robotd.horde.native import Record, float32s, inlined, record_array


def _record(integers: str, doubles: str = "", singles: str = "") -> np.dtype[Any]:
    groups = ((integers, np.int64), (doubles, np.float64), (singles, np.float32))
    return np.dtype([(name, kind) for names, kind in groups for name in names.split()], align=True)


# A plane holds one float32 for each demon. These are what a demon has learned beside its weights.
TRAIT_PLANES = (
    "scale", "low", "high", "origin", "mean", "mean_evidence", "persistence", "persistence_gain",
    "persistence_evidence", "experience", "error_spans", "recent_error", "usual_error",
)  # fmt: skip
# These belong to the present trace. Each pair for w and v is laid out like a row.
PASSING_PLANES = (
    "deferred", "open_w", "open_v", "sum_w", "sum_v", "w_dot_x", "v_dot_x", "v_dot_e", "reading",
    "reading_trace", "error_trace", "gain_sum", "error_sum", "prediction",
)  # fmt: skip
PLANES = TRAIT_PLANES + PASSING_PLANES
(
    SCALE, LOW, HIGH, ORIGIN, MEAN, MEAN_EVIDENCE, PERSISTENCE, PERSISTENCE_GAIN,
    PERSISTENCE_EVIDENCE, EXPERIENCE, ERROR_SPANS, RECENT_ERROR, USUAL_ERROR,
    DEFERRED, OPEN_W, OPEN_V, SUM_W, SUM_V, W_DOT_X, V_DOT_X, V_DOT_E, READING,
    READING_TRACE, ERROR_TRACE, GAIN_SUM, ERROR_SUM, PREDICTION,
) = range(len(PLANES))  # fmt: skip
N_TRAIT_PLANES, N_PLANES = len(TRAIT_PLANES), len(PLANES)

# Offsets into the region, until the bank is placed; then addresses.
BANK_PARTS = "head last_features last_values planes trace trace_bits rows"
# A bank's place and settings. `width` is `size` with padding; `half` is the bytes from w to v.
# During a handover, `changed_rows` is the address of a flag for each row. `learned` counts the steps that
# it has learned from in this horde. It makes up for at most `reach` ticks when it runs.
BANK = _record(
    f"{BANK_PARTS} bytes size width half row_stride trace_stride first_slot first_target policy rule key"
    " baseline clips sets_lambda excluded reach changed_rows learned",
    "alpha eta horizon",
)
# The scaled trace is g·ê + q·open. `stamp` is the tick of the last step, and `age` counts steps. `eta` and
# `scaled` are as on that step: a reload may since have changed the bank's.
HEAD_INTEGERS = "stamp age settle_age last_action is_open scaled traced"
HEAD_DOUBLES = (
    "g q g_floor trace_x e_dot_e e_dot_x peak_interest eta"
    " beta pace length mean_length step_sum largest_step step_unit weight hold_ratio"
    " endings followed_endings spans"
)
HEAD = _record(HEAD_INTEGERS, HEAD_DOUBLES)
# All of one tick's input, by address. `scaled` is each feature's value times its row's rarity, by block.
FRAME_ARRAYS = "features values scaled changed beta lam interest r z policies behavior"
FRAME = _record(
    f"{FRAME_ARRAYS} action decision stamp follows n_changed",
    "values_squared scaled_squared shared_scaled_squared freshness",
)
FRAME_NUMBERS = [name for name in FRAME.names or () if name not in FRAME_ARRAYS.split()]
# What the horde has seen of late, beside each row's visits.
VISITS = _record("", "unit total staleness usual_staleness ticks")
# One thread's scratch: the numbers that a bank's demons share in one step. The first four are addresses.
PLAN = _record(
    "pi others exits entries n_others n_exits n_entries reopens learns updated",
    singles="beta gamma horizon inverse_beta slack eta early_eta g q exit_ratio trace_x open_x"
    " trace_x_bar open_x_bar"
    " pi_taken correction correction_taken correction_x e_dot_e e_dot_x decay interest weight last_weight"
    " least_step largest_step step_unit largest_push spans",
)
# A block of the present state's rows that x̄ holds beside the open ones. `scaled` is an address.
OTHER = _record("offset scaled", singles="pi correction")
# A row that opens or closes: its feature's value, and its entry of `open`.
CHANGE = _record("offset", singles="value amount")
# In a run of many steps, what is copied into an input before each.
FEED = _record("into source bytes stride")
HISTORY = 8
# Whose turn it is. A history of HISTORY limits for all ticks, and one for decisions, lie beside it.
TURNS = _record("allowance ticks_left turns essential_start optional_start ticks decisions")
WORKER = _record("start cpu woken")
# Neighbours that pass from a bank of one horde to a bank of the next, which `inherits` their trace or not.
MOVE = _record("source target source_column target_column count inherits")
HORDE = _record(
    "n_features n_active n_actions n_blocks n_rows n_policies n_targets n_banks n_demons n_essential"
    " n_frames wipe_rows wipe_steps"
    # Addresses.
    " banks periods active values policies behavior beta lam interest r z predictions diverged"
    " last_active row_visits visits frames plans turns history ring order work_before workers finished"
    " next_bank"
    # A run of many steps, and the addresses of its arrays.
    " n_steps n_feeds n_kept feeds actions decisions cuts kept_slots kept"
    # This tick.
    " catching_up stamp follows n_threads n_workers grain admitted start_ns deadline_ns"
    " updated skipped any_diverged closing",
    "shared",
)

MOST_LANES = 32
_LINE = 64


def _round_up(count: Any, step: Any) -> Any:
    return -(-count // step) * step


def lay_out(sizes: NDArray[np.integer], n_rows: int, n_active: int) -> NDArray[Any]:
    """A BANK record for each size, with the parts as offsets into its region."""
    size = np.asarray(sizes, np.int64)
    table = np.zeros(len(size), BANK)
    # In a bank of one or two, a row holds its trace entries too: one cache line serves them all.
    narrow = size <= 2
    width = _round_up(size, np.select([narrow, size < 64], [1, 8], 16))
    half = 4 * width
    # An odd number of cache lines, lest all rows compete for the same few cache sets.
    row_stride = 2 * half + np.select([narrow, size < 64], [8, 0], _LINE)
    spans = {
        "head": HEAD.itemsize,
        "last_features": 4 * n_active,
        "last_values": 4 * n_active,
        "trace_bits": _round_up(n_rows, 64) // 8,
        "trace": np.where(narrow, 0, 8 * n_rows),
        "planes": N_PLANES * half,
        "rows": n_rows * row_stride,
    }
    end = np.zeros_like(size)
    for part, span in spans.items():
        table[part] = _round_up(end, np.where(narrow | (part not in ("planes", "rows")), 8, _LINE))
        end = table[part] + span
    table["trace"] = np.where(narrow, table["rows"] + 2 * half, table["trace"])
    table["trace_stride"] = np.where(narrow, row_stride, 8)
    table["bytes"] = _round_up(end, _LINE)
    table["size"], table["width"], table["half"], table["row_stride"] = size, width, half, row_stride
    return table


# In compiled code, each `x_at(address, index)` gives a record by reference.
horde_at = record_array(HORDE)
bank_at = record_array(BANK)
head_at = record_array(HEAD)
frame_at = record_array(FRAME)
visits_at = record_array(VISITS)
plan_at = record_array(PLAN)
other_at = record_array(OTHER)
change_at = record_array(CHANGE)
feed_at = record_array(FEED)
turns_at = record_array(TURNS)
worker_at = record_array(WORKER)


@inlined
def row_of(horde: Record, feature: int, block: int) -> Any:
    return feature * horde.n_blocks + block


@inlined
def plane(bank: Record, which: int) -> Any:
    return float32s(bank.planes + which * bank.half)


@inlined
def trace_of(bank: Record, row: int) -> Any:
    """The row's entry of ê, and after it that of `open`."""
    return float32s(bank.trace + row * bank.trace_stride)


@inlined
def frame_of(horde: Record, stamp: int) -> Any:
    return frame_at(horde.frames, stamp & (horde.n_frames - 1))
