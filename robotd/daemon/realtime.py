"""What the loop asks of the operating system and the interpreter, so that its ticks are on time."""

import ctypes
import gc
import os
import resource
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from robotd.events import Event

# Both stay below the kernel's interrupt threads, at 50, which carry the serial bytes.
LOOP_PRIORITY = 40
GUARD_PRIORITY = 45

_MCL_CURRENT, _MCL_FUTURE, _MCL_ONFAULT = 1, 2, 4
_COLLECT_AFTER_OBJECTS = 2_000
_COLLECT_ANYWAY_AFTER_OBJECTS = 100_000
_COLLECT_SLACK_NS = 2_000_000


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


def errand_thread(name: str) -> ThreadPoolExecutor:
    """A thread for system calls that can block. It starts now, so that it is raised with the loop."""
    executor = ThreadPoolExecutor(1, name)
    executor.submit(int).result()
    return executor
