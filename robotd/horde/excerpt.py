"""The exact state of a few demons, from which they go on bit for bit whatever the others hold.

It costs little in a horde of any size, so it can be taken between two ticks.
"""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from robotd.horde import memory, records, weights
from robotd.horde.horde import Horde

# Recordings hold excerpts. Raise this whenever a part is added or changes its meaning.
VERSION = 2

Slots = NDArray[np.intp]
_HEAD_FIELDS = f"{records.HEAD_INTEGERS} {records.HEAD_DOUBLES}".split()
_WHOLE = np.s_[...]


class _Bank:
    """Views of one bank's memory."""

    def __init__(self, horde: Horde, index: int, region: memory.Chunk) -> None:
        entry = horde.table[index]
        rows, active, size, half = horde.shape.n_rows, horde.shape.n_active, entry["size"], entry["half"]

        def view(part: str, kind: Any, shape: Any, strides: Any = None) -> NDArray[Any]:
            return np.ndarray(shape, kind, region, entry[part] - entry["head"], strides)

        self.head = view("head", records.HEAD, 1)
        self.planes = view("planes", np.float32, (len(records.PLANES), size), (half, 4))
        self.rows = view("rows", np.float32, (rows, 2, size), (entry["row_stride"], half, 4))
        self.shared = {
            "last_features": view("last_features", np.int32, active),
            "last_values": view("last_values", np.float32, active),
            "trace": view("trace", np.float32, rows, (entry["trace_stride"],)),
        }
        if entry["retires"]:
            self.shared["retired"] = view("retired", np.float32, rows)
        self.bitmaps = {
            part: view(f"{part}_bits", np.uint8, -(-rows // 8))
            for part in self.shared.keys() & {"trace", "retired"}
        }

    def index_traces(self) -> None:
        counts = {"retired": 0}
        for part, bitmap in self.bitmaps.items():
            bitmap[:] = np.packbits(self.shared[part] != 0, bitorder="little")
            counts[part] = int(np.count_nonzero(self.shared[part]))
        self.head["traced"], self.head["pending"] = counts["trace"], counts["retired"]
        self.head["drain_word"], self.head["drain_quota"] = 0, counts["retired"]


def _banks(horde: Horde, slots: Slots) -> Iterator[tuple[int, _Bank, Slots]]:
    owners = horde.banks.bank_of(slots)
    indices = np.unique(owners)
    regions = memory.regions(horde.chunks, horde.table[indices])
    for index, region in zip(indices.tolist(), regions, strict=True):
        columns = slots[owners == index] - horde.table["first_slot"][index]
        yield index, _Bank(horde, index, region), columns


def _parts(horde: Horde, slots: Slots) -> Iterator[tuple[str, NDArray[Any], Any]]:
    """Each part's name, the array that holds it, and where in that array."""
    for name in ("frame_features", "frame_values", "history"):
        yield name, getattr(horde, name), _WHOLE
    for name in ("action", "decision", "stamp", "values_squared"):
        yield f"frame_{name}", horde.frames[name], _WHOLE
    for name in records.TURNS.names or ():
        yield f"turn_{name}", horde.turns[name], _WHOLE
    yield "stamp", horde.context["stamp"], _WHOLE
    yield "predictions", horde.predictions, slots
    for index, bank, columns in _banks(horde, slots):
        yield f"{index}/interest", horde.frame_interest, np.s_[:, index]
        yield f"{index}/planes", bank.planes, np.s_[:, columns]
        yield f"{index}/rows", bank.rows, np.s_[:, :, columns]
        for name, array in bank.shared.items():
            yield f"{index}/{name}", array, _WHOLE
        for name in _HEAD_FIELDS:
            yield f"{index}/{name}", bank.head[name], _WHOLE


def take(horde: Horde, slots: Slots) -> dict[str, NDArray[Any]]:
    """Some of the arrays are views, so use them before the next step."""
    return {name: array[where] for name, array, where in _parts(horde, slots)}


def put(horde: Horde, slots: Slots, excerpt: Mapping[str, NDArray[Any]]) -> None:
    """Into a horde of the same banks and shape. Its other demons keep their weights, but no trace."""
    _check(horde, excerpt)
    weights.end_traces(horde.live_address())
    for _, bank, _ in _banks(horde, slots):
        bank.planes[records.PREDICTION] = np.nan  # The others made no prediction on the excerpt's last tick.
        bank.planes[records.RETIRED_DEFERRED] = 0  # Nor does its retired trace owe them anything.
    for name, array, where in _parts(horde, slots):
        array[where] = excerpt[name]
    for _, bank, _ in _banks(horde, slots):
        bank.index_traces()
    horde.work_before[:] = 0
    horde.last_active[:] = 0


def _check(horde: Horde, excerpt: Mapping[str, NDArray[Any]]) -> None:
    """An excerpt comes from a file, and the kernels use some of its numbers as indices."""
    shape = horde.shape
    ends = {"features": shape.n_features, "action": shape.n_actions, "_start": max(1, len(horde.banks))}
    for name, array in excerpt.items():
        for ending, end in ends.items():
            if name.endswith(ending) and not np.all((array >= 0) & (array < end)):
                raise ValueError(f"{name} is out of range")
