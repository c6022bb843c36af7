"""What keeps the loop on time: its schedule, priority, memory and garbage, and systemd's watchdog."""

import contextlib
import ctypes
import gc
import math
import os
import resource
import socket
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from robotd.events import Event

# Learning leaves the end of each tick free: stock kernels throttle a real-time task above 95% of a core.
_LEARNING_SHARE = 0.9
# Both stay below the kernel's interrupt threads, at 50, which carry the serial bytes.
LOOP_PRIORITY = 40
GUARD_PRIORITY = 45
_MCL_CURRENT, _MCL_FUTURE, _MCL_ONFAULT = 1, 2, 4
_COLLECT_AFTER_OBJECTS = 2_000
_COLLECT_ANYWAY_AFTER_OBJECTS = 100_000
_COLLECT_SLACK_NS = 2_000_000


class Schedule:
    """When ticks are due. Deadlines are absolute, so that lateness never adds up."""

    def __init__(self, start_ns: int, period_ns: int, seconds: float | None) -> None:
        self.next_due_ns = start_ns
        self._period_ns = period_ns
        self._free_ns = round((1 - _LEARNING_SHARE) * period_ns)
        self._ticks_left = math.inf if seconds is None else max(1, round(seconds * 1e9 / period_ns))

    @property
    def finished(self) -> bool:
        return self._ticks_left <= 0

    def begin_tick(self, now_ns: int) -> int:
        """Returns the number of ticks whose whole period has gone by. Those are skipped."""
        missed = max(0, now_ns - self.next_due_ns) // self._period_ns
        self.next_due_ns += (missed + 1) * self._period_ns
        missed = int(min(missed, self._ticks_left - 1))
        self._ticks_left -= missed + 1
        return missed

    def learning_deadline_ns(self, now_ns: int, budget_ns: int) -> int:
        return min(now_ns + budget_ns, self.next_due_ns - self._free_ns)


class Notifier:
    """Tells systemd that the daemon is ready, alive or stopping. Does nothing outside a service."""

    def __init__(self) -> None:
        # Taken out of the environment, so that no side process can speak for the loop.
        address = os.environ.pop("NOTIFY_SOCKET", "")
        self.in_service = bool(address)
        self._address = "\0" + address[1:] if address.startswith("@") else address
        self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK)

    def send(self, state: str) -> bool:
        """False if systemd could not take it just now."""
        with contextlib.suppress(OSError):
            if self._address:
                self._socket.sendto(state.encode(errors="replace"), self._address)
            return True
        return False

    def close(self) -> None:
        self._socket.close()


def raise_priority(thread_id: int, priority: int) -> bool:
    """Whatever the thread starts later, such as a side process, runs at normal priority."""
    try:
        os.sched_setscheduler(thread_id, os.SCHED_FIFO | os.SCHED_RESET_ON_FORK, os.sched_param(priority))
    except (PermissionError, ProcessLookupError):
        return False
    return True


def raise_loop_priority() -> bool:
    """Raises every thread, since any of them may hold the interpreter's lock when the loop wants it."""
    if not raise_priority(0, LOOP_PRIORITY):
        return False
    for thread in Path("/proc/self/task").iterdir():
        raise_priority(int(thread.name), LOOP_PRIORITY)
    return True


def lock_memory() -> bool:
    # Under a finite limit, locking future pages would turn a later allocation into a crash.
    if os.geteuid() != 0 and resource.getrlimit(resource.RLIMIT_MEMLOCK)[0] != resource.RLIM_INFINITY:
        return False
    # On fault, or the unused bulk of the compiler's library would be pinned too.
    return bool(ctypes.CDLL(None).mlockall(_MCL_CURRENT | _MCL_FUTURE | _MCL_ONFAULT) == 0)


def refusals(*, priority: bool, locked: bool) -> list[Event]:
    """One warning for all that was refused, or none."""
    wishes = (("real-time priority", priority), ("locked memory", locked))
    refused = [wish for wish, granted in wishes if not granted]
    if not refused:
        return []
    message = (
        f"The system refused {' and '.join(refused)}, so a busy computer may delay ticks. "
        "The systemd service is granted both."
    )
    return [Event("realtime_refused", "warning", {"message": message, "refused": refused})]


def freeze_garbage() -> None:
    gc.disable()
    gc.freeze()


def collect_garbage(slack_ns: int) -> None:
    """Only what was made since the freeze is examined, so this takes a fraction of a millisecond."""
    enough = _COLLECT_AFTER_OBJECTS if slack_ns > _COLLECT_SLACK_NS else _COLLECT_ANYWAY_AFTER_OBJECTS
    if gc.get_count()[0] > enough:
        gc.collect()


def background_thread(name: str) -> ThreadPoolExecutor:
    """A thread for system calls that can block. It starts now, so that it is raised with the loop."""
    executor = ThreadPoolExecutor(1, name)
    executor.submit(int).result()
    return executor
