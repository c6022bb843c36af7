"""A horde's exact and whole state, as named arrays that do not depend on its layout in memory."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from robotd.horde import memory, records, weights

if TYPE_CHECKING:
    from robotd.horde.horde import Horde

_ARRAYS = ("predictions", "diverged", "frame_features", "frame_values", "frame_interest", "history")
_HEAD_FIELDS = f"{records.HEAD_INTEGERS} {records.HEAD_DOUBLES}".split()


def _horde_parts(horde: "Horde") -> dict[str, NDArray[Any]]:
    parts = {name: getattr(horde, name) for name in _ARRAYS}
    parts |= {name: horde.context[name] for name in ("stamp", "updated", "any_diverged")}
    parts |= {
        f"frame_{name}": horde.frames[name] for name in ("action", "decision", "stamp", "values_squared")
    }
    return parts | {f"turn_{name}": horde.turns[name] for name in records.TURNS.names or ()}


def _regions(horde: "Horde") -> Iterator[tuple[dict[str, int], memory.Chunk]]:
    """Each bank's record, with its parts as offsets again, and its memory."""
    holders = memory.chunk_indices(horde.chunks, horde.table["head"])
    for entry, holder in zip(horde.table.tolist(), holders, strict=True):
        bank, chunk = dict(zip(records.BANK.names or (), entry, strict=True)), horde.chunks[holder]
        start = bank["head"] - memory.address_of(chunk)
        offsets = {part: bank[part] - bank["head"] for part in records.BANK_PARTS.split()}
        yield bank | offsets, chunk[start : start + bank["bytes"]]


def _bank_parts(horde: "Horde", bank: dict[str, int], region: memory.Chunk) -> dict[str, NDArray[Any]]:
    def view(part: str, kind: Any, shape: tuple[int, ...], strides: tuple[int, ...]) -> NDArray[Any]:
        return np.ndarray(shape, kind, region, bank[part], strides)

    n_rows, n_active, size = horde.shape.n_rows, horde.shape.n_active, bank["size"]
    head = np.ndarray(1, records.HEAD, region)
    planes = view("planes", np.float32, (records.RETIRED_DEFERRED, size), (bank["half"], 4))
    return {
        **{f"bank_{name}": head[name] for name in _HEAD_FIELDS},
        **{f"demon_{name}": plane for name, plane in zip(records.PLANES, planes, strict=False)},
        "bank_last_features": view("last_features", np.int32, (n_active,), (4,)),
        "bank_last_values": view("last_values", np.float32, (n_active,), (4,)),
        "bank_trace": view("trace", np.float32, (n_rows,), (bank["trace_stride"],)),
        "bank_rows": view("rows", np.float32, (n_rows, 2, size), (bank["row_stride"], bank["half"], 4)),
    }


def snapshot(horde: "Horde") -> dict[str, NDArray[Any]]:
    """A copy of everything but the inputs. The banks' parts are flattened and laid end to end."""
    weights.pay_up(memory.address_of(horde.context), np.arange(len(horde.banks)), False)
    banks = [_bank_parts(horde, bank, region) for bank, region in _regions(horde)]
    state = {name: part.copy() for name, part in _horde_parts(horde).items()}
    for name in banks[0] if banks else ():
        state[name] = np.concatenate([parts[name] for parts in banks], axis=None)
    return state


def restore(horde: "Horde", state: Mapping[str, NDArray[Any]]) -> None:
    """Make a horde of the same banks and shape continue exactly as the one of the snapshot did."""
    state = dict(state)  # an npz file would read an array anew at each use
    _check(horde, state)
    for name, part in _horde_parts(horde).items():
        part[...] = state[name]
    horde.work_before[:] = 0
    horde.touched[:] = state["stamp"]
    used: dict[str, int] = {}
    for bank, region in _regions(horde):
        region[:] = 0
        parts = _bank_parts(horde, bank, region)
        for name, part in parts.items():
            start = used.get(name, 0)
            used[name] = start + part.size
            part[...] = state[name][start : used[name]].reshape(part.shape)
        traced = parts["bank_trace"] != 0
        bits = np.packbits(traced, bitorder="little")
        region[bank["trace_bits"] :][: len(bits)] = bits
        np.ndarray(1, records.HEAD, region)["traced"] = traced.sum()


def _check(horde: "Horde", state: Mapping[str, NDArray[Any]]) -> None:
    """A snapshot comes from a file, and the kernels use some of its numbers as indices."""
    shape, n_banks = horde.shape, len(horde.banks)
    ends = {"frame_features": shape.n_features, "frame_action": shape.n_actions}
    ends |= {f"turn_{ring}_start": max(1, n_banks) for ring in ("essential", "optional")}
    if n_banks:
        ends |= {"bank_last_features": shape.n_features, "bank_last_action": shape.n_actions}
    fits = not n_banks or state["bank_rows"].size == 2 * shape.n_rows * len(horde.predictions)
    if not fits or not all(np.all((state[name] >= 0) & (state[name] < end)) for name, end in ends.items()):
        raise ValueError("the snapshot is not of a horde with these banks and this shape")
