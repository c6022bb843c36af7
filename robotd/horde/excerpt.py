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
VERSION = 3

Slots = NDArray[np.intp]
Excerpt = Mapping[str, NDArray[Any]]
_WHOLE = np.s_[...]


class _Bank:
    """Views of one bank's memory."""

    def __init__(self, horde: Horde, index: int, region: memory.Chunk) -> None:
        entry = horde.table[index]
        rows, active, size, half = horde.shape.n_rows, horde.shape.n_active, entry["size"], entry["half"]

        def view(part: str, kind: Any, shape: Any, strides: Any = None) -> NDArray[Any]:
            return np.ndarray(shape, kind, region, entry[part] - entry["head"], strides)

        self.head = view("head", records.HEAD, 1)
        self.planes = view("planes", np.float32, (records.N_PLANES, size), (half, 4))
        self.rows = view("rows", np.float32, (rows, 2, size), (entry["row_stride"], half, 4))
        self.trace = view("trace", np.float32, (rows, 2), (entry["trace_stride"], 4))
        self.last_features = view("last_features", np.int32, active)
        self.last_values = view("last_values", np.float32, active)
        self.bitmap = view("trace_bits", np.uint8, -(-rows // 8))


def _banks(horde: Horde, slots: Slots) -> Iterator[tuple[int, _Bank, Slots]]:
    owners = horde.banks.bank_of(slots)
    indices = np.unique(owners)
    regions = memory.regions(horde.chunks, horde.table[indices])
    for index, region in zip(indices.tolist(), regions, strict=True):
        columns = slots[owners == index] - horde.table["first_slot"][index]
        yield index, _Bank(horde, index, region), columns


def _parts(horde: Horde, slots: Slots) -> Iterator[tuple[str, NDArray[Any], Any]]:
    """Each part's name, the array that holds it, and where in that array."""
    for name in ("history", "last_active", "row_visits"):
        yield name, getattr(horde, name), _WHOLE
    for name in ("features", "values", "scaled", "changed", "behavior"):
        yield f"frame_{name}", horde.framed[name], _WHOLE
    for kind, array, names in (
        ("frame", horde.frames, records.FRAME_NUMBERS),
        ("turn", horde.turns, records.TURNS.names),
        ("visits", horde.visits, records.VISITS.names),
        ("horde", horde.context, ("stamp", "follows")),
    ):
        for name in names or ():
            yield f"{kind}_{name}", array[name], _WHOLE
    yield "predictions", horde.predictions, slots
    for index, bank, columns in _banks(horde, slots):
        for name in ("beta", "lam", "interest"):
            yield f"{index}/frame_{name}", horde.framed[name], np.s_[:, index]
        for name in ("r", "z"):
            yield (
                f"{index}/frame_{name}",
                horde.framed[name],
                np.s_[:, horde.banks.first_target[index] + columns],
            )
        yield f"{index}/planes", bank.planes, np.s_[:, columns]
        yield f"{index}/rows", bank.rows, np.s_[:, :, columns]
        for name in ("trace", "last_features", "last_values"):
            yield f"{index}/{name}", getattr(bank, name), _WHOLE
        yield f"{index}/head", bank.head, _WHOLE


def take(horde: Horde, slots: Slots) -> dict[str, NDArray[Any]]:
    """Some of the arrays are views, so use them before the next step."""
    return {name: array[where] for name, array, where in _parts(horde, slots)}


def put(horde: Horde, slots: Slots, excerpt: Excerpt) -> None:
    """Into a horde of the same banks and shape. Its other demons keep their weights, but no trace."""
    _check(horde, excerpt)
    weights.end_traces(horde.live_address())
    for name in ("beta", "r", "z"):  # The others saw nothing of the excerpt's last ticks.
        horde.framed[name][:] = np.nan
    horde.framed["interest"][:] = 0
    for _, bank, _ in _banks(horde, slots):
        bank.planes[records.W_DOT_X] = np.nan
    for name, array, where in _parts(horde, slots):
        array[where] = excerpt[name]
    for index, bank, columns in _banks(horde, slots):
        bank.bitmap[:] = np.packbits(bank.trace[:, 0] != 0, bitorder="little")
        weights.adopt(horde.live_address(), index, np.setdiff1d(np.arange(bank.rows.shape[2]), columns))
    horde.work_before[:] = 0


def _check(horde: Horde, excerpt: Excerpt) -> None:
    """An excerpt comes from a file, and the kernels use some of its numbers as indices."""
    shape = horde.shape
    ends = {"features": shape.n_features, "action": shape.n_actions, "_start": max(1, len(horde.banks))}
    ends |= {"frame_changed": shape.n_active, "n_changed": shape.n_active + 1, "is_open": 2}
    for name, whole in excerpt.items():
        for field, array in [(field, whole[field]) for field in whole.dtype.names or ()] or [(name, whole)]:
            for ending, end in ends.items():
                if field.endswith(ending) and not np.all((array >= 0) & (array < end)):
                    raise ValueError(f"{name} is out of range")


def from_version_2(horde: Horde, slots: Slots, old: Excerpt) -> dict[str, NDArray[Any]]:
    """The excerpt of a version 1 recording, whose demons have fixed steps and no baseline.

    It kept the whole trace in ê, a retired trace beside it, and had applied -(v·x)x a step in advance.
    """
    shape, stamp = horde.shape, old["stamp"].item()
    new = {name: np.zeros_like(array) for name, array in take(horde, slots).items()}
    new |= {name: array for name, array in old.items() if name in new and "/" not in name}
    last, follows = stamp % 2, old["frame_stamp"][stamp % 2] == stamp
    new["horde_stamp"][:], new["horde_follows"][:] = stamp, follows
    new["frame_values_squared"] = old["frame_values_squared"] * (1 + shape.shared**2)
    for index, _, _ in _banks(horde, slots):
        part = {name.partition("/")[2]: array for name, array in old.items() if name.startswith(f"{index}/")}
        deferred, prediction, v_dot_e, v_dot_x, scale, retired_deferred = part["planes"]
        head, planes, rows, trace = (new[f"{index}/{name}"] for name in ("head", "planes", "rows", "trace"))
        for name in set(part) & set(records.HEAD.names or ()):
            head[name] = part[name]
        rows[:], trace[:, 0], eta = part["rows"], part["trace"], part["eta"].item()
        if "retired" in part:
            rows += part["retired"][:, None, None] * np.outer([1, eta], retired_deferred)
        x, first_rows = trace[:, 1], part["last_features"] * shape.n_blocks
        x[first_rows + shape.n_blocks - 1] = shape.shared * part["last_values"]
        x[first_rows + part["last_action"]] = part["last_values"]
        rows[:, 1] += part["alpha"] * eta * np.outer(x, v_dot_x)
        head["is_open"], head["traced"], head["trace_x"] = part["age"] > 0, 1, x @ trace[:, 0]
        planes[records.SUM_W : records.SUM_V + 1] = np.tensordot(x, rows, 1)
        planes[[records.DEFERRED, records.W_DOT_X, records.SCALE]] = deferred, prediction, scale
        planes[[records.V_DOT_E, records.V_DOT_X]] = v_dot_e, v_dot_x
        planes[[records.MEAN_EVIDENCE, records.PERSISTENCE_EVIDENCE]], planes[records.EXPERIENCE] = np.inf, 1
        for name in ("last_features", "last_values"):
            new[f"{index}/{name}"] = part[name]
        new[f"{index}/frame_interest"] = part["interest"]
    new["frame_follows"][last] = follows
    return new
