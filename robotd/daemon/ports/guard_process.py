"""The guard: stops the wheels when the loop dies or falls silent.

It runs as a script in a bare interpreter and imports nothing of robotd, so that it starts in milliseconds
and shares no fault with the loop. Its standard input is a packet socket to the loop.
"""

import _thread
import contextlib
import ctypes
import os
import select
import signal
import socket
import sys
import termios
import time

# From the loop, with the time. PORT carries the base's descriptor, or none while there is nothing to guard.
BEAT, PORT = b"b", b"p"
# From the guard.
READY, READY_REAL_TIME, STOPPED = b"r", b"R", b"s"

# A byte can be lost on the wire, and a button can start a cleaning run, so the stop is repeated.
_REPEAT_WHILE_HUNG_S = 0.5
_REPEAT_AFTER_DEATH_S = 0.05
_WRITE_PATIENCE_S = 0.5
# A queue that stays full for longer is a stuck adapter's, and the next repeat tries again.
_STOP_PATIENCE_S = 0.01
_MCL_CURRENT_ON_FAULT = 5
_STAMP_BYTES = 8


def write_all(port: int, data: bytes, patience_s: float = _WRITE_PATIENCE_S) -> bool:
    deadline = time.monotonic() + patience_s
    while data and time.monotonic() < deadline:
        try:
            data = data[os.write(port, data) :]
        except BlockingIOError:
            time.sleep(0.002)
        except OSError:
            return False
    return not data


def stop_wheels(port: int, baud: int, stop: bytes) -> None:
    """The loop may have left the port at another rate, in search of a silent base."""
    with contextlib.suppress(termios.error, AttributeError):
        settings = termios.tcgetattr(port)
        if settings[5] != (speed := getattr(termios, f"B{baud}")):
            settings[4:6] = speed, speed
            termios.tcsetattr(port, termios.TCSANOW, settings)
    write_all(port, stop, _STOP_PATIENCE_S)


def release(port: int) -> None:
    """On a thread: the last close of a USB port waits up to 30 s for its queue, which no flush empties."""

    def close() -> None:
        with contextlib.suppress(OSError):
            os.close(port)

    _thread.start_new_thread(close, ())


def demote(process_id: int) -> None:
    """Takes real-time priority from every thread of a process.

    A loop that spins at it would starve the kernel's tty workers, systemd and the user's shell.
    """
    with contextlib.suppress(OSError):
        for thread in os.scandir(f"/proc/{process_id}/task"):
            with contextlib.suppress(OSError):
                policy = os.SCHED_OTHER | os.SCHED_RESET_ON_FORK
                os.sched_setscheduler(int(thread.name), policy, os.sched_param(0))


def stamped(kind: bytes, now_ns: int) -> bytes:
    return kind + now_ns.to_bytes(_STAMP_BYTES, "little")


def watch(loop: socket.socket, loop_id: int, silence_s: float, baud: int, stop: bytes) -> None:
    port: int | None = None
    due_s, hung, poller = 0.0, False, select.poll()
    loop.setblocking(False)
    while True:
        try:
            message, descriptors, _, _ = socket.recv_fds(loop, 1 + _STAMP_BYTES, 1)
        except ConnectionResetError:
            continue  # The loop died with messages unread. What it sent is still queued.
        except BlockingIOError:
            if port is not None and time.monotonic() >= due_s:
                stop_wheels(port, baud, stop)
                demote(loop_id)
                with contextlib.suppress(OSError):
                    loop.send(STOPPED)
                due_s, hung = time.monotonic() + _REPEAT_WHILE_HUNG_S, True
            # Beats queue up until the latest that was read is overdue: a wake-up for each would cost the
            # loop a fifth of its tick. The loop's death wakes the guard at once.
            poller.register(loop, select.POLLRDHUP | (select.POLLIN if port is None or hung else 0))
            poller.poll(None if port is None else max(0, 1000 * (due_s - time.monotonic())))
            continue
        if not message:
            break
        due_s, hung = int.from_bytes(message[1:], "little") / 1e9 + silence_s, False
        if message.startswith(PORT):
            if port is not None:
                release(port)
            port = descriptors[0] if descriptors else None
    if port is not None:
        stop_wheels(port, baud, stop)
        time.sleep(_REPEAT_AFTER_DEATH_S)
        stop_wheels(port, baud, stop)


def main() -> None:
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    loop_id, priority, silence_s, baud, stop = sys.argv[1:]
    loop = socket.socket(fileno=0)
    ctypes.CDLL(None).mlockall(_MCL_CURRENT_ON_FAULT)
    ready = READY
    with contextlib.suppress(PermissionError):
        os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(int(priority)))
        ready = READY_REAL_TIME
    with contextlib.suppress(OSError):
        loop.send(ready)
    watch(loop, int(loop_id), float(silence_s), int(baud), bytes.fromhex(stop))


if __name__ == "__main__":
    main()
