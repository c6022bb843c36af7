"""A lab's Dask cluster on loopback: a scheduler and two workers, each in a process and folder of its own."""

import contextlib
import itertools
import json
import os
import signal
from pathlib import Path

from tests.support.forks import fork
from tests.support.live import wait_for

LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


def _scheduler(folder, allowed_failures):
    import dask
    from distributed.cli.dask_scheduler import main

    dask.config.set({"distributed.scheduler.allowed-failures": allowed_failures})
    main([*LOOPBACK, "--port", "0", "--scheduler-file", str(folder / "scheduler.json")])


def _worker(folder, address, fatal_job):
    """It is killed in the midst of the cluster's job of that number, if that falls to it."""
    from distributed.cli.dask_worker import main

    from robotd.offline.sweep import job as sweep_job

    late_errors = sweep_job._late_errors

    def doomed(scores, seconds):
        for number in itertools.count():
            with contextlib.suppress(FileExistsError):
                Path(f"../started-{number}").mkdir()
                break
        if number == fatal_job:
            os.kill(os.getpid(), signal.SIGKILL)
        return late_errors(scores, seconds)

    sweep_job._late_errors = doomed
    folder.mkdir()
    os.chdir(folder)
    main([address, *LOOPBACK, "--no-nanny", "--nthreads", "1", "--local-directory", "."])


@contextlib.contextmanager
def cluster(folder, *, fatal_job, allowed_failures):
    """Gives the scheduler's address and the workers' processes."""
    from distributed import Client

    def address():
        with contextlib.suppress(OSError, ValueError):
            return json.loads((folder / "scheduler.json").read_text())["address"]

    folder.mkdir()
    processes = [fork(_scheduler, folder, allowed_failures)]
    try:
        found = wait_for(address, "the scheduler")
        processes += [fork(_worker, folder / name, found, fatal_job) for name in ("first", "second")]
        with Client(found, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=120)
        yield found, processes[1:]
    finally:
        for process in processes:
            process.kill()
            process.join()
