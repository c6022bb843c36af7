"""The far end of a side process: hands each message to a worker, until the loop closes the queue or dies."""

import contextlib
import pickle
import select
import signal
import socket
import sys
import time
from typing import Protocol

from robotd.events import Event

MAX_MESSAGE_BYTES = 1 << 21  # More than the queue can hold, so nothing is ever cut short.
_POLL_INTERVAL_S = 0.1


class Worker(Protocol):
    def handle(self, message: bytes, /) -> list[Event]: ...

    def poll(self) -> list[Event]: ...

    def close(self) -> list[Event]: ...


def serve(worker: Worker, channel: socket.socket) -> None:
    def tell(events: list[Event]) -> None:
        for event in events:
            # Waiting here could deadlock with a loop that is waiting to send.
            with contextlib.suppress(OSError):
                channel.send(pickle.dumps(event), socket.MSG_DONTWAIT)

    buffer = memoryview(bytearray(MAX_MESSAGE_BYTES))
    poll_at = 0.0
    while True:
        if select.select([channel], [], [], _POLL_INTERVAL_S)[0]:
            try:
                size = channel.recv_into(buffer)
            except ConnectionResetError:
                continue  # The loop died with events unread. What it sent is still queued.
            if not size:
                break
            tell(worker.handle(bytes(buffer[:size])))
        if (now := time.monotonic()) >= poll_at:
            poll_at = now + _POLL_INTERVAL_S
            tell(worker.poll())
    tell(worker.close())


def main() -> None:
    # systemd signals every process of the service; the work must outlast the loop's.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    make_worker = pickle.load(sys.stdin.buffer)
    serve(make_worker(), socket.socket(fileno=int(sys.argv[2])))


if __name__ == "__main__":
    main()
