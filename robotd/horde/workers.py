"""Threads that sleep in compiled code between ticks, one pinned to each core.

The caller is left unpinned, since the processes that it starts would inherit that. Each tick wakes
only workers on cores other than the one that the caller finds itself on.
"""

import contextlib
import ctypes
import os
import threading
from typing import Any

import numpy as np
from numpy.typing import NDArray

from robotd.horde.memory import address_of
from robotd.horde.native import SEMAPHORE_BYTES
from robotd.horde.records import WORKER
from robotd.horde.tick import run

MOST_THREADS = 8  # by default: memory bandwidth runs out before the cores do
_ROWS_PER_THREAD = 200_000  # about 0.15 ms of work, several times the cost of a wake-up
_libc = ctypes.CDLL(None)


def threads_that_pay(rows_per_tick: int, n_banks: int) -> int:
    cores = len(os.sched_getaffinity(0))
    return max(1, min(cores, MOST_THREADS, n_banks, rows_per_tick // _ROWS_PER_THREAD))


class Workers:
    def __init__(self, context: NDArray[Any]) -> None:
        self._context = context
        self._threads: list[threading.Thread] = []
        count = int(context["n_threads"][0])
        self._table = np.zeros(count if count > 1 else 0, WORKER)
        self._semaphores = np.zeros((len(self._table) + 1, SEMAPHORE_BYTES), np.uint8)

    def start(self) -> None:
        """Start the threads, if there are to be any, at the calling thread's priority."""
        if self._threads or not len(self._table) or self._context["closing"][0]:
            return
        for semaphore in self._semaphores:
            _libc.sem_init(ctypes.c_void_p(address_of(semaphore)), 0, 0)
        self._context["workers"] = address_of(self._table)
        self._context["finished"] = address_of(self._semaphores[-1])
        cores = sorted(os.sched_getaffinity(0))
        for index, worker in enumerate(self._table):
            worker["start"], worker["cpu"] = address_of(self._semaphores[index]), cores[index % len(cores)]
            arguments = (address_of(self._context), index + 1, 0, False, 0, 0)
            thread = threading.Thread(target=run, args=arguments, name=f"horde-{index}", daemon=True)
            thread.start()
            self._threads.append(thread)
            assert thread.native_id is not None
            with contextlib.suppress(OSError):  # a sandbox may refuse either, and the worker still helps
                os.sched_setaffinity(thread.native_id, {int(worker["cpu"])})
                # Inheritance is not enough: SCHED_RESET_ON_FORK applies to new threads too.
                os.sched_setscheduler(thread.native_id, os.sched_getscheduler(0), os.sched_getparam(0))
        self._context["n_workers"] = len(self._threads)

    def close(self) -> None:
        self._context["n_workers"], self._context["closing"] = 0, 1
        for semaphore, thread in zip(self._semaphores, self._threads, strict=False):
            _libc.sem_post(ctypes.c_void_p(address_of(semaphore)))
            if thread is not threading.current_thread():  # the garbage collector may run on any thread
                thread.join()
