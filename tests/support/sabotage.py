"""Runs the real command line, with two ways to make its loop go wrong in the middle of a tick.

SIGUSR1 raises an exception. SIGUSR2 hangs the loop, spinning on every core at the loop's own priority.
"""

import hashlib
import os
import resource
import signal
import sys
import threading
import time

SPIN_S = 0.45


def spin_on_every_core():
    policy, priority = os.sched_getscheduler(0), os.sched_getparam(0)
    cores = sorted(os.sched_getaffinity(0))
    ready = threading.Barrier(len(cores))
    until = time.monotonic() + SPIN_S

    def spin(core):
        os.sched_setaffinity(0, {core})
        os.sched_setscheduler(0, policy, priority)
        ready.wait()
        while time.monotonic() < until:
            hashlib.pbkdf2_hmac("sha256", b"spin", b"spin", 50_000)  # This lets go of the interpreter's lock.

    threads = [threading.Thread(target=spin, args=(core,)) for core in cores]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


def run_daemon(argv, stdout, stderr, file_size_limit, warm_up_s):
    from robotd.cli.main import main
    from robotd.core.core import Core

    os.setsid()
    for descriptor, path in ((1, stdout), (2, stderr)):
        os.dup2(os.open(path, os.O_WRONLY | os.O_APPEND), descriptor)
    if file_size_limit is not None:
        resource.setrlimit(resource.RLIMIT_FSIZE, (file_size_limit, file_size_limit))
    orders = []
    for number in (signal.SIGUSR1, signal.SIGUSR2):
        signal.signal(number, lambda number, _frame: orders.append(number))
    if warm_up_s:
        Core.warm_up = lambda _core: time.sleep(warm_up_s)
    learn = Core.learn

    def sabotaged_learn(core, *arguments):
        if orders:
            if orders.pop() == signal.SIGUSR1:
                raise ZeroDivisionError("sabotage")
            spin_on_every_core()
        return learn(core, *arguments)

    Core.learn = sabotaged_learn
    sys.argv = ["robotd", *argv]
    main()
