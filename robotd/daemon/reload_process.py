"""Plans a reload in a process of its own, since a busy Python thread would delay the loop.

The answer comes back in shared memory, where the loop uses its arrays without copying them.
"""

import contextlib
import mmap
import os
import pickle
import struct
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

from robotd.config.loader import load_config
from robotd.errors import RobotdError
from robotd.processes import Child, memory_file

if TYPE_CHECKING:
    from robotd.persistence.reload import ReloadPlan

_ALIGNMENT = 64
_INDEX_AT = struct.Struct("<Q")
_NICENESS = 5


class ReloadProcess:
    def __init__(self, config_file: Path, running: object, build: str) -> None:
        """Starting a process can block, so do this on a background thread."""
        # The plan's memory lasts as long as its config runs. That of the saved weights is soon given back.
        self._plan, self._weights = files = memory_file("plan"), memory_file("weights")
        # What runs stays pickled until the child has found its code to be the loop's.
        work = partial(_prepare, config_file, pickle.dumps(running), build, *(f.fileno() for f in files))
        self._process = Child("reload", work, files)

    def done(self) -> bool:
        return self._process.poll() is not None

    def plan(self) -> "ReloadPlan":
        """Raises the error that rejects the config."""
        if status := self._process.returncode:
            cause = f"preparing the config failed with status {status}"
            raise RobotdError(cause, "Memory may have run out; otherwise the daemon's log says why.")
        plan: ReloadPlan | RobotdError = _read(self._plan)
        if isinstance(plan, RobotdError):
            raise plan
        plan.later_loads = _read(self._weights)
        return plan

    def close(self) -> None:
        """Giving much memory back takes a while, so do this on a background thread too."""
        self._process.end()
        self._plan.close()
        self._weights.close()


def _read(file: BinaryIO) -> Any:
    view = memoryview(mmap.mmap(file.fileno(), 0))
    (index_at,) = _INDEX_AT.unpack(view[-_INDEX_AT.size :])
    data, spans = pickle.loads(view[index_at:])
    return pickle.loads(data, buffers=[view[start:end] for start, end in spans])


def _write(answer: object, descriptor: int) -> None:
    buffers: list[pickle.PickleBuffer] = []
    data, spans = pickle.dumps(answer, 5, buffer_callback=buffers.append), []
    with os.fdopen(descriptor, "wb") as file:
        for buffer in buffers:
            file.write(bytes(-file.tell() % _ALIGNMENT))
            spans.append((file.tell(), file.tell() + file.write(buffer.raw())))
        file.write(pickle.dumps((data, spans)) + _INDEX_AT.pack(file.tell()))


def _prepare(
    config_file: Path, running: bytes, build: str, plan_file: int, weights_file: int, _channel: object
) -> None:
    os.nice(_NICENESS)
    with contextlib.suppress(OSError):  # If memory runs out, the loop must not be what dies.
        Path("/proc/self/oom_score_adj").write_text("1000")
    try:
        config = load_config(config_file)  # A typo is told before numba has loaded.
        from robotd.persistence.build_id import code_id
        from robotd.persistence.reload import plan_reload

        if code_id() != build:  # As after a `git pull`. This code's objects could crash the loop's.
            raise RobotdError("robotd's code has changed since the daemon started", "Restart robotd.")
        plan = plan_reload(pickle.loads(running), config)
    except RobotdError as error:
        _write(error, plan_file)
    else:
        _write(plan.later_loads, weights_file)
        plan.later_loads.clear()
        _write(plan, plan_file)
