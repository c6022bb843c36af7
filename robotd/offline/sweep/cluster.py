"""Runs a sweep's jobs on Dask."""

import contextlib
import logging
import os
import signal
import uuid
import warnings
from collections.abc import Iterator, Mapping
from multiprocessing import resource_tracker

from distributed import Client, KilledWorker, LocalCluster, as_completed

from robotd.console import log
from robotd.errors import InputError, RobotdError
from robotd.events import Event
from robotd.offline.sweep.job import Files, Job, JobResult, Recorded, run_job

CONNECT_TIMEOUT_S = 15
LOOPBACK = "127.0.0.1"


@contextlib.contextmanager
def connected(scheduler: str | None, workers: int | None, n_jobs: int) -> Iterator[Client]:
    logging.getLogger("distributed.client").setLevel(logging.CRITICAL)  # The sweep says what went wrong.
    with contextlib.ExitStack() as stack:
        if scheduler is None:
            workers = min(n_jobs, workers or len(os.sched_getaffinity(0)))
            with _ctrl_c_deferred():
                cluster = stack.enter_context(_local_cluster(workers))
            yield stack.enter_context(Client(cluster, set_as_default=False))
            return
        try:
            client = stack.enter_context(Client(scheduler, timeout=CONNECT_TIMEOUT_S, set_as_default=False))
        except (OSError, ValueError, TypeError) as error:
            cause = f"cannot reach a Dask scheduler at {scheduler}: {error}"
            raise InputError(cause, "Use the address that `dask scheduler` printed.") from None
        if not client.nthreads():
            log(Event("sweep_waiting", "warning", {"message": "The scheduler has no workers yet"}))
        yield client


@contextlib.contextmanager
def _ctrl_c_deferred() -> Iterator[None]:
    """Processes started meanwhile never hear Ctrl-C, and so print no traceback. This one hears it after."""
    resource_tracker.ensure_running()  # Its start would unblock the signal.
    pressed: list[int] = []
    handler = signal.signal(signal.SIGINT, lambda number, _frame: pressed.append(number))
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        signal.signal(signal.SIGINT, handler)
    if pressed:
        raise KeyboardInterrupt


def _local_cluster(workers: int) -> LocalCluster:
    return LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        host=LOOPBACK,
        dashboard_address=f"{LOOPBACK}:0",
        worker_dashboard_address=f"{LOOPBACK}:0",
        scheduler_kwargs={"dashboard": False},
        security=True,  # Dask runs whatever it is sent, so other users of this machine are kept out.
        memory_limit=0,  # A job checks for itself that its horde fits.
        silence_logs=logging.CRITICAL,
    )


def run_on(
    client: Client, jobs: Mapping[str, Job], data: Mapping[str, Files]
) -> Iterator[tuple[str, JobResult]]:
    """Yields each job's key and result as it ends. `data` is by the digest of a recorded source."""
    suspects = []
    for key, result in _results(client, jobs, data):
        if result is None:
            suspects.append(key)
        else:
            yield key, result
    # Dask blames a worker's death on every job that it held. Alone, only the culprit fails again.
    for key in suspects:
        [(_, result)] = _results(client, {key: jobs[key]}, data)
        yield key, result or JobResult({}, "Every worker that ran this job died. It may lack memory.", 1)


def _results(
    client: Client, jobs: Mapping[str, Job], data: Mapping[str, Files]
) -> Iterator[tuple[str, JobResult | None]]:
    """None stands for a job whose workers died."""
    run, held, keys = uuid.uuid4().hex, {}, {}
    for key, job in jobs.items():
        digest = job.source.digest if isinstance(job.source, Recorded) else ""
        if digest and digest not in held:
            # As a task, the data stays with the scheduler. Scattered, it would die with a worker.
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Sending large graph")
                held[digest] = client.submit(tuple, data[digest], key=f"data-{run}{digest}")
        keys[client.submit(run_job, job, held.get(digest, ()), key=f"job-{run}{key}")] = key
    for future in as_completed(list(keys), loop=client.loop):
        result: JobResult | None
        try:
            result = future.result()
        except KilledWorker:
            result = None
        except Exception as error:  # Dask passes on whatever a worker or a connection raised.
            if future.cancelled() or client.status != "running":
                next_step = "Finished jobs are kept: run the same command again."
                raise RobotdError("the scheduler was lost", next_step) from error
            result = JobResult({}, f"{type(error).__name__}: {error}", 1)
        yield keys[future], result
